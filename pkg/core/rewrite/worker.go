// Package rewrite makes a segment's batches anew without some of their records, for compaction and for erasing.
//
// Both read a log in chunks, which are runs of whole batches, and note in a [Bitmap] which records of each chunk stay.
// A [Worker] then encodes what is left of each batch, with the header that Kafka's cleaner would give it.
package rewrite

import (
	"fmt"
	"slices"

	"kdir/store"
	"kdir/store/record"
)

// ChunkBytes fits a core's cache, and is enough work to be worth handing over.
const ChunkBytes = 512 << 10

// Worker is one goroutine's buffers. It holds one chunk at a time.
type Worker struct {
	// Raw is the chunk, and Batches are its batches, with their CRCs unchecked.
	Raw     []byte
	Batches []record.Batch
	Decoder *record.Decoder
	// Out is what has been encoded since the caller last emptied it.
	Out []byte

	builder *record.Builder
	indexes []int
}

// NewWorker returns a worker that holds no chunk yet.
func NewWorker(decoder *record.Decoder) *Worker {
	w := &Worker{Decoder: decoder, builder: record.NewBuilder()}
	// On what is left of a batch, zstd's default level saves only about 1% over its fastest.
	w.builder.SetLevels(record.Levels{Zstd: 1})
	return w
}

// ReadNext loads the batches that fit in size bytes from a position on, or one larger batch.
func (w *Worker) ReadNext(s *store.Segment, at record.Position, size int) error {
	if err := w.read(s, at, int(min(int64(size), s.Size-int64(at)))); err != nil {
		return err
	}
	// Damage after the first batch is found again, as the start of the next chunk.
	_ = w.parse(at)
	if len(w.Batches) > 0 {
		w.Raw = w.Raw[:w.Batches[len(w.Batches)-1].End()-at]
		return nil
	}
	for batch, err := range s.Log.Batches(at, store.Unchecked) {
		if err != nil {
			return err
		}
		w.Raw = append(w.Raw[:0], batch.Raw...)
		break
	}
	return store.InFile(s.Log.Path(), w.parse(at))
}

// Load reads a chunk that ReadNext has found before.
func (w *Worker) Load(s *store.Segment, at record.Position, size int) error {
	if err := w.read(s, at, size); err != nil {
		return err
	}
	return store.InFile(s.Log.Path(), w.parse(at))
}

func (w *Worker) read(s *store.Segment, at record.Position, size int) error {
	w.Raw = slices.Grow(w.Raw[:0], size)[:size]
	return s.ReadAt(w.Raw, at)
}

func (w *Worker) parse(at record.Position) error {
	w.Batches = w.Batches[:0]
	for rest := w.Raw; len(rest) > 0; {
		batch, err := record.ParseBatchAt(rest, at)
		if err != nil {
			return err
		}
		w.Batches, rest, at = append(w.Batches, batch), rest[batch.Size:], batch.End()
	}
	return nil
}

// CheckOrder guards the chunk's base offsets, which no CRC covers. It takes and returns the least offset that may come next.
func (w *Worker) CheckOrder(s *store.Segment, next record.Offset) (record.Offset, error) {
	for i := range w.Batches {
		b := &w.Batches[i]
		if b.BaseOffset < next || s.Next() != nil && b.LastOffset >= s.Next().Base {
			return next, &record.CorruptError{Position: b.Position, Damage: record.BadHeader,
				Detail: fmt.Sprintf("offset %d is out of place after %d", b.BaseOffset, next-1)}
		}
		next = b.LastOffset + 1
	}
	return next, nil
}

// Encode appends to Out a batch with the template's offsets, producer and codec. Without records it is a bare header.
func (w *Worker) Encode(template record.Batch, records []record.Record) error {
	w.builder.Reset(template)
	w.builder.KeepLastOffset()
	for _, r := range records {
		w.builder.Add(r)
	}
	batch, err := w.builder.Finish()
	w.Out = append(w.Out, batch.Raw...)
	return err
}

// Keep appends b to Out with only the records, by their index, for which stays is true. records must be what the
// Decoder has just made of b, and are overwritten. With none left, it is [record.Batch.Emptied].
// A legacy batch keeps its format, and vanishes with its last record.
func (w *Worker) Keep(b *record.Batch, records []record.Record, stays func(index int) bool) error {
	w.indexes = w.indexes[:0]
	for i := range records {
		if stays(i) {
			w.indexes = append(w.indexes, i)
		}
	}
	switch {
	case len(w.indexes) == len(records):
		w.Out = append(w.Out, b.Raw...)
	case b.Magic >= 2 && len(w.indexes) == 0:
		w.Out = append(w.Out, b.Emptied().Raw...)
	case b.Magic >= 2:
		for to, from := range w.indexes {
			records[to] = records[from]
		}
		return w.Encode(*b, records[:len(w.indexes)])
	case len(w.indexes) > 0:
		raw, err := w.builder.Rewrap(b, w.Decoder, w.indexes)
		w.Out = append(w.Out, raw...)
		return err
	}
	return nil
}

// DiskBytes bounds the disk that a segment of size bytes takes, with its indexes.
func DiskBytes(size int64, config store.LogConfig) int64 {
	const entryBytes, files, block = store.OffsetEntrySize + store.TimeEntrySize, 4, 4096
	if size == 0 {
		return 0
	}
	return size + size/max(config.IndexIntervalBytes, record.HeaderSize)*entryBytes + files*block
}
