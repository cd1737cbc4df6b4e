package view

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
)

// ACLs returns every ACL, sorted. A running cluster without an authorizer answers with live.ErrNoAuthorizer.
// A node's files hold ACLs whether or not anything enforces them.
func (v *View) ACLs(ctx context.Context) (acls []kraft.ACL, err error) {
	switch image := v.Image(); {
	case v.Mode == OnCluster:
		acls, err = v.Client.AllACLs(ctx)
	case image == nil:
		err = v.Policy.MetadataErr()
	case len(image.Brokers)+len(image.ACLs) == 0 && v.node != nil && !v.node.Standalone():
		err = errors.New(
			"this node has not joined its cluster, so it has no copy of the ACLs; ask another, or pass --bootstrap-server",
		)
	default:
		acls = slices.Collect(maps.Values(image.ACLs))
	}
	slices.SortFunc(acls, kraft.ACL.Compare)
	return slices.Compact(acls), err
}

// Authorizer is the settings that decide what ACLs mean.
type Authorizer struct {
	// Class is authorizer.class.name, or "" if nothing enforces ACLs.
	Class Fact[string]
	// AllowEveryone is allow.everyone.if.no.acl.found.
	AllowEveryone Fact[bool]
	SuperUsers    Fact[[]string]
}

var (
	errNoServerProperties = errors.New("no server.properties was seen")
	errValueWithheld      = errors.New("the brokers set it, but do not tell its value")
)

// Authorizer returns the settings of the node or of the running brokers.
// A node that is yet to be made gets the standard one, if it is given ACLs.
func (v *View) Authorizer(ctx context.Context) Authorizer {
	switch {
	case v.Mode == OnCluster:
		return v.liveAuthorizer(ctx)
	case v.node == nil:
		return Authorizer{Class: Known(config.StandardAuthorizer), AllowEveryone: Known(false)}
	}
	static := v.node.Static.Values
	return Authorizer{
		Class:         staticFact(v, config.AuthorizerClass, strings.TrimSpace(static[config.AuthorizerClass])),
		AllowEveryone: staticFact(v, config.AllowEveryone, config.AllowsEveryone(static)),
		SuperUsers:    staticFact(v, config.SuperUsers, config.SuperUsersOf(static)),
	}
}

func staticFact[T any](v *View, key string, value T) Fact[T] {
	switch text, set := v.node.Static.Values[key]; {
	case strings.Contains(text, "${"):
		return Unknown[T](errors.New("a config provider fills it in"))
	case !set && v.node.ServerProperties == nil:
		return Unknown[T](errNoServerProperties)
	}
	return Known(value)
}

// liveAuthorizer asks one broker, since all must agree. It lists the authorizer's own keys only if they are set,
// and hides their values, as it does those of every plugin.
func (v *View) liveAuthorizer(ctx context.Context) Authorizer {
	a := Authorizer{AllowEveryone: Known(false)}
	values, err := v.Client.AnyBrokerConfigs(ctx)
	if err != nil {
		return Authorizer{Unknown[string](err), Unknown[bool](err), Unknown[[]string](err)}
	}
	for _, value := range values {
		switch {
		case value.Name == config.AuthorizerClass:
			a.Class = Known(value.Value)
		case value.Name == config.AllowEveryone && value.Null:
			a.AllowEveryone = Unknown[bool](errValueWithheld)
		case value.Name == config.AllowEveryone:
			a.AllowEveryone = Known(config.AllowsEveryone(map[string]string{value.Name: value.Value}))
		}
	}
	return a
}
