package replicas

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
)

// walk compares one replica with the reference.
type walk struct {
	reference, replica *Replica
	from               record.Offset
	mayBeCompacted     bool
	progress           *ui.Progress

	// ours reads the replica, and theirs is given the reference's batches. ours is nil once the walk has ended.
	ours, theirs *cursor
	err          error

	first      *Divergence   // the earliest of any kind but Erased
	truncation *Divergence   // where the leader epochs part
	unchecked  record.Offset // how many offsets that both have were not compared
	uneven     bool          // compaction has left one with records that the other lacks

	erasedHere, erasedOnReference Erasures
}

func newWalk(reference, replica *Replica, mayBeCompacted bool, progress *ui.Progress) *walk {
	from := max(replica.localStart, reference.localStart)
	return &walk{reference: reference, replica: replica, from: from, mayBeCompacted: mayBeCompacted, progress: progress}
}

func (w *walk) isOfOtherTopic() bool {
	ours, theirs := w.replica.topicID, w.reference.topicID
	return ours != theirs && !ours.IsZero() && !theirs.IsZero()
}

func (w *walk) comparesRecords() bool {
	return w.replica.summary == nil && w.reference.summary == nil && !w.isOfOtherTopic()
}

// walkInStep reads the reference once, for its own check and for all the walks.
func walkInStep(ctx context.Context, reference *Replica, walks []*walk) {
	walks = slices.DeleteFunc(slices.Clone(walks), func(w *walk) bool { return !w.comparesRecords() })
	if len(walks) == 0 {
		reference.check(ctx)
		return
	}
	for _, w := range walks {
		pull, stop := iter.Pull2(w.replica.log.batches(ctx, w.from))
		defer stop()
		w.ours, w.theirs = newCursor(w.replica, w.from), newCursor(reference, w.from)
		w.ours.pull = pull
		w.ours.nextBatch()
	}
	reference.readThrough(ctx, func(batch store.Batch) {
		walks[0].progress.Add(batch.Size)
		for _, w := range walks {
			if batch.LastOffset >= w.from {
				w.follow(ctx, batch)
			}
		}
	})
	for _, w := range walks {
		if reference.Status != Unreadable {
			w.follow(ctx, store.Batch{})
		}
	}
}

// follow goes on until it has passed the reference's next batch, which is empty at the end.
func (w *walk) follow(ctx context.Context, batch store.Batch) {
	ours, theirs := w.ours, w.theirs
	if ours == nil {
		return
	}
	for theirs.take(batch); !theirs.waiting; {
		switch w.err = cmp.Or(ours.err, theirs.err, ctx.Err()); {
		case w.err != nil || w.truncation != nil:
			w.ours = nil
			return
		case ours.atBatchStart() && theirs.atBatchStart() && bytes.Equal(ours.batch.Raw, theirs.batch.Raw):
			w.progress.Add(ours.batch.Size)
			ours.passBatch()
			theirs.passBatch()
		case !ours.decode() || !theirs.decode():
		case min(ours.offset(), theirs.offset()) >= min(w.replica.End, w.horizon()):
			w.ours = nil
			return
		default:
			w.step(ours, theirs)
		}
	}
}

func (w *walk) horizon() record.Offset { return min(w.replica.horizon(), w.reference.horizon()) }

// horizon is the offset from which a replica has records that cannot be read.
func (r *Replica) horizon() record.Offset {
	if r.visible < r.End {
		return r.visible
	}
	return pastTheEnd
}

// step compares the two cursors at the lower of their next offsets.
func (w *walk) step(ours, theirs *cursor) {
	offset := min(ours.offset(), theirs.offset())
	switch {
	case ours.offset() == theirs.offset():
		if epoch, other := ours.batch.LeaderEpoch, theirs.batch.LeaderEpoch; differ(epoch, other) {
			w.truncate(offset, epoch, other)
		} else if !sameRecord(ours, theirs) {
			w.diverge(Content, offset, epoch, "its record differs")
		}
		ours.nextRecord()
		theirs.nextRecord()
	case offset == theirs.offset():
		if epoch := theirs.batch.LeaderEpoch; w.wasErased(ours, offset, epoch) {
			w.erasedHere.add(offset)
		} else {
			w.oneSided(offset, epoch, "it lacks the record")
		}
		theirs.nextRecord()
	default:
		if epoch, other := ours.batch.LeaderEpoch, w.reference.epochAt(offset); differ(epoch, other) ||
			offset >= w.reference.End {
			w.truncate(offset, epoch, other)
		} else if w.wasErased(theirs, offset, epoch) {
			w.erasedOnReference.add(offset)
		} else {
			w.oneSided(offset, epoch, "the reference lacks its record")
		}
		ours.nextRecord()
	}
}

// differ lets the legacy formats, which have no epoch, match any.
func differ(epoch, other int32) bool { return epoch != other && epoch >= 0 && other >= 0 }

func sameRecord(ours, theirs *cursor) bool {
	a, b := &ours.records[0], &theirs.records[0]
	return ours.batch.Control == theirs.batch.Control && a.Timestamp == b.Timestamp && sameBytes(a.Key, b.Key) &&
		sameBytes(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers,
			func(x, y record.Header) bool { return sameBytes(x.Key, y.Key) && sameBytes(x.Value, y.Value) })
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// wasErased reports whether the record that a cursor lacks was erased from its log. Damage takes whole batches,
// so without a cleaner only an erase leaves a batch that lacks some of its records.
func (w *walk) wasErased(lacking *cursor, offset record.Offset, epoch int32) bool {
	return lacking.replica.erased.Reach(epoch, offset, offset+1) ||
		!w.mayBeCompacted && lacking.hasBatchFor(offset) && !differ(epoch, lacking.replica.epochAt(offset))
}

func (w *walk) oneSided(offset record.Offset, epoch int32, detail string) {
	if w.mayBeCompacted {
		w.uneven = true
	} else {
		w.diverge(Content, offset, epoch, detail)
	}
}

func (w *walk) diverge(kind Kind, offset record.Offset, epoch int32, detail string) {
	if w.first == nil {
		w.first = &Divergence{kind, offset, epoch, detail}
	}
}

func (w *walk) truncate(offset record.Offset, epoch, other int32) {
	w.truncation = &Divergence{Epoch, offset, epoch, fmt.Sprintf("the reference went on in epoch %d", other)}
	w.first = cmp.Or(w.first, w.truncation)
}
