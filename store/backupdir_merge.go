package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"kdir/store/record"
)

// errOtherRecords means that two saved segments are not of one history, as after a log was truncated.
var errOtherRecords = errors.New("hold different records")

// mergeSegments returns the parts of the segments that together hold each of their records once.
// The segments are sorted by base offset. They overlap if several runs have saved the same offsets.
//
// Compaction only takes records out of a batch, so the fullest copy of a batch holds all that the others do.
func mergeSegments(ctx context.Context, segments []removedSegment) (parts []removedSegment, _ error) {
	for len(segments) > 0 {
		n, end := 1, segments[0].end
		for ; n < len(segments) && segments[n].file.Base < end; n++ {
			end = max(end, segments[n].end)
		}
		merged := segments[:n]
		if n > 1 {
			var err error
			if merged, err = mergeOverlapping(ctx, merged); err != nil {
				return nil, err
			}
		}
		parts, segments = append(parts, merged...), segments[n:]
	}
	return parts, nil
}

func mergeOverlapping(ctx context.Context, unopened []removedSegment) (parts []removedSegment, _ error) {
	var open []*batchCursor
	defer func() {
		for _, c := range open {
			c.stop()
		}
	}()
	for {
		open = slices.DeleteFunc(open, func(c *batchCursor) bool { return c.batch == nil })
		// The sort is stable, so that equal copies do not take turns and split the result into many parts.
		slices.SortStableFunc(open, (*batchCursor).compare)
		if len(unopened) > 0 && (len(open) == 0 || unopened[0].file.Base <= open[0].batch.LastOffset) {
			c := newBatchCursor(unopened[0])
			open, unopened = append(open, c), unopened[1:]
			if err := c.advance(); err != nil {
				return nil, err
			}
			continue
		}
		if len(open) == 0 {
			return parts, nil
		}
		fullest := open[0]
		for _, other := range open[1:] {
			if err := other.skipCopiesOf(fullest); err != nil {
				return nil, err
			}
		}
		parts = appendBatch(parts, fullest.file, fullest.batch)
		if err := cmp.Or(ctx.Err(), fullest.advance()); err != nil {
			return nil, err
		}
	}
}

// appendBatch extends the last part if the batch follows it in the same file.
func appendBatch(parts []removedSegment, file *File, batch *record.Batch) []removedSegment {
	part := removedSegment{
		file: file,
		from: batch.Position,
		to:   batch.Position + record.Position(batch.Size),
		end:  batch.LastOffset + 1,
	}
	if last := len(parts) - 1; last >= 0 && parts[last].file == file && parts[last].to == part.from {
		part.from, parts = parts[last].from, parts[:last]
	}
	return append(parts, part)
}

// batchCursor reads one saved segment, a batch at a time.
type batchCursor struct {
	file    *File
	decoder *record.Decoder
	next    func() (*record.Batch, error, bool)
	stop    func()

	// batch is nil after the last one.
	batch *record.Batch
	// first and count describe the batch, also if it is a legacy wrapper, whose header has neither.
	first record.Offset
	count int
}

func newBatchCursor(s removedSegment) *batchCursor {
	c := &batchCursor{file: s.file, decoder: s.file.NewDecoder()}
	c.next, c.stop = iter.Pull2(s.file.batches(s.from, s.to, Checked))
	return c
}

func (c *batchCursor) advance() (err error) {
	if c.batch, err, _ = c.next(); c.batch == nil {
		return err
	}
	if c.first, c.count = c.batch.BaseOffset, int(c.batch.Count); c.count >= 0 {
		return nil
	}
	records, err := c.records()
	if len(records) > 0 {
		c.first, c.count = records[0].Offset, len(records)
	}
	return err
}

func (c *batchCursor) records() ([]record.Record, error) {
	records, err := c.decoder.Records(c.batch)
	if err != nil {
		return nil, InFile(c.file.Path(), err)
	}
	return records, nil
}

// compare puts the earlier batch first and, among copies of one batch, the one that compaction has changed least.
func (c *batchCursor) compare(other *batchCursor) int {
	switch order := cmp.Or(cmp.Compare(c.first, other.first), cmp.Compare(other.count, c.count)); {
	case order != 0 || c.batch.HasDeleteHorizon == other.batch.HasDeleteHorizon:
		return order
	case other.batch.HasDeleteHorizon:
		return -1
	}
	return 1
}

// skipCopiesOf passes the batches that overlap the one at fullest. It fails if they have a record which that batch lacks.
func (c *batchCursor) skipCopiesOf(fullest *batchCursor) error {
	for c.batch != nil && c.first <= fullest.batch.LastOffset {
		contained, err := fullest.contains(c)
		if err != nil {
			return err
		}
		if !contained {
			return fmt.Errorf("%s and %s %w at offset %d; move one of them away", fullest.file.Path(), c.file.Path(),
				errOtherRecords, c.first)
		}
		if err := c.advance(); err != nil {
			return err
		}
	}
	return nil
}

func (c *batchCursor) contains(other *batchCursor) (bool, error) {
	if bytes.Equal(c.batch.Raw, other.batch.Raw) {
		return true, nil
	}
	all, allErr := c.records()
	some, someErr := other.records()
	isLacking := func(r record.Record) bool {
		at, found := slices.BinarySearchFunc(all, r.Offset,
			func(held record.Record, offset record.Offset) int { return cmp.Compare(held.Offset, offset) })
		return !found || all[at].Timestamp != r.Timestamp || !bytes.Equal(all[at].Key, r.Key) ||
			!bytes.Equal(all[at].Value, r.Value)
	}
	return !slices.ContainsFunc(some, isLacking), cmp.Or(allErr, someErr)
}
