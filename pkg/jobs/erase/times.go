package erase

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

// A broker both searches and expires a segment by its largest timestamp. This file deals with what an erase does to that.

// join is adjacent segments that become one.
type join struct {
	group []*store.Segment
	// maxBytes keeps what a follower can fetch from the segment within segment.bytes, since it refuses more at once.
	maxBytes int64
}

// emptiedStart returns the segments from the log start to the first record, if an erase has left those in different ones.
// A search for an early time would end in the first. Retention would delete it at once, and reset a group that stands there.
func emptiedStart(log *store.Log, p *policy.Policy) (join, error) {
	if log.Role != store.Current || log.Tiered() || log.LastErased().IsZero() {
		return join{}, nil
	}
	start, err := log.StartOffset()
	if err != nil {
		return join{}, err
	}
	first := slices.IndexFunc(log.Segments, func(s *store.Segment) bool { return s.Next() == nil || s.Next().Base > start })
	limit, decoder := p.Guess(log.Topic, "segment.bytes").Int(), log.NewDecoder()
	var served, hidden int64
	for batch, err := range log.Batches(start, store.Checked) {
		if err != nil {
			return join{}, err
		}
		if served == 0 && batch.Segment == log.Segments[first] {
			hidden = int64(batch.Position)
		}
		if served += batch.Size; served > limit {
			break
		}
		all, err := batch.Records(decoder)
		if err != nil {
			return join{}, err
		}
		if len(all) == 0 || all[len(all)-1].Offset < start {
			continue
		}
		if last := slices.Index(log.Segments, batch.Segment); last > first {
			return join{log.Segments[first : last+1], min(hidden+limit, math.MaxInt32)}, nil
		}
		break
	}
	return join{}, nil
}

// joinStart reports whether it has joined an emptiedStart.
func (e *eraser) joinStart(ctx context.Context, editor *store.Editor) (bool, error) {
	j, err := emptiedStart(editor.Log(), e.policy)
	if len(j.group) == 0 {
		if store.IsDamage(err) { // in a segment that was not searched, which is left to a repair
			err = nil
		}
		return false, err
	}
	joined, err := e.replace(editor, j.group)
	if err != nil {
		return false, err
	}
	defer joined.Discard()
	joined.MaxBytes = j.maxBytes
	for _, old := range j.group {
		for batch, err := range old.Batches(0, store.Checked) {
			if err = cmp.Or(err, ctx.Err()); err == nil {
				err = joined.write(batch.Raw)
			}
			if err != nil {
				return false, err
			}
		}
	}
	err = joined.Commit()
	return err == nil, err
}

// stamps are the largest timestamps of some batches, before and after the erase. 0 stands for none.
type stamps struct {
	before, after record.Timestamp
	recordsLeft   bool
}

// stampsOf takes the number of a batch's records that were examined and that go, and the largest timestamp of the others.
func stampsOf(b *record.Batch, examined, erased int, newestLeft record.Timestamp) stamps {
	if erased == 0 {
		return stamps{b.MaxTimestamp, b.MaxTimestamp, b.Count != 0 && !b.Control}
	}
	return stamps{b.MaxTimestamp, newestLeft, erased < examined}
}

func (s *stamps) add(other stamps) {
	*s = stamps{max(s.before, other.before), max(s.after, other.after), s.recordsLeft || other.recordsLeft}
}

// expiring returns the base offsets of the segments whose other records are past retention.ms, unlike the erased ones.
func (s *search) expiring(c *Copy) (bases []record.Offset) {
	millis := s.view.Policy.Guess(c.Topic, config.RetentionMs).Int()
	if c.Role != store.Current || millis < 0 || !s.view.Policy.Guess(c.Topic, config.CleanupPolicy).Has("delete") {
		return nil
	}
	cutoff := record.TimestampOf(s.view.Now) - record.Timestamp(millis)
	for _, in := range c.segments {
		if in.stamps.recordsLeft && in.stamps.after < cutoff && in.stamps.before >= cutoff {
			bases = append(bases, in.base)
		}
	}
	return bases
}

func (c *Copy) expiringSentence() string {
	return fmt.Sprintf("Only the erased records keep %s of %s from retention, the first at offset %d. "+
		"To keep the older records there, raise retention.ms before the broker starts.",
		ui.Count(len(c.expiring), "segment"), c.name(), c.expiring[0])
}
