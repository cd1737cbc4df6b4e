package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// Range is the offsets that a partition holds: from Start up to, but without, End.
// In a running cluster End is the high watermark.
type Range struct{ Start, End record.Offset }

func (c cluster) allPartitions(ctx context.Context) ([]store.TopicPartition, error) {
	topics, err := c.liveTopics(ctx)
	return live.PartitionsOf(topics), err
}

func (d disk) allPartitions(context.Context) (all []store.TopicPartition, _ error) {
	if metadata, err := d.Nodes.Metadata(); err == nil {
		for name, topic := range metadata.Topics {
			for p := range topic.Partitions {
				all = append(all, store.TopicPartition{Topic: name, Partition: p})
			}
		}
	}
	return store.Distinct(all), nil
}

func (d disk) ranges(_ context.Context, partitions []store.TopicPartition) map[store.TopicPartition]Fact[Range] {
	return readEach(d.View, partitions, func(log *store.Log) (Range, error) {
		start, startErr := log.StartOffset()
		end, err := log.EndOffset()
		return Range{start, end}, cmp.Or(startErr, err)
	})
}

func (c cluster) ranges(ctx context.Context, partitions []store.TopicPartition) map[store.TopicPartition]Fact[Range] {
	topics, err := c.liveOnly(ctx, partitions)
	starts, ends := c.Client.Range(ctx, topics)
	return answerEach(partitions, ends, err,
		func(tp store.TopicPartition) Range { return Range{starts[tp].Offset, ends[tp].Offset} })
}

// PastTheEnd is what OffsetsAt gives where a running cluster has no such record.
const PastTheEnd record.Offset = math.MaxInt64

func (d disk) offsetsAt(
	_ context.Context,
	partitions []store.TopicPartition,
	t time.Time,
) map[store.TopicPartition]Fact[record.Offset] {
	return readEach(d.View, partitions,
		func(log *store.Log) (record.Offset, error) { return log.OffsetAt(record.TimestampOf(t)) })
}

func (c cluster) offsetsAt(
	ctx context.Context,
	partitions []store.TopicPartition,
	t time.Time,
) map[store.TopicPartition]Fact[record.Offset] {
	topics, err := c.liveOnly(ctx, partitions)
	at := max(record.TimestampOf(t), 0)
	listed := c.Client.Offsets(ctx, topics, at)
	c.findMissed(ctx, topics, at, listed)
	return answerEach(partitions, listed, err, func(tp store.TopicPartition) record.Offset {
		if listed[tp].Offset < 0 {
			return PastTheEnd
		}
		return listed[tp].Offset
	})
}

func readEach[T any](
	v *View,
	partitions []store.TopicPartition,
	read func(*store.Log) (T, error),
) map[store.TopicPartition]Fact[T] {
	values, errs := store.TryEach(partitions, func(tp store.TopicPartition) (value T, err error) {
		if _, exists := v.Nodes.Replicas(tp); !exists {
			return value, ErrDeleted
		}
		log, err := v.Nodes.RequireLog(tp)
		if err != nil {
			return value, err
		}
		return read(log)
	})
	facts := map[store.TopicPartition]Fact[T]{}
	for i, tp := range partitions {
		facts[tp] = FactOf(values[i], errs[i])
	}
	return facts
}

// liveOnly returns the cluster's topics with only some partitions, which are in order.
func (c cluster) liveOnly(ctx context.Context, partitions []store.TopicPartition) ([]live.Topic, error) {
	topics, err := c.liveTopics(ctx)
	var named []live.Topic
	for i, tp := range partitions {
		if i > 0 && partitions[i-1].Topic == tp.Topic {
			continue
		}
		if at, found := sort.Find(len(topics), func(i int) int { return cmp.Compare(tp.Topic, topics[i].Name) }); found {
			named = append(named, topics[at])
		}
	}
	return live.Keep(named, func(tp store.TopicPartition) bool {
		_, found := slices.BinarySearchFunc(partitions, tp, store.TopicPartition.Compare)
		return found
	}), err
}

