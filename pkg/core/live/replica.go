package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/record"
)

// The replica ids that kdir sends. A broker's id is never one of them: the leader
// would take the request for that follower's progress.
const (
	// consumerID makes any replica answer a Fetch from its own log, up to its own
	// high watermark. Only the leader answers a ListOffsets with it.
	consumerID = -1
	// debuggingID makes any replica answer a ListOffsets, and with its log end.
	debuggingID = -2
)

// LogEnds asks each partition's leader where its log ends, which may be above the high watermark.
func (c *Client) LogEnds(ctx context.Context, topics []Topic) Offsets {
	return c.askLeaders(ctx, topics, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		return c.listOffsets(ctx, leader, debuggingID, partitions, HighWatermark)
	})
}

// ReplicaLog is one broker's own copy of a partition, with its offsets when it was opened.
type ReplicaLog struct {
	Broker int32
	// The broker serves no record from Watermark up to End.
	Start, Watermark, End record.Offset
	// Stable is where the first open transaction begins, or else the Watermark.
	Stable record.Offset

	client    *Client
	topic     Topic
	partition int32
}

// OpenReplica asks a broker, leader or follower, about its copy of a partition.
func (c *Client) OpenReplica(ctx context.Context, broker int32, topic Topic, partition int32) (*ReplicaLog, error) {
	if err := c.checkUp(broker); err != nil {
		return nil, err
	}
	end, err := c.offsetOn(ctx, broker, store.TopicPartition{Topic: topic.Name, Partition: partition}, HighWatermark)
	if err != nil {
		return nil, err
	}
	answer, err := c.fetch(ctx, broker, topic, partition, end, 1, readUncommitted)
	if err != nil {
		return nil, err
	}
	watermark := record.Offset(answer.HighWatermark)
	return &ReplicaLog{
		Broker: broker, Start: record.Offset(answer.LogStartOffset), Watermark: watermark, End: max(end, watermark),
		Stable: min(record.Offset(answer.LastStableOffset), watermark), client: c, topic: topic, partition: partition,
	}, nil
}

// CheckWatermark fails if the records that the broker does not serve may have been acknowledged long ago. A high watermark can
// fall back in a restart or a change of leader, and stays there without a leader or under min.insync.replicas.
func (l *ReplicaLog) CheckWatermark(ctx context.Context) error {
	if l.Watermark >= l.End {
		return nil
	}
	tp, answers := store.TopicPartition{Topic: l.topic.Name, Partition: l.partition}, Offsets{}
	only := Keep([]Topic{l.topic}, func(other store.TopicPartition) bool { return other == tp })
	l.client.askLeadersOnce(only, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		return l.client.listOffsets(ctx, leader, consumerID, partitions, HighWatermark)
	}, answers)
	err, why := answers[tp].Err, " until enough replicas have followed a new leader"
	if err == nil {
		return nil
	}
	if !errors.Is(err, kerr.OffsetNotAvailable) && !errors.Is(err, ErrNoLeader) {
		why = fmt.Sprintf(", and it is unknown whether those records are committed: %v", err)
	}
	return &Refusal{kerr.OffsetNotAvailable, fmt.Sprintf("it serves nothing from offset %d on%s", l.Watermark, why)}
}

// SkipRemote raises Start to the first offset on the broker's own disk. Below it, a tiered topic's replicas all serve one remote copy.
func (l *ReplicaLog) SkipRemote(ctx context.Context) error {
	tp := store.TopicPartition{Topic: l.topic.Name, Partition: l.partition}
	start, err := l.client.offsetOn(ctx, l.Broker, tp, LocalStart)
	l.Start = max(l.Start, start)
	return err
}

func (c *Client) offsetOn(
	ctx context.Context,
	broker int32,
	tp store.TopicPartition,
	at record.Timestamp,
) (record.Offset, error) {
	offsets, err := c.listOffsets(ctx, c.broker(broker), debuggingID, []store.TopicPartition{tp}, at)
	listed, answered := offsets[tp]
	if !answered {
		return 0, cmp.Or(err, errNoAnswer)
	}
	return listed.Offset, listed.Err
}

func (l *ReplicaLog) String() string { return fmt.Sprint("broker ", l.Broker) }

// Batches yields the committed batches that reach into a range of offsets. A broker
// sends its file's bytes unchecked, so this checks their CRCs and their order.
func (l *ReplicaLog) Batches(ctx context.Context, first, next record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		end := max(first, l.Start)
		started := false
		for batch, err := range l.client.batchesOn(ctx, l.Broker, l.topic, l.partition, end, min(next, l.Watermark)) {
			if err == nil {
				err = batch.CheckCRC()
			}
			if err == nil && (started && batch.BaseOffset < end || batch.LastOffset < batch.BaseOffset) {
				err = fmt.Errorf("a batch of offsets %d-%d is out of order", batch.BaseOffset, batch.LastOffset)
			}
			if err != nil {
				yield(nil, fmt.Errorf("at offset %d: %w", end, err))
				return
			}
			started, end = true, batch.LastOffset+1
			if !yield(batch, nil) {
				return
			}
		}
	}
}
