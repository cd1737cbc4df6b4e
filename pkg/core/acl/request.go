// Package acl turns the flags of kafka-acls, or the same keys in a file, into ACLs and filters,
// and says what a set of ACLs allows.
package acl

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"

	"kdir/pkg/core/filter"
	"kdir/store/kraft"
)

const (
	// MaxPerRequest is the most ACLs that one Request may name. A controller takes no more at once.
	MaxPerRequest = 10_000
	// maxTextBytes is the longest string of Kafka's protocol.
	maxTextBytes = 32_767
)

// Request is the flags of one line of kafka-acls, or one [[acls]] table. Its tags are the names of both.
type Request struct {
	AllowPrincipals []string `toml:"allow-principal,omitempty"`
	AllowHosts      []string `toml:"allow-host,omitempty"`
	DenyPrincipals  []string `toml:"deny-principal,omitempty"`
	DenyHosts       []string `toml:"deny-host,omitempty"`

	Topics           []string `toml:"topic,omitempty"`
	Groups           []string `toml:"group,omitempty"`
	Cluster          bool     `toml:"cluster,omitempty"`
	TransactionalIDs []string `toml:"transactional-id,omitempty"`
	DelegationTokens []string `toml:"delegation-token,omitempty"`
	UserPrincipals   []string `toml:"user-principal,omitempty"`
	// PatternType is literal, prefixed, any or match. Empty means literal.
	PatternType string `toml:"resource-pattern-type,omitempty"`

	Operations []string `toml:"operation,omitempty"`
	Producer   bool     `toml:"producer,omitempty"`
	Consumer   bool     `toml:"consumer,omitempty"`
	Idempotent bool     `toml:"idempotent,omitempty"`
}

// operationsOn are those that a broker ever checks on each type of resource.
var operationsOn = map[kraft.ACLResourceType][]kraft.ACLOperation{
	kraft.ACLTopic: {
		kraft.OpRead, kraft.OpWrite, kraft.OpCreate, kraft.OpDelete, kraft.OpAlter, kraft.OpDescribe,
		kraft.OpDescribeConfigs, kraft.OpAlterConfigs,
	},
	kraft.ACLGroup: {kraft.OpRead, kraft.OpDelete, kraft.OpDescribe, kraft.OpDescribeConfigs, kraft.OpAlterConfigs},
	kraft.ACLCluster: {
		kraft.OpCreate, kraft.OpAlter, kraft.OpDescribe, kraft.OpClusterAction, kraft.OpDescribeConfigs,
		kraft.OpAlterConfigs, kraft.OpIdempotentWrite,
	},
	kraft.ACLTransactionalID: {kraft.OpWrite, kraft.OpDescribe, kraft.OpTwoPhaseCommit},
	kraft.ACLDelegationToken: {kraft.OpDescribe},
	kraft.ACLUser:            {kraft.OpCreateTokens, kraft.OpDescribeTokens},
}

// OperationNames returns the name of each operation.
func OperationNames() (names []string) {
	for op := kraft.OpAll; op <= kraft.OpTwoPhaseCommit; op++ {
		names = append(names, op.Title())
	}
	return names
}

func parseOperation(name string) (kraft.ACLOperation, error) {
	names, squeezed := OperationNames(), strings.NewReplacer("_", "", "-", "").Replace(strings.TrimSpace(name))
	if at := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, squeezed) }); at >= 0 {
		return kraft.OpAll + kraft.ACLOperation(at), nil
	}
	if near := filter.Nearest(squeezed, names); near != "" && !strings.Contains(name, ",") {
		return 0, fmt.Errorf("there is no operation %.80q; did you mean %s?", name, near)
	}
	return 0, fmt.Errorf("there is no operation %.80q; name each by itself, from %s", name, strings.Join(names, ", "))
}

// resources returns the names of each type of resource but the cluster.
func (r *Request) resources() map[kraft.ACLResourceType]*[]string {
	return map[kraft.ACLResourceType]*[]string{
		kraft.ACLTopic: &r.Topics, kraft.ACLGroup: &r.Groups, kraft.ACLTransactionalID: &r.TransactionalIDs,
		kraft.ACLDelegationToken: &r.DelegationTokens, kraft.ACLUser: &r.UserPrincipals,
	}
}

// Trim drops the blanks around typed values, as kafka-acls does for all but transactional ids.
// It keeps a value that one of the stored ACLs has with its blanks, so that such an ACL can be selected.
func (r *Request) Trim(stored ...kraft.ACL) {
	for _, values := range [][]string{
		r.AllowPrincipals, r.AllowHosts, r.DenyPrincipals, r.DenyHosts, r.Topics, r.Groups, r.DelegationTokens, r.UserPrincipals,
	} {
		for i, value := range values {
			hasIt := func(a kraft.ACL) bool {
				return a.ResourceName == value || a.Principal == value || a.Host == value
			}
			if trimmed := strings.TrimSpace(value); trimmed != value && !slices.ContainsFunc(stored, hasIt) {
				values[i] = trimmed
			}
		}
	}
}

