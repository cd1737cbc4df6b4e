// Package repair fixes what package verify finds, and loses as little as it can.
//
// Indexes, producer snapshots and leader epochs are rebuilt from the log. A
// header field that no CRC covers is put back where its neighbours prove the
// value. Other damage is refilled from a replica's files or its broker, or cut out. A transaction
// whose marker is cut out gets a new one, with the outcome that the rest of the
// log proves or else the one that the user names.
//
// A cut leaves a hole in the offsets, and a follower never fetches a hole
// again. So a replica is truncated at the damage instead, and its stop is marked
// unclean so that the controller lets it follow, and the leader refills it.
package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Options are the user's choices.
type Options struct {
	// Donors are the replicas to refill from, in order of preference.
	Donors []*Donor
	// AllowHole cuts out only the damage, even on a replicated partition.
	AllowHole bool
	// Truncate cuts the log at the damage, even where no other replica is known to have the rest.
	Truncate bool
	// Outcomes end the transactions whose markers are lost, where the disk does not show how they ended.
	Outcomes Outcomes
	// BackupDir is where cut bytes will be saved, as the Writer must know too.
	BackupDir string
}

// Plan is what a repair would do, or has done.
type Plan struct {
	// Checked counts the partitions that were verified.
	Checked    int          `json:"checked_partitions"`
	Partitions []*Partition `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`

	guard *removal.Guard
}

// Decide plans what to do about the results of a check of whole partitions. It writes nothing. The brokers of a running
// cluster are donors too, and are asked before a truncation. ctx must last until the plan has been applied.
func Decide(ctx context.Context, nodeView *view.View, guard *removal.Guard, results []*verify.Result, opts Options) *Plan {
	plan := &Plan{guard: guard, Checked: len(results), Partitions: []*Partition{}, Skipped: change.Skips{}}
	for _, result := range results {
		switch p, err := planPartition(ctx, nodeView, result, opts); {
		case err != nil:
			plan.Skipped.Add(result.Partition.TopicPartition, err)
		case p != nil:
			plan.Partitions = append(plan.Partitions, p)
		}
	}
	return plan
}

// planner decides for one partition.
type planner struct {
	*Partition
	opts     Options
	nodeView *view.View
	result   *verify.Result
	copies   copies
	peers    *peers // nil without a running cluster
	gaps     []*gap
	// staleIndexes are segments whose transaction index lacks an abort, which the damage has hidden from verify.
	staleIndexes []*store.Segment
}

// planPartition returns nil if there is nothing to do.
func planPartition(ctx context.Context, nodeView *view.View, result *verify.Result, opts Options) (*Partition, error) {
	log := result.Log
	if result.Err != nil || log == nil {
		return nil, result.Err
	}
	result = withRefillableGaps(ctx, nodeView, result, opts)
	running := log.State() == store.Running // the broker's own work in progress needs no help
	unfinished := log.Unfinished() && !running
	if len(result.Findings) == 0 && !unfinished && (result.Torn == nil || running) {
		return nil, nil
	}
	if err := log.CheckRepairable(); err != nil {
		return nil, err
	}
	p := &planner{
		Partition: newPartition(log, nodeView.Policy.LogConfig(log.Topic), result.End),
		opts:      opts, nodeView: nodeView, result: result, copies: copiesOf(nodeView.Node(), log.TopicPartition),
	}
	if err := p.askCluster(ctx); err != nil {
		return nil, err
	}
	if unfinished {
		p.add(Action{Action: FinishSwap, File: log.Path, Detail: "a replacement of segments was interrupted"})
	}
	if err := p.planFaults(); err != nil {
		return nil, err
	}
	if err := p.planMarkers(); err != nil {
		return nil, err
	}
	for _, g := range p.gaps {
		p.reportLoss(g)
	}
	if result.Torn != nil && !running && !p.truncated {
		p.cut(result.Torn, CutTornTail, "the write never completed")
	}
	for _, f := range result.Findings {
		if err := p.planRebuild(f); err != nil {
			return nil, err
		}
	}
	for _, s := range p.staleIndexes {
		if !slices.Contains(p.work.Reindex, s.Base) &&
			!slices.ContainsFunc(p.work.Cuts, func(cut store.Cut) bool { return cut.Base == s.Base }) {
			p.work.Reindex = append(p.work.Reindex, s.Base)
			p.add(Action{Action: RebuildIndex, File: s.Log.Path(), Detail: "its transaction index lacks an abort"})
		}
	}
	p.LogEndOffset = p.work.End
	return p.Partition, nil
}

