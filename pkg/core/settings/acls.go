package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"

	"kdir/pkg/core/acl"
	"kdir/store/kraft"
)

// maxACLs bounds what the tables of a file multiply to. A change on disk is one batch, which holds about as many.
const maxACLs = 100_000

// parseACLs reads the [[acls]] tables. Its result is not nil.
func parseACLs(value any) ([]kraft.ACL, error) {
	var tables []any
	switch items := value.(type) {
	case []any:
		tables = items
	case []table:
		for _, item := range items {
			tables = append(tables, item)
		}
	default:
		return nil, errors.New("acls must be a list of tables, each of which starts with [[acls]]")
	}
	all := []kraft.ACL{}
	for i, item := range tables {
		acls, err := parseACLTable(item)
		if err != nil {
			return nil, fmt.Errorf("[[acls]] number %d: %w", i+1, err)
		}
		if all = append(all, acls...); len(all) > maxACLs {
			return nil, fmt.Errorf("it names more than %d ACLs; split it", maxACLs)
		}
	}
	return all, nil
}

func parseACLTable(value any) ([]kraft.ACL, error) {
	var r acl.Request
	lists := map[string]*[]string{
		"allow-principal": &r.AllowPrincipals, "allow-host": &r.AllowHosts,
		"deny-principal": &r.DenyPrincipals, "deny-host": &r.DenyHosts,
		"topic": &r.Topics, "group": &r.Groups, "transactional-id": &r.TransactionalIDs,
		"delegation-token": &r.DelegationTokens, "user-principal": &r.UserPrincipals, "operation": &r.Operations,
	}
	switches := map[string]*bool{
		"cluster":    &r.Cluster,
		"producer":   &r.Producer,
		"consumer":   &r.Consumer,
		"idempotent": &r.Idempotent,
	}
	const patternKey = "resource-pattern-type"
	err := eachEntry(toml.Key{"acls"}, value, func(key toml.Key, value any) (err error) {
		switch name := key[1]; {
		case (lists[name] != nil || name == patternKey) && !isText(value):
			err = fmt.Errorf("%s must be text, in quotes", key)
		case lists[name] != nil:
			// An empty list must not fall back to the default, which is every host and every operation.
			if *lists[name], err = list(key, value); err == nil && len(*lists[name]) == 0 {
				err = fmt.Errorf("%s is an empty list; fill it, or leave it out", key)
			}
		case switches[name] != nil:
			var isBool bool
			if *switches[name], isBool = value.(bool); !isBool {
				err = fmt.Errorf("%s must be true or false, without quotes", key)
			}
		case name == patternKey:
			if r.PatternType, err = scalar(key, value); err == nil && r.PatternType == "" {
				err = fmt.Errorf("%s is empty; choose literal or prefixed, or leave it out", key)
			}
		default:
			known := slices.AppendSeq(slices.AppendSeq([]string{patternKey}, maps.Keys(lists)), maps.Keys(switches))
			slices.Sort(known)
			err = unknownKey(key, known)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.ACLs()
}

// isText reports whether a value is a string, or a list of them. A name must not be a number, since 1.10 would become 1.1.
func isText(value any) bool {
	if items, isArray := value.([]any); isArray {
		return !slices.ContainsFunc(items, func(item any) bool { return !isText(item) })
	}
	_, isString := value.(string)
	return isString
}
