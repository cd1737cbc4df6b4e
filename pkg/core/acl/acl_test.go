package acl

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kdir/store/kraft"
	"kdir/store/storetest/property"
)

func drawPattern(t *rapid.T) kraft.ACLPattern {
	p := kraft.ACLPattern{
		ResourceType: kraft.ACLResourceType(rapid.IntRange(int(kraft.ACLTopic), int(kraft.ACLCluster)).Draw(t, "type")),
		ResourceName: rapid.SampledFrom([]string{"*", "a", "ab", "abc", "b", " a"}).Draw(t, "name"),
		PatternType:  rapid.SampledFrom([]kraft.ACLPatternType{kraft.ACLLiteral, kraft.ACLPrefixed}).Draw(t, "pattern"),
	}
	if p.ResourceType == kraft.ACLCluster {
		p.ResourceName = kraft.ClusterPattern.ResourceName
	}
	return p
}

var someACLs = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) kraft.ACL {
	return kraft.ACL{
		ACLPattern: drawPattern(t),
		Principal:  rapid.SampledFrom([]string{"User:ann", "User:*", "Group:x, y"}).Draw(t, "principal"),
		Host:       rapid.SampledFrom([]string{"*", "192.0.2.1", "name"}).Draw(t, "host"),
		Operation:  kraft.ACLOperation(rapid.IntRange(int(kraft.OpAll), int(kraft.OpTwoPhaseCommit)).Draw(t, "operation")),
		Permission: rapid.SampledFrom([]kraft.ACLPermission{kraft.ACLAllow, kraft.ACLDeny}).Draw(t, "permission"),
	}
}), 0, 12)

func TestRequestsAddAndRemoveExactlyTheirACLs(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		acls := slices.Compact(slices.SortedFunc(slices.Values(someACLs.Draw(t, "acls")), kraft.ACL.Compare))
		requests, err := Requests(acls)
		if err != nil {
			t.Fatal(err)
		}
		var added, selected []kraft.ACL
		for _, r := range requests {
			more, err := r.ACLs()
			if err != nil {
				t.Fatal(err)
			}
			f, _ := r.Filter() // ACLs has checked it
			added, selected = append(added, more...), append(selected, f.Select(acls)...)
		}
		if !slices.Equal(added, acls) || !slices.Equal(selected, acls) {
			t.Fatalf("%v\nadds %v\nand selects %v", acls, added, selected)
		}
	})
}

func TestCoverageAgreesWithEachName(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		acls, p := someACLs.Draw(t, "acls"), drawPattern(t)
		want := true
		for _, name := range []string{p.ResourceName, p.ResourceName + "~", "~"} {
			hasACL := slices.ContainsFunc(acls, func(a kraft.ACL) bool { return a.Covers(p.ResourceType, name) })
			want = want && (hasACL || !p.Covers(p.ResourceType, name))
		}
		if got := CoverageOf(acls).Includes(p); got != want {
			t.Fatalf("%v includes %v: %t", acls, p, got)
		}
	})
}

func TestDoubts(t *testing.T) {
	for _, c := range []struct{ principal, host, topic, want string }{
		{"User:ann", "*", "*", ""},
		{"User:*", "192.0.2.1", "orders", ""},
		{"User:CN=*.example.com", "0:0:0:0:0:0:0:1", "orders", ""},
		{"Group:ops", "192.0.2.0/24", "orders", ""},
		{"user:ann", "*", "orders", "Write User:NAME"},
		{"User: ann", "*", "orders", "Write User:NAME"},
		{"User:app-*", "*", "orders", "no wildcard"},
		{"User:ann", "*", "orders*", "no wildcard"},
		{"User:ann", "*", "a,b", "by itself"},
		{"User:ann", "*", "logs-.+", "No topic can be named"},
		{"User:ann", "*", "orders\t", "blanks"},
		{"User:ann,User:bob", "*", "orders", "one principal"},
		{"User:ann;User:bob", "*", "orders", "one principal"},
		{"User:CN=ann,O=x", "*", "orders", ""},
		{"User:ann", "localhost", "orders", "IP address"},
		{"User:ann", "2001:DB8::10", "orders", "Write 2001:db8:0:0:0:0:0:10."},
	} {
		acls, err := Request{
			AllowPrincipals: []string{c.principal},
			AllowHosts:      []string{c.host},
			Topics:          []string{c.topic},
		}.ACLs()
		if err != nil {
			t.Fatal(err)
		}
		if got := Doubt(acls[0]); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTooManyACLsAreRefused(t *testing.T) {
	many := slices.Repeat([]string{"User:a"}, 5000)
	if _, err := (Request{AllowPrincipals: many, AllowHosts: many, Topics: many}).ACLs(); err == nil {
		t.Error("a request for 125 billion ACLs is accepted")
	}
}