func answerEach[T any](
	partitions []store.TopicPartition,
	listed live.Offsets,
	unlisted error,
	value func(store.TopicPartition) T,
) map[store.TopicPartition]Fact[T] {
	facts := map[store.TopicPartition]Fact[T]{}
	for _, tp := range partitions {
		switch answer, exists := listed[tp]; {
		case !exists:
			facts[tp] = Unknown[T](cmp.Or(unlisted, ErrDeleted))
		case answer.Err != nil:
			facts[tp] = Unknown[T](fmt.Errorf("the offsets of %s: %w", tp, answer.Err))
		default:
			facts[tp] = Known(value(tp))
		}
	}
	return facts
}

// ListOffsets answers as Kafka's request of that name does: for a time, or for one
// of package live's special ones, such as LogStart. It gives -1 where no record fits.
func (v *View) ListOffsets(
	ctx context.Context,
	partitions []store.TopicPartition,
	at record.Timestamp,
) map[store.TopicPartition]Fact[record.Offset] {
	return v.ask().listOffsets(ctx, partitions, at)
}

func (c cluster) listOffsets(
	ctx context.Context,
	partitions []store.TopicPartition,
	at record.Timestamp,
) map[store.TopicPartition]Fact[record.Offset] {
	topics, err := c.liveOnly(ctx, partitions)
	listed := c.Client.Offsets(ctx, topics, at)
	return answerEach(partitions, listed, err, func(tp store.TopicPartition) record.Offset { return listed[tp].Offset })
}

func (d disk) listOffsets(
	_ context.Context,
	partitions []store.TopicPartition,
	at record.Timestamp,
) map[store.TopicPartition]Fact[record.Offset] {
	return readEach(d.View, partitions, func(log *store.Log) (record.Offset, error) {
		switch at {
		case live.HighWatermark:
			return log.HighWatermark()
		case live.LogStart:
			return log.StartOffset()
		case live.LocalStart:
			return log.LocalStartOffset()
		case live.LastTiered:
			return d.lastTiered(log)
		case live.NewestRecord:
			return newestOffset(log)
		}
		return stampedOffset(log, at)
	})
}

func (d disk) lastTiered(log *store.Log) (record.Offset, error) {
	if !log.Tiered() {
		return -1, nil
	}
	uploads, err := d.uploads(log)
	if len(uploads) == 0 {
		return -1, err
	}
	return coveredFrom(uploads[0].Start, uploads) - 1, nil
}

func stampedOffset(log *store.Log, at record.Timestamp) (record.Offset, error) {
	offset, err := log.OffsetAt(at)
	if end, endErr := log.EndOffset(); err != nil || endErr != nil || offset >= end {
		return -1, cmp.Or(err, endErr)
	}
	return offset, nil
}

func newestOffset(log *store.Log) (record.Offset, error) {
	newest := record.NoTimestamp
	for _, s := range log.Segments {
		largest, err := s.LargestTimestamp()
		if err != nil {
			return 0, err
		}
		newest = max(newest, largest)
	}
	if newest < 0 {
		return -1, nil
	}
	return stampedOffset(log, newest)
}

// GroupOffsets is some groups, and the offsets that their partitions hold.
type GroupOffsets struct {
	Groups []Group // by name
	Ranges map[store.TopicPartition]Fact[Range]
	// Gaps says why groups may be missing, and CommitGaps why those listed may have commits on more topics.
	Gaps, CommitGaps Gaps
}

// GroupOffsets adds to an answer of Groups what the groups' partitions hold.
func (v *View) GroupOffsets(ctx context.Context, groups []Group, gaps Gaps) *GroupOffsets {
	return &GroupOffsets{
		Groups:     groups,
		Gaps:       gaps,
		CommitGaps: v.TopicGaps(ctx, v.Filter),
		Ranges:     v.Ranges(ctx, partitionsReadBy(groups)),
	}
}

func partitionsReadBy(groups []Group) (all []store.TopicPartition) {
	for _, g := range groups {
		for _, c := range g.Positions() {
			all = append(all, c.TopicPartition)
		}
	}
	return store.Distinct(all)
}

// Err returns what should have been readable and was not.
func (o *GroupOffsets) Err() error {
	failures := o.Gaps.Failures()
	for _, tp := range partitionsReadBy(o.Groups) {
		failures = append(failures, o.Ranges[tp].Reason)
	}
	return failure.Join(
		slices.DeleteFunc(failures, func(err error) bool { return store.IsNotLocal(err) || errors.Is(err, ErrDeleted) })...)
}
