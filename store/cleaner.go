package store

import (
	"errors"
	"io"

	"kdir/store/record"
)

// ReadAt fills p from a position in the segment's log file. It is for callers
// that hand runs of batches to several goroutines; others use Batches.
func (s *Segment) ReadAt(p []byte, at record.Position) error {
	file, err := s.Log.open()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	n, err := file.ReadAt(p, int64(at))
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return damaged(s.Log.Path(), at+record.Position(n), record.Truncated, "the file has shrunk since it was listed")
	}
	return err
}

// BeginCleaning durably marks the whole log as dirty. A half-compacted log could
// otherwise fall below its dirty ratio, and neither a second run nor the broker
// would finish it. A full disk may do without.
func (e *Editor) BeginCleaning() error {
	if err := e.log.Dir.dropCheckpoint(CleanerOffsets, e.log.TopicPartition); err != nil {
		return err
	}
	if err := e.log.Dir.saveCheckpoints(); !isDiskFull(err) {
		return err
	}
	return nil
}

// EndCleaning notes that the log is compacted below an offset. Writer.Flush writes that.
func (e *Editor) EndCleaning(below record.Offset) error {
	return e.log.Dir.setCheckpoint(CleanerOffsets, e.log.TopicPartition, below)
}
