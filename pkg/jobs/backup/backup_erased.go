package backup

import (
	"context"
	"fmt"
	"iter"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
)

// An erase reaches the log and the repository at different times. This file keeps a run
// from undoing it in the repository, and tells which of the two still has the records.

// leaveOutErased makes the log read as if the records that were erased from the repository had been erased there too.
func (c *logCopy) leaveOutErased(ctx context.Context) {
	erased := c.writer.Erased(repository.LogID{Topic: c.Topic, TopicID: c.topic.ID, Partition: c.Partition})
	if c.erased = erased; len(erased) == 0 {
		return
	}
	batches, thinner := c.log.batches, rewrite.NewThinner(c.Limits)
	c.log.batches = func(ctx context.Context, from, to record.Offset, headersOnly bool) iter.Seq2[store.Batch, error] {
		return func(yield func(store.Batch, error) bool) {
			thin := func(batch store.Batch, err error) bool {
				if whole := batch.Batch; err == nil {
					batch.Batch, err = erased.TakeFrom(whole, thinner)
					c.logHasErased = c.logHasErased || err == nil && batch.Batch != whole
				}
				return err == nil && batch.Batch == nil || yield(batch, err)
			}
			for batch, err := range batches(ctx, from, to, headersOnly) {
				goOn := true
				if err == nil && batch.Raw == nil && erased.MayBeIn(batch.Batch) {
					for whole, err := range batches(ctx, batch.LastOffset, batch.LastOffset+1, false) {
						goOn = goOn && thin(whole, err)
					}
				} else {
					goOn = thin(batch, err)
				}
				if !goOn {
					return
				}
			}
		}
	}
	// A run may read only the end of the log, so it looks at the newest erased record.
	if last := erased[len(erased)-1].End - 1; last >= c.log.local && last < min(c.end, c.log.end) {
		// The copying reports an error that matters.
		c.log.batches(ctx, last, last+1, false)(func(store.Batch, error) bool { return false })
	}
}

// wasErasedFromLog reports whether an erase, and not an accident, has made the log differ from an earlier extent.
func (c *logCopy) wasErasedFromLog(e comparedExtent) bool {
	switch {
	case e.matches():
		return false
	case c.log.compacted, e.First < max(c.out.Start, c.log.local):
		return c.hasNewErasures(e.First, e.End) // the batches cannot tell
	}
	// An accident takes whole batches. An erase keeps each one's header, except in the legacy formats, which have no epoch.
	return e.thinned && e.heldOffsets == e.End-e.First || c.log.erased.Reach(-1, e.First, e.End)
}

// hasNewErasures reports whether the node has noted erased records in a range, of which the repository knows nothing.
func (c *logCopy) hasNewErasures(first, end record.Offset) bool {
	first = max(first, c.out.Start, c.log.local)
	return c.log.erased.ReachInAnyEpoch(first, end) && c.log.erased.CountWithin(first, end) > c.erased.CountWithin(first, end)
}

// isErased reports whether a gap is known to be erased records, as the legacy formats leave one.
func (c *logCopy) isErased(first, end record.Offset) bool {
	return max(c.erased.CountWithin(first, end), c.log.erased.CountWithin(first, end)) >= int64(end-first)
}

func (r *run) tellOfErasures(tasks []*task) {
	for _, err := range r.writer.DamagedLists {
		r.report.fallShort(
			"Erased records may have been copied again: %s. Remove that file, and run kdir records erase --from again.",
			failure.Text(err),
		)
	}
	var inBackup, inLog []string
	for _, t := range succeeding(tasks) {
		if gone := t.result.erased; !gone.isEmpty() {
			inBackup = append(inBackup, fmt.Sprintf("%s within offsets %d to %d", t.TopicPartition, gone.first, gone.end-1))
		}
		if t.result.logHasErased {
			inLog = append(inLog, t.String())
		}
	}
	sayOfNames(r.report.warn, inBackup,
		"Earlier snapshots still hold records that were erased from the log: %s. Run the same kdir records erase with --from.")
	sayOfNames(r.report.warn, inLog,
		"The log still holds records that were erased from the backup, and this snapshot leaves them out: %s. "+
			"Run the same kdir records erase on the brokers.")
}
