package records

import (
	"context"
	"math"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/lazy"
	"kdir/pkg/core/payload"
	"kdir/pkg/core/rewrite"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Verdict is what a Selector makes of one record.
type Verdict uint8

// The verdicts.
const (
	Other Verdict = iota
	Selected
	// Unexamined is a record that Where failed on, or could not see decoded. Another node may have the schema that this one lacks.
	Unexamined
)

// Selector tells which records a query selects, by their own content alone: the log start, the high watermark and the
// outcome of a transaction have no say. So it selects the same records in every copy of a partition. One goroutine uses it.
type Selector struct {
	// Worker's Decoder is the one that Records uses.
	*rewrite.Worker

	selection selection
	partition store.TopicPartition
	worker    []worker // one, in the form that watchMemory takes
	job       job
	ctx       context.Context
}

// NewSelector returns a selector that works until ctx ends. The caller must end it. The query has passed CheckRepeatable.
func NewSelector(ctx context.Context, q Query, limits record.Limits) *Selector {
	s := &Selector{Worker: rewrite.NewWorker(record.NewDecoder(limits)), worker: make([]worker, 1), ctx: ctx}
	// A part that Where does not read need not decode.
	if q.Where == nil || !membersRead(q.Where.query).Needs(payload.KeyPart) {
		q.KeyDecoder = nil
	}
	if q.Where == nil || !membersRead(q.Where.query).Needs(payload.ValuePart) {
		q.ValueDecoder = nil
	}
	if q.Where != nil {
		var stop context.CancelFunc
		s.ctx, stop = context.WithCancel(ctx)
		go func() {
			defer stop()
			q.Where.watchMemory(s.ctx, s.worker, stop)
		}()
	}
	s.selection.Query = q
	return s
}

// Records decodes a batch, or returns nil if none of its records can be selected. It checks no CRC.
// The records are valid until the next call.
func (s *Selector) Records(b *record.Batch) ([]record.Record, error) {
	// A legacy wrapper's header has only its last offset, and its timestamp need not be the largest.
	outside := b.LastOffset < s.selection.FromOffset || b.Count >= 0 && b.BaseOffset > s.selection.ToOffset
	if outside || b.Magic >= 2 && !s.selection.mayMatch(view.FeedBatch{Batch: b}) {
		return nil, nil
	}
	return s.Decoder.Records(b)
}

// Examine returns the verdict on one record of a partition. After a run of calls, check Err.
func (s *Selector) Examine(tp store.TopicPartition, r *record.Record) Verdict {
	switch {
	case !s.selection.matches(r):
		return Other
	case s.selection.Where == nil:
		return Selected
	case s.partition != tp || s.selection.line == nil:
		s.partition, s.selection.topic, s.selection.line = tp, tp.Topic, payload.ShownLiner(tp, payload.Text)
	}
	s.worker[0].shown.Record, s.job.problems = r, s.job.problems[:0]
	switch holds := s.job.decodeAndMatch(s.ctx, &s.selection, &s.worker[0]); {
	case len(s.job.problems) > 0: // their text may quote the record
		return Unexamined
	case holds:
		return Selected
	}
	return Other
}

// Err says why the verdicts so far cannot be trusted: Where went over its memory limit, or the context ended.
func (s *Selector) Err() error {
	if err := s.selection.Where.refusal(); err != nil {
		return err
	}
	return s.ctx.Err()
}

// ByContent reports whether the query has a filter other than offsets and times.
func (q Query) ByContent() bool {
	return len(q.Keys)+len(q.KeyPrefixes)+len(q.Contains)+len(q.Headers) > 0 || q.Where != nil
}

// HasEnd reports whether the query has an upper bound, by offset or by time.
func (q Query) HasEnd() bool { return q.ToOffset != math.MaxInt64 || q.ToTime != math.MaxInt64 }

// ByOffsetAlone reports whether the query has no filter but offsets, which are other records in each log.
func (q Query) ByOffsetAlone() bool {
	return !q.ByContent() && q.FromTime == math.MinInt64 && q.ToTime == math.MaxInt64
}

// TakesWholeKeys reports whether the query selects either all records of a key, or none.
func (q Query) TakesWholeKeys() bool {
	return len(q.Contains)+len(q.Headers) == 0 && q.Where == nil && !q.HasEnd() && q.FromOffset == 0 &&
		q.FromTime == math.MinInt64
}

var (
	jqString  = lazy.Regexp(`"(?:[^"\\]|\\[^(])*"`)
	jqClock   = lazy.Regexp(`(?:^|[^\w.$])(now|localtime|strflocaltime)\b`)
	jqOutcome = lazy.Regexp(`(?:^|[^\w\])?"])(\.aborted|\.undecided)\b`)
)

// CheckRepeatable refuses a query that is not fit to erase by: one that selects every record, perhaps through an
// unset variable, or other records on each replica. where is the text of q.Where. No message quotes a filter's value.
func (q Query) CheckRepeatable(where string) error {
	isEmpty := func(text []byte) bool { return len(text) == 0 }
	lacksPart := func(h record.Header) bool { return len(h.Key) == 0 || h.Value != nil && len(h.Value) == 0 }
	const unset = " is empty, as an unset variable would leave it"
	code := jqString().ReplaceAllStringFunc(where, func(text string) string {
		if text == `""` {
			return text
		}
		return `"x"`
	})
	switch {
	case slices.ContainsFunc(q.Keys, isEmpty):
		return failure.Invalid("--key" + unset + `; for the empty key, pass --where '.key != null and (.key | length) == 0'`)
	case slices.ContainsFunc(q.KeyPrefixes, isEmpty):
		return failure.Invalid("--key-prefix" + unset + ", and would select every key")
	case slices.ContainsFunc(q.Contains, isEmpty):
		return failure.Invalid("--contains" + unset + ", and would select every record")
	case slices.ContainsFunc(q.Headers, lacksPart):
		return failure.Invalid("a name or a value in --header" + unset)
	case q.Max > 0 || q.Tail > 0:
		return failure.Invalid("--tail and --max-messages select other records on each replica and in each run; " +
			"find the offsets with kdir records read, and pass --offset and --to-offset")
	case q.Isolation == ReadCommitted:
		return failure.Invalid("read_committed would leave aborted and open transactions on disk; leave out --isolation-level")
	case jqClock().MatchString(code):
		return failure.Invalid("%s in --where differs from one replica to the next; pass --from-time or --to-time with a date",
			jqClock().FindStringSubmatch(code)[1])
	case jqOutcome().MatchString(code):
		return failure.Invalid("%s in --where differs between replicas while a transaction ends; select by content or by offset",
			jqOutcome().FindStringSubmatch(code)[1])
	case !q.ByContent() && !q.HasEnd() && q.FromOffset == 0 && q.FromTime <= 0:
		return failure.Invalid("say which records to erase, as with --key, --contains, or --offset and --to-offset; " +
			"kdir records delete empties a partition")
	case !q.ByContent() && !q.HasEnd() && q.FromOffset > 0:
		return failure.Invalid("the range has no end, so every record from offset %d on would go; for one, add --to-offset %[1]d",
			q.FromOffset)
	case q.Where != nil:
		if err := q.Where.checkSlips(code); err != nil {
			return failure.Invalid("%w", err)
		}
	}
	return nil
}
