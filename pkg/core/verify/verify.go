// Package verify checks logs against themselves: every batch, and every index
// entry, leader epoch and producer snapshot against the batches. It goes on
// after damage, and its findings are what package repair plans from.
//
// Segments are read once each, in parallel. What spans segments is settled
// afterwards from small summaries.
package verify

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"kdir/pkg/base/pace"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// Options adjust a check.
type Options struct {
	// Deep decodes every record too.
	Deep bool
	// Rate limits the bytes read each second. 0 is no limit.
	Rate int64
	// Progress, if set, is told of bytes read, from any goroutine.
	Progress func(bytes int64)
}

// Target is a partition, or one file of it.
type Target struct {
	Partition *store.Partition
	// File, if set, limits the check to itself or to its segment.
	File *store.File
}

// Result is what a check learnt of one target.
type Result struct {
	Target
	// Log is the listing that was checked. It is nil if the directory could not be listed.
	Log      *store.Log
	Findings []Finding
	// Err says what could not be read. The findings are then incomplete.
	Err error
	Totals
	normal Normal

	// End is the offset after the last sound batch.
	End record.Offset
	// Torn is the half-written batch that a killed or running node's log ends in, or nil.
	Torn *store.Fault
	// Gaps lie between two segments, and are normal unless another replica has their records.
	Gaps []Finding
	// Epochs is what leader-epoch-checkpoint should hold.
	Epochs []store.LeaderEpoch
	// Transactional is set if any batch is part of a transaction.
	Transactional bool
}

// Totals count what was read.
type Totals struct {
	Segments int64 `json:"segments"`
	Batches  int64 `json:"batches"`
	Bytes    int64 `json:"bytes"`
}

func (t *Totals) add(other Totals) {
	t.Segments += other.Segments
	t.Batches += other.Batches
	t.Bytes += other.Bytes
}

// Targets names whole partitions.
func Targets(partitions ...*store.Partition) []Target {
	targets := make([]Target, len(partitions))
	for i, p := range partitions {
		targets[i].Partition = p
	}
	return targets
}

// Check returns a result for each target, in order. It fails only if ctx ends.
func Check(ctx context.Context, targets []Target, opts Options) ([]*Result, error) {
	c := &checker{ctx: ctx, opts: opts, readers: make(chan struct{}, runtime.GOMAXPROCS(0)), pace: pace.Pacer{Rate: opts.Rate}}
	return store.Each(targets, c.confirmed), ctx.Err()
}

// CheckWithProgress is Check under a progress bar.
func CheckWithProgress(ctx context.Context, targets []Target, opts Options, meter *ui.Meter) ([]*Result, error) {
	if meter != nil {
		progress := meter.Start("Verifying", totalSize(targets))
		defer progress.Done()
		opts.Progress = progress.Add
	}
	return Check(ctx, targets, opts)
}

type checker struct {
	ctx      context.Context
	opts     Options
	readers  chan struct{} // a slot for each segment being read
	pace     pace.Pacer
	decoders sync.Pool
}

// A running broker changes several files in turn, so on a running node a finding must be seen this many times, with time in between for the broker to take its next step.
const (
	confirmations     = 3
	confirmationPause = 50 * time.Millisecond
)

func (c *checker) confirmed(target Target) *Result {
	result := c.check(target)
	for seen := 1; seen < confirmations && target.Partition.State() == store.Running; seen++ {
		if result.Err == nil && len(result.Findings) == 0 {
			break
		}
		if c.ctx.Err() == nil {
			time.Sleep(confirmationPause)
		}
		earlier := result
		result = c.check(target)
		if earlier.Err == nil {
			result.Findings = slices.DeleteFunc(result.Findings,
				func(f Finding) bool { return !slices.ContainsFunc(earlier.Findings, f.same) })
		}
	}
	return result
}

