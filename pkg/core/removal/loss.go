package removal

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/store"
)

// Admit checks a plan's loss against the guards, before anything is written.
func (g *Guard) Admit(loss change.Loss) error {
	if len(loss.Records) == 0 {
		return nil
	}
	if err := g.Check(); err != nil {
		return err
	}
	var problems failure.List
	for _, lost := range loss.Records {
		var err error
		if lost.Offsets != nil && !lost.Onward {
			err = g.CheckRange(lost.TopicPartition, lost.Offsets.First, lost.Offsets.Last+1)
		} else if first := g.KeepsFrom(lost.TopicPartition, 0); first < math.MaxInt64 {
			err = fmt.Errorf(
				"--keep-unread keeps the records from offset %d on, and it is unknown whether they would go; to go ahead anyway, pass --keep-unread=false",
				first,
			)
		}
		if err != nil {
			problems.Add(fmt.Errorf("%s: %w", lost.TopicPartition, err))
		}
	}
	return problems.Err()
}

// UnreadIn returns, as a risk, the groups that have yet to read some of the lost records.
func (g *Guard) UnreadIn(loss change.Loss) change.Loss {
	counts := map[string]int64{}
	for _, lost := range loss.Records {
		if lost.Offsets != nil {
			for _, unread := range g.Losing(lost.TopicPartition, lost.Offsets.First, lost.Offsets.Last+1) {
				counts[unread.Group] += unread.Count
			}
		}
	}
	if len(counts) == 0 {
		return change.Loss{}
	}
	var groups []Unread
	for _, group := range slices.Sorted(maps.Keys(counts)) {
		groups = append(groups, Unread{Group: group, Count: counts[group]})
	}
	return change.Risky("Some of those records are unread by " + ListUnread(groups) + ".")
}

// BackUpDeferred copies the partitions from which the broker will remove records
// once the plan is applied. kdir does not see that removal, so it copies beforehand.
func (g *Guard) BackUpDeferred(w *store.Writer, loss change.Loss) error {
	if g.BackupDir == "" || w == nil {
		return nil
	}
	g.arm(w)
	copied := map[store.TopicPartition]bool{}
	for _, lost := range loss.Deferred().Records {
		if p := w.Partition(lost.TopicPartition); p != nil && !copied[lost.TopicPartition] {
			if err := w.BackUp(p); err != nil {
				return err
			}
			copied[lost.TopicPartition] = true
		}
	}
	return nil
}
