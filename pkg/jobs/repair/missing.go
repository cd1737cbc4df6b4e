package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// planMissingLog fills a partition that has lost every log file, or readies it for the leader to fill.
func (p *planner) planMissingLog(f verify.Finding) error {
	next := f.Offsets.Last + 1
	var reasons []error
	for _, from := range p.sources() {
		err := p.refillWhole(from, next)
		if err == nil {
			return nil
		}
		reasons = append(reasons, fmt.Errorf("%s cannot refill it: %w", from, err))
	}
	if len(reasons) > 0 {
		p.warn("Not refilled: %s.", failure.Text(oneLine(reasons)))
	}
	if !p.opts.Truncate {
		advice := fmt.Errorf("%s. Put the files back, or refill it with --bootstrap-server or --from-replica DIR; "+
			"--truncate starts it empty, for a leader to fill", f.Detail)
		return errors.Join(append([]error{advice}, reasons...)...)
	}
	p.add(Action{Action: Truncate, File: p.Path, Offsets: change.Span(p.start, next), Detail: f.Detail})
	p.startAt(p.start, p.start, nil)
	p.work.Unclean, p.MarkedUnclean = true, true
	return p.settleTruncation(p.start, next)
}

// refillWhole takes a source's log up to the offset next. It need not fit between any
// batches of this one, so the gaps that the source's cleaner has left are no obstacle.
func (p *planner) refillWhole(from source, next record.Offset) error {
	refill, theirStart, err := p.offerOf(from)
	if err != nil {
		return err
	}
	epochs, err := p.log.LeaderEpochs()
	if err != nil {
		return err
	}
	refill.First, refill.Next = max(p.start, theirStart), next
	var base, end record.Offset
	var bytes int64
	for batch, err := range refill.Batches() {
		if err == nil {
			_, err = checkEpoch(batch.Batch, epochs)
		}
		if err != nil {
			return err
		}
		if batch.BaseOffset < end {
			return fmt.Errorf("its batch of offsets %d-%d is out of order", batch.BaseOffset, batch.LastOffset)
		}
		if bytes == 0 {
			base = min(batch.BaseOffset, refill.First)
		}
		bytes, end = bytes+batch.Size, batch.LastOffset+1
	}
	if end < next && (bytes == 0 || !p.nodeView.Policy.Guess(p.Topic, "cleanup.policy").Has("compact")) {
		return fmt.Errorf("it does not have %s", change.Span(max(end, p.start), next).Named())
	}
	if theirStart > p.start && !p.log.Tiered() {
		p.warn("The log of %s starts at offset %d, so this one does too.", from, theirStart)
	}
	p.add(
		Action{
			Action:  Refill,
			File:    p.Path,
			Bytes:   bytes,
			Offsets: change.Span(refill.First, end),
			Detail:  "from " + refill.Source(),
		},
	)
	p.warnOfErased(from, &refill)
	p.startAt(base, end, &refill)
	p.work.Unclean, p.MarkedUnclean = end < next, end < next
	return nil
}

func (p *planner) startAt(base, end record.Offset, refill *store.Refill) {
	p.work.FirstSegment, p.work.End = &base, end
	p.work.Cuts = []store.Cut{{Base: base, Refill: refill}}
}

// withRefillableGaps makes a finding of each gap between segments that another replica can fill, as when a segment was deleted by hand.
func withRefillableGaps(ctx context.Context, v *view.View, result *verify.Result, opts Options) *verify.Result {
	log := result.Log
	if len(result.Gaps) == 0 || v.Policy.Guess(log.Topic, "cleanup.policy").Has("compact") {
		return result
	}
	p := &planner{Partition: newPartition(log, v.Policy.LogConfig(log.Topic), result.End), opts: opts}
	p.peers, _ = peersOf(ctx, v, log) // without them, the gaps count as normal
	widened := *result
	for _, gap := range result.Gaps {
		fills := func(from source) bool {
			_, err := p.refillFrom(from, gap.Fault)
			return err == nil
		}
		if slices.ContainsFunc(p.sources(), fills) {
			widened.Findings = append(slices.Clip(widened.Findings), gap)
		}
	}
	return &widened
}
