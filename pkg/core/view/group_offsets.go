package view

import (
	"context"
	"errors"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/store"
)

// GroupOffsets is some groups, and the offsets that their partitions hold.
type GroupOffsets struct {
	Groups []Group // by name
	Ranges map[store.TopicPartition]Fact[Range]
	// Gaps says why groups may be missing, and CommitGaps why those listed may have commits on more topics.
	Gaps, CommitGaps Gaps
}

// GroupOffsets adds to an answer of Groups what the groups' partitions hold.
func (v *View) GroupOffsets(ctx context.Context, groups []Group, gaps Gaps) *GroupOffsets {
	return &GroupOffsets{Groups: groups, Gaps: gaps, CommitGaps: v.TopicGaps(ctx, v.Filter), Ranges: v.Ranges(ctx, partitionsReadBy(groups))}
}

func partitionsReadBy(groups []Group) (all []store.TopicPartition) {
	for _, g := range groups {
		for _, c := range g.Positions() {
			all = append(all, c.TopicPartition)
		}
	}
	return store.Distinct(all)
}

// Err returns what should have been readable and was not.
func (o *GroupOffsets) Err() error {
	failures := o.Gaps.Failures()
	for _, tp := range partitionsReadBy(o.Groups) {
		failures = append(failures, o.Ranges[tp].Why)
	}
	return failure.Join(slices.DeleteFunc(failures, func(err error) bool { return store.IsNotLocal(err) || errors.Is(err, ErrDeleted) })...)
}
