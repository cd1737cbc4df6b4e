package config

import "strings"

// The settings of Kafka's own authorizer.
const (
	AuthorizerClass = "authorizer.class.name"
	AllowEveryone   = "allow.everyone.if.no.acl.found"
	SuperUsers      = "super.users"

	// StandardAuthorizer is the class that enforces the ACLs of the KRaft metadata.
	StandardAuthorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	// Anonymous is the principal of a connection without a login.
	Anonymous = "User:ANONYMOUS"
)

// AllowsEveryone reports whether static settings open each resource that has no ACL.
func AllowsEveryone(static map[string]string) bool {
	return strings.EqualFold(trim(static[AllowEveryone]), "true")
}

// SuperUsersOf returns the principals to which no ACL applies.
func SuperUsersOf(static map[string]string) (principals []string) {
	for principal := range strings.SplitSeq(static[SuperUsers], ";") {
		if principal = trim(principal); principal != "" {
			principals = append(principals, principal)
		}
	}
	return principals
}

// RegistersAsAnonymous reports whether static settings show that a broker is Anonymous to its controller.
func RegistersAsAnonymous(static map[string]string) bool {
	c := &staticCheck{Layers: Layers{Static: static}}
	name, _, _ := strings.Cut(trim(static[controllersKey]), ",")
	return c.protocolOf(name) == "PLAINTEXT" && !c.isSet("principal.builder.class") &&
		static[listenerPrefix(name)+"principal.builder.class"] == ""
}

func listenerPrefix(name string) string { return "listener.name." + strings.ToLower(name) + "." }
