package replicas

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/record"
)

// mark sums up a log's records below an offset. Hashes add up, so two marks give
// the hash of the range between them, wherever each log starts.
type mark struct {
	Offset  record.Offset `json:"o"`
	Records int64         `json:"n"`
	Sum     uint64        `json:"h,string"`
}

// denseUpTo reports whether every offset up to a later mark has a record.
func (m mark) denseUpTo(next mark) bool { return next.Records-m.Records == int64(next.Offset-m.Offset) }

// markOffsets chooses offsets that another replica will choose too: at most 64 multiples
// of a power of two, and ever finer ones towards both ends, where replicas differ in length.
func markOffsets(start, end record.Offset) []record.Offset {
	const strides, nearEachEnd = 64, 2
	offsets := []record.Offset{start, end}
	for step := record.Offset(1); ; step *= 2 {
		first, last := start/step+1, end/step
		coarsest := last-first < strides
		for i := range record.Offset(strides) {
			if first+i <= last && (coarsest || i < nearEachEnd) {
				offsets = append(offsets, (first+i)*step, (last-i)*step)
			}
		}
		if coarsest {
			slices.Sort(offsets)
			return slices.Compact(offsets)
		}
	}
}

// marksAt returns the marks at some offsets, which are in order. A digest has only those that it was made with.
func (r *Replica) marksAt(ctx context.Context, offsets []record.Offset, progress *ui.Progress) ([]mark, error) {
	if r.summary != nil {
		return slices.DeleteFunc(slices.Clone(r.summary.Marks), func(m mark) bool {
			_, wanted := slices.BinarySearch(offsets, m.Offset)
			return !wanted
		}), nil
	}
	var marks []mark
	var running mark
	passTo := func(offset record.Offset) {
		for ; len(offsets) > 0 && offsets[0] <= offset; offsets = offsets[1:] {
			marks = append(marks, mark{offsets[0], running.Records, running.Sum})
		}
	}
	from, last, decoder := offsets[0], record.Offset(-1), r.log.NewDecoder()
	var scratch []byte
	for batch, err := range r.log.batches(ctx, from) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if batch.BaseOffset <= last {
			return nil, fmt.Errorf("at offset %d: a batch of offsets %d-%d is out of order", last+1, batch.BaseOffset,
				batch.LastOffset)
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return nil, err
		}
		for i := range records {
			if records[i].Offset >= from {
				passTo(records[i].Offset)
				scratch = appendRecord(scratch[:0], batch, &records[i])
				running.Records, running.Sum = running.Records+1, running.Sum+xxh3.Hash(scratch)
			}
		}
		last = batch.LastOffset
		progress.Add(batch.Size)
	}
	passTo(pastTheEnd)
	return marks, nil
}

// appendRecord writes what is hashed of a record. It is part of the digest's format.
func appendRecord(b []byte, batch store.Batch, r *record.Record) []byte {
	field := func(data []byte) {
		length := int64(len(data))
		if data == nil {
			length = -1
		}
		b = append(binary.AppendVarint(b, length), data...)
	}
	kind := byte(0)
	if batch.Control {
		kind = 1
	}
	b = binary.AppendVarint(binary.AppendVarint(append(b, kind), int64(r.Offset)), int64(r.Timestamp))
	field(r.Key)
	field(r.Value)
	for _, h := range r.Headers {
		field(h.Key)
		field(h.Value)
	}
	return b
}

// runOnMarks is run for a pair of which one or both are digests. Leader epochs
// part at an exact offset; a differing record is placed between two marks.
func (w *walk) runOnMarks(ctx context.Context) error {
	r, reference := w.replica, w.reference
	shared := min(r.End, reference.End, w.partEpochs())
	until := min(shared, r.visible, reference.visible)
	var offsets []record.Offset
	for _, m := range cmp.Or(r.summary, reference.summary).Marks {
		if m.Offset >= w.from && m.Offset <= until {
			offsets = append(offsets, m.Offset)
		}
	}
	w.unchecked = max(shared-w.from, 0)
	if len(offsets) == 0 {
		return nil
	}
	ours, err := r.marksAt(ctx, offsets, w.progress)
	if err != nil || len(ours) == 0 {
		return err
	}
	offsets = offsets[:0]
	for _, m := range ours {
		offsets = append(offsets, m.Offset)
	}
	theirs, err := reference.marksAt(ctx, offsets, w.progress)
	if err != nil {
		return err
	}
	ours = slices.DeleteFunc(ours, func(m mark) bool {
		return !slices.ContainsFunc(theirs, func(other mark) bool { return other.Offset == m.Offset })
	})
	for i := 1; i < min(len(ours), len(theirs)); i++ {
		w.compareRange(ours[i-1], ours[i], theirs[i-1], theirs[i])
	}
	return nil
}

func (w *walk) compareRange(ours, oursNext, theirs, theirsNext mark) {
	same := oursNext.Sum-ours.Sum == theirsNext.Sum-theirs.Sum
	fewer := theirsNext.Records - theirs.Records - (oursNext.Records - ours.Records)
	first, end := ours.Offset, oursNext.Offset
	// Only a difference of exactly the erased records leaves no room for a hole.
	if fewer != 0 && fewer == w.replica.erased.CountWithin(first, end)-w.reference.erased.CountWithin(first, end) {
		if fewer > 0 {
			w.erasedHere.addRange(fewer, first, end-1)
		} else {
			w.erasedOnReference.addRange(-fewer, first, end-1)
		}
		return
	}
	if !same && w.mayBeCompacted && (!ours.denseUpTo(oursNext) || !theirs.denseUpTo(theirsNext)) {
		return // only the keys could distinguish compaction from a fault
	}
	w.unchecked -= oursNext.Offset - ours.Offset
	if !same && (w.first == nil || w.first.Offset > ours.Offset) {
		w.first = &Divergence{
			Content,
			ours.Offset,
			w.replica.epochAt(ours.Offset),
			fmt.Sprintf("or after it, and below %d, a record differs or is missing", oursNext.Offset),
		}
	}
}

// partEpochs notes the first of the replica's offsets that the reference has in another leader epoch or not at all, and returns it.
func (w *walk) partEpochs() record.Offset {
	r, reference := w.replica, w.reference
	changes := []record.Offset{w.from, max(reference.End, w.from)}
	for _, e := range slices.Concat(r.epochs, reference.epochs) {
		changes = append(changes, max(e.Start, w.from))
	}
	slices.Sort(changes)
	for _, offset := range changes {
		epoch, other := r.epochAt(offset), reference.epochAt(offset)
		if offset < r.visible && (differ(epoch, other) || offset >= reference.End) {
			w.truncate(offset, epoch, other)
			return offset
		}
	}
	return pastTheEnd
}
