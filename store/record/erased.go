package record

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// ErasedTimestamp is the MaxTimestamp of a batch whose records were all erased.
//
// A broker searches by time only in the first segment whose headers reach that time, so a header must not be newer than its
// records. A constant is the same on every replica, wherever its segments end. With -1, a broker would go by the mtime of a
// segment of such batches, which on a new replica is the time of the copy. With 0, a time index entry could look like padding.
const ErasedTimestamp Timestamp = 1

// Emptied returns the header of a v2 batch without its records. BaseTimestamp, which a broker then ignores, keeps its time.
func (b *Batch) Emptied() Batch {
	h := *b
	h.Count, h.Codec, h.HasDeleteHorizon = 0, None, false
	h.BaseTimestamp, h.MaxTimestamp = b.WrittenAt(), min(b.MaxTimestamp, ErasedTimestamp)
	h.Raw, h.Size, h.Position = make([]byte, HeaderSize), HeaderSize, 0
	h.writeHeader()
	return h
}

// WrittenAt is MaxTimestamp, as it was before an erase emptied the batch.
func (b *Batch) WrittenAt() Timestamp {
	if b.Count == 0 && b.MaxTimestamp == ErasedTimestamp {
		return max(b.BaseTimestamp, b.MaxTimestamp)
	}
	return b.MaxTimestamp
}

// ErasedRange is erased records with consecutive offsets, from First up to, but excluding, End.
// The epoch and the timestamps tell them from the records that take their offsets after a truncation.
type ErasedRange struct {
	First        Offset    `json:"first_offset"`
	End          Offset    `json:"end_offset"`
	Epoch        int32     `json:"leader_epoch"`
	MinTimestamp Timestamp `json:"min_timestamp"`
	MaxTimestamp Timestamp `json:"max_timestamp"`
}

// ErasedAtAnyTime returns a range whose timestamps are not known.
func ErasedAtAnyTime(epoch int32, first, end Offset) ErasedRange {
	return ErasedRange{first, end, epoch, math.MinInt64, math.MaxInt64}
}

// ErasedRanges name the records that were erased from a log, so that no copy brings them back.
// They can be searched only once they are Ordered.
type ErasedRanges []ErasedRange

// With adds a record of a batch.
func (e ErasedRanges) With(b *Batch, r *Record) ErasedRanges {
	return e.with(ErasedRange{r.Offset, r.Offset + 1, b.LeaderEpoch, r.Timestamp, r.Timestamp})
}

func (e ErasedRanges) with(next ErasedRange) ErasedRanges {
	if len(e) == 0 {
		return append(e, next)
	}
	last := &e[len(e)-1]
	if next.Epoch != last.Epoch || next.First < last.First || next.First > last.End {
		return append(e, next)
	}
	last.End = max(last.End, next.End)
	last.MinTimestamp, last.MaxTimestamp = min(last.MinTimestamp, next.MinTimestamp), max(last.MaxTimestamp, next.MaxTimestamp)
	return e
}

// Ordered sorts the ranges by epoch and offset, in place, and joins those that touch.
func (e ErasedRanges) Ordered() ErasedRanges {
	slices.SortFunc(e, func(a, b ErasedRange) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(a.First, b.First))
	})
	joined := e[:0]
	for _, r := range e {
		joined = joined.with(r)
	}
	return joined
}

// CountWithin returns the number of records from one offset up to, but excluding, another.
func (e ErasedRanges) CountWithin(first, end Offset) (count int64) {
	for _, r := range e {
		count += int64(max(min(r.End, end)-max(r.First, first), 0))
	}
	return count
}

// after returns the index of the first range that ends after an offset of an epoch, or is of a later epoch.
func (e ErasedRanges) after(epoch int32, offset Offset) int {
	return sort.Search(len(e), func(i int) bool { return e[i].Epoch > epoch || e[i].Epoch == epoch && e[i].End > offset })
}

// Reach reports whether a record of an epoch was erased from one offset up to, but excluding, another.
func (e ErasedRanges) Reach(epoch int32, first, end Offset) bool {
	at := e.after(epoch, first)
	return at < len(e) && e[at].Epoch == epoch && e[at].First < end && first < end
}

// ReachInAnyEpoch is Reach where the epoch is not known.
func (e ErasedRanges) ReachInAnyEpoch(first, end Offset) bool {
	for ; len(e) > 0; e = e[e.after(e[0].Epoch, math.MaxInt64):] {
		if e.Reach(e[0].Epoch, first, end) {
			return true
		}
	}
	return false
}

// MayBeIn reports whether a batch, by its header, can have one of the records.
func (e ErasedRanges) MayBeIn(b *Batch) bool {
	first := b.BaseOffset
	if b.Count < 0 {
		first = 0 // the header of a legacy wrapper has only the last offset
	}
	return !b.Control && b.Count != 0 && e.Reach(b.LeaderEpoch, first, b.LastOffset+1)
}

// Thinner takes records out of batches.
type Thinner interface {
	// Without returns b itself if no record goes, and nil if a legacy batch loses all. The result lasts until the next call.
	Without(b *Batch, goes func(*Record) bool) (*Batch, error)
}

// TakeFrom returns a batch without the erased records, as Thinner.Without does.
func (e ErasedRanges) TakeFrom(b *Batch, thinner Thinner) (*Batch, error) {
	if !e.MayBeIn(b) {
		return b, nil
	}
	return thinner.Without(b, func(r *Record) bool {
		if !e.Reach(b.LeaderEpoch, r.Offset, r.Offset+1) {
			return false
		}
		found := e[e.after(b.LeaderEpoch, r.Offset)]
		return r.Timestamp >= found.MinTimestamp && r.Timestamp <= found.MaxTimestamp
	})
}
