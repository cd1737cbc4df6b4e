package replicas

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store/record"
)

// walk compares one replica with the reference.
type walk struct {
	reference, replica *Replica
	from               record.Offset
	mayBeCompacted     bool
	progress           *ui.Progress

	first      *Divergence   // the earliest of any kind
	truncation *Divergence   // where the leader epochs part
	unchecked  record.Offset // how many offsets that both have were not compared
	uneven     bool          // compaction has left one with records that the other lacks
}

func (w *walk) run(ctx context.Context) error {
	ours, theirs := newCursor(ctx, w.replica.log, w.from), newCursor(ctx, w.reference.log, w.from)
	defer ours.stop()
	defer theirs.stop()
	horizon := min(w.replica.horizon(), w.reference.horizon())
	for w.truncation == nil {
		if err := cmp.Or(ours.err, theirs.err, ctx.Err()); err != nil {
			return err
		}
		switch {
		case ours.atBatchStart() && theirs.atBatchStart() && bytes.Equal(ours.batch.Raw, theirs.batch.Raw):
			w.progress.Add(ours.batch.Size + theirs.batch.Size)
			ours.nextBatch()
			theirs.nextBatch()
		case !ours.decode() || !theirs.decode():
		case min(ours.offset(), theirs.offset()) >= min(w.replica.End, horizon):
			if horizon < w.replica.End {
				w.unchecked = max(min(w.replica.End, w.reference.End, w.partEpochs())-max(horizon, w.from), 0)
			}
			return nil
		default:
			w.step(ours, theirs)
		}
	}
	return nil
}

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
		w.oneSided(offset, theirs.batch.LeaderEpoch, "it lacks the record")
		theirs.nextRecord()
	default:
		if epoch, other := ours.batch.LeaderEpoch, w.reference.epochAt(
			offset,
		); differ(epoch, other) ||
			offset >= w.reference.End {
			w.truncate(offset, epoch, other)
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
		slices.EqualFunc(
			a.Headers,
			b.Headers,
			func(x, y record.Header) bool { return sameBytes(x.Key, y.Key) && sameBytes(x.Value, y.Value) },
		)
}

func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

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
