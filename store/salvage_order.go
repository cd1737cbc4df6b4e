package store

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"kdir/store/internal/index"
	"kdir/store/record"
)

// checkOffset checks a batch that does not begin where the last one ended. No CRC
// covers its offset, so the neighbours must tell a gap from damage. If they
// leave room for exactly this batch, it gets its offset back.
func (v *salvage) checkOffset(batch *record.Batch, peek func() (record.Batch, bool)) (fault *Fault, restored bool) {
	next, hasNext := peek()
	var detail string
	switch limit := v.segment.limit(); {
	case batch.BaseOffset < v.end || batch.LastOffset < batch.BaseOffset:
		detail = fmt.Sprintf("the batch has offset %d where at least %d is due", batch.BaseOffset, v.end)
	case batch.LastOffset >= limit:
		detail = fmt.Sprintf("the batch ends at offset %d, but the next segment begins at %d", batch.LastOffset, limit)
	case hasNext && next.BaseOffset <= batch.LastOffset && v.isTooHigh(batch, &next):
		detail = fmt.Sprintf("the batch ends at offset %d, but the next has %d", batch.LastOffset, next.BaseOffset)
	case batch.End() == v.size && v.segment.next == nil && v.followsAtEnd(batch):
		detail = fmt.Sprintf("the last batch has offset %d where %d is due", batch.BaseOffset, v.end)
	default:
		return nil, false
	}
	fault = &Fault{Kind: BadOffset, Detail: detail, Position: batch.Position, End: batch.End(), Single: true}
	if batch.BaseOffset == v.end && batch.LastOffset >= batch.BaseOffset {
		fault.Kind = Overlap
	}
	due, fits := v.dueOffset(batch), false
	switch after := due + record.Offset(offsetCount(batch)); {
	case v.pending != nil || offsetCount(batch) < 1:
	case hasNext:
		fits = v.segment.firstOffset(&next) == after
	case batch.End() < v.size:
	case v.segment.next != nil:
		fits = v.segment.next.Base == after
	default:
		fits = v.followsAtEnd(batch)
	}
	if fits {
		batch.BaseOffset, batch.LastOffset = due, due+record.Offset(offsetCount(batch))-1
		binary.BigEndian.PutUint64(batch.Raw, uint64(due))
	}
	return fault, fits
}

// dueOffset returns what the batch's offset field would hold if there were no gap before it.
func (v *salvage) dueOffset(batch *record.Batch) record.Offset {
	if batch.Count >= 0 {
		return v.end
	}
	// A legacy wrapper has the offset of its last message. With a high wrapper offset, the messages decode whatever their own offsets are.
	wrapper := *batch
	wrapper.LastOffset = maxOffset / 2
	records, err := v.segment.Log.NewDecoder().Records(&wrapper)
	if err != nil {
		return v.end
	}
	return v.end + records[len(records)-1].Offset - records[0].Offset
}

// followsAtEnd reports whether the log's last batch belongs right after the one
// before, whatever it says. The recovery point of a clean stop decides that; without
// it, only one flipped bit that no broker could have written counts.
func (v *salvage) followsAtEnd(batch *record.Batch) bool {
	in := v.segment.Log.in
	point, listed, _ := in.Checkpoint(RecoveryPoints) // an unreadable checkpoint counts as having no entry
	possible := batch.BaseOffset >= v.end && index.Fits(v.segment.Base, batch.LastOffset)
	exact := in.State() == Stopped && listed
	if exact && point == batch.LastOffset+1 || !exact && possible {
		return false
	}
	due := v.dueOffset(batch)
	if exact {
		return due != batch.BaseOffset && point == due+record.Offset(offsetCount(batch))
	}
	return bits.OnesCount64(uint64(due^batch.BaseOffset)) == 1
}

// isTooHigh reports whether a batch is too high, rather than the next one too low.
func (v *salvage) isTooHigh(batch, next *record.Batch) bool {
	due := v.dueOffset(batch)
	if due == batch.BaseOffset || !v.segment.intactAt(next.Position) {
		return false
	}
	highest := v.segment.firstOffset(next) - record.Offset(offsetCount(batch))
	if highest <= due {
		return highest == due
	}
	// Compaction has left room for either.
	following := v.segment.limit()
	if third, ok := v.headerAt(next.End()); ok {
		following = third.BaseOffset
	}
	nextHighest := following - record.Offset(offsetCount(next))
	switch {
	case nextHighest <= batch.LastOffset:
		return true
	case nextHighest == batch.LastOffset+1:
		return false
	}
	return oneBitFrom(batch.BaseOffset, due, highest) || !oneBitFrom(next.BaseOffset, batch.LastOffset+1, nextHighest)
}

// oneBitFrom reports whether flipping one bit brings offset into a range.
func oneBitFrom(offset, lowest, highest record.Offset) bool {
	for bit := range 64 {
		if flipped := offset ^ 1<<bit; flipped >= lowest && flipped <= highest {
			return true
		}
	}
	return false
}

// firstOffset is a batch's base offset, which a legacy wrapper's header lacks.
func (s *Segment) firstOffset(header *record.Batch) record.Offset {
	if header.Magic == 2 || header.Count >= 0 {
		return header.BaseOffset
	}
	for batch, err := range s.Log.Batches(header.Position, Checked) {
		if err != nil {
			break
		}
		batch.LastOffset = header.LastOffset // which may have been restored
		if records, err := s.Log.NewDecoder().Records(batch); err == nil {
			return records[0].Offset
		}
		break
	}
	return header.BaseOffset
}
