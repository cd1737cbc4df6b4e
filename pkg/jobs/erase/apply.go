package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"kdir/pkg/base/pipeline"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
)

// How far the workers may get ahead while a segment is synced and swapped in.
const (
	backlogChunks = 32
	backlogBytes  = backlogChunks * rewrite.ChunkBytes
)

// eraser is what the logs of one run share.
type eraser struct {
	policy   *policy.Policy
	guard    *removal.Guard
	writer   *store.Writer
	workers  []*rewrite.Worker
	steps    []step
	progress *ui.Progress
}

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	var total int64
	for _, c := range p.copies() {
		total += c.SegmentBytes
	}
	e := &eraser{
		policy:   p.view.Policy,
		guard:    p.guard,
		writer:   env.Writer,
		steps:    make([]step, backlogChunks),
		progress: env.Progress.Start("Erasing", total),
	}
	defer e.progress.Done()
	for range p.options.Workers {
		e.workers = append(e.workers, rewrite.NewWorker(record.NewDecoder(p.view.Limits)))
	}
	done := *p
	done.Partitions, done.Leftovers, done.Skipped = nil, nil, slices.Clone(p.Skipped)
	apply := func(planned *Copy) *Copy {
		did, err := e.apply(ctx, planned)
		if err != nil {
			done.Skipped.Add(planned.TopicPartition, err)
		}
		return did
	}
	for _, planned := range p.Partitions {
		part := *planned
		part.Copy = *apply(&planned.Copy)
		done.Partitions = append(done.Partitions, &part)
	}
	for _, planned := range p.Leftovers {
		done.Leftovers = append(done.Leftovers, apply(planned))
	}
	done.sumUp()
	return &done, errors.Join(done.Verdict(), env.Writer.Flush())
}

// apply returns what it has really done.
func (e *eraser) apply(ctx context.Context, planned *Copy) (*Copy, error) {
	did := &Copy{TopicPartition: planned.TopicPartition, Path: planned.Path, Role: planned.Role, Foreign: planned.Foreign}
	did.Unexamined = planned.Unexamined
	switch {
	case !planned.writes():
		return did, nil
	case ctx.Err() != nil:
		return did, ctx.Err()
	case planned.log == nil:
		err := removal.Discard(e.writer, planned.dir)
		if err == nil {
			did.Removed = planned.Removed
		}
		return did, err
	}
	editor, err := e.guard.Erase(e.writer, planned.log, planned.leftovers)
	if err != nil {
		return did, err
	}
	did.Removed, did.TornBytes, did.unfinished = planned.Removed, planned.TornBytes, planned.unfinished
	var erased []*store.ErasedOffsets
	for _, s := range planned.segments {
		erased = append(erased, &s.exact)
	}
	if err := editor.NoteErased(erased); err != nil {
		return did, err
	}
	// The log end must not move back, and only a new segment can hold it without a batch.
	if slices.ContainsFunc(planned.segments, func(s *segment) bool { return s.legacy && s.base == editor.Log().Active().Base }) {
		err = editor.Roll()
	}
	if err == nil {
		err = e.rewrite(ctx, editor, planned.segments, did)
	}
	if did.Erased > 0 {
		did.Uncovered, did.expiring = planned.Uncovered, planned.expiring
	}
	if err == nil {
		did.joinsStart, err = e.joinStart(ctx, editor)
	}
	if err != nil {
		return did, fmt.Errorf("stopped part-way, with the log whole; the same command completes it: %w", err)
	}
	return did, editor.EndErasing()
}

// step is one chunk on its way into a new segment.
type step struct {
	segment *segment
	old     *store.Segment
	chunk   *chunk
	out     []byte
}

func (s *step) weight() int64 { return min(int64(s.chunk.size), backlogBytes) }

