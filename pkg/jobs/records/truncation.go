package records

import (
	"context"
	"slices"

	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// An unclean election or a power cut truncates a log below its high watermark, and new records
// then take the same offsets. The log may have grown back by the next round, so a follower
// checks that the last batch that it read is still there.

const maxRecentBatches = 256

// batchMark tells a batch from another at the same offsets.
type batchMark struct {
	base, last  record.Offset
	leaderEpoch int32
	count       int32
	crc         uint32
}

func markOf(b *record.Batch) batchMark {
	return batchMark{b.BaseOffset, b.LastOffset, b.LeaderEpoch, b.Count, b.CRC}
}

func remember(recent []batchMark, b *record.Batch) []batchMark {
	if b.Magic < 2 { // the cleaner changes the offsets of older formats
		return recent
	}
	return append(recent[max(0, len(recent)+1-maxRecentBatches):], markOf(b))
}

// replaced reports whether another batch has taken the offsets. The cleaner may remove
// a batch, drop some of its records or give it a delete horizon, and changes nothing else.
func (m batchMark) replaced(ctx context.Context, feed view.Feed) (bool, error) {
	start, err := feed.Start(ctx, record.NoTimestamp)
	if err != nil || m.last < start {
		return false, err
	}
	for batch, err := range feed.Batches(ctx, max(m.base, start), m.last+1) {
		switch {
		case store.IsDamage(err):
			return false, nil // it says nothing about a truncation
		case err != nil:
			return false, err
		case batch.LastOffset >= m.base && batch.BaseOffset <= m.last:
			now := markOf(batch.Batch)
			cleaned := now.base == m.base && now.last == m.last && now.leaderEpoch == m.leaderEpoch &&
				(now.count < m.count || batch.HasDeleteHorizon)
			return now != m && !cleaned, nil
		}
	}
	return false, nil
}

// rewindIfTruncated moves a position back to the first offset whose record is gone. end is the log's high watermark now.
func (f *follower) rewindIfTruncated(ctx context.Context, feed view.Feed, at position, end record.Offset) (position, error) {
	reached := min(at.next, at.end)
	intact := reached
	if end < reached { // a high watermark on disk can also fall behind with nothing lost
		written, err := feed.End(ctx, view.Written)
		if err != nil {
			return at, err
		}
		intact = min(intact, written)
	}
	certain := len(at.recent) < maxRecentBatches
	for _, mark := range slices.Backward(at.recent) {
		if mark.base >= intact {
			continue
		}
		replaced, err := mark.replaced(ctx, feed)
		if err != nil {
			return at, err
		}
		if !replaced {
			certain = true
			break
		}
		intact = mark.base
	}
	tp := feed.Identify()
	at.end = max(at.end, end)
	if intact < reached {
		f.warn(
			"%s was truncated: the records at offsets %d to %d are gone, and those that take their offsets are printed next",
			tp,
			intact,
			reached-1,
		)
		if !certain && intact == at.recent[0].base {
			f.warn("earlier records of %s may have been replaced too, and are not printed again", tp)
		}
		at.next, at.end = max(intact, f.query.FromOffset), max(intact, end)
		at.recent = slices.DeleteFunc(at.recent, func(mark batchMark) bool { return mark.last >= intact })
	}
	f.positions[tp] = at
	return at, nil
}
