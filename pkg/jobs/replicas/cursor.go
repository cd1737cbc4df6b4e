package replicas

import (
	"context"
	"iter"
	"math"

	"kdir/store"
	"kdir/store/record"
)

// pastTheEnd is the offset of a cursor that has nothing left.
const pastTheEnd record.Offset = math.MaxInt64

// cursor steps through a log by batches, and by records only where it must.
type cursor struct {
	pull    func() (store.Batch, error, bool)
	stop    func()
	log     source
	decoder *record.Decoder
	from    record.Offset

	batch   store.Batch     // its Batch is nil at the end
	records []record.Record // those still to come, once the batch is decoded
	decoded bool
	err     error
}

func newCursor(ctx context.Context, log source, from record.Offset) *cursor {
	c := &cursor{log: log, decoder: log.NewDecoder(), from: from}
	c.pull, c.stop = iter.Pull2(log.batches(ctx, from))
	c.nextBatch()
	return c
}

func (c *cursor) done() bool { return c.batch.Batch == nil }

// atBatchStart reports whether no record of the batch has been looked at.
func (c *cursor) atBatchStart() bool { return !c.done() && !c.decoded }

func (c *cursor) nextBatch() {
	c.batch, c.err, _ = c.pull()
	c.records, c.decoded = nil, false
	if c.err != nil {
		c.batch = store.Batch{}
	}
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
		c.nextBatch()
	}
}
