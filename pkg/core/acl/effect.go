package acl

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kdir/store/kraft"
)

const everyUser = "User:" + kraft.ACLWildcard

// IsForEveryone reports whether an ACL applies to every user on every host.
func IsForEveryone(a kraft.ACL) bool { return a.Principal == everyUser && a.Host == kraft.ACLWildcard }

// IsRange reports whether Kafka 4.4 reads a host as a range of addresses.
func IsRange(host string) bool { return strings.Contains(host, "/") }

// Describe names a pattern for people: "topic orders", "topics starting with orders", "every topic".
func Describe(p kraft.ACLPattern) string {
	switch noun := p.ResourceType.Noun(); {
	case p.ResourceType == kraft.ACLCluster:
		return "the cluster"
	case p.PatternType == kraft.ACLPrefixed:
		return noun + "s starting with " + p.ResourceName
	case p.ResourceName == kraft.ACLWildcard:
		return "every " + noun
	default:
		return noun + " " + p.ResourceName
	}
}

// Sentence words an ACL: "allow Read on topic orders to User:ann".
func Sentence(a kraft.ACL) string {
	text := fmt.Sprintf("%s %s on %s to %s", a.Permission.Verb(), a.Operation.Title(), Describe(a.ACLPattern), a.Principal)
	if a.Host != kraft.ACLWildcard {
		text += " from " + a.Host
	}
	return text
}

// Doubt says why Kafka's authorizer would store an ACL but is unlikely ever to apply it, or returns "".
func Doubt(a kraft.ACL) string {
	if err := checkOperation(a); err != nil {
		return "An ACL would have no effect: " + err.Error() + "."
	}
	return cmp.Or(doubtResource(a.ACLPattern), doubtPrincipal(a.Principal), doubtHost(a.Host))
}

func doubtPrincipal(principal string) string {
	switch _, name, _ := strings.Cut(principal, ":"); {
	case kraft.IsPrincipalList(principal):
		return fmt.Sprintf("Kafka reads %q as one principal. Name each by itself.", principal)
	case kraft.IsMisspeltPrincipal(principal):
		return fmt.Sprintf("Kafka compares principals exactly, so %q matches nobody. Write User:NAME.", principal)
	case strings.Contains(name, "*") && name != kraft.ACLWildcard && !strings.Contains(name, "="): // CN=*.example.com is a name
		return fmt.Sprintf("The * in %q is no wildcard. Only User:* stands for several users.", principal)
	}
	return ""
}

func doubtHost(host string) string {
	switch address, err := netip.ParseAddr(host); {
	case host == kraft.ACLWildcard || IsRange(host):
	case err != nil:
		return fmt.Sprintf("Kafka compares a host with the client's IP address, so %q matches nobody.", host)
	case javaText(address) != host:
		return fmt.Sprintf("Kafka compares addresses as text, so %q matches nobody. Write %s.", host, javaText(address))
	}
	return ""
}

func doubtResource(p kraft.ACLPattern) string {
	switch name := p.ResourceName; {
	case name == kraft.ACLWildcard && p.PatternType == kraft.ACLLiteral:
	case strings.Contains(name, "*"):
		return fmt.Sprintf("The * in %q is no wildcard. For a prefix, leave it out and use the resource-pattern-type prefixed.",
			name)
	case name != strings.TrimSpace(name):
		return fmt.Sprintf("Kafka compares names exactly, so the blanks around %q count.", name)
	case p.ResourceType == kraft.ACLTopic && !kraft.IsTopicName(name):
		return fmt.Sprintf("No topic can be named %q. Name each topic by itself, or use a prefix.", name)
	case p.ResourceType == kraft.ACLUser && !strings.Contains(name, ":"):
		return fmt.Sprintf("Kafka names a token's owner with its type, so %q matches nobody. Write User:NAME.", name)
	}
	return ""
}

// javaText spells an address as Java does: IPv6 with all eight groups, and without their leading zeros.
func javaText(address netip.Addr) string {
	if address = address.Unmap(); address.Is4() {
		return address.String()
	}
	groups := strings.Split(address.StringExpanded(), ":")
	for i, group := range groups {
		groups[i] = strings.TrimLeft(group[:3], "0") + group[3:]
	}
	return strings.Join(groups, ":")
}

// Coverage is the patterns that have an ACL. Under allow.everyone.if.no.acl.found, all other resources are open.
type Coverage map[kraft.ACLPattern]bool

// CoverageOf returns the patterns of some ACLs.
func CoverageOf(acls []kraft.ACL) Coverage {
	c := Coverage{}
	for _, a := range acls {
		c[a.ACLPattern] = true
	}
	return c
}

// Includes reports whether each resource of a pattern has an ACL.
func (c Coverage) Includes(p kraft.ACLPattern) bool {
	all := kraft.ACLPattern{ResourceType: p.ResourceType, ResourceName: kraft.ACLWildcard, PatternType: kraft.ACLLiteral}
	if c[p] || c[all] || p == all {
		return c[p] || c[all]
	}
	for p.PatternType = kraft.ACLPrefixed; p.ResourceName != ""; p.ResourceName = p.ResourceName[:len(p.ResourceName)-1] {
		if c[p] {
			return true
		}
	}
	return false
}

// MayOnCluster reports whether a principal that is no super user has a right on the cluster, at least from some host.
// It is for the operations that no other implies.
func MayOnCluster(acls []kraft.ACL, principal string, op kraft.ACLOperation, allowEveryone bool) bool {
	allowed := false
	for _, a := range acls {
		if !a.Covers(kraft.ACLCluster, kraft.ClusterPattern.ResourceName) {
			continue
		}
		allowEveryone = false
		switch {
		case a.Principal != principal && a.Principal != everyUser, a.Operation != op && a.Operation != kraft.OpAll:
		case a.Permission == kraft.ACLAllow:
			allowed = true
		case a.Host == kraft.ACLWildcard:
			return false
		}
	}
	return allowed || allowEveryone
}

// DeniesAtOneHost reports whether an ACL is a denial for one host or range, of a right on the cluster that others give.
func DeniesAtOneHost(denial kraft.ACL, others []kraft.ACL, op kraft.ACLOperation) bool {
	is := func(a kraft.ACL, permission kraft.ACLPermission) bool {
		return a.ResourceType == kraft.ACLCluster && a.Permission == permission &&
			(a.Operation == op || a.Operation == kraft.OpAll)
	}
	gives := func(a kraft.ACL) bool {
		return is(a, kraft.ACLAllow) &&
			(a.Principal == denial.Principal || a.Principal == everyUser || denial.Principal == everyUser) &&
			(a.Host == denial.Host || a.Host == kraft.ACLWildcard || IsRange(a.Host) || IsRange(denial.Host))
	}
	return is(denial, kraft.ACLDeny) && denial.Host != kraft.ACLWildcard && slices.ContainsFunc(others, gives)
}
