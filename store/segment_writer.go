package store

import (
	"bufio"
	"bytes"
	"errors"
	"time"

	"kdir/store/internal/index"
	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// openSegment is what the rules for rolling and indexing know of the active segment.
type openSegment struct {
	base    record.Offset
	size    int64
	first   record.Timestamp // the largest of its first batch
	indexes *index.Builder
	// hasRecords is false while it has only emptied batches.
	hasRecords bool
}

// add accounts for a batch at the end of the segment.
func (s *openSegment) add(batch *record.Batch) {
	if s.size == 0 {
		s.first = batch.WrittenAt()
	}
	s.indexes.Add(batch, record.Position(s.size))
	s.size, s.hasRecords = s.size+batch.Size, s.hasRecords || batch.Count != 0
}

// writebackBytes is how much an uncached writer writes between two requests for writeback.
const writebackBytes = 8 << 20

// segmentWriter writes new segments with their indexes, one after another. Its caller decides where each begins.
type segmentWriter struct {
	dir           *Partition
	model         vfs.Info
	stage         Stage
	indexInterval int64
	buffer        *bufio.Writer
	// progress, if set, gets the size of each write to a log file.
	progress func(bytes int64)
	// uncached keeps the log files out of the page cache, which a running broker needs.
	uncached bool
	// direct writes the log files past the page cache.
	direct bool

	// written are the paths of the files, by base offset.
	written []string
	segment *openSegment // nil between two segments
	file    vfs.Writer
}

func (w *segmentWriter) path(base record.Offset, kind FileKind) string {
	return w.dir.join(fileName(base, kind, w.stage))
}

func (w *segmentWriter) open(base record.Offset) error {
	file, err := w.dir.fs.Create(w.path(base, LogFile), w.model)
	if err != nil {
		return err
	}
	if w.direct {
		file = vfs.Direct(file)
	}
	w.written = append(w.written, w.path(base, LogFile))
	w.file, w.segment = file, &openSegment{base: base, indexes: index.NewBuilder(base, w.indexInterval)}
	var size, sizeAtWriteback int64
	w.buffer.Reset(writerFunc(func(p []byte) (int, error) {
		n, err := file.WriteAt(p, size)
		if w.progress != nil {
			w.progress(int64(n))
		}
		if size += int64(n); w.uncached && size-sizeAtWriteback >= writebackBytes {
			vfs.DropWritten(file)
			sizeAtWriteback = size
		}
		return n, err
	}))
	return nil
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(p []byte) (int, error) { return write(p) }

func (w *segmentWriter) write(batch *record.Batch) error {
	w.segment.add(batch)
	_, err := w.buffer.Write(batch.Raw)
	return err
}

// seal makes the open segment and its indexes durable. Unless modified is zero,
// it becomes the log file's mtime, which is the age of records that have no timestamps.
func (w *segmentWriter) seal(modified time.Time) error {
	s, file, err := w.segment, w.file, w.buffer.Flush()
	w.segment, w.file = nil, nil
	if err == nil && !modified.IsZero() {
		err = w.dir.fs.SetModTime(w.path(s.base, LogFile), modified)
	}
	if err == nil {
		err = file.Sync()
	}
	if w.uncached {
		vfs.DropWritten(file)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	s.indexes.Seal()
	if err := w.put(s.base, OffsetIndex, s.indexes.Offsets); err != nil {
		return err
	}
	if err := w.put(s.base, TimeIndex, s.indexes.Times); err != nil || len(s.indexes.Aborts) == 0 {
		return err
	}
	return w.put(s.base, TransactionIndex, s.indexes.Aborts)
}

func (w *segmentWriter) put(base record.Offset, kind FileKind, content []byte) error {
	w.written = append(w.written, w.path(base, kind))
	return w.dir.writeFile(w.path(base, kind), w.model, bytes.NewReader(content))
}

// discard removes what was written. The loader deletes any .cleaned file that stays.
func (w *segmentWriter) discard() {
	if w.file != nil {
		_ = w.file.Close()
	}
	for _, path := range w.written {
		_ = w.dir.fs.Remove(path)
	}
	w.file, w.written = nil, nil
}
