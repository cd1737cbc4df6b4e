package acl

import (
	"slices"

	"kdir/store/kraft"
)

// Filter selects ACLs as kafka-acls does. The zero value selects all.
type Filter struct {
	patterns []kraft.ACLPattern
	// entries are set if principals were named. Only their patterns may match more than themselves.
	entries []kraft.ACL
	// patternsOf has the patterns of the entries, by each entry without its pattern.
	patternsOf map[kraft.ACL][]kraft.ACLPattern
	operations []kraft.ACLOperation
}

// IsAll reports whether no resource was named.
func (f Filter) IsAll() bool { return len(f.patterns) == 0 }

// Select returns the ACLs that match.
func (f Filter) Select(acls []kraft.ACL) []kraft.ACL {
	return slices.DeleteFunc(slices.Clone(acls), func(a kraft.ACL) bool { return !f.matches(a) })
}

func (f Filter) matches(a kraft.ACL) bool {
	if len(f.entries) == 0 {
		return f.matchesResource(a) && (len(f.operations) == 0 || slices.Contains(f.operations, a.Operation))
	}
	selectsIt := func(p kraft.ACLPattern) bool { return selects(p, a.ACLPattern) }
	return slices.ContainsFunc(f.patternsOf[withoutPattern(a)], selectsIt)
}

func (f *Filter) addEntry(entry kraft.ACL) {
	key := withoutPattern(entry)
	f.entries, f.patternsOf[key] = append(f.entries, entry), append(f.patternsOf[key], entry.ACLPattern)
}

func withoutPattern(a kraft.ACL) kraft.ACL {
	a.ACLPattern = kraft.ACLPattern{}
	return a
}

func (f Filter) matchesResource(a kraft.ACL) bool {
	return f.IsAll() || slices.ContainsFunc(f.patterns, func(p kraft.ACLPattern) bool { return selects(p, a.ACLPattern) })
}

func selects(filter, p kraft.ACLPattern) bool {
	switch filter.PatternType {
	case kraft.ACLMatch:
		return p.Covers(filter.ResourceType, filter.ResourceName)
	case kraft.ACLAnyPattern:
		filter.PatternType = p.PatternType
	}
	return filter == p
}

// NearMisses returns the ACLs that do not match, but that apply to a named resource and, if any is named, principal.
// A user who has selected without them may believe that they do not exist.
func (f Filter) NearMisses(acls []kraft.ACL) (near []kraft.ACL) {
	named := map[string]bool{everyUser: true}
	for _, entry := range f.entries {
		named[entry.Principal] = true
	}
	for _, a := range acls {
		applies := func(p kraft.ACLPattern) bool {
			return a.Covers(p.ResourceType, p.ResourceName) ||
				a.ResourceType == p.ResourceType && a.ResourceName == p.ResourceName
		}
		if (len(f.entries) == 0 || named[a.Principal]) && slices.ContainsFunc(f.patterns, applies) && !f.matches(a) {
			near = append(near, a)
		}
	}
	return near
}
