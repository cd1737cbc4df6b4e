// Package pipeline spreads a stream of jobs over several cores and keeps their order.
package pipeline

import (
	"context"
	"sync"
)

// Stages are the steps of every job. worker numbers the goroutine, for state
// that it keeps between jobs; a job's Fill and Work run on the same one.
type Stages[Job any] struct {
	// Fill readies the next job, or returns false at the end. Calls never
	// overlap. Its context ends when the run does.
	Fill func(ctx context.Context, worker int, job *Job) (bool, error)
	// Work runs on several jobs at once.
	Work func(worker int, job *Job) error
	// Drain gets the jobs in the order of Fill, on the caller's goroutine.
	Drain func(job *Job) error
}

type slot[Job any] struct {
	job  *Job
	done chan error
}

// Run passes jobs through the stages, reusing them, so len(jobs) bounds how far
// the workers get ahead of Drain. It returns the first error in the order of
// the jobs, once every worker has stopped.
func Run[Job any](ctx context.Context, workers int, jobs []Job, stages Stages[Job]) error {
	ctx, cancel := context.WithCancel(ctx)
	r := &run[Job]{Stages: stages, free: make(chan slot[Job], len(jobs)), filled: make(chan slot[Job], len(jobs))}
	for i := range jobs {
		r.free <- slot[Job]{&jobs[i], make(chan error, 1)}
	}
	var group sync.WaitGroup
	defer group.Wait()
	defer cancel()
	for worker := range workers {
		group.Go(func() { r.work(ctx, worker) })
	}
	for s := range r.filled {
		if err := <-s.done; err != nil {
			return err
		}
		if err := stages.Drain(s.job); err != nil {
			return err
		}
		r.free <- s
	}
	return r.fillErr
}

type run[Job any] struct {
	Stages[Job]
	free, filled chan slot[Job]

	filling sync.Mutex
	ended   bool
	fillErr error
}

func (r *run[Job]) work(ctx context.Context, worker int) {
	for {
		s, ok := r.fill(ctx, worker)
		if !ok {
			return
		}
		s.done <- r.Work(worker, s.job)
	}
}

func (r *run[Job]) fill(ctx context.Context, worker int) (s slot[Job], ok bool) {
	r.filling.Lock()
	defer r.filling.Unlock()
	if r.ended {
		return s, false
	}
	select {
	case s = <-r.free:
	case <-ctx.Done():
	}
	if r.fillErr = ctx.Err(); r.fillErr == nil {
		ok, r.fillErr = r.Fill(ctx, worker, s.job)
	}
	r.ended = !ok || r.fillErr != nil
	if r.ended {
		close(r.filled)
		return s, false
	}
	r.filled <- s
	return s, true
}
