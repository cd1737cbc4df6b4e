package removal

import (
	"fmt"
	"math"

	"kdir/pkg/change"
	"kdir/pkg/failure"
	"kdir/store"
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
		var err error
		if lost.Offsets != nil && !lost.Onward {
			err = g.CheckRange(lost.TopicPartition, lost.Offsets.First, lost.Offsets.Last+1)
		} else if first := g.KeepsFrom(lost.TopicPartition, 0); first < math.MaxInt64 {
			err = fmt.Errorf("--keep-unread keeps the records from offset %d on, and it is unknown whether they would go; to go ahead anyway, pass --keep-unread=false", first)
		}
		if err != nil {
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
