package view

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Feed is one partition's batches, from a node's files or from its leader. One goroutine reads it at a time.
type Feed interface {
	Identify() store.TopicPartition
	// TopicID is zero if it is unknown.
	TopicID() kraft.UUID
	// Start returns the first offset that can be read or, for a time from 0 on, the first stamped at or after it.
	Start(context.Context, record.Timestamp) (record.Offset, error)
	// End returns the offset after the last. Along with an error it returns one that is safe to search back from.
	End(context.Context, Horizon) (record.Offset, error)
	// Batches yields those that reach from one offset up to, but without, another. After an error it may go on.
	Batches(ctx context.Context, from, to record.Offset) iter.Seq2[FeedBatch, error]
	// Committed reports whether a batch is data that is neither aborted nor in an open transaction.
	Committed(context.Context, FeedBatch) (bool, error)
	// NewDecoder returns a decoder with the limits that the user has set.
	NewDecoder() *record.Decoder
}

// Horizon is how far a Feed is read.
type Horizon int

// The horizons.
const (
	Written    Horizon = iota // all that is on disk; in a running cluster the same as Replicated
	Replicated                // the high watermark, below which no change of leader truncates
	Stable                    // the last stable offset
)

// FeedBatch is a batch whose CRC is yet to be checked.
type FeedBatch struct {
	*record.Batch
	Aborted bool
	// Origin names the file, or the partition, for messages.
	Origin string
}

// Check compares the batch with its CRC.
func (b FeedBatch) Check() error {
	if err := b.CheckCRC(); err != nil {
		return store.InFile(b.Origin, err)
	}
	return nil
}

// Records decodes the batch. They are valid until the decoder's next use.
func (b FeedBatch) Records(decoder *record.Decoder) ([]record.Record, error) {
	records, err := decoder.Records(b.Batch)
	if err != nil {
		return nil, store.InFile(b.Origin, err)
	}
	return records, nil
}

// Feeds returns the partitions that a filter selects, in order. Kafka's own topics are left out unless it names topics.
func (v *View) Feeds(ctx context.Context, f filter.Filter) ([]Feed, error) {
	return v.selectFeeds(ctx, f, false)
}

// FreshFeeds is Feeds as things are now, and not as the view first saw them.
func (v *View) FreshFeeds(ctx context.Context, f filter.Filter) ([]Feed, error) {
	return v.selectFeeds(ctx, f, true)
}

func (v *View) selectFeeds(ctx context.Context, f filter.Filter, afresh bool) ([]Feed, error) {
	feeds, err := v.ask().feeds(ctx, f, afresh)
	return slices.DeleteFunc(feeds,
		func(feed Feed) bool { return len(f.Topics) == 0 && store.IsInternal(feed.Identify().Topic) }), err
}

// EachRecord visits a feed's committed records below a horizon, and stops at the first error.
func EachRecord(ctx context.Context, feed Feed, horizon Horizon, visit func(*record.Record) error) error {
	start, err := feed.Start(ctx, record.NoTimestamp)
	if err != nil {
		return err
	}
	end, err := feed.End(ctx, horizon)
	if err != nil {
		return err
	}
	decoder := feed.NewDecoder()
	for batch, err := range feed.Batches(ctx, start, end) {
		var records []record.Record
		if err == nil {
			err = batch.Check()
		}
		if err == nil && !batch.Control && !batch.Aborted {
			records, err = batch.Records(decoder)
		}
		for i := 0; err == nil && i < len(records); i++ {
			if records[i].Offset >= start && records[i].Offset < end {
				err = visit(&records[i])
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