func (r Request) patternType() (kraft.ACLPatternType, error) {
	for _, t := range []kraft.ACLPatternType{kraft.ACLLiteral, kraft.ACLPrefixed, kraft.ACLAnyPattern, kraft.ACLMatch} {
		if strings.EqualFold(cmp.Or(r.PatternType, "literal"), t.String()) {
			return t, nil
		}
	}
	return 0, fmt.Errorf("resource-pattern-type is %.80q; choose literal, prefixed, any or match", r.PatternType)
}

// patterns returns the resources that are named.
func (r Request) patterns() (patterns []kraft.ACLPattern, _ error) {
	patternType, err := r.patternType()
	for kind := kraft.ACLTopic; kind <= kraft.ACLUser && err == nil; kind++ {
		var names []string
		if kind != kraft.ACLCluster {
			names = *r.resources()[kind]
		} else if r.Cluster {
			names = []string{kraft.ClusterPattern.ResourceName}
		}
		for _, name := range names {
			err = cmp.Or(err, checkText("the name of a "+kind.Noun(), name))
			patterns = append(patterns, kraft.ACLPattern{ResourceType: kind, ResourceName: name, PatternType: patternType})
		}
	}
	return patterns, err
}

func checkText(what, text string) error {
	switch {
	case text == "":
		return fmt.Errorf("%s is empty; * stands for all", what)
	case len(text) > maxTextBytes:
		return fmt.Errorf("%s has %d bytes, and the limit is %d", what, len(text), maxTextBytes)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s, %.80q, is not valid UTF-8", what, text)
	}
	return nil
}

// CheckPrincipal says why Kafka would refuse a principal.
func CheckPrincipal(principal string) error {
	if !strings.Contains(principal, ":") {
		return fmt.Errorf("the principal %.80q has no type; write it as User:%.80s", principal, cmp.Or(principal, "NAME"))
	}
	return checkText("a principal", principal)
}

// checkRoles also refuses what kafka-acls would drop without a word.
func (r Request) checkRoles() error {
	role := r.Producer || r.Consumer
	switch {
	case len(r.AllowHosts) > 0 && len(r.AllowPrincipals) == 0:
		return errors.New("allow-host needs an allow-principal")
	case len(r.DenyHosts) > 0 && len(r.DenyPrincipals) == 0:
		return errors.New("deny-host needs a deny-principal")
	case r.Idempotent && !r.Producer:
		return errors.New("idempotent needs producer")
	case !role:
		return nil
	case len(r.Operations)+len(r.DenyPrincipals) > 0:
		return errors.New("producer and consumer choose what is allowed, so they take no operation and no deny-principal")
	case len(r.AllowPrincipals) == 0:
		return errors.New("producer and consumer need an allow-principal")
	case len(r.Topics) == 0:
		return errors.New("producer and consumer need a topic")
	case r.Consumer != (len(r.Groups) > 0):
		return errors.New("consumer needs a group, and producer alone takes none")
	case r.Cluster || len(r.DelegationTokens)+len(r.UserPrincipals) > 0 || !r.Producer && len(r.TransactionalIDs) > 0:
		return errors.New("producer takes only topics and transactional ids, and consumer only topics and groups")
	}
	return nil
}

// operationsFor returns the operations on one type of resource, given those that were named.
func (r Request) operationsFor(kind kraft.ACLResourceType, named []kraft.ACLOperation) (operations []kraft.ACLOperation) {
	if r.Producer {
		operations = map[kraft.ACLResourceType][]kraft.ACLOperation{
			kraft.ACLTopic:           {kraft.OpWrite, kraft.OpDescribe, kraft.OpCreate},
			kraft.ACLTransactionalID: {kraft.OpWrite, kraft.OpDescribe},
			kraft.ACLCluster:         {kraft.OpIdempotentWrite},
		}[kind]
	}
	switch {
	case r.Consumer && kind == kraft.ACLTopic:
		return append(operations, kraft.OpRead, kraft.OpDescribe)
	case r.Consumer && kind == kraft.ACLGroup:
		return []kraft.ACLOperation{kraft.OpRead}
	case r.Producer:
		return operations
	case len(named) == 0:
		return []kraft.ACLOperation{kraft.OpAll}
	}
	return named
}

