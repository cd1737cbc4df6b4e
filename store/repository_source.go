package store

import (
	"errors"
	"io"

	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// BytesBetween returns the size of the batches that end from one offset up to, but excluding, another.
func (l *Log) BytesBetween(from, to record.Offset) (int64, error) {
	before, fromErr := l.bytesBefore(from)
	upTo, toErr := l.bytesBefore(to)
	return upTo - before, errors.Join(fromErr, toErr)
}

func (l *Log) bytesBefore(offset record.Offset) (bytes int64, _ error) {
	if len(l.Segments) == 0 || offset <= l.Segments[0].Base {
		return 0, nil
	}
	if end, err := l.EndOffset(); err != nil || offset >= end {
		return l.Size(), err
	}
	at := l.segmentAt(offset)
	for _, s := range l.Segments[:at] {
		bytes += s.Size
	}
	s := l.Segments[at]
	for batch, err := range s.Batches(s.seek(offset), HeadersOnly) {
		if err != nil {
			return 0, err
		}
		if batch.LastOffset >= offset {
			return bytes + int64(batch.Position), nil
		}
	}
	return bytes + s.Size, nil
}

// LostOldest reports whether the oldest segments are gone, though neither a broker nor kdir deleted them.
// Both move the first leader epoch up to the new start.
func (l *Log) LostOldest() bool {
	epochs, _ := l.LeaderEpochs() // without epochs the loss cannot be detected
	if len(epochs) == 0 || l.Active() == nil || epochs[0].Start >= l.Segments[0].Base || l.Tiered() {
		return false
	}
	for _, f := range l.Debris {
		if f.Kind == LogFile && f.Stage == Deleted {
			return false // a crash came between the two steps
		}
	}
	return true
}

// Hold opens the segments of a LeftoverLog, so that they can still be read once the broker has removed
// the directory. It opens as many as the limit on open files allows.
func (l *Log) Hold() io.Closer {
	held := heldFiles{l.fs, map[string]vfs.Reader{}}
	for _, s := range l.Segments {
		if file, err := l.fs.Open(s.Log.Path()); err == nil {
			held.open[s.Log.Path()] = file
		}
		s.OffsetIndex = nil // the index is only a hint, and may be deleted at any time
	}
	l.fs = held
	return held
}

type heldFiles struct {
	vfs.FS
	open map[string]vfs.Reader
}

type borrowedFile struct{ io.ReaderAt }

func (borrowedFile) Close() error { return nil }

func (h heldFiles) Open(path string) (vfs.Reader, error) {
	if file := h.open[path]; file != nil {
		return borrowedFile{file}, nil
	}
	return h.FS.Open(path)
}

func (h heldFiles) Close() (err error) {
	for _, file := range h.open {
		err = errors.Join(err, file.Close())
	}
	return err
}

// CheckPlace checks the offsets of one of the segment's batches, which no CRC covers. next follows the batch before.
func (s *Segment) CheckPlace(batch *record.Batch, next record.Offset) error {
	if s.next != nil && batch.LastOffset >= s.next.Base {
		return damaged(s.Log.Path(), batch.Position, record.BadHeader, "offset %d belongs to a later segment", batch.LastOffset)
	}
	return checkPlace(s.Log.Path(), batch, s.Base, max(next, s.Base))
}
