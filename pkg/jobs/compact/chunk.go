package compact

import (
	"fmt"

	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
)

// chunk is a run of whole batches: the unit of work, and all that marking
// remembers about them.
type chunk struct {
	id      int
	segment *store.Segment
	start   record.Position
	size    int

	// The records of the batches whose fate is byKey are numbered from 0.
	records   int
	survivors rewrite.Bitmap
	kept      int

	aborted, keyless int
	transactional    bool // it must be read, in order, to follow transactions
	pinned           bool // a batch stays even with no survivor
	altered          bool // a batch changes for some other reason than its keys
	unstamped        bool // a tombstone has no horizon yet
}

func (c *chunk) markSurvivor(index int) {
	c.survivors.Set(index, c.records)
	c.kept++
}

func (c *chunk) unchanged() bool { return c.kept == c.records && !c.altered && !c.unstamped }

// worker is one goroutine's buffers. It holds one chunk at a time.
type worker struct {
	*rewrite.Worker
	fates []fate
	// fateErr waits until the CRCs have been checked, as a bad one explains it better.
	fateErr error

	seen   sightings
	growth growth // of Out
}

func (w *worker) load(c *chunk) error { return w.Load(c.segment, c.start, c.size) }

// decideFates sets the fates of the loaded batches.
func (w *worker) decideFates(open transactions, r *rules) {
	w.fates, w.fateErr = w.fates[:0], nil
	for i := range w.Batches {
		fate, err := open.fateOf(&w.Batches[i], r)
		w.fates = append(w.fates, fate)
		if w.fateErr == nil {
			w.fateErr = err
		}
	}
}

// errChanged is for a scan beside a running broker, whose own cleaner may replace a segment.
func errChanged(c *chunk) error {
	return fmt.Errorf("%s changed while it was read; try again", c.segment.Log.Path())
}
