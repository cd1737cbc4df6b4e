package live

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/record"
)

// Segment is the start of one of a replica's segments, as its batches show it.
type Segment struct {
	// First is its first offset that has a batch.
	First record.Offset
	// FirstTimestamp is that batch's largest, from which a broker counts the segment's age. It is -1 if there is none.
	FirstTimestamp record.Timestamp
	// HasRecords is unset if it holds only markers, or nothing.
	HasRecords bool
}

// SegmentAt returns the part below an offset of the segment that holds that offset. It looks no further back than floor.
//
// No request lists segments, but a broker answers each fetch from one segment only. So this reads the segment through.
func (l *ReplicaLog) SegmentAt(ctx context.Context, at, floor record.Offset) (Segment, error) {
	floor = max(floor, l.Start)
	segment := Segment{First: at, FirstTimestamp: -1}
	for to, step := at, record.Offset(1024); to > floor; step *= 2 {
		from := max(floor, to-step)
		earlier, begins, err := l.lastSegmentIn(ctx, from, to)
		if err != nil {
			return segment, err
		}
		if earlier != nil {
			segment = Segment{earlier.First, earlier.FirstTimestamp, earlier.HasRecords || segment.HasRecords}
		}
		if begins {
			break
		}
		to = min(from, segment.First)
	}
	return segment, nil
}

// lastSegmentIn returns the batches in a range that follow the last end of a segment, or nil, and whether there is such an end.
func (l *ReplicaLog) lastSegmentIn(ctx context.Context, from, to record.Offset) (last *Segment, begins bool, _ error) {
	for from < to {
		answer, err := l.client.fetch(ctx, l.Broker, l.topic, l.partition, from, fetchBytes, readUncommitted)
		if err != nil || len(answer.RecordBatches) == 0 {
			return last, begins, err
		}
		left := int64(len(answer.RecordBatches))
		for batch, err := range batchesIn(answer.RecordBatches, from) {
			if err != nil || batch.BaseOffset >= to {
				return last, begins, err
			}
			if last == nil {
				last = &Segment{First: batch.BaseOffset, FirstTimestamp: batch.MaxTimestamp}
			}
			last.HasRecords = last.HasRecords || !batch.Control && batch.Count != 0
			from, left = batch.LastOffset+1, left-batch.Size
			if left > 0 || int64(from) >= answer.HighWatermark {
				continue
			}
			if ends, err := l.endsSegment(ctx, batch); err != nil {
				return nil, false, err
			} else if ends {
				last, begins = nil, true
			}
		}
	}
	return last, begins, nil
}

// endsSegment asks for a batch and a few more bytes, since an answer that ends with the batch may merely have been full.
func (l *ReplicaLog) endsSegment(ctx context.Context, batch *record.Batch) (bool, error) {
	size := int32(min(batch.Size+record.HeaderSize, math.MaxInt32))
	answer, err := l.client.fetchExactly(ctx, l.Broker, l.topic, l.partition, batch.LastOffset, size, readUncommitted)
	if err != nil || len(answer.RecordBatches) == 0 {
		return false, err
	}
	again, err := record.ParseBatch(answer.RecordBatches)
	cleanedMeanwhile := again.LastOffset != batch.LastOffset
	return cleanedMeanwhile || again.Size == int64(len(answer.RecordBatches)), err
}

// StableBatches yields the batches that reach into a range of offsets below Stable, and says which were aborted.
func (l *ReplicaLog) StableBatches(ctx context.Context, from, to record.Offset) iter.Seq2[Consumed, error] {
	return func(yield func(Consumed, error) bool) {
		for from, to := max(from, l.Start), min(to, l.Stable); from < to; {
			answer, err := l.client.fetch(ctx, l.Broker, l.topic, l.partition, from, fetchBytes, readCommitted)
			if err != nil {
				yield(Consumed{}, err)
			}
			if err != nil || len(answer.RecordBatches) == 0 {
				return
			}
			aborts := newAbortTracker(answer.AbortedTransactions)
			for batch, err := range batchesIn(answer.RecordBatches, from) {
				if err == nil {
					err = batch.CheckCRC()
				}
				if err != nil {
					yield(Consumed{}, err)
					return
				}
				if batch.BaseOffset >= to || !yield(Consumed{batch, aborts.covers(batch)}, nil) {
					return
				}
				from = batch.LastOffset + 1
			}
		}
	}
}

// BatchAt returns the batch that has an offset in its range now, or nil if the replica has none.
func (l *ReplicaLog) BatchAt(ctx context.Context, offset record.Offset) (*record.Batch, error) {
	answer, err := l.client.fetch(ctx, l.Broker, l.topic, l.partition, offset, 1, readUncommitted)
	switch {
	case errors.Is(err, kerr.OffsetOutOfRange) && offset < l.Start:
		return nil, nil
	case err != nil:
		return nil, err
	case answer.HighWatermark <= int64(offset):
		return nil, errors.New("its high watermark has fallen back, as after a restart")
	case len(answer.RecordBatches) == 0:
		return nil, nil
	}
	batch, err := record.ParseBatch(answer.RecordBatches)
	if err != nil || batch.Magic == 2 && batch.BaseOffset > offset { // a legacy batch does not tell where it begins
		return nil, err
	}
	return &batch, nil
}

// FirstStampedFrom returns the replica's first offset that is stamped at or after a time, or -1.
func (l *ReplicaLog) FirstStampedFrom(ctx context.Context, at record.Timestamp) (record.Offset, error) {
	return l.client.offsetOn(ctx, l.Broker, store.TopicPartition{Topic: l.topic.Name, Partition: l.partition}, max(at, 0))
}

// UnusedProducer has the cluster issue a producer id, which it will give to nobody else.
func (c *Client) UnusedProducer(ctx context.Context) (store.Producer, error) {
	response, err := ask[*kmsg.InitProducerIDResponse](ctx, c, c.home, kmsg.NewPtrInitProducerIDRequest())
	if err != nil {
		return store.Producer{}, err
	}
	return store.Producer{ID: response.ProducerID, Epoch: response.ProducerEpoch}, refusal(response.ErrorCode, nil)
}
