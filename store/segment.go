package store

import (
	"errors"
	"iter"

	"kdir/store/record"
)

// Segment is a log file with its indexes.
type Segment struct {
	Base record.Offset
	// Size is the bytes of its batches. After a crash the file may be longer.
	Size int64
	Log  *File
	// The indexes are nil where absent.
	OffsetIndex, TimeIndex, TransactionIndex *File

	next      *Segment
	knownTail *segmentTail
	// knownLargest is set only for a sealed, closed segment, whose time index no edit changes.
	knownLargest *record.Timestamp
}

// segmentTail is what the last batches of a segment say.
type segmentTail struct {
	end      record.Offset
	largest  record.Timestamp
	epoch    int32 // of the last batch, or -1
	producer int64 // the highest id that a controller gave out
	whole    bool  // the scan began at the first batch
	err      error
}

// Below this size, reading a segment from its start is cheaper than opening its index.
const smallSegment = 32 << 10

func (s *Segment) attach(index *File) {
	switch index.Kind {
	case OffsetIndex:
		s.OffsetIndex = index
	case TimeIndex:
		s.TimeIndex = index
	default:
		s.TransactionIndex = index
	}
}

// Next returns the following segment, or nil for the active one.
func (s *Segment) Next() *Segment { return s.next }

// Files returns the log file, then the indexes that exist.
func (s *Segment) Files() []*File {
	files := []*File{s.Log}
	for _, index := range []*File{s.OffsetIndex, s.TimeIndex, s.TransactionIndex} {
		if index != nil {
			files = append(files, index)
		}
	}
	return files
}

// Batches yields the batches from a position on, then the damage that ends
// them, if any. The torn tail of a killed or running node is not damage.
func (s *Segment) Batches(from record.Position, mode ScanMode) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		last := s.Base - 1
		for batch, err := range s.Log.batches(from, record.Position(s.Size), mode) {
			if err == nil {
				last = batch.LastOffset
			} else if s.endsTorn(err, last) {
				return
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}

// endsTorn reports whether err, met after the offset last, is only a write that never completed.
func (s *Segment) endsTorn(err error, last record.Offset) bool {
	damage, ok := errors.AsType[*DamageError](err)
	if !ok || s.next != nil || s.Log.in.State() == Stopped || damage.Damage == record.OverLimit {
		return false
	}
	if damage.Damage == record.Zeros {
		return true // not worth searching a preallocated gigabyte; Recovery does, before any write
	}
	return s.noSoundBatchFollows(damage.Position, last)
}

// seek returns a position at or before the batch that holds offset. The index is
// only a hint: an entry that the log does not confirm costs a scan from the start.
func (s *Segment) seek(offset record.Offset) record.Position {
	if s.Size <= smallSegment || offset <= s.Base {
		return 0
	}
	entry, found, _ := indexFloor(s.OffsetIndex,
		func(e OffsetEntry) bool { return e.Offset > offset || int64(e.Position) >= s.Size })
	if !found || entry.Position <= 0 {
		return 0
	}
	for batch, err := range s.Log.batches(entry.Position, record.Position(s.Size), Checked) {
		if err == nil && batch.BaseOffset >= s.Base && batch.LastOffset <= entry.Offset {
			return entry.Position
		}
		if damage, ok := errors.AsType[*DamageError](err); ok && damage.Damage == record.Truncated {
			return s.seek(entry.Offset - 1) // the index was ahead of a torn log
		}
		break
	}
	return 0
}

func (s *Segment) tail() (*segmentTail, error) {
	if s.knownTail == nil {
		s.knownTail = s.scanTail()
	}
	return s.knownTail, s.knownTail.err
}

func (s *Segment) scanTail() *segmentTail {
	position, mode := s.seek(maxOffset), HeadersOnly
	if s.Log.in.State() != Stopped {
		mode = Checked
	}
	tail := &segmentTail{end: s.Base, largest: record.NoTimestamp, epoch: -1, producer: record.NoProducer, whole: position == 0}
	for batch, err := range s.Batches(position, mode) {
		tail.err = err
		if err != nil {
			return tail
		}
		tail.end, tail.largest, position = batch.LastOffset+1, max(tail.largest, batch.MaxTimestamp), batch.End()
		tail.epoch, tail.producer = batch.LeaderEpoch, higherProducer(tail.producer, batch.ProducerID)
	}
	s.Size = int64(position)
	return tail
}

// EndOffset returns the offset after the segment's last batch. After compaction it may be below the next base.
func (s *Segment) EndOffset() (record.Offset, error) {
	tail, err := s.tail()
	return tail.end, err
}

// FirstBatch returns the header of the first batch, or nil for an empty segment.
func (s *Segment) FirstBatch() (*record.Batch, error) {
	for batch, err := range s.Batches(0, HeadersOnly) {
		if err != nil {
			return nil, err
		}
		header := *batch
		header.Raw = nil
		return &header, nil
	}
	return nil, nil
}

// LargestTimestamp returns the newest timestamp as the broker will know it once
// started: from the time index where that is sealed, else from the log too. It
// is record.NoTimestamp for an empty segment, format v0, or a lost time index.
func (s *Segment) LargestTimestamp() (record.Timestamp, error) {
	if s.knownLargest != nil {
		return *s.knownLargest, nil
	}
	if s.sealed() {
		largest, err := s.lastIndexedTime()
		if err == nil && s.next != nil {
			s.knownLargest = &largest
		}
		return largest, err
	}
	tail, err := s.tail()
	if err != nil || tail.whole {
		return tail.largest, err
	}
	indexed, err := s.lastIndexedTime()
	return max(indexed, tail.largest), err
}

// sealed reports whether the broker will take the indexes as they are.
func (s *Segment) sealed() bool {
	if s.OffsetIndex == nil {
		return false
	}
	switch s.Log.in.State() {
	case Stopped:
		return true
	case Running:
		return s.next != nil
	default:
		point, _, _ := s.Log.in.Checkpoint(RecoveryPoints) // 0 if unreadable, as for the broker
		return s.next != nil && s.next.Base <= point
	}
}

func (s *Segment) lastIndexedTime() (record.Timestamp, error) {
	entry, found, err := indexFloor(s.TimeIndex, func(TimeEntry) bool { return false })
	switch {
	case !found:
		return record.NoTimestamp, err
	case entry.Offset < s.Base || s.next != nil && entry.Offset >= s.next.Base:
		return record.NoTimestamp, damaged(s.TimeIndex.Path(), 0, record.BadHeader,
			"its last entry names offset %d, which is outside the segment", entry.Offset)
	}
	return entry.Timestamp, nil
}

// CheckTimeIndex fails if the segment's last batches are newer than its time
// index says, which would make the broker delete it early. It reads only the tail.
func (s *Segment) CheckTimeIndex() error {
	indexed, err := s.LargestTimestamp()
	if err != nil || indexed < 0 {
		return err
	}
	// A damaged log says nothing against the index, and is no reason to keep an expired segment.
	if tail, err := s.tail(); err == nil && tail.largest > indexed {
		return damaged(s.TimeIndex.Path(), record.Position(s.TimeIndex.Size()), record.Truncated,
			"it ends at timestamp %d, but the log has %d", indexed, tail.largest)
	}
	return nil
}
