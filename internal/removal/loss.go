package removal

import (
	"fmt"
	"math"

	"kdir/pkg/change"
	"kdir/pkg/failure"
	"kdir/store"
	"kdir/store/record"
)

// Admit holds a plan's loss against the guards, before anything is written.
func (g *Guard) Admit(loss change.Loss) error {
	if len(loss.Records) == 0 {
		return nil
	}
	if err := g.Check(); err != nil {
		return err
	}
	var problems failure.List
	for _, lost := range loss.Records {
		from, to := record.Offset(0), record.Offset(math.MaxInt64)
		if lost.Offsets != nil {
			from, to = lost.Offsets.First, lost.Offsets.Last+1
		}
		if err := g.CheckRange(lost.TopicPartition, from, to); err != nil {
			problems.Add(fmt.Errorf("%s: %w", lost.TopicPartition, err))
		}
	}
	return problems.Err()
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
