package compact

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"kdir/pkg/base/pipeline"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
)

// How far the workers may get ahead while a segment is synced and swapped in.
const (
	backlogBytes = 32 << 20
	backlogJobs  = 1024
)

// output takes the batches of one new segment. *store.Replacement is the real one.
type output interface {
	Append(*record.Batch) error
	AddAbort(store.Abort)
	Commit() error
	Discard()
}

// group is the old segments that become one new one.
type group struct {
	segments []*store.Segment
	changes  bool
	result   Segment
}

// step is a chunk to rewrite or, without one, the end of a group.
type step struct {
	group  *group
	chunk  *chunk
	loaded bool
	weight int64 // its share of the backlog
	out    []byte
	aborts []store.Abort
	growth growth
}

// rewrite builds the new segments, oldest first. It finishes each before it opens the next.
func (c *cleaning) rewrite(ctx context.Context, groups []*group, open func(*group) (output, error), progress func(int64)) error {
	r := &rewriter{
		cleaning:     c,
		open:         open,
		progress:     progress,
		transactions: transactions{},
		backlog:      semaphore.NewWeighted(backlogBytes),
	}
	for _, g := range groups {
		g.result.BytesAfter = 0
		for _, s := range g.segments {
			for _, ch := range c.chunksOf[s] {
				r.steps = append(r.steps, pending{g, ch})
			}
		}
		r.steps = append(r.steps, pending{g, nil})
	}
	defer func() {
		if r.current != nil {
			r.current.Discard()
		}
	}()
	jobs := make([]step, min(backlogJobs, len(r.steps)))
	return pipeline.Run(ctx, len(c.workers), jobs, pipeline.Stages[step]{Fill: r.fill, Work: r.work, Drain: func(s *step) error {
		if err := ctx.Err(); err != nil { // the backlog may hold many segments, each with its syncs
			return err
		}
		return r.drain(s)
	}})
}

type pending struct {
	group *group
	chunk *chunk
}

type rewriter struct {
	*cleaning
	open         func(*group) (output, error)
	progress     func(int64)
	steps        []pending
	transactions transactions
	backlog      *semaphore.Weighted
	current      output
}

func (s *step) hasOutput() bool {
	ch := s.chunk
	return ch != nil && s.group.changes && (ch.kept > 0 || ch.pinned || ch.transactional)
}

// fill reads only the chunks that must be decided in order. Workers read the others, side by side.
func (r *rewriter) fill(ctx context.Context, worker int, s *step) (bool, error) {
	if len(r.steps) == 0 {
		return false, nil
	}
	*s, r.steps = step{group: r.steps[0].group, chunk: r.steps[0].chunk}, r.steps[1:]
	ch := s.chunk
	if s.hasOutput() {
		s.weight = int64(ch.size)
		if !ch.transactional {
			s.weight = s.weight * int64(ch.kept+1) / int64(ch.records+1)
		}
		s.weight = min(s.weight, backlogBytes)
		if err := r.backlog.Acquire(ctx, s.weight); err != nil {
			return false, err
		}
	}
	if ch == nil || !ch.transactional {
		return true, nil
	}
	w := r.workers[worker]
	if err := w.load(ch); err != nil {
		return false, err
	}
	w.decideFates(r.transactions, r.rules)
	s.loaded = true
	return true, store.InFile(ch.segment.Log.Path(), w.fateErr)
}

func (r *rewriter) work(worker int, s *step) error {
	if !s.hasOutput() {
		return nil
	}
	w := r.workers[worker]
	if !s.loaded {
		if err := w.load(s.chunk); err != nil {
			return err
		}
		w.decideFates(transactions{}, r.rules)
	}
	w.Out, w.growth = w.Out[:0], growth{}
	first := 0
	for i := range w.Batches {
		b := &w.Batches[i]
		count, err := r.rewriteBatch(w, s.chunk, b, w.fates[i], first)
		if err != nil {
			return store.InFile(s.chunk.segment.Log.Path(), err)
		}
		first += count
		if w.fates[i] == keep {
			if abort, isAbort := r.rules.abortAt(b); isAbort {
				s.aborts = append(s.aborts, abort)
			}
		}
	}
	s.out, s.growth = bytes.Clone(w.Out), w.growth
	return nil
}

