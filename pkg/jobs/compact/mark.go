package compact

import (
	"context"
	"errors"

	"kdir/pkg/base/pipeline"
	"kdir/pkg/base/spill"
	"kdir/store"
	"kdir/store/record"
)

// maxPending bounds a worker's sightings where a chunk unpacks to very many records.
const maxPending = 1 << 15

// cleaning is the work on one log.
type cleaning struct {
	*engine
	rules      *rules
	segments   []*store.Segment // all below the end of the range
	firstDirty record.Offset
	end        record.Offset

	chunks   []*chunk // by id; those of dirty segments are in log order
	chunksOf map[*store.Segment][]*chunk
	keys     *keyMap
	blocks   *blockFile // nil if the keys may not spill
	hottest  hotKeys
	result   Result
	// progressed is taken back if marking must begin again.
	progressed int64
}

// mark finds the records that survive.
func (c *cleaning) mark(ctx context.Context) error {
	if c.ScratchDir != "" && c.topKeys == 0 { // a spilled key has no count
		c.blocks = &blockFile{dir: c.ScratchDir}
		err := c.markInRounds(ctx)
		if c.blocks.file.Close(); !errors.Is(err, spill.ErrUnusable) {
			return err
		}
		c.progress(-c.progressed)
		c.blocks, c.chunks, c.result = nil, nil, Result{noScratch: err}
	}
	return c.markInRounds(ctx)
}

func (c *cleaning) markInRounds(ctx context.Context) error {
	c.keys, c.chunksOf = newKeyMap(c.Memory, c.topKeys > 0, c.blocks), map[*store.Segment][]*chunk{}
	defer c.keys.close()
	var dirty []*store.Segment
	if c.firstDirty < c.end {
		dirty = from(c.segments, c.firstDirty)
	}
	for more := true; more; more = c.keys.nextRound() {
		c.result.Rounds++
		if err := c.scan(ctx, dirty, true); err != nil {
			return err
		}
		c.keys.each(c.markLatest)
		if err := c.scan(ctx, below(c.segments, c.firstDirty), false); err != nil {
			return err
		}
	}
	return c.markOverflow(ctx)
}

func (c *cleaning) markUnlessExpired(at location) {
	if at&expiredBit == 0 {
		c.chunks[at.chunk()].markSurvivor(at.index())
	}
}

func (c *cleaning) markLatest(at location, count uint32) {
	c.result.DirtyKeys++
	c.markUnlessExpired(at)
	if count > 1 {
		c.hottest.offer(at, count, c.topKeys)
	}
}

// scan reads segments through. If dirty, it puts the keys of their dirty
// records in the map. If not, it marks the clean records whose keys are not there.
func (c *cleaning) scan(ctx context.Context, segments []*store.Segment, dirty bool) error {
	if len(segments) == 0 {
		return nil
	}
	cursor := cursor{cleaning: c, segments: segments, next: segments[0].Base, open: transactions{}}
	return pipeline.Run(ctx, len(c.workers), make([]*chunk, 16*len(c.workers)), pipeline.Stages[*chunk]{
		Fill: func(_ context.Context, worker int, job **chunk) (ok bool, err error) {
			*job, err = cursor.advance(c.workers[worker])
			return *job != nil, err
		},
		Work: func(worker int, job **chunk) error {
			return store.InFile((*job).segment.Log.Path(), c.scanChunk(c.workers[worker], *job, dirty))
		},
		Drain: func(job **chunk) error {
			if c.result.Rounds == 1 {
				c.progress(int64((*job).size))
				c.progressed += int64((*job).size)
			}
			return c.blocks.failure()
		},
	})
}

// cursor cuts segments into chunks on its first visit, and finds them again on later ones.
type cursor struct {
	*cleaning
	segments []*store.Segment
	position record.Position
	visited  int // chunks of the current segment
	next     record.Offset
	open     transactions
}

// advance loads the next chunk into w, or returns nil at the end.
func (k *cursor) advance(w *worker) (*chunk, error) {
	for int64(k.position) >= k.segments[0].Size {
		k.segments = k.segments[1:]
		if len(k.segments) == 0 {
			return nil, nil
		}
		k.position, k.visited, k.next = 0, 0, k.segments[0].Base
	}
	s := k.segments[0]
	if err := w.ReadNext(s, k.position, k.chunkBytes); err != nil {
		return nil, err
	}
	if k.visited == len(k.chunksOf[s]) {
		fresh := &chunk{id: len(k.chunks), segment: s, start: k.position, size: len(w.Raw)}
		k.chunks, k.chunksOf[s] = append(k.chunks, fresh), append(k.chunksOf[s], fresh)
	}
	current := k.chunksOf[s][k.visited]
	if current.size != len(w.Raw) {
		return nil, errChanged(current)
	}
	k.position, k.visited = k.position+record.Position(current.size), k.visited+1
	w.decideFates(k.open, k.rules)
	next, err := w.CheckOrder(s, k.next)
	k.next, w.fateErr = next, errors.Join(w.fateErr, err)
	return current, nil
}

func (c *cleaning) scanChunk(w *worker, ch *chunk, dirty bool) error {
	ch.records, ch.aborted, ch.keyless = 0, 0, 0
	defer c.settle(w, ch, dirty)
	pending := 0
	for i := range w.Batches {
		b := &w.Batches[i]
		if err := b.CheckCRC(); err != nil {
			return err
		}
		ch.note(b, w.fates[i], c.rules.pinned(b))
		if w.fates[i] != byKey {
			continue
		}
		records, err := w.Decoder.Records(b)
		if err != nil {
			return err
		}
		c.sight(w, ch, b, records, dirty)
		pending += len(records)
		if pending > maxPending {
			c.settle(w, ch, dirty)
			pending = 0
		}
	}
	return w.fateErr
}

// note records what rewriting must know of a batch without reading it again.
func (ch *chunk) note(b *record.Batch, f fate, pinned bool) {
	ch.transactional = ch.transactional || b.Transactional || b.Control
	ch.pinned = ch.pinned || pinned
	ch.altered = ch.altered || f == stamp || f == discard && (b.Count > 0 || !pinned)
	if f == discard && !b.Control {
		ch.aborted += int(b.Count)
	}
}

func (c *cleaning) sight(w *worker, ch *chunk, b *record.Batch, records []record.Record, dirty bool) {
	expired := c.rules.tombstonesExpired(b, ch.segment)
	for i := range records {
		r, at := &records[i], locate(ch.id, ch.records+i)
		if r.Key == nil {
			ch.keyless++
			continue
		}
		if r.Value == nil {
			ch.unstamped = ch.unstamped || b.Magic == 2 && !b.HasDeleteHorizon
			if expired {
				at |= expiredBit
			}
		}
		if r.Offset >= c.firstDirty == dirty {
			w.seen.add(c.keys.hash(r.Key), at)
		}
	}
	ch.records += len(records)
}

func (c *cleaning) settle(w *worker, ch *chunk, dirty bool) {
	if dirty {
		c.keys.putAll(&w.seen)
		return
	}
	c.keys.eachAbsent(&w.seen, func(at location) {
		if at&expiredBit == 0 {
			ch.markSurvivor(at.index())
		}
	})
}
