package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/base/failure"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Times that ask Offsets for something other than the first record stamped at or after them.
const (
	HighWatermark record.Timestamp = -1
	LogStart      record.Timestamp = -2
	NewestRecord  record.Timestamp = -3
	// LocalStart is the first offset on the leader's disk, and LastTiered the last one in remote storage.
	LocalStart record.Timestamp = -4
	LastTiered record.Timestamp = -5
	// LastStable is where a read_committed consumer stops. Kafka asks for it as HighWatermark at that isolation level.
	LastStable record.Timestamp = -100
)

// Listed is a leader's answer about one partition. Offset is -1 if no record fits.
type Listed struct {
	Offset    record.Offset
	Timestamp record.Timestamp
	Err       error
}

// Offsets has an entry for every partition that was asked about.
type Offsets map[store.TopicPartition]Listed

// ErrNoLeader means that no replica of a partition serves.
var ErrNoLeader = errors.New("it has no leader")

// Err names the first partitions whose offsets are unknown.
func (o Offsets) Err() error {
	var problems failure.List
	for _, tp := range slices.SortedFunc(maps.Keys(o), store.TopicPartition.Compare) {
		if o[tp].Err != nil {
			problems.Add(fmt.Errorf("the offsets of %s: %w", tp, o[tp].Err))
		}
	}
	return problems.Err()
}

// Range asks for the log starts and the high watermarks at once.
func (c *Client) Range(ctx context.Context, topics []Topic) (starts, watermarks Offsets) {
	var asking sync.WaitGroup
	asking.Go(func() { starts = c.Offsets(ctx, topics, LogStart) })
	watermarks = c.Offsets(ctx, topics, HighWatermark)
	asking.Wait()
	for tp, start := range starts { // so that the watermark's error covers both
		watermark := watermarks[tp]
		watermark.Err = cmp.Or(watermark.Err, start.Err)
		watermarks[tp] = watermark
	}
	return starts, watermarks
}

// Offsets asks each partition's leader for the offset at a time.
func (c *Client) Offsets(ctx context.Context, topics []Topic, at record.Timestamp) Offsets {
	return c.askLeaders(ctx, topics, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		return c.listOffsets(ctx, leader, consumerID, partitions, at)
	})
}

func (c *Client) listOffsets(
	ctx context.Context,
	broker kmsg.Requestor,
	replicaID int32,
	partitions []store.TopicPartition,
	at record.Timestamp,
) (Offsets, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.TimeoutMillis = replicaID, c.timeoutMillis()
	if at == LastStable {
		at, request.IsolationLevel = HighWatermark, readCommitted
	}
	for _, tp := range partitions {
		if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != tp.Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: tp.Topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(
			t.Partitions,
			kmsg.ListOffsetsRequestTopicPartition{
				Partition:          tp.Partition,
				CurrentLeaderEpoch: -1,
				Timestamp:          int64(at),
				MaxNumOffsets:      1,
			},
		)
	}
	response, err := ask[*kmsg.ListOffsetsResponse](ctx, c, broker, request)
	if err != nil {
		return nil, err
	}
	if since := map[record.Timestamp]int16{NewestRecord: 7, LocalStart: 8, LastTiered: 9}; response.Version < since[at] {
		return nil, errors.ErrUnsupported
	}
	listed := Offsets{}
	for _, t := range response.Topics {
		for _, p := range t.Partitions {
			listed[store.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = Listed{
				record.Offset(p.Offset),
				record.Timestamp(p.Timestamp),
				refusal(p.ErrorCode, nil),
			}
		}
	}
	return listed, nil
}

// DeleteRecords raises log starts on every replica, and returns the new ones. The request
// names no topic id, so it leaves out a topic that was re-created since the plan was made.
func (c *Client) DeleteRecords(ctx context.Context, planned []Topic, starts map[store.TopicPartition]record.Offset) Offsets {
	topics, err := c.AllTopics(ctx)
	topics = Keep(sameAs(planned, topics), func(tp store.TopicPartition) bool { _, wanted := starts[tp]; return wanted })
	raised := c.askLeaders(ctx, topics, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		// The leader gives up on slow followers first, so that its answer still arrives.
		request := &kmsg.DeleteRecordsRequest{TimeoutMillis: c.timeoutMillis() / 4 * 3}
		for _, tp := range partitions {
			if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != tp.Topic {
				request.Topics = append(request.Topics, kmsg.DeleteRecordsRequestTopic{Topic: tp.Topic})
			}
			t := &request.Topics[len(request.Topics)-1]
			t.Partitions = append(t.Partitions,
				kmsg.DeleteRecordsRequestTopicPartition{Partition: tp.Partition, Offset: int64(starts[tp])})
		}
		response, err := ask[*kmsg.DeleteRecordsResponse](ctx, c, leader, request)
		if err != nil {
			return nil, fmt.Errorf("the records may or may not be gone: %w", err)
		}
		listed := Offsets{}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				err := refusal(p.ErrorCode, nil)
				if errors.Is(err, kerr.RequestTimedOut) {
					err = errors.New("the leader has deleted the records, but not every follower has yet")
				}
				listed[store.TopicPartition{Topic: t.Topic, Partition: p.Partition}] = Listed{
					Offset: record.Offset(p.LowWatermark),
					Err:    err,
				}
			}
		}
		return listed, nil
	})
	for tp := range starts {
		if _, found := raised[tp]; !found {
			raised[tp] = Listed{Err: cmp.Or(err, errors.New("its topic was deleted after the plan was made"))}
		}
	}
	return raised
}

type leaderRequest func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error)

// askLeaders sends each leader its partitions, and retries while leaders are changing.
func (c *Client) askLeaders(ctx context.Context, topics []Topic, send leaderRequest) Offsets {
	all, deadline := Offsets{}, time.Now().Add(c.timeout/2)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		c.askLeadersOnce(topics, send, all)
		moving := func(tp store.TopicPartition) bool { return kerr.IsRetriable(all[tp].Err) }
		topics = Keep(topics, moving)
		if len(topics) == 0 || time.Now().After(deadline) || !Pause(ctx, pause) {
			return all
		}
		fresh, _ := c.Topics(ctx, NamesOf(topics)) // a topic that has gone keeps its last error
		topics = Keep(sameAs(topics, fresh), moving)
	}
}

func (c *Client) askLeadersOnce(topics []Topic, send leaderRequest, all Offsets) {
	led := map[int32][]store.TopicPartition{}
	for tp, p := range EachPartition(topics) {
		led[p.Leader] = append(led[p.Leader], tp)
	}
	var asking sync.WaitGroup
	var merging sync.Mutex
	for leader, partitions := range led {
		asking.Go(func() {
			answers, err := Offsets{}, ErrNoLeader
			if leader != kraft.NoLeader {
				answers, err = send(c.broker(leader), partitions)
				err = fmt.Errorf("its leader, broker %d: %w", leader, cmp.Or(err, errNoAnswer))
			}
			merging.Lock()
			defer merging.Unlock()
			for _, tp := range partitions {
				all[tp] = Listed{Err: err}
			}
			maps.Copy(all, answers)
		})
	}
	asking.Wait()
}

var errNoAnswer = errors.New("it left the partition out of its answer")

// Pause waits, and reports false if ctx ended first.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
