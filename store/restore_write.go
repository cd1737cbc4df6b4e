package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/record"
)

const (
	segmentBuffer  = 256 << 10
	writebackBytes = 8 << 20
	// minTimedSegment is about one fetch, within which a follower does not roll by time either.
	// Without it, a compacted log of years would get a segment for every segment.ms.
	minTimedSegment = 1 << 20
)

// logWriter writes batches into new segments, and builds their indexes from them.
// It rolls where the saved log did, and where the topic's configs say.
type logWriter struct {
	dir       *Partition
	model     vfs.Info
	stage     Stage
	config    AppendConfig
	producers *producer.State
	progress  func(bytes int64)
	// boundaries are the saved segments that no batch has reached yet.
	boundaries []SavedSegment
	byTime     bool

	// written are the paths of the files, by base offset.
	written []string
	// end is the offset after the last batch, or where the first segment is to begin.
	end      record.Offset
	modified record.Timestamp
	segment  *openSegment // nil between two segments
	file     vfs.Writer
	buffer   []byte
	// flushed is how much of the segment is in its file, and started how much the disk was told to begin on.
	flushed, started int64
}

func newLogWriter(saved *SavedLog, base record.Offset, config AppendConfig, progress func(int64)) *logWriter {
	return &logWriter{
		config: config, progress: progress, boundaries: saved.Segments, byTime: len(saved.Segments) == 0,
		end: base, buffer: make([]byte, 0, min(segmentBuffer, saved.Bytes+record.HeaderSize)),
	}
}

func (w *logWriter) add(ctx context.Context, batch *record.Batch) error {
	// No checksum of Kafka's covers the offsets.
	if batch.BaseOffset < w.end || batch.LastOffset < batch.BaseOffset {
		return BackupDamaged.errorf("the backup is not as it was written: offset %d is out of place after %d", batch.BaseOffset, w.end-1)
	}
	if err := w.rollFor(batch); err != nil {
		return err
	}
	s := w.segment
	abort, err := w.producers.Apply(batch)
	if err != nil {
		return fmt.Errorf("the saved batch at offset %d: %w", batch.BaseOffset, err)
	}
	if abort != nil {
		s.indexes.AddAbort(*abort)
	}
	if s.size == 0 {
		s.first = batch.MaxTimestamp
	}
	s.indexes.Add(batch, record.Position(s.size))
	s.size, w.end = s.size+batch.Size, batch.LastOffset+1
	for rest := batch.Raw; len(rest) > 0; {
		n := min(len(rest), cap(w.buffer)-len(w.buffer))
		if w.buffer, rest = append(w.buffer, rest[:n]...), rest[n:]; len(w.buffer) < cap(w.buffer) {
			break
		}
		if err := errors.Join(ctx.Err(), w.flush()); err != nil {
			return err
		}
	}
	return nil
}

// rollFor makes sure that the open segment can take a batch.
func (w *logWriter) rollFor(batch *record.Batch) error {
	if w.segment == nil {
		if err := w.open(w.end); err != nil {
			return err
		}
	}
	s, base := w.segment, batch.BaseOffset
	if batch.Count < 0 && index.Fits(w.end, batch.LastOffset) { // a legacy wrapper's header has only its last offset
		base = w.end
	}
	roll := !index.Fits(s.base, batch.LastOffset) || s.size > 0 && (s.size+batch.Size > w.config.SegmentBytes || s.indexes.Full(w.config.SegmentIndexBytes) ||
		w.byTime && s.size >= minTimedSegment && s.first >= 0 && int64(batch.MaxTimestamp-s.first) > w.config.SegmentMillis)
	modified := w.modified
	for ; len(w.boundaries) > 0 && w.boundaries[0].Base <= batch.BaseOffset; w.boundaries = w.boundaries[1:] {
		saved := w.boundaries[0]
		if modified = saved.Modified; s.size > 0 && saved.Base >= w.end && index.Fits(saved.Base, batch.LastOffset) {
			roll, base = true, saved.Base
		}
	}
	if roll {
		if err := w.seal(); err != nil {
			return err
		}
		if err := w.open(base); err != nil {
			return err
		}
	}
	w.modified = modified
	return nil
}

func (w *logWriter) path(base record.Offset, kind FileKind) string {
	return w.dir.join(fileName(base, kind, w.stage))
}

func (w *logWriter) open(base record.Offset) error {
	file, err := w.dir.fs.Create(w.path(base, LogFile), w.model)
	if err != nil {
		return err
	}
	w.written = append(w.written, w.path(base, LogFile))
	w.file, w.flushed, w.started = file, 0, 0
	w.segment = &openSegment{base: base, indexes: index.NewBuilder(base, w.config.IndexIntervalBytes)}
	return nil
}

func (w *logWriter) flush() error {
	if len(w.buffer) == 0 {
		return nil
	}
	_, err := w.file.WriteAt(w.buffer, w.flushed)
	w.progress(int64(len(w.buffer)))
	w.flushed, w.buffer = w.flushed+int64(len(w.buffer)), w.buffer[:0]
	if w.flushed-w.started >= writebackBytes {
		vfs.DropWritten(w.file)
		w.started = w.flushed
	}
	return err
}

// seal makes the open segment and its indexes durable.
func (w *logWriter) seal() error {
	s, err := w.segment, w.flush()
	if err == nil && s.size > 0 && w.modified > 0 {
		err = w.dir.fs.SetModTime(w.path(s.base, LogFile), w.modified.Time())
	}
	if err == nil {
		err = w.file.Sync()
		vfs.DropWritten(w.file)
	}
	err = errors.Join(err, w.file.Close())
	if w.segment, w.file = nil, nil; err != nil {
		return err
	}
	s.indexes.Seal()
	if err := errors.Join(w.put(s.base, OffsetIndex, s.indexes.Offsets), w.put(s.base, TimeIndex, s.indexes.Times)); err != nil || len(s.indexes.Aborts) == 0 {
		return err
	}
	return w.put(s.base, TransactionIndex, s.indexes.Aborts)
}

func (w *logWriter) put(base record.Offset, kind FileKind, content []byte) error {
	w.written = append(w.written, w.path(base, kind))
	return w.dir.writeFile(w.path(base, kind), w.model, bytes.NewReader(content))
}

// discard removes what was written. The loader deletes any .cleaned file that stays.
func (w *logWriter) discard() {
	if w.file != nil {
		_ = w.file.Close()
	}
	for _, path := range w.written {
		_ = w.dir.fs.Remove(path)
	}
}
