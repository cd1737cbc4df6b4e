package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// explainedLog is a compacted partition of a running cluster. That tells neither
// segments nor the cleaner's checkpoint, so no byte is known to be clean or dirty.
type explainedLog struct {
	*view.ServedLog
	part   *Partition
	limits record.Limits
	// oneSegment is set if it is probably all in its active segment, and uneven if a replica is oversized.
	oneSegment, uneven bool
}

// Explain says what holds back each selected log, from a node's files or else from a running cluster.
func Explain(ctx context.Context, v *view.View, guard *removal.Guard, options Options) (*Explanation, error) {
	if v.Mode != view.OnCluster {
		plan, err := Decide(ctx, v, guard, options)
		if err != nil {
			return nil, err
		}
		if v.Mode != view.ThroughBroker {
			return plan.Explain(), nil
		}
		running, err := v.Client.BrokerConfigs(ctx, v.NodeID().Value) // it may run with other settings than its file has
		if err != nil {
			running = CleanerSwitches(v.Policy)
		}
		x := plan.explainWith(running)
		x.cluster = &v.Suggest.Cluster
		return x, nil
	}
	logs, brokers, err := v.ServedLogs(ctx)
	if err = cmp.Or(err, guard.Check()); err != nil {
		return nil, err
	}
	x := &Explanation{
		Plan:   Plan{Now: options.Now.UTC(), policy: v.Policy, guard: guard, options: options},
		served: []*explainedLog{},
	}
	x.gaps.Add(v.TopicGaps(ctx, v.Filter)...)
	policies := map[*view.ServedLog]*policy.Policy{}
	logs = logs.Where(func(l *view.ServedLog) bool {
		p, err := compactingPolicy(brokers, l)
		if err != nil && (p == nil || options.Filter.NamesLiterally(l.Topic)) {
			x.Skipped.Add(l.TopicPartition, err)
		}
		policies[l] = p
		return err == nil
	})
	logs.AskOffsets(ctx)
	x.gaps.Add(v.AskSizes(ctx, logs, nil)...)
	x.explainServed(ctx, v, logs, policies)
	return x, ctx.Err()
}

// compactingPolicy returns the policy of the first of a log's brokers that answered, also if that does not compact it.
func compactingPolicy(brokers *policy.Brokers, l *view.ServedLog) (_ *policy.Policy, silence error) {
	for _, id := range l.Brokers() {
		p, err := brokers.Of(id, l.Topic)
		if err != nil {
			silence = cmp.Or(silence, err)
			continue
		}
		if cleanup := p.Guess(l.Topic, config.CleanupPolicy); !cleanup.Has("compact") {
			return p, fmt.Errorf("%w (it is %q, from %s)", errNotCompacted, cleanup.Value.Value, cleanup.Origin)
		}
		return p, nil
	}
	return nil, silence
}

func (x *Explanation) explainServed(
	ctx context.Context,
	v *view.View,
	logs view.ServedLogs,
	policies map[*view.ServedLog]*policy.Policy,
) {
	filled := logs.Where((*view.ServedLog).HasRecords)
	stable, ends := filled.Offsets(ctx, live.LastStable), filled.LogEnds(ctx)
	producers := filled.Where(func(l *view.ServedLog) bool { return stable[l.TopicPartition].Offset < l.End }).Producers(ctx)
	minLag := func(l *view.ServedLog) policy.Setting { return policies[l].Guess(l.Topic, "min.compaction.lag.ms") }
	oldParts := v.OldParts(
		ctx,
		filled.Where(func(l *view.ServedLog) bool { return minLag(l).Int() > 0 }),
		func(l *view.ServedLog) record.Timestamp {
			return record.TimestampOf(x.Now) - record.Timestamp(minLag(l).Int()) + 1
		},
		false,
	)
	off := x.cleanersOff(ctx, v, logs)
	for _, l := range logs {
		tp := l.TopicPartition
		if err := cmp.Or(l.Err, stable[tp].Err, ends[tp].Err, producers[tp].Err, oldParts[l].Reason); err != nil {
			x.Skipped.Add(tp, err)
			continue
		}
		explained := x.addServed(l, policies[l], v.Limits)
		var limits []Blocker
		for _, p := range producers[tp].Open {
			limits = append(limits, transactionBlocker(p))
		}
		// On a healthy log, too, a few records are always on their way.
		if ends[tp].Offset > l.End && len(l.State.ISR) < len(l.State.Replicas) {
			limits = append(limits, watermarkBlocker(l.End))
		}
		if old := oldParts[l]; old.Known && old.Value.End < l.End {
			limits = append(limits, lagBlocker(minLag(l), old.Value))
		}
		if part := explained.part; part.keptFrom < l.End {
			limits = append(limits, part.unreadBlocker())
		}
		explained.applyLimits(limits, off)
		// The transaction may have ended before its producer was asked for.
		explained.part.CleanableEnd = min(explained.part.CleanableEnd, max(l.Start, stable[tp].Offset))
	}
}

