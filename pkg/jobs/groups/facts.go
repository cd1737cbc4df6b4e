// Package groups shows where consumer groups stand, and moves them.
package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Facts is what is known of some groups, and of the partitions that they read.
type Facts struct {
	Groups []view.Group // by name
	// Partitions has an entry for each partition that has been located.
	Partitions map[store.TopicPartition]Partition
	// Gaps says why groups may be missing, and CommitGaps why those listed may have commits on more topics.
	Gaps, CommitGaps view.Gaps
}

// Partition is the offsets that a partition holds: from Start up to, but without, End.
type Partition struct {
	Start, End record.Offset
	// Err says why the offsets are unknown: view.ErrDeleted, a store.NotLocalError, or a failure.
	Err error
}

// Select drops the other groups. Each pattern must match one.
func (f *Facts) Select(s view.Selection) error {
	var names []string
	for _, g := range f.Groups {
		names = append(names, g.Name)
	}
	for _, pattern := range s {
		if !slices.ContainsFunc(names, view.Selection{pattern}.Match) {
			return f.noSuchGroup(pattern, names)
		}
	}
	f.Groups = slices.DeleteFunc(f.Groups, func(g view.Group) bool { return !s.Match(g.Name) })
	return nil
}

func (f *Facts) noSuchGroup(pattern string, names []string) error {
	if !f.Gaps.Whole() {
		return fmt.Errorf("group %q is not among those that can be seen: %w", pattern, f.Gaps.Err())
	}
	if near := filter.Nearest(pattern, names); near != "" {
		return failure.Invalid("no group matches %q; did you mean %q?", pattern, near)
	}
	return failure.Invalid(`no group matches %q; "kdir groups list" shows those that exist`, pattern)
}

func (f *Facts) partitionsOf(commits func(view.Group) []view.Commit) (all []store.TopicPartition) {
	for _, g := range f.Groups {
		for _, c := range commits(g) {
			all = append(all, c.TopicPartition)
		}
	}
	return store.Distinct(all)
}

// Err returns what should have been readable and was not.
func (f *Facts) Err() error {
	failures := f.Gaps.Failures()
	for _, tp := range f.partitionsOf(view.Group.Positions) {
		failures = append(failures, f.Partitions[tp].Err)
	}
	return failure.Join(slices.DeleteFunc(failures, func(err error) bool { return store.IsNotLocal(err) || errors.Is(err, view.ErrDeleted) })...)
}

func find(commits []view.Commit, tp store.TopicPartition) (view.Commit, bool) {
	i, found := slices.BinarySearchFunc(commits, tp, func(c view.Commit, tp store.TopicPartition) int { return c.Compare(tp) })
	if !found {
		return view.Commit{}, false
	}
	return commits[i], true
}

// Read returns the selected groups, and what the partitions hold that they read.
func Read(ctx context.Context, v *view.View, selection view.Selection) (*Facts, error) {
	facts := factsOf(v.Groups(ctx, selection))
	if err := cmp.Or(ctx.Err(), facts.Select(selection)); err != nil {
		return nil, err
	}
	facts.CommitGaps = v.TopicGaps(ctx, v.Filter)
	facts.locate(ctx, v, facts.partitionsOf(view.Group.Positions))
	return facts, ctx.Err()
}

func factsOf(groups []view.Group, gaps view.Gaps) *Facts {
	return &Facts{Groups: groups, Gaps: gaps, Partitions: map[store.TopicPartition]Partition{}}
}

func (f *Facts) locate(ctx context.Context, v *view.View, partitions []store.TopicPartition) {
	for tp, held := range v.Ranges(ctx, partitions) {
		f.Partitions[tp] = Partition{held.Value.Start, held.Value.End, held.Why}
	}
}
