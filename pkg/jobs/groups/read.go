// Package groups shows where consumer groups stand, and moves them.
package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Read returns the selected groups, and what the partitions hold that they read.
func Read(ctx context.Context, v *view.View, selection view.Selection) (*view.GroupOffsets, error) {
	groups, gaps := v.Groups(ctx, selection)
	groups, err := Select(groups, gaps, selection)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}
	return v.GroupOffsets(ctx, groups, gaps), ctx.Err()
}

// Select drops the other groups. Each pattern must match one.
func Select(groups []view.Group, gaps view.Gaps, s view.Selection) ([]view.Group, error) {
	var names []string
	for _, g := range groups {
		names = append(names, g.Name)
	}
	for _, pattern := range s {
		if !slices.ContainsFunc(names, view.Selection{pattern}.Match) {
			return nil, noSuchGroup(pattern, names, gaps)
		}
	}
	return slices.DeleteFunc(groups, func(g view.Group) bool { return !s.Match(g.Name) }), nil
}

func noSuchGroup(pattern string, names []string, gaps view.Gaps) error {
	if !gaps.Whole() {
		return fmt.Errorf("group %q is not among those that can be seen: %w", pattern, gaps.Err())
	}
	if near := filter.Nearest(pattern, names); near != "" {
		return failure.Invalid("no group matches %q; did you mean %q?", pattern, near)
	}
	return failure.Invalid(`no group matches %q; "kdir groups list" shows those that exist`, pattern)
}

func find(commits []view.Commit, tp store.TopicPartition) (view.Commit, bool) {
	i, found := slices.BinarySearchFunc(commits, tp, func(c view.Commit, tp store.TopicPartition) int { return c.Compare(tp) })
	if !found {
		return view.Commit{}, false
	}
	return commits[i], true
}
