package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	fetchBytes                          = 4 << 20
	readUncommitted, readCommitted int8 = 0, 1
)

// Batches yields the batches that hold the offsets from one up to, but without,
// another, as the partition's leader has them on disk.
func (c *Client) Batches(
	ctx context.Context,
	topic Topic,
	p kraft.Partition,
	from, to record.Offset,
) iter.Seq2[*record.Batch, error] {
	return c.batchesOn(ctx, p.Leader, topic, p.Index, from, to)
}

func (c *Client) batchesOn(
	ctx context.Context,
	broker int32,
	topic Topic,
	partition int32,
	from, to record.Offset,
) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		for from := from; from < to; {
			answer, err := c.fetch(ctx, broker, topic, partition, from, fetchBytes, readUncommitted)
			if err != nil {
				yield(nil, fmt.Errorf("the records of %s-%d: %w", topic.Name, partition, err))
				return
			}
			if len(answer.RecordBatches) == 0 {
				return // compaction has taken the rest
			}
			for batch, err := range batchesIn(answer.RecordBatches, from) {
				if err == nil && batch.BaseOffset >= to || !yield(batch, err) || err != nil {
					return
				}
				from = batch.LastOffset + 1
			}
		}
	}
}

// batchesIn yields the whole batches of an answer to a fetch from an offset.
func batchesIn(data []byte, from record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		for asked := from; len(data) > 0; {
			batch, err := record.ParseBatch(data)
			if err != nil && from > asked && isCutShort(data, err) {
				return // the next fetch gets this batch whole
			}
			if err == nil && batch.LastOffset < from {
				err = fmt.Errorf("asked for offset %d, the broker sent a batch that ends at %d", from, batch.LastOffset)
			}
			if !yield(&batch, err) || err != nil {
				return
			}
			data, from = data[batch.Size:], batch.LastOffset+1
		}
	}
}

// isCutShort reports whether data is only the start of a batch. A broker ends its answer at
// any byte, and less than a header proves nothing: an offset begins with zeros.
func isCutShort(data []byte, parseErr error) bool {
	corrupt, _ := errors.AsType[*record.CorruptError](parseErr)
	return len(data) < record.HeaderSize || corrupt != nil && corrupt.Damage == record.Truncated
}

// fetch reads the given broker's own log, whether or not that broker is the leader.
func (c *Client) fetch(
	ctx context.Context,
	broker int32,
	topic Topic,
	partition int32,
	from record.Offset,
	maxBytes int32,
	isolation int8,
) (kmsg.FetchResponseTopicPartition, error) {
	if rate := c.pacer.Rate; rate > 0 {
		maxBytes = int32(min(int64(maxBytes), rate/4+1)) // or it would come in bursts, seconds apart
	}
	return c.fetchExactly(ctx, broker, topic, partition, from, maxBytes, isolation)
}

// fetchExactly is fetch with a size that no rate lowers.
func (c *Client) fetchExactly(
	ctx context.Context,
	broker int32,
	topic Topic,
	partition int32,
	from record.Offset,
	maxBytes int32,
	isolation int8,
) (kmsg.FetchResponseTopicPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, int64(from), maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.MaxBytes, request.IsolationLevel = consumerID, maxBytes, isolation
	request.Topics = []kmsg.FetchRequestTopic{
		{Topic: topic.Name, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}},
	}
	response, err := askWithinQuota(ctx, c, c.broker(broker), request, func(r *kmsg.FetchResponse) bool {
		return r.ThrottleMillis > 0 && r.ErrorCode == 0 && len(r.Topics) == 0
	})
	if err != nil {
		return kmsg.FetchResponseTopicPartition{}, err
	}
	answers, topicErr := only(response.Topics)
	answer, partitionErr := only(answers.Partitions)
	c.pacer.Wait(ctx, int64(len(answer.RecordBatches)))
	err = cmp.Or(refusal(response.ErrorCode, nil), topicErr, partitionErr, refusal(answer.ErrorCode, nil))
	if err == nil && len(answer.RecordBatches) == 0 && answer.PreferredReadReplica >= 0 && answer.PreferredReadReplica != broker {
		err = fmt.Errorf("the replica.selector.class of broker %d sends readers to broker %d", broker,
			answer.PreferredReadReplica)
	}
	return answer, err
}