func (x *Explanation) addServed(l *view.ServedLog, p *policy.Policy, limits record.Limits) *explainedLog {
	number := func(key string) int64 { return p.Guess(l.Topic, key).Int() }
	part := &Partition{
		TopicPartition: l.TopicPartition,
		MinDirtyRatio:  p.Guess(l.Topic, "min.cleanable.dirty.ratio").Float(),
		keptFrom:       x.guard.KeepsFrom(l.TopicPartition, l.Start),
	}
	if part.keptFrom < l.End {
		part.unread = x.guard.Losing(l.TopicPartition, l.Start, l.End)
	}
	explained := &explainedLog{
		ServedLog: l, part: part, limits: limits,
		oneSegment: l.FitsOneSegment(number(config.SegmentBytes), min(number("segment.ms"), number("max.compaction.lag.ms"))),
		uneven:     view.MarkOversized(l.Replicas, number(config.SegmentBytes), part.MinDirtyRatio),
	}
	x.Partitions, x.served = append(x.Partitions, part), append(x.served, explained)
	return explained
}

func lagBlocker(lag policy.Setting, old view.OldPart) Blocker {
	detail := fmt.Sprintf("min.compaction.lag.ms is %s (%s), so the segment with offset %d must wait",
		units.FormatMillis(lag.Int()), lag.Origin, old.End)
	if old.Next != nil {
		detail += " until " + units.FormatTimestamp(int64(after(old.Next.Timestamp, lag.Int()))) + " or later"
	}
	return Blocker{Kind: MinLag, Offset: &old.End, Detail: detail}
}

// applyLimits lists the limits, the tightest first, and then what holds back a whole replica.
func (l *explainedLog) applyLimits(limits []Blocker, off map[int32]config.Value) {
	part := l.part
	slices.SortStableFunc(limits, func(a, b Blocker) int { return cmp.Compare(*a.Offset, *b.Offset) })
	part.Blockers, part.CleanableEnd = limits, l.End
	if len(limits) > 0 {
		part.CleanableEnd = max(l.Start, min(l.End, *limits[0].Offset))
	}
	if l.oneSegment {
		part.Blockers = append(part.Blockers, Blocker{
			Kind: ActiveSegment,
			Detail: "the log is within segment.bytes and segment.ms, so it is probably all in the active segment, " +
				"which is not cleaned until it rolls",
		})
	}
	for _, id := range l.State.Replicas {
		if setting, isOff := off[id]; isOff {
			part.Blockers = append(part.Blockers, Blocker{
				Kind: CleanerDisabled, Detail: fmt.Sprintf("%s, so broker %d compacts nothing", describeSwitch(setting), id),
			})
		}
	}
}

// cleanersOff returns the setting by which each of the logs' brokers has its cleaner switched off.
func (x *Explanation) cleanersOff(ctx context.Context, v *view.View, logs view.ServedLogs) map[int32]config.Value {
	answered := map[int32]bool{}
	for _, l := range logs {
		for _, r := range l.Replicas {
			answered[r.Broker] = answered[r.Broker] || r.SizeBytes.Known
		}
	}
	off, hasGaps := map[int32]config.Value{}, !x.gaps.Whole()
	for _, id := range logs.Brokers() {
		configs, err := v.Configs(ctx, []view.Entity{view.OfBroker(id)})
		if answered[id] || !hasGaps || errors.As(err, new(*live.MissingRightError)) { // one that is down is named already
			x.gaps.Add(err)
		}
		for _, broker := range configs {
			if setting, isOff := SwitchedOff(broker.Values); isOff {
				off[id] = setting
			}
		}
	}
	return off
}