// rewriteBatch appends what is left of b to w.Out. first is the number of its
// first record in the chunk, and count is how many numbers it takes.
func (r *rewriter) rewriteBatch(w *worker, ch *chunk, b *record.Batch, f fate, first int) (count int, err error) {
	kept := int(b.Count)
	switch {
	case f == discard:
		kept = 0
	case f == byKey && b.Count < 0:
		return w.rewrap(b, ch.survivors, first)
	case f == byKey:
		count, kept = int(b.Count), ch.survivors.Count(first, int(b.Count))
	}
	if kept == 0 && !r.rules.pinned(b) {
		return count, nil
	}
	// The bytes were read a second time, and a new CRC must not vouch for bad ones.
	if err := b.CheckCRC(); err != nil {
		return 0, err
	}
	mayNeedHorizon := f == stamp || f == byKey && ch.unstamped && b.Magic == 2 && !b.HasDeleteHorizon
	if kept == int(b.Count) && !mayNeedHorizon {
		w.Out = append(w.Out, b.Raw...)
		return count, nil
	}
	var records []record.Record
	if kept > 0 {
		if records, err = w.Decoder.Records(b); err != nil {
			return 0, err
		}
	}
	if f == byKey {
		records = survivorsOf(records, ch.survivors, first)
	}
	template := *b
	if f == stamp || mayNeedHorizon && slices.ContainsFunc(records, func(r record.Record) bool { return r.Value == nil }) {
		template.HasDeleteHorizon, template.BaseTimestamp = true, r.rules.newHorizon
	} else if kept == int(b.Count) {
		w.Out = append(w.Out, b.Raw...)
		return count, nil
	}
	before := len(w.Out)
	err = w.Encode(template, records)
	if int64(len(w.Out)-before) > b.Size {
		w.growth = w.growth.and(
			growth{horizons: template.HasDeleteHorizon != b.HasDeleteHorizon, recompression: b.Codec != record.None},
		)
	}
	return count, err
}

// survivorsOf filters in place.
func survivorsOf(records []record.Record, survivors rewrite.Bitmap, first int) []record.Record {
	kept := records[:0]
	for i := range records {
		if survivors.Has(first + i) {
			kept = append(kept, records[i])
		}
	}
	return kept
}

// rewrap is rewriteBatch for a legacy wrapper, which must be opened to be counted.
func (w *worker) rewrap(b *record.Batch, survivors rewrite.Bitmap, first int) (count int, err error) {
	if err := b.CheckCRC(); err != nil {
		return 0, err
	}
	records, err := w.Decoder.Records(b)
	if err != nil {
		return 0, err
	}
	return len(records), w.Keep(b, records, func(i int) bool { return survivors.Has(first + i) })
}

func (r *rewriter) drain(s *step) (err error) {
	r.result.growth = r.result.growth.and(s.growth)
	defer r.backlog.Release(s.weight)
	g := s.group
	if s.chunk != nil {
		r.progress(int64(s.chunk.size))
	}
	if !g.changes {
		g.result.BytesAfter = g.result.BytesBefore
		return nil
	}
	if r.current == nil {
		if r.current, err = r.open(g); err != nil {
			return err
		}
	}
	if s.chunk != nil {
		return r.write(s)
	}
	if err := r.current.Commit(); err != nil {
		return err
	}
	r.current = nil
	return nil
}

func (r *rewriter) write(s *step) error {
	s.group.result.BytesAfter += int64(len(s.out))
	var batch record.Batch
	for rest := s.out; len(rest) > 0; rest = rest[batch.Size:] {
		var err error
		if batch, err = record.ParseBatch(rest); err != nil {
			return err
		}
		if err := r.current.Append(&batch); err != nil {
			return err
		}
		if len(s.aborts) > 0 && s.aborts[0].Marker == batch.LastOffset {
			r.current.AddAbort(s.aborts[0])
			s.aborts = s.aborts[1:]
		}
	}
	s.out = nil
	return nil
}
