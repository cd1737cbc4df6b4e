// Package records reads a partition's records as a consumer would get them.
package records

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"runtime"
	"sync/atomic"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/pipeline"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// More workers than this only wait for the output.
const maxWorkers = 4

// Output is a way to print records.
type Output interface {
	// formatter returns the function that appends one of the partition's
	// records. Several goroutines call that at once.
	formatter(tp store.TopicPartition) formatFunc
	// write prints whole records.
	write(formatted []byte) error
	flush() error
}

type formatFunc func(out []byte, b *record.Batch, r *payload.Shown) []byte

var errEnough = errors.New("enough records")

// Reader prints the records that a query selects.
type Reader struct {
	query   Query
	out     Output
	workers []worker // the last is for the goroutine that prints
	jobs    []job
	// expansion is the output for each byte of input, as last seen.
	expansion atomic.Int64

	printed       int64
	problems      failure.List
	problemCounts problemCounts
}

// NewReader returns a reader that has printed nothing yet.
func NewReader(q Query, out Output, limits record.Limits) *Reader {
	count := min(runtime.GOMAXPROCS(0), maxWorkers)
	r := &Reader{query: q, out: out, workers: make([]worker, count+1), jobs: make([]job, 3*count)}
	for i := range r.workers {
		r.workers[i].decoder = record.NewDecoder(limits)
	}
	return r
}

// Printed returns the number of records so far.
func (r *Reader) Printed() int64 { return r.printed }

// Warnings says what could not be decoded so far, and on which records --where failed.
func (r *Reader) Warnings() []string { return r.problemCounts.warnings() }

// Read prints a partition at a time. It reads on past damage, which it reports at the end.
func (r *Reader) Read(ctx context.Context, feeds []view.Feed) (err error) {
	for i := 0; err == nil && i < len(feeds); i++ {
		s, problem := r.query.on(ctx, feeds[i], view.Written)
		if problem == nil && s.Tail > 0 {
			problem = r.narrowToTail(ctx, s)
		}
		if err = ctx.Err(); err == nil && problem == nil {
			err = r.print(ctx, s, func(*job) {})
		} else if err == nil {
			r.problems.Add(problem)
		}
		feeds[i] = nil // its listing is of no more use
	}
	return r.finish(err)
}

func (r *Reader) finish(err error) error {
	if err == nil || errors.Is(err, errEnough) {
		err = r.out.flush()
	}
	if err != nil && !ui.IsClosedPipe(err) {
		r.problems.Add(err)
	}
	return r.problems.Err()
}

// print returns only the errors that end the whole command.
func (r *Reader) print(ctx context.Context, s *selection, printed func(*job)) error {
	return r.scan(ctx, s, r.out.formatter(s.feed.Identify()), func(j *job) error {
		defer printed(j)
		count := len(j.matches)
		enough := s.Max > 0 && r.printed+int64(count) >= s.Max
		if enough {
			count = int(s.Max - r.printed)
		}
		for _, p := range j.problems {
			if !enough || p.after < count {
				r.note(s.feed.Identify(), p)
			}
		}
		if count == 0 {
			return nil
		}
		r.printed += int64(count)
		if err := r.out.write(j.out[:j.matches[count-1].end]); err != nil || !enough {
			return err
		}
		return errEnough
	})
}

func (r *Reader) note(tp store.TopicPartition, p problem) {
	if p.kind == unreadable {
		r.problems.Add(p.err)
	} else {
		r.problemCounts.add(tp, p)
	}
}

// narrowToTail looks ever further back for the last matches, since markers,
// compaction and the query leave an unknown share of the offsets.
func (r *Reader) narrowToTail(ctx context.Context, s *selection) error {
	end, _ := s.feed.End(ctx, view.Written) // the read itself reports the damage
	stretch, missing := *s, s.Tail
	top := min(end, s.ToOffset)
	for span := record.Offset(min(s.Tail, 1<<20)); ; span = min(4*span, 1<<20) {
		stretch.FromOffset = max(s.FromOffset, top-span)
		var found []record.Offset
		err := r.scan(
			ctx,
			&stretch,
			func(out []byte, _ *record.Batch, _ *payload.Shown) []byte { return out },
			func(j *job) error {
				for _, m := range j.matches {
					found = append(found, m.offset)
				}
				return nil
			},
		)
		if err != nil {
			return err
		}
		if spare := int64(len(found)) - missing; spare >= 0 {
			s.FromOffset = found[spare]
			return nil
		}
		if stretch.FromOffset == s.FromOffset {
			return nil
		}
		missing -= int64(len(found))
		top, stretch.ToOffset = stretch.FromOffset, stretch.FromOffset-1
	}
}

// scan may hand drain a job several times, with its next matches.
func (r *Reader) scan(ctx context.Context, s *selection, format formatFunc, drain func(*job) error) error {
	fetching, cancel := context.WithCancel(ctx)
	next, stop := iter.Pull2(s.batches(fetching))
	defer stop()
	defer cancel()
	printer := len(r.workers) - 1
	formatting, stopFormatting := context.WithCancel(ctx)
	defer stopFormatting()
	if s.Where != nil {
		go s.Where.watchMemory(formatting, r.workers, stopFormatting)
	}
	drainUnlessRefused := func(j *job) error {
		if err := s.Where.refusal(); err != nil {
			return err
		}
		return drain(j)
	}
	return pipeline.Run(ctx, printer, r.jobs, pipeline.Stages[job]{
		Fill: func(_ context.Context, _ int, j *job) (bool, error) {
			return j.fill(fetching, s.feed, next, r.expansion.Load()), nil
		},
		Work: func(worker int, j *job) error {
			j.format(formatting, s, &r.workers[worker], format, false)
			return nil
		},
		Drain: func(j *job) error {
			written := len(j.out)
			err := drainUnlessRefused(j)
			for resumed := false; err == nil && !j.finished(); resumed = true {
				j.resume(formatting, s, &r.workers[printer], format, resumed)
				written, err = written+len(j.out), cmp.Or(ctx.Err(), drainUnlessRefused(j))
			}
			r.expansion.Store(int64(written / max(len(j.raw), 1)))
			j.release()
			if err != nil {
				cancel()
			}
			return err
		},
	})
}
