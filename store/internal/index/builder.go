package index

import (
	"math"

	"kdir/store/record"
)

// Builder makes a segment's indexes by the rule that Kafka's LogSegment uses
// for appends, recovery and cleaning alike.
type Builder struct {
	// The encoded entries so far.
	Offsets, Times, Aborts []byte

	base        record.Offset
	interval    int64
	lastIndexed record.Position
	lastTime    record.Timestamp
	largest     TimeEntry
}

// NewBuilder starts the indexes of an empty segment. interval is index.interval.bytes.
func NewBuilder(base record.Offset, interval int64) *Builder {
	return &Builder{
		base: base, interval: interval,
		lastTime: record.NoTimestamp, largest: TimeEntry{record.NoTimestamp, base},
	}
}

// Resume continues sealed indexes of a segment of size bytes, as a restarted broker does.
func Resume(base record.Offset, interval int64, size record.Position, offsets, times, aborts []byte) *Builder {
	b := NewBuilder(base, interval)
	b.Offsets, b.Times, b.Aborts, b.lastIndexed = offsets, times, aborts, size
	if len(times) >= TimeEntrySize {
		b.largest = decodeTimeEntry(times[len(times)-TimeEntrySize:], base)
		b.lastTime = b.largest.Timestamp
	}
	return b
}

// Fits reports whether an index of the segment at base can name offset.
func Fits(base, offset record.Offset) bool { return offset >= base && offset-base <= math.MaxInt32 }

// Add accounts for the next batch, which lies at position in the segment.
func (b *Builder) Add(batch *record.Batch, position record.Position) {
	if batch.MaxTimestamp > b.largest.Timestamp {
		b.largest = TimeEntry{batch.MaxTimestamp, batch.LastOffset}
	}
	if int64(position-b.lastIndexed) > b.interval {
		b.Offsets = OffsetEntry{batch.LastOffset, position}.appendTo(b.Offsets, b.base)
		b.lastIndexed = position
		b.Seal()
	}
}

// AddAbort lists an aborted transaction whose marker is in this segment.
func (b *Builder) AddAbort(abort Abort) { b.Aborts = abort.appendTo(b.Aborts) }

// Seal makes the last time entry the segment's largest timestamp, which retention relies on.
func (b *Builder) Seal() {
	if b.largest.Timestamp > b.lastTime {
		b.Times = b.largest.appendTo(b.Times, b.base)
		b.lastTime = b.largest.Timestamp
	}
}

// Full reports whether segment.index.bytes forces a roll. The time index keeps one slot for Seal.
func (b *Builder) Full(maxBytes int64) bool {
	return int64(len(b.Offsets)/OffsetEntrySize) >= maxBytes/OffsetEntrySize ||
		int64(len(b.Times)/TimeEntrySize) >= maxBytes/TimeEntrySize-1
}