// askCluster gets the other replicas from the running cluster, in place of the node's own metadata, if records are at stake.
func (p *planner) askCluster(ctx context.Context) (err error) {
	atStake := func(f verify.Finding) bool {
		return f.Kind == verify.MissingLog || f.Fault != nil && f.Fault.Patch == nil
	}
	if !slices.ContainsFunc(p.result.Findings, atStake) {
		return nil
	}
	p.peers, err = peersOf(ctx, p.nodeView, p.log)
	if p.peers != nil {
		p.copies = p.peers.copies()
	}
	switch {
	case !p.copies.leads || p.copies.sole:
	case p.peers != nil:
		p.warn(
			"This node leads the partition, so consumers and followers get its damage. Stop it cleanly, so that another replica takes over.",
		)
	default:
		p.warn("This node led the partition as of %s.", p.copies.asOf)
	}
	return err
}

func (p *planner) planRebuild(f verify.Finding) error {
	work := &p.work
	switch {
	case f.Fault != nil:
	case f.Kind == verify.BadMetadataSnapshot:
		return fmt.Errorf("%s is damaged: %s; run kdir log-dirs repair first", f.File, f.Detail)
	case f.Kind == verify.MissingLog:
		return p.planMissingLog(f)
	case f.Kind == verify.BadEpochCheckpoint:
		work.Epochs = append([]store.LeaderEpoch{}, p.result.Epochs...)
		p.add(Action{Action: RebuildEpochs, File: f.File, Detail: f.Detail})
	case f.Kind == verify.BadProducerSnapshot:
		work.Snapshots = append(work.Snapshots, f.Snapshot)
		p.add(Action{Action: RebuildSnapshot, File: f.File, Detail: f.Detail})
	case slices.Contains(work.Drop, f.Segment.Base):
	case f.Kind == verify.OffsetOverflow:
		work.Split = append(work.Split, f.Segment.Base)
		p.add(Action{Action: SplitSegment, File: f.File, Position: f.Position, Detail: f.Detail})
	default:
		work.Reindex = append(work.Reindex, f.Segment.Base)
		p.add(Action{Action: RebuildIndex, File: f.File, Position: f.Position, Detail: f.Detail})
	}
	return nil
}

// Loss implements change.Plan. Offsets that other replicas hold too are only a risk.
func (p *Plan) Loss() (loss change.Loss) {
	for _, partition := range p.Partitions {
		risk := partition.loss()
		if partition.losesForGood() {
			risk = partition.risk
			for _, offsets := range partition.Lost {
				loss.Records = append(
					loss.Records,
					change.Lost{
						TopicPartition: partition.TopicPartition,
						Offsets:        &offsets,
						Cause:          "the repair cuts them out of this copy",
					},
				)
			}
		}
		if partition.risk != "" {
			loss.Risks = append(loss.Risks, fmt.Sprintf("%s: %s", partition.TopicPartition, risk))
		}
	}
	return loss
}

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return p.Skipped.Err() }

func (p *Partition) loss() string {
	if len(p.Lost) == 0 {
		return p.risk
	}
	var ranges []string
	for _, lost := range p.Lost {
		ranges = append(ranges, lost.String())
	}
	return fmt.Sprintf("this copy loses %s %s. %s", ui.Plural(p.lostCount(), "offset"), strings.Join(ranges, ", "), p.risk)
}

func (p *Partition) lostCount() (count int64) {
	for _, lost := range p.Lost {
		count += int64(lost.Last-lost.First) + 1
	}
	return count
}

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	repair := p.guard.Repairer(env.Writer)
	done := &Plan{Checked: p.Checked, Partitions: []*Partition{}, Skipped: slices.Clone(p.Skipped)}
	var inUse error // Skipped keeps only the text
	// Those that remove the clean-stop marker go last: without it, the broker would cut the others at their damage.
	for _, unclean := range []bool{false, true} {
		group := slices.DeleteFunc(slices.Clone(p.Partitions), func(p *Partition) bool { return p.work.Unclean != unclean })
		errs := store.Each(group, func(p *Partition) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return repair(p.log, p.config, p.work)
		})
		for i, err := range errs {
			if errors.Is(err, store.ErrInUse) {
				inUse = store.ErrInUse
			}
			if err != nil {
				done.Skipped.Add(group[i].TopicPartition, fmt.Errorf("%w; run the repair again to finish", err))
			} else {
				done.Partitions = append(done.Partitions, group[i])
			}
		}
	}
	slices.SortStableFunc(done.Partitions, func(a, b *Partition) int { return a.Compare(b.TopicPartition) })
	return done, errors.Join(ctx.Err(), done.Skipped.Err(), inUse)
}

func (p *planner) add(action Action) { p.Actions = append(p.Actions, action) }

func (p *planner) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// lose lists the offsets of a range that consumers could still have read.
func (p *planner) lose(first, next record.Offset) {
	if lost := change.Span(max(first, p.start), next); lost != nil {
		p.Lost = append(p.Lost, *lost)
	}
}
