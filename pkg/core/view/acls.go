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
	// RegistersAsAnonymous is set if the node's settings show that its broker has no login at the controller.
	RegistersAsAnonymous bool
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
	case v.node != nil:
		return staticAuthorizer(v.node.Static.Values, v.node.ServerProperties != nil)
	}
	node, err := config.ForNewNode(v.NewNodeSettings, true)
	if err != nil {
		return unknownAuthorizer(err)
	}
	return staticAuthorizer(node.Settings, true)
}

func unknownAuthorizer(err error) Authorizer {
	return Authorizer{Class: Unknown[string](err), AllowEveryone: Unknown[bool](err), SuperUsers: Unknown[[]string](err)}
}

// staticAuthorizer reads static settings. Unless they are complete, a key that they lack is unknown.
func staticAuthorizer(static map[string]string, complete bool) Authorizer {
	return Authorizer{
		Class:         staticFact(static, complete, config.AuthorizerClass, strings.TrimSpace(static[config.AuthorizerClass])),
		AllowEveryone: staticFact(static, complete, config.AllowEveryone, config.AllowsEveryone(static)),
		SuperUsers:    staticFact(static, complete, config.SuperUsers, config.SuperUsersOf(static)),

		RegistersAsAnonymous: config.RegistersAsAnonymous(static),
	}
}

func staticFact[T any](static map[string]string, complete bool, key string, value T) Fact[T] {
	switch text, set := static[key]; {
	case strings.Contains(text, "${"):
		return Unknown[T](errors.New("a config provider fills it in"))
	case !set && !complete:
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
		return unknownAuthorizer(err)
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
