package store

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"kdir/store/internal/vfs"
	"kdir/store/record"
)

const maxOffset record.Offset = math.MaxInt64

// Batch is a batch and the segment that it lies in.
type Batch struct {
	*record.Batch
	Segment *Segment
}

// Records decodes the batch. They are valid until the decoder's next use.
func (b Batch) Records(decoder *record.Decoder) ([]record.Record, error) {
	records, err := decoder.Records(b.Batch)
	if err != nil && b.Segment == nil { // a broker sent it
		return nil, fmt.Errorf("at offset %d: %w", b.BaseOffset, err)
	} else if err != nil {
		return nil, InFile(b.Segment.Log.Path(), err)
	}
	return records, nil
}

// Batches yields the batches that end at or after the offset from, so the first
// may begin before it. Damage is yielded as an error; a caller that continues gets the next segment. Segments that a running broker removes are skipped.
func (l *Log) Batches(from record.Offset, mode ScanMode) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for log, next := l, from; log != nil; {
			log, next = log.yieldBatches(next, mode, yield)
		}
	}
}

// CheckedBatches is Batches with the CRCs checked, in the form that a broker and a backup give too.
func (l *Log) CheckedBatches(from record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		l.Batches(from, Checked)(func(batch Batch, err error) bool { return yield(batch.Batch, err) })
	}
}

// yieldBatches returns a fresh listing and the offset to go on from if a segment has vanished.
func (l *Log) yieldBatches(from record.Offset, mode ScanMode, yield func(Batch, error) bool) (*Log, record.Offset) {
	next := from
	for _, s := range l.Segments[l.segmentAt(from):] {
		if fresh := l.relistIfReplaced(s); fresh != nil {
			return fresh, next
		}
		for batch, err := range s.Batches(s.seek(from), mode) {
			if err == nil && batch.LastOffset < from {
				continue
			}
			if !yield(Batch{batch, s}, err) {
				return nil, 0
			}
			if err == nil {
				next = batch.LastOffset + 1
			}
		}
	}
	return nil, 0
}

// relistIfReplaced lists the log again if a running broker has deleted or compacted s.
func (l *Log) relistIfReplaced(s *Segment) *Log {
	if l.State() != Running {
		return nil
	}
	info, err := l.fs.Stat(s.Log.Path())
	if err == nil && info.Inode == s.Log.info.Inode && (s.next == nil && info.Size >= s.Size || info.Size == s.Log.Size()) {
		return nil
	}
	fresh, _ := l.Log() // if that fails too, reading s reports it
	return fresh
}

// LocalOffsetAt is OffsetAt among the records in this directory.
func (l *Log) LocalOffsetAt(t record.Timestamp) (record.Offset, error) {
	start, err := l.LocalStartOffset()
	if err != nil {
		return 0, err
	}
	decoder := l.NewDecoder()
	for _, s := range l.Segments[l.segmentAt(start):] {
		largest, err := s.LargestTimestamp()
		if err == nil && largest >= 0 && largest < t {
			continue
		}
		if offset, found, err := s.firstStamped(t, start, decoder); found || err != nil {
			return offset, err
		}
	}
	return l.EndOffset()
}

func (s *Segment) firstStamped(t record.Timestamp, start record.Offset, decoder *record.Decoder) (record.Offset, bool, error) {
	earlier, _, _ := indexFloor(s.TimeIndex, func(e TimeEntry) bool { return e.Timestamp >= t }) // without one, from the start
	for batch, err := range s.Batches(s.seek(max(start, earlier.Offset)), Checked) {
		if err != nil {
			return 0, false, err
		}
		if batch.MaxTimestamp < t || batch.LastOffset < start {
			continue
		}
		records, err := Batch{batch, s}.Records(decoder)
		if err != nil {
			return 0, false, err
		}
		for _, r := range records {
			if r.Timestamp >= t && r.Offset >= start {
				return r.Offset, true, nil
			}
		}
	}
	return 0, false, nil
}

// ReadAt fills p from a position in the segment's log file. It is for callers
// that hand runs of batches to several goroutines; others use Batches.
func (s *Segment) ReadAt(p []byte, at record.Position) error {
	file, err := s.Log.open()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	vfs.ReadOnce(file)
	n, err := file.ReadAt(p, int64(at))
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF) && s.Log.in.State() == Running:
		return &outdatedError{s.Log.Path()} // a follower truncates its log
	case errors.Is(err, io.EOF):
		return damaged(s.Log.Path(), at+record.Position(n), record.Truncated, "the file has shrunk since it was listed")
	}
	return err
}
