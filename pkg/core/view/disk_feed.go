package view

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"

	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

func (d disk) feeds(_ context.Context, f filter.Filter, afresh bool) ([]Feed, error) {
	node := d.node
	if afresh {
		nodes, err := d.Reopen()
		if err != nil {
			return nil, err
		}
		node = nodes[0]
	}
	partitions, err := f.Select(node)
	return FeedsOf(partitions), err
}

// FeedsOf returns the feeds of directories. Each is listed when it is first read.
func FeedsOf(partitions []*store.Partition) []Feed {
	feeds := make([]Feed, len(partitions))
	for i, p := range partitions {
		feeds[i] = newDiskFeed(p, sync.OnceValues(p.Log))
	}
	return feeds
}

// FeedOf returns the feed of a log.
func FeedOf(log *store.Log) Feed {
	return newDiskFeed(log.Partition, func() (*store.Log, error) { return log, nil })
}

type diskFeed struct {
	*store.Partition
	log      func() (*store.Log, error)
	aborted  func() (store.AbortedSet, error)
	outcomes func() (store.Outcomes, error)
}

func newDiskFeed(p *store.Partition, log func() (*store.Log, error)) *diskFeed {
	f := &diskFeed{Partition: p, log: log}
	f.aborted = sync.OnceValues(func() (store.AbortedSet, error) {
		l, _ := log() // it has given a batch or an offset
		aborts, err := l.Aborts()
		return store.NewAbortedSet(aborts), err
	})
	f.outcomes = sync.OnceValues(func() (store.Outcomes, error) {
		l, _ := log() // it has given a batch
		return l.Outcomes()
	})
	return f
}

func (f *diskFeed) TopicID() kraft.UUID {
	id, _ := f.Partition.TopicID()
	return id
}

func (f *diskFeed) Start(_ context.Context, t record.Timestamp) (record.Offset, error) {
	log, err := f.log()
	switch {
	case err != nil:
		return 0, err
	case t >= 0:
		return log.LocalOffsetAt(t)
	}
	return log.LocalStartOffset()
}

func (f *diskFeed) End(_ context.Context, horizon Horizon) (record.Offset, error) {
	log, err := f.log()
	switch {
	case err != nil:
		return 0, err
	case horizon == Stable:
		stable, err := log.LastStableOffset()
		_, abortsErr := f.aborted()
		return stable, cmp.Or(err, abortsErr)
	case horizon == Replicated:
		return log.HighWatermark()
	}
	end, err := log.EndOffset()
	if err != nil && log.Active() != nil {
		end = log.Active().Base
	}
	return end, err
}

// CheckWatermark fails if a feed of files holds records up to an offset that may be committed, though its high watermark
// leaves them out. A running broker refuses to tell such a watermark by itself.
func CheckWatermark(feed Feed, upTo record.Offset) error {
	f, onDisk := feed.(*diskFeed)
	if !onDisk {
		return nil
	}
	log, err := f.log()
	if err != nil {
		return err
	}
	watermark, err := log.HighWatermark()
	if err == nil && upTo >= watermark && log.IsSetBack(watermark) {
		err = fmt.Errorf("%s: this node's high watermark is missing or has not caught up, so what is committed from "+
			"offset %d on is unknown; read another replica, or leave out --isolation-level", log.TopicPartition, watermark)
	}
	return err
}

func (f *diskFeed) Batches(_ context.Context, from, to record.Offset) iter.Seq2[FeedBatch, error] {
	return func(yield func(FeedBatch, error) bool) {
		log, err := f.log()
		if err != nil {
			yield(FeedBatch{}, err)
		}
		if err != nil || from >= to {
			return
		}
		var segment *store.Segment
		var path string
		for batch, err := range log.Batches(from, store.Unchecked) {
			if batch.Segment != segment && batch.Segment != nil {
				segment, path = batch.Segment, batch.Segment.Log.Path()
			}
			fed := FeedBatch{Batch: batch.Batch, Origin: path}
			if err == nil && batch.Transactional {
				aborted, _ := f.aborted() // End reports that to those who depend on it
				fed.Aborted = aborted.Contains(batch.Batch)
			}
			last := err == nil && batch.LastOffset >= to-1
			if !yield(fed, err) || last {
				return
			}
		}
	}
}

func (f *diskFeed) Committed(_ context.Context, b FeedBatch) (bool, error) {
	if !b.Transactional {
		return !b.Control, nil
	}
	outcomes, err := f.outcomes()
	return outcomes.Committed(b.Batch), err
}