// Filter returns what the request selects. It may name no resource and no principal.
func (r Request) Filter() (f Filter, err error) {
	f.patternsOf = map[kraft.ACL][]kraft.ACLPattern{}
	f.patterns, err = r.patterns()
	if err = cmp.Or(err, r.checkRoles()); err != nil {
		return f, err
	}
	if r.Idempotent {
		f.patterns = append(f.patterns, kraft.ClusterPattern)
	}
	for _, name := range r.Operations {
		op, err := parseOperation(name)
		if f.operations = append(f.operations, op); err != nil {
			return f, err
		}
	}
	for _, side := range []struct {
		permission        kraft.ACLPermission
		principals, hosts []string
	}{{kraft.ACLAllow, r.AllowPrincipals, r.AllowHosts}, {kraft.ACLDeny, r.DenyPrincipals, r.DenyHosts}} {
		if len(side.hosts) == 0 {
			side.hosts = []string{kraft.ACLWildcard}
		}
		for _, pattern := range f.patterns {
			for _, op := range r.operationsFor(pattern.ResourceType, f.operations) {
				if len(f.entries)+len(side.principals)*len(side.hosts) > MaxPerRequest {
					return f, fmt.Errorf("this names more than %d ACLs; split it", MaxPerRequest)
				}
				for _, principal := range side.principals {
					for _, host := range side.hosts {
						err = cmp.Or(err, CheckPrincipal(principal), checkText("a host", host))
						f.addEntry(kraft.ACL{
							ACLPattern: pattern, Principal: principal, Host: host, Operation: op, Permission: side.permission,
						})
					}
				}
			}
		}
	}
	return f, err
}

// ErrNoResource means that a change does not say what it is about.
var ErrNoResource = errors.New(
	"no resource was named: give a topic, group, cluster, transactional-id, delegation-token or user-principal",
)

// ACLs returns what the request adds, after the checks that a controller makes.
func (r Request) ACLs() ([]kraft.ACL, error) {
	f, err := r.Filter()
	switch {
	case err != nil:
		return nil, err
	case f.IsAll():
		return nil, ErrNoResource
	case len(f.entries) == 0:
		return nil, errors.New("no principal was named: give an allow-principal or a deny-principal, such as User:ann")
	case f.patterns[0].PatternType < kraft.ACLLiteral:
		return nil, errors.New("a new ACL needs the resource-pattern-type literal or prefixed; any and match only select")
	}
	for _, a := range f.entries {
		if _, err := netip.ParsePrefix(a.Host); err != nil && IsRange(a.Host) {
			return nil, fmt.Errorf("the host %.80q is not a range of addresses such as 10.0.0.0/8", a.Host)
		}
	}
	return f.entries, nil
}

// TypedACLs is ACLs with the further checks of kafka-acls. A file is spared them, so that any export can be applied.
func (r Request) TypedACLs() ([]kraft.ACL, error) {
	acls, err := r.ACLs()
	for _, a := range acls {
		if a.ResourceType == kraft.ACLCluster && a.PatternType == kraft.ACLPrefixed {
			return nil, errors.New("the cluster has no prefix; add its ACLs with a command of their own")
		}
		if err := checkOperation(a); err != nil {
			return nil, err
		}
	}
	return acls, err
}

func checkOperation(a kraft.ACL) error {
	valid := operationsOn[a.ResourceType]
	if a.Operation == kraft.OpAll || slices.Contains(valid, a.Operation) {
		return nil
	}
	names := []string{kraft.OpAll.Title()}
	for _, op := range valid {
		names = append(names, op.Title())
	}
	return fmt.Errorf("a %s has no operation %s, only %s", a.ResourceType.Noun(), a.Operation.Title(), strings.Join(names, ", "))
}

// Requests returns requests that add exactly the given ACLs, which are sorted: one for each resource, principal and host.
func Requests(acls []kraft.ACL) (requests []Request, _ error) {
	var last kraft.ACL
	for _, a := range acls {
		if _, err := parseOperation(a.Operation.Title()); err != nil || operationsOn[a.ResourceType] == nil {
			return nil, fmt.Errorf("an ACL of %s comes from a Kafka newer than 4.4; use a newer kdir", a.Principal)
		}
		if last.Operation = a.Operation; a != last {
			requests, last = append(requests, requestWithoutOperations(a)), a
		}
		r := &requests[len(requests)-1]
		r.Operations = append(r.Operations, a.Operation.Title())
	}
	return requests, nil
}

func requestWithoutOperations(a kraft.ACL) (r Request) {
	principals, hosts := &r.AllowPrincipals, &r.AllowHosts
	if a.Permission == kraft.ACLDeny {
		principals, hosts = &r.DenyPrincipals, &r.DenyHosts
	}
	if *principals = []string{a.Principal}; a.Host != kraft.ACLWildcard {
		*hosts = []string{a.Host}
	}
	if r.Cluster = a.ResourceType == kraft.ACLCluster; !r.Cluster {
		*r.resources()[a.ResourceType] = []string{a.ResourceName}
	}
	if a.PatternType == kraft.ACLPrefixed {
		r.PatternType = "prefixed"
	}
	return r
}
