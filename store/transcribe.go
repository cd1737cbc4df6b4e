package store

import (
	"context"
	"errors"
	"hash/crc32"
	"sync"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/manifest"
	"kdir/store/record"
)

const transcriptBuffer = 256 << 10

var transcriptBuffers = sync.Pool{New: func() any { return new([transcriptBuffer]byte) }}

// transcript is a segment that is written batch by batch, into a backup or out
// of one. Its indexes come from its batches, so they are never missing or stale.
type transcript struct {
	base, end record.Offset
	size      int64
	crc       uint32 // of the file
	last      record.Position
	indexes   *index.Builder
	producers *producer.State
	progress  func(bytes int64)

	file     vfs.Writer // nil if the bytes are there already
	buffer   *[transcriptBuffer]byte
	buffered int
	started  int64 // the bytes that the disk was told to begin on
}

func newTranscript(base record.Offset, config LogConfig, producers *producer.State, progress func(int64)) *transcript {
	return &transcript{base: base, end: base, indexes: index.NewBuilder(base, config.IndexIntervalBytes), producers: producers, progress: progress}
}

// add takes the next batch, which was read from the file at path.
func (t *transcript) add(ctx context.Context, path string, batch *record.Batch) error {
	if err := checkPlace(path, batch, t.base, t.end); err != nil {
		return err
	}
	abort, err := t.producers.Apply(batch)
	if err != nil {
		return InFile(path, err)
	}
	if abort != nil {
		t.indexes.AddAbort(*abort)
	}
	t.last, t.end = record.Position(t.size), batch.LastOffset+1
	t.indexes.Add(batch, t.last)
	if t.buffer == nil {
		t.buffer, _ = transcriptBuffers.Get().(*[transcriptBuffer]byte)
	}
	for rest := batch.Raw; len(rest) > 0; {
		n := copy(t.buffer[t.buffered:], rest)
		rest, t.buffered, t.size = rest[n:], t.buffered+n, t.size+int64(n)
		if t.buffered < transcriptBuffer {
			break
		}
		if err := errors.Join(ctx.Err(), t.flush()); err != nil {
			return err
		}
	}
	return nil
}

func (t *transcript) flush() error {
	if t.buffered == 0 {
		return nil
	}
	data := t.buffer[:t.buffered]
	t.crc, t.buffered = crc32.Update(t.crc, crc32.IEEETable, data), 0
	t.progress(int64(len(data)))
	if t.file == nil {
		return nil
	}
	_, err := t.file.WriteAt(data, t.size-int64(len(data)))
	if t.size-t.started >= writebackBytes {
		vfs.DropWritten(t.file)
		t.started = t.size
	}
	return err
}

// finish makes the log durable unless failure is set, and closes it either way.
func (t *transcript) finish(failure error) error {
	if failure == nil {
		failure = t.flush()
	}
	if t.buffer != nil {
		transcriptBuffers.Put(t.buffer)
		t.buffer = nil
	}
	t.indexes.Seal()
	if t.file == nil {
		return failure
	}
	if failure == nil {
		failure = t.file.Sync()
		vfs.DropWritten(t.file)
	}
	return errors.Join(failure, t.file.Close())
}

// indexFile is an index before it is written.
type indexFile struct {
	kind    FileKind
	content []byte
}

func (t *transcript) indexFiles() []indexFile {
	files := []indexFile{{OffsetIndex, t.indexes.Offsets}, {TimeIndex, t.indexes.Times}}
	if len(t.indexes.Aborts) > 0 {
		files = append(files, indexFile{TransactionIndex, t.indexes.Aborts})
	}
	return files
}

// markAt identifies the batch at a position in a log file.
func (f *File) markAt(at record.Position) (manifest.Mark, error) {
	for batch, err := range f.Batches(at, Checked) {
		if err != nil {
			return manifest.Mark{}, err
		}
		records := batch.Raw
		if batch.Magic >= 2 {
			records = records[record.HeaderSize:]
		}
		return manifest.Mark{Position: at, LastOffset: batch.LastOffset, Timestamp: batch.MaxTimestamp, Records: crc32.ChecksumIEEE(records)}, nil
	}
	return manifest.Mark{}, nil
}

// beginsWith tells whether a segment still holds all that was once copied of it.
func (s *Segment) beginsWith(copied manifest.Segment) bool {
	if s.Base != copied.Base || s.Size < copied.Log.Size {
		return false
	}
	if copied.Log.Size == 0 {
		return true
	}
	mark, err := s.Log.markAt(copied.Last.Position)
	return err == nil && mark == copied.Last
}