func (c *checker) check(target Target) *Result {
	r := &Result{Target: target}
	if r.Err = c.ctx.Err(); r.Err != nil {
		return r
	}
	if r.Log, r.Err = target.Partition.Log(); r.Err != nil {
		if r.Partition.Vanished(r.Err) {
			r.Err = nil
		}
		return r
	}
	unrecovered := map[*store.Segment]bool{}
	for _, s := range r.Log.Unrecovered() {
		// Outside its log dir a copy has no recovery point, but a closed segment was sealed when it rolled.
		unrecovered[s] = r.Log.Dir != nil || s.Next() == nil
	}
	scans := store.Each(r.segments(), func(s *store.Segment) *scan { return c.scan(s, !unrecovered[s]) })
	for _, s := range scans {
		r.gather(s)
	}
	if r.File == nil && r.Err == nil && len(scans) > 0 && r.normal.ChangedSegments == 0 {
		r.checkMissingSegments(scans)
		r.checkEnd(scans[len(scans)-1])
		r.checkEpochs(scans)
		r.checkTransactions(scans)
		r.checkSnapshotExists(scans)
	}
	if r.File == nil && len(scans) == 0 {
		r.checkNeverWritten()
	}
	r.checkSnapshots()
	slices.SortStableFunc(r.Findings, compareFindings)
	return r
}

func (r *Result) segments() []*store.Segment {
	if r.File == nil {
		return r.Log.Segments
	}
	for _, s := range r.Log.Segments {
		if slices.ContainsFunc(s.Files(), r.wants) {
			return []*store.Segment{s}
		}
	}
	if r.File.Kind == store.LogFile || r.File.Kind == store.OtherFile {
		return []*store.Segment{r.File.AsSegment()}
	}
	return nil
}

func (r *Result) wants(f *store.File) bool { return r.File == nil || r.File.Name() == f.Name() }

func (r *Result) gather(s *scan) {
	if s.replaced || r.Partition.Vanished(s.err) {
		r.normal.ChangedSegments++
		return
	}
	r.Err = errors.Join(r.Err, s.err)
	r.Findings = append(r.Findings, s.findings...)
	r.add(s.totals)
	r.normal.add(s.normal)
	r.End, r.Torn, r.Transactional = s.end, s.torn, r.Transactional || s.transactions.seen
}

// checkMissingSegments finds a gap that begins where an index has outlived its log file.
func (r *Result) checkMissingSegments(scans []*scan) {
	if r.Log.State() == store.Running {
		return
	}
	for _, s := range scans {
		next := s.segment.Next()
		switch {
		case next == nil || s.end >= next.Base || s.endsInFault:
		case !r.Log.Unfinished() && slices.ContainsFunc(r.Log.Debris, func(f *store.File) bool { return f.Stage == store.InUse && f.Base == s.end }):
			r.Findings = append(r.Findings, s.missing(next.Base, "the indexes of a segment whose log file is gone"))
			r.normal.Gaps--
		default:
			r.Gaps = append(r.Gaps, s.missing(next.Base, "another replica"))
		}
	}
}

// checkEnd finds a log that ends, between two batches, below what the broker had flushed.
func (r *Result) checkEnd(active *scan) {
	point, _, _ := r.Log.Checkpoint(store.RecoveryPoints) // log-dirs check reports a bad one
	if r.Log.State() != store.Running && point > r.End && !active.endsInFault {
		r.Findings = append(r.Findings, active.missing(point, "the recovery point"))
	}
}

// checkNeverWritten distinguishes a new partition from one whose log files are all gone.
func (r *Result) checkNeverWritten() {
	point, _, _ := r.Log.Checkpoint(store.RecoveryPoints) // log-dirs check reports a bad one
	start, _, _ := r.Log.Checkpoint(store.LogStarts)
	if r.Log.State() != store.Running && point > start {
		r.Findings = append(r.Findings, Finding{
			TopicPartition: r.Log.TopicPartition, File: r.Log.Path, Kind: MissingLog, Offsets: change.Span(start, point),
			Detail: fmt.Sprintf("it has no .log file, but by the recovery point it had reached offset %d", point),
		})
	}
}
