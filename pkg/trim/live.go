package trim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"kdir/pkg/config"
	"kdir/pkg/filter"
	"kdir/pkg/live"
	"kdir/store"
	"kdir/store/record"
)

// InCluster plans the deletion in the selected partitions of a running cluster.
func InCluster(ctx context.Context, client *live.Client, only filter.Filter, bound Bound) (*Plan, error) {
	topics, err := client.Select(ctx, only)
	if err != nil {
		return nil, err
	}
	layers, err := client.TopicLayers(ctx, live.AnyBroker, live.NamesOf(topics))
	if err != nil {
		return nil, err
	}
	// The watermarks first, so that a record which arrives in between stays.
	starts, watermarks := client.Range(ctx, topics)
	var byTime live.Offsets
	if !bound.Time.IsZero() {
		byTime = client.Offsets(ctx, topics, max(record.TimestampOf(bound.Time), 0))
	}
	plan := &Plan{topics: topics}
	for _, tp := range live.PartitionsOf(topics) {
		cut, first := Cut{TopicPartition: tp, OldStart: starts[tp].Offset}, byTime[tp].Offset
		if first < 0 {
			first = watermarks[tp].Offset
		}
		refused := checkTopic(tp.Topic, func() (config.Value, error) { return layers[tp.Topic].Get(config.CleanupPolicy) })
		if err = cmp.Or(refused, watermarks[tp].Err, byTime[tp].Err); err == nil {
			cut.NewStart, err = bound.newStart(cut.OldStart, watermarks[tp].Offset, first)
		}
		if err != nil {
			plan.Skipped.Add(tp, err)
		} else if cut.NewStart > cut.OldStart {
			plan.Partitions = append(plan.Partitions, cut)
		}
	}
	return plan, ctx.Err()
}

// Send carries out a plan that InCluster made, and returns what was done.
func (p *Plan) Send(ctx context.Context, client *live.Client) (*Plan, error) {
	starts := map[store.TopicPartition]record.Offset{}
	for _, cut := range p.Partitions {
		starts[cut.TopicPartition] = cut.NewStart
	}
	raised := client.DeleteRecords(ctx, p.topics, starts)
	done := &Plan{Skipped: slices.Clone(p.Skipped)}
	for _, cut := range p.Partitions {
		if err := raised[cut.TopicPartition].Err; err != nil {
			done.Skipped.Add(cut.TopicPartition, err)
		} else {
			done.Partitions = append(done.Partitions, cut)
		}
	}
	return done, errors.Join(done.Skipped.Err(), ctx.Err())
}
