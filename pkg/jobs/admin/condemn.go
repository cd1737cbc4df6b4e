package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// nextPass is how far ahead a new policy is evaluated: Kafka's default time between two retention passes.
const nextPass = 5 * time.Minute

// condemn gives each step the records that its new configs let the brokers remove, and the old ones did not.
func (b base) condemn(ctx context.Context, steps []*Step, levelsOf levelsSource) error {
	steps = slices.DeleteFunc(slices.Clone(steps),
		func(s *Step) bool { return s.Action != AlterConfigs || !slices.ContainsFunc(s.Configs, changesPolicy) })
	if len(steps) == 0 {
		return nil
	}
	changes, err := b.policyChanges(ctx, steps, levelsOf)
	if err != nil || len(changes) == 0 {
		return err
	}
	// A partition that cannot be measured may lose anything.
	names := slices.Sorted(maps.Keys(changes))
	topics, _ := b.view.Topics(ctx, names, view.Offsets)
	logs := logsOf{base: b, ctx: ctx, byTime: map[int64]map[store.TopicPartition]view.Fact[record.Offset]{}}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			logs.partitions = append(logs.partitions, p.TopicPartition)
		}
	}
	if len(topics) < len(names) {
		steps[0].warn("Not every topic could be examined, so the new configs may delete records.")
	}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			if step, lost := logs.worstLoss(p, changes[topic.Name]); lost != nil {
				step.lost = append(step.lost, *lost)
			}
		}
	}
	return ctx.Err()
}

// policyChanges returns, by topic, the changes that could remove more. A topic has one for each broker whose defaults differ.
func (b base) policyChanges(ctx context.Context, steps []*Step, levelsOf levelsSource) (map[string][]policyChange, error) {
	var names []string
	for _, step := range steps {
		names = append(names, step.Name)
	}
	if steps[0].Type == view.BrokerEntity {
		var err error
		if names, err = b.view.TopicNames(ctx); err != nil {
			return nil, err
		}
		if hidden := b.view.TopicGaps(ctx, filter.Filter{}).Err(); hidden != nil {
			return nil, fmt.Errorf("it is unknown which records the new configs would delete: %w", hidden)
		}
	}
	all, err := levelsOf(ctx, names, slices.ContainsFunc(steps, (*Step).inherits))
	if err != nil {
		return nil, fmt.Errorf("it is unknown which records the new configs would delete: %w", err)
	}
	changes := map[string][]policyChange{}
	for _, step := range steps {
		affected := names
		if step.Type == view.TopicEntity {
			affected = []string{step.Name}
		}
		for _, name := range affected {
			for _, before := range all(name) {
				if step.Type == view.BrokerEntity && step.Entity != view.ClusterDefault && before.broker != step.BrokerID() {
					continue
				}
				if c := newPolicyChange(step, before); c.tightens() && !slices.Contains(changes[name], c) {
					changes[name] = append(changes[name], c)
				}
			}
		}
	}
	return changes, nil
}

// logsOf measures the partitions whose policy changes. It asks once for each time.
type logsOf struct {
	base
	ctx        context.Context
	partitions []store.TopicPartition
	byTime     map[int64]map[store.TopicPartition]view.Fact[record.Offset]
}

// worstLoss returns the largest loss that any of the changes causes in a partition, or nil.
func (l logsOf) worstLoss(p view.Partition, changes []policyChange) (step *Step, worst *change.Lost) {
	for _, c := range changes {
		if c.step.Type == view.BrokerEntity && c.step.Entity != view.ClusterDefault && p.State.Known &&
			!slices.Contains(p.State.Value.Replicas, c.step.BrokerID()) {
			continue
		}
		switch lost := l.loss(p, c); {
		case lost == nil:
		case worst == nil, worst.Offsets != nil && (lost.Offsets == nil || lost.Offsets.Count() > worst.Offsets.Count()):
			step, worst = c.step, lost
		}
	}
	return step, worst
}

func (l logsOf) loss(p view.Partition, c policyChange) *change.Lost {
	lost := &change.Lost{TopicPartition: p.TopicPartition, Cause: c.cause(), Later: true}
	leaderless := l.view.Live() && p.State.Known && p.State.Value.Leader == kraft.NoLeader
	switch {
	case !c.tightensRemoval() && !leaderless:
		return nil
	case !p.Replica.StartOffset.Known || !p.Replica.EndOffset.Known:
		return lost
	}
	start, end := record.Offset(p.Replica.StartOffset.Value), record.Offset(p.Replica.EndOffset.Value)
	from, to := start, start
	// What the old policy has condemned already is no loss.
	uncertain := c.guessed
	switch allowed := l.expired(p, c.before); {
	case !allowed.Known, allowed.Value > start && !l.beginsWithTimestamp(p, start):
		uncertain = true
	case allowed.Value > start:
		from = allowed.Value
	}
	if allowed := l.overSize(p, c.before); allowed.Known {
		from = max(from, allowed.Value)
	}
	lost.AtMost = uncertain
	reach := func(applies bool, offset func() view.Fact[record.Offset]) {
		if !applies || to >= end {
			return
		}
		if first := offset(); !first.Known {
			to, lost.AtMost = end, true
		} else if first.Value > to {
			to, lost.AtMost = first.Value, uncertain
		}
	}
	reach(c.tightensTime(), func() view.Fact[record.Offset] { return l.expired(p, c.after) })
	reach(c.tightensSize(), func() view.Fact[record.Offset] { return l.overSize(p, c.after) })
	reach(c.removesAnywhere(), func() (unknown view.Fact[record.Offset]) { return unknown })
	if lost.Offsets = change.Span(from, min(to, end)); lost.Offsets == nil {
		return nil
	}
	return lost
}

// expired returns the first offset that a policy's time limit keeps at the next pass.
func (l logsOf) expired(p view.Partition, rule removalConfigs) view.Fact[record.Offset] {
	if rule.millis == unlimited {
		return view.Known[record.Offset](0)
	}
	return l.offsetAt(p, max(l.view.Now.Add(nextPass).UnixMilli()-rule.millis, 0))
}

// beginsWithTimestamp reports whether a search by time sees a log's first record. It passes over records
// without a timestamp as if they had expired, while the broker keeps them by the time of their file.
func (l logsOf) beginsWithTimestamp(p view.Partition, start record.Offset) bool {
	first := l.offsetAt(p, 0)
	return first.Known && first.Value <= start
}

func (l logsOf) offsetAt(p view.Partition, millis int64) view.Fact[record.Offset] {
	if l.byTime[millis] == nil {
		l.byTime[millis] = l.view.OffsetsAt(l.ctx, l.partitions, time.UnixMilli(millis))
	}
	return l.byTime[millis][p.TopicPartition]
}

// overSize returns the first offset that a policy's size limit keeps. Only the files show where a log's segments end.
func (l logsOf) overSize(p view.Partition, rule removalConfigs) (first view.Fact[record.Offset]) {
	size := p.Replica.SizeBytes
	if rule.bytes == unlimited || size.Known && size.Value <= rule.bytes && !rule.tiered {
		return view.Known[record.Offset](0)
	}
	if l.view.Live() || rule.tiered {
		return first
	}
	log, err := l.view.Nodes.RequireLog(p.TopicPartition)
	if err != nil {
		return view.Unknown[record.Offset](err)
	}
	rest := log.Size()
	for _, s := range log.Segments {
		if rest -= s.Size; rest < rule.bytes {
			return view.Known(s.Base)
		}
	}
	return view.Known(view.PastTheEnd)
}
