package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Consumed is a batch as a consumer gets it. Its CRC is not checked.
type Consumed struct {
	*record.Batch
	Aborted bool
}

// Consume yields the batches that hold the offsets from one up to, but without, another.
// It joins no group, follows a change of leader, and skips what retention takes meanwhile.
// Only below stable, the last stable offset, does the broker say what was aborted.
func (c *Client) Consume(ctx context.Context, topic Topic, p kraft.Partition, from, to, stable record.Offset) iter.Seq2[Consumed, error] {
	return func(yield func(Consumed, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		answers := make(chan fetched)
		// The broker serves the next answer while the caller works on this one.
		go func() {
			defer close(answers)
			r := &consumer{Client: c, topic: topic, partition: p, next: from}
			for more := true; more && r.next < to; {
				answer := r.fetchNext(ctx, to, stable)
				answers <- answer
				more = answer.err == nil && len(answer.batches) > 0
			}
		}()
		defer func() {
			cancel()
			for range answers { // until the goroutine has ended
			}
		}()
		for answer := range answers {
			for _, batch := range answer.batches {
				if !yield(batch, nil) {
					return
				}
			}
			if answer.err != nil {
				yield(Consumed{}, answer.err)
			}
		}
	}
}

type consumer struct {
	*Client
	topic     Topic
	partition kraft.Partition
	next      record.Offset
}

// fetched is the batches of one answer, and the error that follows them.
type fetched struct {
	batches []Consumed
	err     error
}

func (r *consumer) fetchNext(ctx context.Context, to, stable record.Offset) (f fetched) {
	answer, err := r.fetchPatiently(ctx, to, stable)
	if err != nil {
		return fetched{err: fmt.Errorf("the records of %s-%d from offset %d: %w", r.topic.Name, r.partition.Index, r.next, err)}
	}
	aborts := newAbortTracker(answer.AbortedTransactions)
	for batch, err := range batchesIn(answer.RecordBatches, r.next) {
		if err != nil {
			f.err = fmt.Errorf("%s-%d on broker %d, at offset %d: %w", r.topic.Name, r.partition.Index, r.partition.Leader, r.next, err)
			break
		}
		if r.next = batch.LastOffset + 1; batch.BaseOffset < to {
			f.batches = append(f.batches, Consumed{batch, aborts.covers(batch)})
		}
		if r.next >= to {
			break
		}
	}
	return f
}

// fetchPatiently returns no batches only if none is left below to.
func (r *consumer) fetchPatiently(ctx context.Context, to, stable record.Offset) (answer kmsg.FetchResponseTopicPartition, err error) {
	for deadline := time.Now().Add(r.timeout); r.next < to; {
		isolation, served := readUncommitted, to
		if r.next < stable {
			isolation, served = readCommitted, min(to, stable)
		}
		err = ErrNoLeader
		if r.partition.Leader != kraft.NoLeader {
			answer, err = r.fetch(ctx, r.partition.Leader, r.topic, r.partition.Index, r.next, fetchBytes, isolation)
		}
		_, refused := errors.AsType[*Refusal](err)
		switch {
		case err == nil && len(answer.RecordBatches) > 0:
			return answer, nil
		case err == nil && (answer.HighWatermark < int64(served) || isolation == readCommitted && answer.LastStableOffset < int64(served)):
			err = errors.New("its new leader has yet to commit them")
		case err == nil && r.offsetAt(ctx, LocalStart) > r.next:
			err = errors.New("remote storage does not give them in time")
		case err == nil:
			r.next = served // compaction has taken the rest
			continue
		case errors.Is(err, kerr.OffsetOutOfRange):
			if start := r.offsetAt(ctx, LogStart); start > r.next {
				r.next = start
				continue
			}
		case refused && !kerr.IsRetriable(err), errors.Is(err, kerr.CorruptMessage):
			return answer, err
		}
		if time.Now().After(deadline) || !Pause(ctx, 100*time.Millisecond) {
			return answer, err
		}
		r.findLeader(ctx)
	}
	return kmsg.FetchResponseTopicPartition{}, nil
}

// offsetAt returns -1 if the leader does not tell.
func (r *consumer) offsetAt(ctx context.Context, at record.Timestamp) record.Offset {
	tp := store.TopicPartition{Topic: r.topic.Name, Partition: r.partition.Index}
	listed, err := r.listOffsets(ctx, r.broker(r.partition.Leader), consumerID, []store.TopicPartition{tp}, at)
	if err != nil || listed[tp].Err != nil {
		return -1
	}
	return listed[tp].Offset
}

func (r *consumer) findLeader(ctx context.Context) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &r.topic.Name}}}
	topics, _ := r.topics(ctx, r.kafka, request) // without an answer, the old leader is tried again
	if len(topics) == 1 && topics[0].ID == r.topic.ID && int(r.partition.Index) < len(topics[0].Partitions) {
		r.partition = topics[0].Partitions[r.partition.Index]
	}
}

// abortTracker follows one answer's aborted transactions through its batches.
type abortTracker struct {
	coming []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open   map[int64]bool
}

func newAbortTracker(aborts []kmsg.FetchResponseTopicPartitionAbortedTransaction) *abortTracker {
	slices.SortFunc(aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return &abortTracker{aborts, map[int64]bool{}}
}

func (t *abortTracker) covers(b *record.Batch) bool {
	for ; len(t.coming) > 0 && t.coming[0].FirstOffset <= int64(b.LastOffset); t.coming = t.coming[1:] {
		t.open[t.coming[0].ProducerID] = true
	}
	if b.Control {
		delete(t.open, b.ProducerID)
	}
	return b.Transactional && t.open[b.ProducerID]
}
