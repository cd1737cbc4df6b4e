package startup

import (
	"fmt"

	"kdir/pkg/core/change"
	"kdir/store"
)

// Loss implements change.Plan. The half-written batches that a recovery cuts are none: no client can read them.
func (p *Plan) Loss() change.Loss {
	losses := make([]change.Loss, len(p.Repairs))
	for i, repair := range p.Repairs {
		losses[i] = repair.fix.loss
	}
	return change.Join(losses...)
}

// lossOfDirectory is the cost of deleting a stray or a duplicate, which the finding allows.
func lossOfDirectory(l *listing, f *Finding) change.Loss {
	// A finding offers the deletion only if no record that is still wanted goes with it.
	if offered := f.in == l.Partition && f.Command != "" ||
		f.fix != nil; offered || l.Role == store.Deleting ||
		l.log.Size() == 0 {
		return change.Risky(fmt.Sprintf("%s will be deleted: %s.", l.Path, extent(l)))
	}
	lost := change.Lost{TopicPartition: l.TopicPartition, Bytes: l.log.Size(), AtMost: true,
		Cause: l.Path + " is deleted, and may be their only copy; --backup-dir saves them"}
	if end, err := l.log.Active().EndOffset(); err == nil {
		lost.Offsets = change.Span(l.log.Segments[0].Base, end)
	}
	return change.Loss{Records: []change.Lost{lost}}
}

// lossOfStart is the cost of giving a log the higher start that another dir has checkpointed for it.
func lossOfStart(log *store.Log) change.Loss {
	own, _ := log.LocalStartOffset() // StartInOtherDir has read it
	start, from := log.StartInOtherDir()
	return change.Loss{Records: []change.Lost{{TopicPartition: log.TopicPartition, Offsets: change.Span(own, start), Later: true,
		Cause: fmt.Sprintf("they were deleted before, as %s says", from.CheckpointPath(store.LogStarts))}}}
}
