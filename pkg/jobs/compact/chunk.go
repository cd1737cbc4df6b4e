package compact

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"kdir/store"
	"kdir/store/record"
)

// chunkBytes fits a core's cache, and is enough work to be worth handing over.
const chunkBytes = 512 << 10

// chunk is a run of whole batches: the unit of work, and all that marking
// remembers about them.
type chunk struct {
	id      int
	segment *store.Segment
	start   record.Position
	size    int

	// The records of the batches whose fate is byKey are numbered from 0.
	records   int
	survivors bitmap
	kept      int

	aborted, keyless int
	transactional    bool // it must be read, in order, to follow transactions
	pinned           bool // a batch stays even with no survivor
	altered          bool // a batch changes for some other reason than its keys
	unstamped        bool // a tombstone has no horizon yet
}

func (c *chunk) markSurvivor(index int) {
	c.survivors.set(index, c.records)
	c.kept++
}

func (c *chunk) unchanged() bool { return c.kept == c.records && !c.altered && !c.unstamped }

// bitmap is nil until a bit is set, so dead stretches of a log cost no memory.
type bitmap []uint64

func (b *bitmap) set(i, size int) {
	if words := max(i, size)/64 + 1; i/64 >= len(*b) {
		*b = append(*b, make([]uint64, words-len(*b))...)
	}
	(*b)[i/64] |= 1 << (i % 64)
}

func (b bitmap) has(i int) bool { return i/64 < len(b) && b[i/64]>>(i%64)&1 != 0 }

// count returns how many of the n bits from first on are set.
func (b bitmap) count(first, n int) (count int) {
	for end := min(first+n, 64*len(b)); first < end; {
		width := min(64-first%64, end-first)
		count += bits.OnesCount64(b[first/64] >> (first % 64) << (64 - width))
		first += width
	}
	return count
}

// worker is one goroutine's buffers. It holds one chunk at a time.
type worker struct {
	raw     []byte
	batches []record.Batch
	fates   []fate
	// fateErr waits until the CRCs have been checked, as a bad one explains it better.
	fateErr error

	decoder *record.Decoder
	builder *record.Builder
	seen    sightings
	out     []byte
	growth  growth // of out
	indexes []int
}

// readNext loads the batches that fit in size bytes from a position on, or one larger batch.
func (w *worker) readNext(s *store.Segment, at record.Position, size int) error {
	if err := w.read(s, at, int(min(int64(size), s.Size-int64(at)))); err != nil {
		return err
	}
	// Damage after the first batch is found again, as the start of the next chunk.
	_ = w.parse(at)
	if len(w.batches) > 0 {
		w.raw = w.raw[:w.batches[len(w.batches)-1].End()-at]
		return nil
	}
	for batch, err := range s.Log.Batches(at, store.Unchecked) {
		if err != nil {
			return err
		}
		w.raw = append(w.raw[:0], batch.Raw...)
		break
	}
	return store.InFile(s.Log.Path(), w.parse(at))
}

// load reads a known chunk.
func (w *worker) load(c *chunk) error {
	if err := w.read(c.segment, c.start, c.size); err != nil {
		return err
	}
	return store.InFile(c.segment.Log.Path(), w.parse(c.start))
}

func (w *worker) read(s *store.Segment, at record.Position, size int) error {
	w.raw = slices.Grow(w.raw[:0], size)[:size]
	return s.ReadAt(w.raw, at)
}

func (w *worker) parse(at record.Position) error {
	w.batches, w.fateErr = w.batches[:0], nil
	for rest := w.raw; len(rest) > 0; {
		batch, err := record.ParseBatchAt(rest, at)
		if err != nil {
			return err
		}
		w.batches, rest, at = append(w.batches, batch), rest[batch.Size:], batch.End()
	}
	return nil
}

// decideFates sets the fates of the loaded batches.
func (w *worker) decideFates(open transactions, r *rules) {
	w.fates = w.fates[:0]
	for i := range w.batches {
		fate, err := open.fateOf(&w.batches[i], r)
		w.fates = append(w.fates, fate)
		if w.fateErr == nil {
			w.fateErr = err
		}
	}
}

// checkOrder guards the base offsets, which no CRC covers. It returns the next offset.
func (w *worker) checkOrder(s *store.Segment, next record.Offset) record.Offset {
	for i := range w.batches {
		b := &w.batches[i]
		if b.BaseOffset < next || s.Next() != nil && b.LastOffset >= s.Next().Base {
			w.fateErr = errors.Join(w.fateErr, &record.CorruptError{Position: b.Position, Damage: record.BadHeader,
				Detail: fmt.Sprintf("offset %d is out of place after %d", b.BaseOffset, next-1)})
			break
		}
		next = b.LastOffset + 1
	}
	return next
}

// errChanged is for a scan beside a running broker, whose own cleaner may replace a segment.
func errChanged(c *chunk) error {
	return fmt.Errorf("%s changed while it was read; try again", c.segment.Log.Path())
}
