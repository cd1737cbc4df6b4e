package view

import (
	"context"
	"fmt"
	"time"

	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// OldPart is the records at the start of a log that are all stamped before some time.
type OldPart struct {
	// End is the first offset past them.
	End record.Offset
	// Next is the first record that is stamped at or after the time, or nil if none was found.
	Next *Stamped
	// Unstamped is set if the part ends at a record without a timestamp, whose age only its file tells.
	Unstamped bool
}

// OldParts finds the OldPart of logs whose offsets have been asked, each for its own time.
//
// A leader searches only the first segment that has so late a timestamp. If that record lies below the log start, or was
// compacted away, it answers that there is none, although later segments may be full of them. So that answer counts only
// if the log's largest timestamp agrees. Otherwise the log is read, as far as the part goes.
//
// A leader also passes over records that have no timestamp. With prove, the part's last batch is fetched: if that one
// is old, so is whatever was appended before it.
func (v *View) OldParts(
	ctx context.Context,
	logs ServedLogs,
	before func(*ServedLog) record.Timestamp,
	prove bool,
) map[*ServedLog]Fact[OldPart] {
	parts, byTime := map[*ServedLog]Fact[OldPart]{}, map[record.Timestamp]ServedLogs{}
	for _, l := range logs {
		switch t := before(l); {
		case l.Err != nil:
			parts[l] = Unknown[OldPart](l.Err)
		case !l.HasRecords(), t < 0, l.Oldest != nil && l.Oldest.Timestamp >= t:
			parts[l] = Known(OldPart{End: l.Start, Next: l.Oldest})
		default:
			byTime[t] = append(byTime[t], l)
		}
	}
	var toProve ServedLogs
	for t, group := range byTime {
		listed := group.Offsets(ctx, t)
		for _, l := range group {
			switch found := listed[l.TopicPartition]; {
			case found.Err != nil:
				parts[l] = Unknown[OldPart](fmt.Errorf("its offsets are unknown: %w", found.Err))
				continue
			case found.Offset >= 0:
				parts[l] = Known(OldPart{End: max(l.Start, min(found.Offset, l.End)), Next: StampedOf(found)})
			case l.Newest != nil && l.Newest.Timestamp < t:
				parts[l] = Known(OldPart{End: l.End})
			}
			if !parts[l].Known || prove && parts[l].Value.End > l.Start {
				toProve = append(toProve, l)
			}
		}
	}
	proven := store.Each(toProve, func(l *ServedLog) Fact[OldPart] {
		if told := parts[l]; told.Known {
			if isOld, err := l.endsOld(ctx, told.Value.End, before(l)); isOld || err != nil {
				return FactOf(told.Value, err)
			}
		}
		return FactOf(l.readOldPart(ctx, before(l), record.NewDecoder(v.Limits)))
	})
	for i, l := range toProve {
		parts[l] = proven[i]
	}
	return parts
}

// findMissed corrects the answers in which a leader has wrongly found no record stamped t or later: see OldParts.
func (c cluster) findMissed(ctx context.Context, topics []live.Topic, t record.Timestamp, listed live.Offsets) {
	logs := c.servedLogsOf(topics).Where(func(l *ServedLog) bool {
		return listed[l.TopicPartition].Err == nil && listed[l.TopicPartition].Offset < 0
	})
	logs.AskOffsets(ctx)
	// A busy leader does not tell its newest record either, and a search for the present would read its whole log.
	isPast := t < record.TimestampOf(c.Now.Add(-time.Minute))
	logs = logs.Where(func(l *ServedLog) bool {
		return l.Err != nil || l.HasRecords() && (l.Newest == nil && isPast || l.Newest != nil && l.Newest.Timestamp >= t)
	})
	for l, part := range c.OldParts(ctx, logs, func(*ServedLog) record.Timestamp { return t }, false) {
		switch {
		case !part.Known:
			listed[l.TopicPartition] = live.Listed{Err: part.Reason}
		case part.Value.Unstamped:
			listed[l.TopicPartition] = live.Listed{Err: unstampedError{part.Value.End}}
		default:
			listed[l.TopicPartition] = live.Listed{Offset: part.Value.End}
		}
	}
}

type unstampedError struct{ from record.Offset }

func (e unstampedError) Error() string {
	return fmt.Sprintf("the records from offset %d have no timestamps", e.from)
}

// endsOld reports whether the batch before an offset bears out that the record there is the first one stamped t or later.
func (l *ServedLog) endsOld(ctx context.Context, end record.Offset, t record.Timestamp) (bool, error) {
	last, err := l.BatchAt(ctx, end-1)
	if last == nil {
		return false, err
	}
	holdsNext := last.LastOffset >= end
	return last.BaseOffset < end && last.MaxTimestamp >= 0 && (holdsNext || last.WrittenAt() < t), nil
}

func (l *ServedLog) readOldPart(ctx context.Context, t record.Timestamp, decoder *record.Decoder) (OldPart, error) {
	part := OldPart{End: l.Start}
	for batch, err := range l.Batches(ctx, l.End, 0) {
		if err != nil {
			return part, err
		}
		if batch.MaxTimestamp < 0 || batch.MaxTimestamp >= t {
			records, err := decoder.Records(batch.Batch)
			if err != nil {
				return part, fmt.Errorf("the batch at offset %d: %w", batch.BaseOffset, err)
			}
			for _, r := range records {
				switch {
				case r.Offset < l.Start:
				case r.Timestamp < 0:
					return OldPart{End: min(r.Offset, l.End), Unstamped: true}, nil
				case r.Timestamp >= t:
					return OldPart{End: min(r.Offset, l.End), Next: &Stamped{r.Offset, r.Timestamp}}, nil
				}
			}
		}
		part.End = min(batch.LastOffset+1, l.End)
	}
	return part, ctx.Err()
}
