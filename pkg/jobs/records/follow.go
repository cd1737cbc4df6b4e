package records

import (
	"context"
	"iter"
	"math"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

const pollInterval = 250 * time.Millisecond

// position is how far a partition has been printed.
type position struct {
	topicID kraft.UUID
	next    record.Offset
	// end is the highest end of the log that was seen. It is below next while the query's first offset is yet to come.
	end record.Offset
	// recent are the last batches that were read.
	recent []batchMark
}

type follower struct {
	*Reader
	warn      func(format string, args ...any)
	positions map[store.TopicPartition]position
	// awaitingTail are the partitions that were there at the start, until each has answered.
	awaitingTail map[store.TopicPartition]bool
	// warned holds the last round's warnings and newWarned this round's, so that a lasting fault is reported once.
	warned, newWarned map[string]bool
}

// Follow is Read, and then prints what arrives until ctx ends. It prints only what
// is replicated, and goes back if the log is truncated all the same. list gives the partitions again.
func (r *Reader) Follow(
	ctx context.Context,
	feeds []view.Feed,
	list func() ([]view.Feed, error),
	warn func(format string, args ...any),
) error {
	f := &follower{
		Reader:       r,
		warn:         warn,
		positions:    map[store.TopicPartition]position{},
		awaitingTail: map[store.TopicPartition]bool{},
	}
	for _, feed := range feeds {
		f.awaitingTail[feed.Identify()] = r.query.Tail > 0
	}
	var listErr error
	for {
		f.warned, f.newWarned = f.newWarned, map[string]bool{}
		f.warnOnce(ctx, listErr)
		ended, err := f.round(ctx, feeds)
		if ctx.Err() != nil {
			return r.finish(nil) // that is how following ends
		}
		if err != nil || ended {
			return r.finish(err)
		}
		live.Pause(ctx, pollInterval)
		feeds, listErr = list()
	}
}

func (f *follower) warnOnce(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	text := failure.Text(err)
	if !f.warned[text] && !f.newWarned[text] {
		f.warn("%s", text)
	}
	f.newWarned[text] = true
}

// round reports whether every partition has reached the query's last offset.
func (f *follower) round(ctx context.Context, feeds []view.Feed) (ended bool, err error) {
	ended = len(feeds) > 0
	for _, feed := range feeds {
		s, problem := f.selectNew(ctx, feed)
		if f.warnOnce(ctx, problem); problem == nil && s.FromOffset <= s.ToOffset {
			if err := f.advance(ctx, s); err != nil {
				return false, err
			}
		}
		ended = ended && f.positions[feed.Identify()].next > f.query.ToOffset
	}
	return ended, f.out.flush()
}

func (f *follower) selectNew(ctx context.Context, feed view.Feed) (*selection, error) {
	tp, q := feed.Identify(), f.query
	at, known := f.positions[tp]
	if known && at.topicID != feed.TopicID() && !at.topicID.IsZero() && !feed.TopicID().IsZero() {
		f.warn("%s was deleted and made again, so it is read from its start", tp)
		known = false
	}
	if !known {
		s, err := q.on(ctx, feed, view.Replicated)
		if err == nil && f.awaitingTail[tp] {
			err = f.narrowToTail(ctx, s)
		}
		if err == nil {
			f.positions[tp] = position{topicID: feed.TopicID(), next: s.FromOffset, end: s.ToOffset + 1}
			delete(f.awaitingTail, tp)
		}
		return s, err
	}
	end, err := feed.End(ctx, view.Replicated)
	if err == nil && end != at.end {
		at, err = f.rewindIfTruncated(ctx, feed, at, end)
	}
	if err != nil || end <= at.next {
		return &selection{Query: Query{FromOffset: 1}}, err
	}
	q.FromOffset, q.FromTime = at.next, math.MinInt64 // no search by time again
	s, err := q.on(ctx, feed, view.Replicated)
	if err != nil {
		return nil, err
	}
	if s.FromTime = f.query.FromTime; s.FromOffset > at.next {
		f.warn("offsets %d to %d of %s were deleted before they could be read", at.next, s.FromOffset-1, tp)
		at.next = s.FromOffset
		f.positions[tp] = at
	}
	return s, nil
}

// advance skips damage, since a retry would meet it again. After any other failure it stops, and the next round resumes there.
func (f *follower) advance(ctx context.Context, s *selection) error {
	tp := s.feed.Identify()
	at := f.positions[tp]
	feed := &untilFailure{Feed: s.feed, next: s.FromOffset, recent: at.recent}
	s.feed = feed
	told := f.problemCounts
	err := f.print(ctx, s, func(j *job) {
		for _, p := range j.problems {
			if p.kind == unreadable {
				f.warnOnce(ctx, p.err)
			}
		}
	})
	for kind, now := range f.problemCounts {
		if told[kind].count == 0 && now.count > 0 {
			f.warn("%s", now.first)
		}
	}
	if f.warnOnce(ctx, feed.err); feed.err == nil {
		feed.next = s.ToOffset + 1
	}
	f.positions[tp] = position{feed.TopicID(), min(feed.next, s.ToOffset+1), max(at.end, s.ToOffset+1), feed.recent}
	return err
}

// untilFailure ends a feed's batches at the first error that is not damage.
type untilFailure struct {
	view.Feed
	next   record.Offset
	recent []batchMark
	err    error
}

func (u *untilFailure) Batches(ctx context.Context, from, to record.Offset) iter.Seq2[view.FeedBatch, error] {
	return func(yield func(view.FeedBatch, error) bool) {
		for batch, err := range u.Feed.Batches(ctx, from, to) {
			switch {
			case err == nil:
				u.next, u.recent = batch.LastOffset+1, remember(u.recent, batch.Batch)
			case !store.IsDamage(err):
				u.err = err
				return
			}
			if !yield(batch, err) {
				return
			}
		}
	}
}
