package replicas

import (
	"math"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// pastTheEnd is the offset of a cursor that has nothing left.
const pastTheEnd record.Offset = math.MaxInt64

// cursor steps through a log by batches, and by records only where it must.
type cursor struct {
	replica *Replica
	decoder *record.Decoder
	from    record.Offset
	// pull gives the next batch. Without it, the cursor is waiting until it is given one.
	pull    func() (store.Batch, error, bool)
	waiting bool

	batch   store.Batch     // its Batch is nil at the end
	records []record.Record // those still to come, once the batch is decoded
	decoded bool
	err     error

	// end follows the latest batch. holes are the offsets since the last record for which there was no batch.
	end   record.Offset
	holes []change.Offsets
}

func newCursor(r *Replica, from record.Offset) *cursor {
	return &cursor{replica: r, decoder: r.log.NewDecoder(), from: from}
}

func (c *cursor) done() bool { return c.batch.Batch == nil }

// atBatchStart reports whether no record of the batch has been looked at.
func (c *cursor) atBatchStart() bool { return !c.done() && !c.decoded }

func (c *cursor) take(batch store.Batch) {
	if c.batch, c.records, c.decoded, c.waiting = batch, nil, false, false; c.done() {
		return
	}
	first := batch.BaseOffset
	if batch.Magic < 2 {
		first = batch.LastOffset + 1 // it has no offsets but those of its records
	}
	if first > c.end {
		c.holes = append(c.holes, change.Offsets{First: c.end, Last: first - 1})
	}
	c.end = batch.LastOffset + 1
}

func (c *cursor) nextBatch() {
	if c.waiting = c.pull == nil; c.waiting {
		return
	}
	batch, err, _ := c.pull()
	if c.err = err; err != nil {
		batch = store.Batch{}
	}
	c.take(batch)
}

// passBatch leaves a batch that the other cursor has reached too.
func (c *cursor) passBatch() {
	c.holes = c.holes[:0]
	c.nextBatch()
}

// hasBatchFor reports whether a batch spans an offset that the cursor has just passed.
func (c *cursor) hasBatchFor(offset record.Offset) bool {
	for len(c.holes) > 0 && c.holes[0].Last < offset {
		c.holes = c.holes[1:]
	}
	return offset < c.end && (len(c.holes) == 0 || offset < c.holes[0].First)
}

// decode readies the batch's records. It reports false if there are none, and moves to the next batch.
func (c *cursor) decode() bool {
	if !c.atBatchStart() {
		return true
	}
	if c.records, c.err = c.batch.Records(c.decoder); c.err != nil {
		return false
	}
	for len(c.records) > 0 && c.records[0].Offset < c.from {
		c.records = c.records[1:]
	}
	c.decoded = len(c.records) > 0
	if !c.decoded {
		c.nextBatch()
	}
	return c.decoded
}

// offset is that of the next record of a decoded batch.
func (c *cursor) offset() record.Offset {
	if c.done() {
		return pastTheEnd
	}
	return c.records[0].Offset
}

func (c *cursor) nextRecord() {
	c.records = c.records[1:]
	if len(c.records) == 0 {
		c.passBatch()
	}
}