// rewrite replaces the segments oldest first, so that a tombstone never goes before a value that goes too.
func (e *eraser) rewrite(ctx context.Context, editor *store.Editor, rest []*segment, did *Copy) error {
	listed, next, backlog := editor.Log().Segments, 0, semaphore.NewWeighted(backlogBytes)
	var current *replacement
	defer func() {
		if current != nil {
			current.Discard()
		}
	}()
	return pipeline.Run(ctx, len(e.workers), e.steps, pipeline.Stages[step]{
		Fill: func(ctx context.Context, _ int, s *step) (bool, error) {
			if len(rest) == 0 {
				return false, nil
			}
			at := slices.IndexFunc(listed, func(old *store.Segment) bool { return old.Base == rest[0].base })
			if at < 0 || listed[at].Size != rest[0].size {
				return false, fmt.Errorf("the segment at offset %d has changed since it was searched", rest[0].base)
			}
			listed = listed[at:]
			s.segment, s.old, s.chunk = rest[0], listed[0], &rest[0].chunks[next]
			if next++; next == len(rest[0].chunks) {
				rest, next = rest[1:], 0
			}
			return true, backlog.Acquire(ctx, s.weight())
		},
		Work: func(worker int, s *step) error { return store.InFile(s.old.Log.Path(), s.encode(e.workers[worker])) },
		Drain: func(s *step) (err error) {
			defer backlog.Release(s.weight())
			if err = ctx.Err(); err == nil && current == nil {
				current, err = e.replace(editor, []*store.Segment{s.old})
			}
			if err == nil {
				err = current.write(s.out)
			}
			if e.progress.Add(int64(s.chunk.size)); cap(s.out) > 2*rewrite.ChunkBytes {
				s.out = nil
			}
			if err != nil || s.chunk != &s.segment.chunks[len(s.segment.chunks)-1] {
				return err
			}
			current.BackdateIfEmpty()
			if err = current.Commit(); err == nil {
				current = nil
				did.include(s.segment)
			}
			return err
		},
	})
}

// encode leaves in out what stays of the chunk. It swaps buffers with the worker, to spare a copy.
func (s *step) encode(w *rewrite.Worker) error {
	if err := w.Load(s.old, s.chunk.start, s.chunk.size); err != nil {
		return err
	}
	if s.chunk.changes == nil {
		s.out, w.Raw = w.Raw, s.out
		return nil
	}
	w.Out = slices.Grow(w.Out[:0], s.chunk.size)
	first := 0
	for number := range w.Batches {
		b := &w.Batches[number]
		if !s.chunk.changes.Has(number) {
			w.Out = append(w.Out, b.Raw...)
			continue
		}
		// The bytes were read a second time, and a new CRC must not vouch for bad ones.
		if err := b.CheckCRC(); err != nil {
			return err
		}
		all, err := w.Decoder.Records(b)
		if err == nil {
			err = w.Keep(b, all, func(i int) bool { return !s.chunk.erased.Has(first + i) })
		}
		if err != nil {
			return err
		}
		first += len(all)
	}
	s.out, w.Out = w.Out, s.out
	return nil
}

// replacement is a new segment, and the aborted transactions of the old ones whose markers are yet to come.
type replacement struct {
	*store.Replacement
	aborts []store.Abort
}

func (e *eraser) replace(editor *store.Editor, group []*store.Segment) (_ *replacement, err error) {
	r := &replacement{}
	for _, old := range group {
		for abort, err := range old.TransactionIndex.Aborts() {
			if err != nil {
				return nil, err
			}
			r.aborts = append(r.aborts, abort)
		}
	}
	r.Replacement, err = e.guard.AtOnce().Replace(editor, group)
	return r, err
}

func (r *replacement) write(raw []byte) error {
	for len(raw) > 0 {
		batch, err := record.ParseBatch(raw)
		if err == nil {
			err = r.Append(&batch)
		}
		if err != nil {
			return err
		}
		for ; len(r.aborts) > 0 && r.aborts[0].Marker <= batch.LastOffset; r.aborts = r.aborts[1:] {
			r.AddAbort(r.aborts[0])
		}
		raw = raw[batch.Size:]
	}
	return nil
}
