// Package index reads and builds a segment's three indexes. All numbers are
// big-endian, and a relative offset counts from the segment's base offset.
//
//	.index      relative offset i32 | position i32
//	.timeindex  timestamp i64 | relative offset i32
//	.txnindex   version i16 | producer i64 | first i64 | marker i64 | last stable i64
//
// A broker preallocates the first two for the active segment, so they may end in zeros.
package index

import (
	"encoding/binary"

	"kdir/store/record"
)

// Entry sizes in bytes.
const (
	OffsetEntrySize = 8
	TimeEntrySize   = 12
	AbortSize       = 34
)

// OffsetEntry says that a scan for Offset, or any later one, may begin at Position.
type OffsetEntry struct {
	Offset   record.Offset
	Position record.Position
}

// TimeEntry says that no record up to Offset is stamped later than Timestamp.
type TimeEntry struct {
	Timestamp record.Timestamp
	Offset    record.Offset
}

// Abort is an aborted transaction.
type Abort struct {
	ProducerID int64
	First      record.Offset
	Marker     record.Offset
	LastStable record.Offset // the start of the oldest other open transaction, else Marker+1
}

type relativeOffset int32

func relative(offset, base record.Offset) relativeOffset { return relativeOffset(offset - base) }

func readOffset(b []byte, base record.Offset) record.Offset {
	return base + record.Offset(relativeOffset(binary.BigEndian.Uint32(b)))
}

func (r relativeOffset) appendTo(b []byte) []byte { return binary.BigEndian.AppendUint32(b, uint32(r)) }

func decodeOffsetEntry(b []byte, base record.Offset) OffsetEntry {
	return OffsetEntry{readOffset(b, base), record.Position(int32(binary.BigEndian.Uint32(b[4:])))}
}

func (e OffsetEntry) appendTo(b []byte, base record.Offset) []byte {
	return binary.BigEndian.AppendUint32(relative(e.Offset, base).appendTo(b), uint32(e.Position))
}

func decodeTimeEntry(b []byte, base record.Offset) TimeEntry {
	return TimeEntry{record.Timestamp(binary.BigEndian.Uint64(b)), readOffset(b[8:], base)}
}

func (e TimeEntry) appendTo(b []byte, base record.Offset) []byte {
	return relative(e.Offset, base).appendTo(binary.BigEndian.AppendUint64(b, uint64(e.Timestamp)))
}

func decodeAbort(b []byte, _ record.Offset) Abort {
	field := func(i int) int64 { return int64(binary.BigEndian.Uint64(b[2+8*i:])) }
	return Abort{field(0), record.Offset(field(1)), record.Offset(field(2)), record.Offset(field(3))}
}

func (a Abort) appendTo(b []byte) []byte {
	b = append(b, 0, 0) // version
	for _, field := range []int64{a.ProducerID, int64(a.First), int64(a.Marker), int64(a.LastStable)} {
		b = binary.BigEndian.AppendUint64(b, uint64(field))
	}
	return b
}
