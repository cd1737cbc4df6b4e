package assertion

import (
	"cmp"
	"context"
	"slices"

	"kdir/pkg/core/acl"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

// addACLs adds a rule that each ACL exists. If only names topics, it takes those that are about one of them.
func (s *Suite) addACLs(acls []kraft.ACL, only filter.Filter) {
	for _, a := range acls {
		covers := func(name string) bool { return a.Covers(kraft.ACLTopic, name) }
		if len(only.Topics) == 0 || slices.ContainsFunc(only.Topics, covers) ||
			a.ResourceType == kraft.ACLTopic && only.MatchTopic(a.ResourceName) {
			s.acls = append(s.acls, a)
		}
	}
	slices.SortFunc(s.acls, kraft.ACL.Compare)
	s.acls = slices.Compact(s.acls)
}

func (s *Suite) checkACLs(ctx context.Context, v *view.View, report *Report) {
	if len(s.acls) == 0 {
		return
	}
	stored, err := v.ACLs(ctx)
	report.why = cmp.Or(report.why, err)
	var ignored bool
	if !v.Live() { // a running cluster without an authorizer answers with an error
		class := v.Authorizer(ctx).Class
		ignored = class.Known && class.Value == ""
	}
	for _, a := range s.acls {
		outcome := Outcome{acl.Describe(a.ACLPattern), "the ACL " + acl.Sentence(a), "acl", acl.Sentence(a), "present", Passed}
		switch _, found := slices.BinarySearchFunc(stored, a, kraft.ACL.Compare); {
		case err != nil:
			outcome.Actual, outcome.Status = "unknown", Unknown
		case !found:
			outcome.Actual, outcome.Status = "no such ACL", Failed
		case ignored:
			outcome.Actual, outcome.Status = "no authorizer", Failed
		}
		report.record(outcome)
	}
}
