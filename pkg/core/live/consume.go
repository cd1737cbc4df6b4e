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
func (c *Client) Consume(
	ctx context.Context,
	topic Topic,
	p kraft.Partition,
	from, to, stable record.Offset,
) iter.Seq2[Consumed, error] {
	return func(yield func(Consumed, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		answers := make(chan fetched)
		// The broker serves the next answer while the caller works on this one.
		go func() {
			defer close(answers)
			r := &consumer{Client: c, topic: topic, partition: p, next: from, read: Tip{Epoch: NoEpoch}}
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
	// read is where the batches that were fetched so far end.
	read Tip
}

// fetched is the batches of one answer, and the error that follows them.
type fetched struct {
	batches []Consumed
	err     error
}

func (r *consumer) fetchNext(ctx context.Context, to, stable record.Offset) (f fetched) {
	answer, err := r.fetchWithRetries(ctx, to, stable)
	if err != nil {
		return fetched{err: fmt.Errorf("the records of %s-%d from offset %d: %w", r.topic.Name, r.partition.Index, r.next, err)}
	}
	aborts := newAbortTracker(answer.AbortedTransactions)
	for batch, err := range batchesIn(answer.RecordBatches, r.next) {
		if err == nil {
			err = r.checkOrder(batch, record.Offset(answer.HighWatermark))
		}
		if err != nil {
			f.err = fmt.Errorf("%s-%d on broker %d, at offset %d: %w", r.topic.Name, r.partition.Index, r.partition.Leader,
				r.next, err)
			break
		}
		afterGap := batch.BaseOffset > r.next
		r.next, r.read = batch.LastOffset+1, Tip{batch.LeaderEpoch, batch.LastOffset + 1}
		if batch.BaseOffset < to {
			f.batches = append(f.batches, Consumed{batch, aborts.covers(batch)})
		}
		if r.next >= to && !afterGap { // the next batch shows whether a gap is real
			break
		}
	}
	return f
}

// checkOrder finds a damaged offset, which no CRC covers. It would pass for a gap that compaction has left.
func (r *consumer) checkOrder(batch *record.Batch, watermark record.Offset) error {
	switch {
	case batch.BaseOffset < r.read.End:
		return fmt.Errorf("a batch of offsets %d-%d is out of order", batch.BaseOffset, batch.LastOffset)
	case batch.BaseOffset > max(r.next, watermark):
		return fmt.Errorf("the next batch is damaged: it has offset %d, and the high watermark is %d", batch.BaseOffset,
			watermark)
	}
	return nil
}

var errReplaced = errors.New("its new leader has other records, as after an unclean election")

// checkSameLog fails if an answer does not continue the batches that were fetched already. No fetch
// needs to fail for that: the same broker may have followed another and taken over again in between.
func (r *consumer) checkSameLog(ctx context.Context, answer []byte) error {
	if first, err := record.ParseBatch(answer); err != nil || r.read.Epoch == NoEpoch || first.LeaderEpoch == r.read.Epoch {
		return nil // fetchNext reports a damaged batch
	}
	tp := store.TopicPartition{Topic: r.topic.Name, Partition: r.partition.Index}
	end := r.EpochEnds(ctx, r.partition.Leader, []Topic{r.topic}, map[store.TopicPartition]int32{tp: r.read.Epoch})[tp]
	switch {
	case errors.Is(end.Err, errors.ErrUnsupported):
		return nil
	case end.Err == nil && end.Offset >= 0 && end.Offset < r.read.End:
		return fmt.Errorf("%w, from offset %d on", errReplaced, end.Offset)
	}
	return end.Err
}

// fetchWithRetries returns an empty answer only if no batch is left below the offset to.
func (r *consumer) fetchWithRetries(
	ctx context.Context,
	to, stable record.Offset,
) (answer kmsg.FetchResponseTopicPartition, err error) {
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
			if err = r.checkSameLog(ctx, answer.RecordBatches); err == nil || errors.Is(err, errReplaced) {
				return answer, err
			}
		case err == nil && (answer.HighWatermark < int64(served) || isolation == readCommitted && answer.LastStableOffset < int64(served)):
			err = errors.New("its new leader has yet to commit them")
		case err == nil:
			if err = r.checkLocal(ctx); err == nil {
				r.next = served // compaction has taken the rest
				continue
			}
		case errors.Is(err, kerr.OffsetOutOfRange):
			if start, unknown := r.offsetAt(ctx, LogStart); unknown == nil && start > r.next {
				r.next = start
				continue
			}
		case errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.UnknownTopicOrPartition),
			errors.Is(err, kerr.InconsistentTopicID):
			if r.isDeleted(ctx) {
				return answer, fmt.Errorf("its topic was deleted meanwhile: %w", err)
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

// checkLocal fails unless the next offset is known to be on the leader's disk. A remote read that times out gives no error.
func (r *consumer) checkLocal(ctx context.Context) error {
	switch start, err := r.offsetAt(ctx, LocalStart); {
	case errors.Is(err, errors.ErrUnsupported): // such a broker has no remote storage
		return nil
	case err == nil && start > r.next:
		return errors.New("remote storage does not give them in time")
	default:
		return err
	}
}

func (r *consumer) offsetAt(ctx context.Context, at record.Timestamp) (record.Offset, error) {
	tp := store.TopicPartition{Topic: r.topic.Name, Partition: r.partition.Index}
	listed, err := r.listOffsets(ctx, r.broker(r.partition.Leader), consumerID, []store.TopicPartition{tp}, at)
	if answer, answered := listed[tp]; answered {
		return answer.Offset, answer.Err
	}
	return 0, cmp.Or(err, errNoAnswer)
}

// isDeleted does not believe an empty list, which a starting broker gives too.
func (r *consumer) isDeleted(ctx context.Context) bool {
	topics, err := r.TopicsFromAny(ctx)
	return err == nil && len(topics) > 0 &&
		!slices.ContainsFunc(topics, func(t Topic) bool { return t.Name == r.topic.Name && t.ID == r.topic.ID })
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
