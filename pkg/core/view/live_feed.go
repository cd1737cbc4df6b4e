package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

func (c cluster) feeds(ctx context.Context, f filter.Filter, afresh bool) ([]Feed, error) {
	ask := c.liveTopics
	if afresh {
		ask = c.Client.TopicsFromAny
	}
	topics, err := ask(ctx)
	if err == nil {
		topics, err = live.Selected(topics, f)
	}
	if err != nil {
		return nil, err
	}
	leaders := &leaderOffsets{cluster: c, client: c.Client, topics: topics, listed: map[record.Timestamp]live.Offsets{}}
	var feeds []Feed
	for _, topic := range leaders.topics {
		for _, p := range topic.Partitions {
			feeds = append(
				feeds,
				&liveFeed{
					TopicPartition: store.TopicPartition{Topic: topic.Name, Partition: p.Index},
					leaders:        leaders,
					topic:          topic,
					state:          p,
					limits:         c.Limits,
				},
			)
		}
	}
	return feeds, nil
}

// leaderOffsets asks each question once, for all the partitions.
type leaderOffsets struct {
	cluster cluster
	client  *live.Client
	topics  []live.Topic
	listed  map[record.Timestamp]live.Offsets
}

type liveFeed struct {
	store.TopicPartition
	leaders *leaderOffsets
	topic   live.Topic
	state   kraft.Partition
	limits  record.Limits
	// unstable has the transactions at or above the last stable offset. It is nil until one is met.
	unstable *store.Outcomes
}

func (f *liveFeed) TopicID() kraft.UUID { return f.topic.ID }

func (f *liveFeed) NewDecoder() *record.Decoder { return record.NewDecoder(f.limits) }

func (f *liveFeed) offsetAt(ctx context.Context, at record.Timestamp) (record.Offset, error) {
	l := f.leaders
	if l.listed[at] == nil {
		if l.listed[at] = l.client.Offsets(ctx, l.topics, at); at >= 0 {
			l.cluster.findMissed(ctx, l.topics, at, l.listed[at])
		}
	}
	listed, answered := l.listed[at][f.TopicPartition]
	if !answered {
		listed.Err = ErrDeleted
	}
	if listed.Err != nil {
		return 0, fmt.Errorf("the offsets of %s: %w", f.TopicPartition, listed.Err)
	}
	return listed.Offset, nil
}

func (f *liveFeed) Start(ctx context.Context, t record.Timestamp) (record.Offset, error) {
	if t < 0 {
		return f.offsetAt(ctx, live.LogStart)
	}
	end, err := f.End(ctx, Replicated) // first, so that no record can arrive between the two
	if err != nil {
		return 0, err
	}
	offset, err := f.offsetAt(ctx, t)
	if unstamped, is := errors.AsType[unstampedError](err); is { // a reader passes over those, and tests each later record
		return unstamped.from, nil
	} else if err != nil || offset >= 0 {
		return offset, err
	}
	return end, nil
}

func (f *liveFeed) End(ctx context.Context, horizon Horizon) (record.Offset, error) {
	if horizon == Stable {
		return f.offsetAt(ctx, live.LastStable)
	}
	return f.offsetAt(ctx, live.HighWatermark)
}

func (f *liveFeed) Batches(ctx context.Context, from, to record.Offset) iter.Seq2[FeedBatch, error] {
	return func(yield func(FeedBatch, error) bool) {
		if from >= to {
			return
		}
		stable, stableErr := f.End(ctx, Stable)
		end, err := f.End(ctx, Replicated)
		if err = cmp.Or(err, stableErr); err != nil {
			yield(FeedBatch{}, err)
			return
		}
		origin := f.String()
		for batch, err := range f.leaders.client.Consume(ctx, f.topic, f.state, from, min(to, max(end, stable)), stable) {
			if err == nil && batch.Transactional && batch.BaseOffset >= stable {
				if err = f.readMarkers(ctx, stable, end); err == nil {
					batch.Aborted = f.unstable.Aborted(batch.Batch)
				}
			}
			if !yield(FeedBatch{batch.Batch, batch.Aborted, origin}, err) || err != nil {
				return
			}
		}
	}
}

func (f *liveFeed) readMarkers(ctx context.Context, stable, end record.Offset) error {
	if f.unstable != nil {
		return nil
	}
	outcomes := store.NewOutcomes()
	for batch, err := range f.leaders.client.Consume(ctx, f.topic, f.state, stable, end, stable) {
		if err != nil {
			return err
		}
		outcomes.Add(batch.Batch)
	}
	f.unstable = &outcomes
	return nil
}

func (f *liveFeed) Committed(_ context.Context, b FeedBatch) (bool, error) {
	return !b.Control && !b.Aborted && (f.unstable == nil || !f.unstable.Pending(b.Batch)), nil
}
