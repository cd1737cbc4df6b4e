package records

import (
	"bytes"
	"context"
	"iter"
	"math"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// Isolation is a consumer's isolation.level.
type Isolation string

// The isolation levels.
const (
	ReadUncommitted Isolation = "read_uncommitted"
	ReadCommitted   Isolation = "read_committed"
)

// Query selects records. Start from Everything.
type Query struct {
	FromOffset, ToOffset record.Offset    // both inclusive
	FromTime, ToTime     record.Timestamp // ToTime is exclusive
	Keys                 [][]byte         // any of these; none means any key
	KeyPrefixes          [][]byte         // any of these
	Contains             [][]byte         // each of these, in the key, the value or a header's value
	Headers              []record.Header  // each of these; a nil Value is any value
	Where                *Where
	// KeyDecoder and ValueDecoder may be nil.
	KeyDecoder, ValueDecoder *payload.SchemaDecoder
	Isolation                Isolation
	Tail                     int64 // above 0: only the last so many matches of each partition
	Max                      int64 // above 0: only the first so many matches of all partitions
}

// Everything is the query that selects every record.
func Everything() Query {
	return Query{ToOffset: math.MaxInt64, FromTime: math.MinInt64, ToTime: math.MaxInt64, Isolation: ReadUncommitted}
}

// Check refuses a query that can match nothing.
func (q Query) Check() error {
	switch {
	case q.FromOffset > q.ToOffset:
		return failure.Invalid("--offset %d is past --to-offset %d", q.FromOffset, q.ToOffset)
	case q.FromTime >= q.ToTime:
		return failure.Invalid("--from-time must be before --to-time")
	}
	return nil
}

// selection is a query applied to one partition.
type selection struct {
	Query
	feed  view.Feed
	topic string
	// line writes a record as Where sees it.
	line func([]byte, *payload.Shown) []byte
}

// on narrows the offsets to what the partition holds and the isolation level shows.
func (q Query) on(ctx context.Context, feed view.Feed, horizon view.Horizon) (*selection, error) {
	s := &selection{Query: q, feed: feed, topic: feed.Identify().Topic, line: payload.ShownLiner(feed.Identify(), payload.Text)}
	start, err := feed.Start(ctx, max(q.FromTime, record.NoTimestamp))
	if err != nil {
		return nil, err
	}
	s.FromOffset = max(s.FromOffset, start)
	if q.Isolation == ReadCommitted {
		if horizon == view.Written { // --follow waits for the watermark instead
			if err := view.CheckWatermark(feed, s.ToOffset); err != nil {
				return nil, err
			}
		}
		horizon = view.Stable
	}
	if horizon == view.Written {
		return s, nil // a damaged end must not hide what lies before it
	}
	end, err := feed.End(ctx, horizon)
	s.ToOffset = min(s.ToOffset, end-1)
	return s, err
}

func (s *selection) batches(ctx context.Context) iter.Seq2[view.FeedBatch, error] {
	return s.feed.Batches(ctx, s.FromOffset, min(s.ToOffset, math.MaxInt64-1)+1)
}

func (s *selection) mayMatch(b view.FeedBatch) bool {
	if b.Control || b.MaxTimestamp < s.FromTime || b.Aborted && s.Isolation == ReadCommitted {
		return false
	}
	// A plain batch holds its records' bytes as they are, so one search can spare the decoding.
	has := func(text []byte) bool { return b.Codec != record.None || bytes.Contains(b.Raw, text) }
	return each(s.Contains, has) && anyOf(s.Keys, has) && anyOf(s.KeyPrefixes, has)
}

func (s *selection) matches(r *record.Record) bool {
	if r.Offset < s.FromOffset || r.Offset > s.ToOffset || r.Timestamp < s.FromTime {
		return false
	}
	if r.Timestamp >= s.ToTime && s.ToTime != math.MaxInt64 {
		return false
	}
	return len(s.Keys)+len(s.KeyPrefixes)+len(s.Contains)+len(s.Headers) == 0 || s.matchesBytes(r)
}

func (s *selection) matchesBytes(r *record.Record) bool {
	hasHeader := func(wanted record.Header) bool {
		return slices.ContainsFunc(r.Headers, func(h record.Header) bool {
			return bytes.Equal(h.Key, wanted.Key) && (wanted.Value == nil || h.Value != nil && bytes.Equal(h.Value, wanted.Value))
		})
	}
	return anyOf(s.Keys, func(key []byte) bool { return r.Key != nil && bytes.Equal(r.Key, key) }) &&
		anyOf(s.KeyPrefixes, func(prefix []byte) bool { return r.Key != nil && bytes.HasPrefix(r.Key, prefix) }) &&
		each(s.Contains, func(text []byte) bool { return contains(r, text) }) &&
		each(s.Headers, hasHeader)
}

func contains(r *record.Record, text []byte) bool {
	return bytes.Contains(r.Value, text) || bytes.Contains(r.Key, text) ||
		slices.ContainsFunc(r.Headers, func(h record.Header) bool { return bytes.Contains(h.Value, text) })
}

// anyOf is true for an empty list, which means no condition.
func anyOf[T any](items []T, holds func(T) bool) bool {
	return len(items) == 0 || slices.ContainsFunc(items, holds)
}

func each[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
