// Package groups shows where consumer groups stand, and moves them.
//
// Gathering is apart from the rest: Read and Facts.Locate fill Facts from log
// dirs, and List, Describe and PlanReset work from Facts alone, wherever they
// came from.
package groups

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/failure"
	"kdir/pkg/filter"
	"kdir/pkg/live"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Facts is what is known of some groups, and of the partitions that they read.
type Facts struct {
	Groups []Group // by name
	// Partitions has an entry for each partition that has been located.
	Partitions map[store.TopicPartition]Partition
	// Unseen holds an error for each partition of __consumer_offsets that was
	// wanted and could not be read. Its groups are missing from Groups.
	Unseen []error
}

// Group is a group that exists, or has commits.
type Group struct {
	Name string
	// Protocol is coordinator.Classic too for consumers that only commit.
	Protocol coordinator.Protocol
	// Members is how many the coordinator last recorded.
	Members int
	Commits []Commit // by topic and partition
	// Pending are the commits of transactions that have not ended.
	Pending []Commit
}

// Commit is a group's position on one partition.
type Commit struct {
	store.TopicPartition
	coordinator.Commit
	// Consumer has the partition now. Only a running cluster knows.
	Consumer *live.Member
}

// Partition is the offsets that a partition holds: from Start up to, but without, End.
type Partition struct {
	Start, End record.Offset
	// Err says why the offsets are unknown: errDeleted, a store.ElsewhereError, or a failure.
	Err error
}

// errDeleted marks a partition that the cluster no longer has.
var errDeleted = errors.New("the partition no longer exists")

// Selection picks groups by name, with * as a wildcard. An empty one picks all.
type Selection []string

// match tells whether the selection picks a group.
func (s Selection) match(group string) bool {
	return len(s) == 0 || slices.ContainsFunc(s, func(pattern string) bool { return filter.Glob(pattern, group) })
}

func (s Selection) literal() bool {
	return len(s) > 0 && !slices.ContainsFunc(s, func(pattern string) bool { return strings.Contains(pattern, "*") })
}

// Select drops the other groups. Each pattern must match one.
func (f *Facts) Select(s Selection) error {
	var names []string
	for _, g := range f.Groups {
		names = append(names, g.Name)
	}
	for _, pattern := range s {
		if !slices.ContainsFunc(names, Selection{pattern}.match) {
			return f.noSuchGroup(pattern, names)
		}
	}
	f.Groups = slices.DeleteFunc(f.Groups, func(g Group) bool { return !s.match(g.Name) })
	return nil
}

func (f *Facts) noSuchGroup(pattern string, names []string) error {
	if len(f.Unseen) > 0 {
		return fmt.Errorf("group %q is not among those that can be seen: %w", pattern, summarize(f.Unseen))
	}
	if near := filter.Nearest(pattern, names); near != "" {
		return failure.Invalid("no group matches %q; did you mean %q?", pattern, near)
	}
	return failure.Invalid(`no group matches %q; "kdir groups list" shows those that exist`, pattern)
}

// Committed returns the partitions that any of the groups has committed on, in order.
func (f *Facts) Committed() []store.TopicPartition {
	var all []store.TopicPartition
	for _, g := range f.Groups {
		for _, c := range g.Commits {
			all = append(all, c.TopicPartition)
		}
	}
	return store.Distinct(all)
}

// Elsewhere says which groups are missing because they are kept on other nodes, or returns "".
func (f *Facts) Elsewhere() string {
	absent := slices.DeleteFunc(slices.Clone(f.Unseen), func(err error) bool { return !store.IsElsewhere(err) })
	if len(absent) == 0 {
		return ""
	}
	return fmt.Sprintf("some groups may be missing: %v", summarize(absent))
}

// Err returns what should have been readable and was not.
func (f *Facts) Err() error {
	failures := slices.Clone(f.Unseen)
	for _, tp := range f.Committed() {
		failures = append(failures, f.Partitions[tp].Err)
	}
	return failure.Join(slices.DeleteFunc(failures, func(err error) bool { return store.IsElsewhere(err) || errors.Is(err, errDeleted) })...)
}

// summarize lets the first unseen partition stand for the rest.
func summarize(errs []error) error {
	if len(errs) == 1 {
		return errs[0]
	}
	return fmt.Errorf("%w (and %d more partitions of it)", errs[0], len(errs)-1)
}

func find(commits []Commit, tp store.TopicPartition) (Commit, bool) {
	i, found := slices.BinarySearchFunc(commits, tp, func(c Commit, tp store.TopicPartition) int { return c.Compare(tp) })
	if !found {
		return Commit{}, false
	}
	return commits[i], true
}
