package retention

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Served is what a running cluster tells of a partition in place of its segments.
type Served struct {
	// SizeBytes is the leader's.
	SizeBytes view.Fact[int64]   `json:"size_bytes"`
	Replicas  []view.ReplicaSize `json:"replicas"`
	// Oldest is the first record of the log, and Blocker the first that has not expired.
	Oldest  *view.Stamped `json:"oldest_record"`
	Blocker *view.Stamped `json:"blocking_record"`
	// OneSegment is set if the log is probably all in its active segment.
	OneSegment bool `json:"probably_one_segment"`
	// Differs names brokers of the replicas that have different limits. The longest holds here.
	Differs string `json:"brokers_differ,omitempty"`

	uneven bool
	// ahead is the first batch that is stamped in the future.
	ahead *OddStamp
}

// maxFetched bounds the partitions from which a batch is fetched only to name its producer, or to bear out its leader.
const maxFetched = 50

func (e *Explanation) fillFromCluster(ctx context.Context, v *view.View, guard *removal.Guard, searchAll bool) error {
	logs, brokers, err := v.ServedLogs(ctx)
	if err != nil {
		return err
	}
	dues := rulesOfEach(logs, brokers)
	logs = logsOf(dues, func(*servedDue) bool { return true })
	e.gaps.Add(v.TopicGaps(ctx, v.Filter)...)
	logs.AskOffsets(ctx)
	e.gaps.Add(v.AskSizes(ctx, logs, logsOf(dues, func(d *servedDue) bool { return d.rules.Tiered }))...)
	if findExpired(ctx, v, dues, searchAll); !searchAll {
		proveDoubtful(ctx, v, dues)
	}
	holdBack(ctx, guard, dues)
	now := record.TimestampOf(v.Now)
	ends := logsOf(dues, func(d *servedDue) bool { return d.timed() && d.End > 0 && d.newStart == d.End }).LogEnds(ctx)
	suspects := findSuspects(ctx, dues, now)
	if len(suspects) <= maxFetched {
		nameProducers(ctx, suspects)
	}
	ofPartition := map[store.TopicPartition][]OddStamp{}
	for _, s := range suspects {
		ofPartition[s.log.TopicPartition] = append(ofPartition[s.log.TopicPartition], s.OddStamp)
	}
	e.Partitions = make([]Holding, 0, len(dues))
	var settings []Setting
	for _, d := range dues {
		var h *Holding
		err := cmp.Or(d.err, d.Err)
		if err == nil {
			h = d.holding(now, ofPartition[d.TopicPartition], ends[d.TopicPartition])
			if !slices.Equal(settings, h.Settings) {
				settings = h.Settings
			}
			h.Settings = settings // most partitions share them
		}
		if err == nil && searchAll && d.timed() {
			err = h.searchServed(ctx, d.ServedLog)
		}
		e.add(d.TopicPartition, h, err)
	}
	return nil
}

// proveDoubtful takes records without a timestamp, which a leader passes over, out of what is due. Among many logs it fetches
// only from those that may begin with such a record. If this user may not read a log, its leader's answer stands.
func proveDoubtful(ctx context.Context, v *view.View, dues []*servedDue) {
	doubtful := slices.DeleteFunc(slices.Clone(dues), func(d *servedDue) bool { return d.err != nil || d.newStart <= d.Start })
	if len(doubtful) > maxFetched {
		doubtful = slices.DeleteFunc(doubtful, func(d *servedDue) bool { return d.Oldest != nil && d.Oldest.Offset <= d.Start })
	}
	proven := make([]*servedDue, len(doubtful))
	for i, d := range doubtful {
		proven[i] = new(*d)
	}
	findExpired(ctx, v, proven, true)
	for i, d := range proven {
		if d.err == nil {
			*doubtful[i] = *d
		}
	}
}

// suspect is a record with an odd timestamp that a leader has pointed to.
type suspect struct {
	OddStamp
	log *view.ServedLog
}

// findSuspects returns each log's first record if it is stamped in seconds, and its first that is stamped in the future.
func findSuspects(ctx context.Context, dues []*servedDue, now record.Timestamp) (suspects []*suspect) {
	horizon := now + allowedSkew
	mayBeAhead := func(d *servedDue) bool {
		return d.timed() && d.HasRecords() && (d.Newest == nil || d.Newest.Timestamp > horizon)
	}
	ahead := logsOf(dues, mayBeAhead).Offsets(ctx, horizon+1)
	for _, d := range dues {
		if d.err != nil || !d.timed() {
			continue
		}
		var found []*view.Stamped
		if d.Oldest != nil && unitOf(d.Oldest.Timestamp, now) == Seconds {
			found = append(found, d.Oldest)
		}
		if listed, asked := ahead[d.TopicPartition]; asked {
			found = append(found, cmp.Or(view.StampedOf(listed), d.Newest)) // a leader finds none below the log start
		}
		for _, r := range found {
			if r != nil {
				unit := unitOf(r.Timestamp, now)
				suspects = append(suspects, &suspect{OddStamp{
					Timestamp: r.Timestamp, LooksLike: unit, Meant: unit.toMillis(r.Timestamp),
					BaseOffset: r.Offset, LastOffset: r.Offset, LikeBatches: 1,
				}, d.ServedLog})
			}
		}
	}
	return suspects
}

// nameProducers leaves unknown a producer whose batch this user may not read.
func nameProducers(ctx context.Context, suspects []*suspect) {
	batches, _ := store.TryEach(suspects, func(s *suspect) (*record.Batch, error) { return s.log.BatchAt(ctx, s.BaseOffset) })
	for i, s := range suspects {
		if batch := batches[i]; batch != nil && batch.BaseOffset <= s.BaseOffset {
			s.OddStamp = newOddStamp(s.Timestamp, s.LooksLike, batch)
		}
	}
}

// searchServed replaces the odd timestamps by those of every batch. One below the log start stays listed.
func (h *Holding) searchServed(ctx context.Context, l *view.ServedLog) error {
	h.OddStamps = nil
	if ahead := h.Served.ahead; ahead != nil && ahead.LastOffset < l.Start {
		h.OddStamps = []OddStamp{*ahead}
	}
	for batch, err := range l.Batches(ctx, l.End, 0) {
		if err != nil {
			return err
		}
		if t, unit := oddStampOf(batch.Batch, h.now); unit != "" {
			h.OddStamps = addOddStamp(h.OddStamps, newOddStamp(t, unit, batch.Batch))
		}
	}
	return nil
}

// holding takes the log's end if all below the high watermark is due.
func (d *servedDue) holding(now record.Timestamp, odd []OddStamp, end live.Listed) *Holding {
	s := &Served{SizeBytes: d.Size(), Replicas: d.Replicas, Oldest: d.Oldest, Blocker: d.expired.Next, Differs: d.rules.Differs}
	h := &Holding{
		TopicPartition: d.TopicPartition, DueOffsets: change.Span(d.Start, d.newStart), HighWatermark: d.End,
		Spared: d.spared, Tier: d.Tier, OddStamps: odd, Served: s,
		rules: d.rules.Rules, now: now, start: d.Start, newStart: d.newStart,
	}
	h.listSettings(d.rules.Policy)
	if s.Oldest == nil && d.expired.End == d.Start {
		s.Oldest = s.Blocker
	}
	if last := len(odd) - 1; last >= 0 && odd[last].Timestamp > now {
		s.ahead = &odd[last]
	}
	if d.rules.Deletes() && !d.rules.Tiered {
		s.OneSegment = d.FitsOneSegment(h.rollBytes, h.rollMillis)
		s.uneven = !d.rules.Cleanup.Has("compact") && view.MarkOversized(s.Replicas, h.rollBytes, 0)
	}
	h.findServedCause(d, end)
	switch {
	case h.Cause == Empty && h.DueOffsets != nil:
		h.DueBytes, h.HeldBytes = s.SizeBytes, view.Known[int64](0)
	case h.DueOffsets == nil:
		h.DueBytes, h.HeldBytes = view.Known[int64](0), s.SizeBytes
	}
	if d.timed() && s.Blocker != nil && d.newStart == d.expired.End {
		millis := d.rules.Millis.Int()
		if h.GoesAt = expiry(s.Blocker.Timestamp, millis); h.GoesAt != nil && d.Newest != nil && d.Newest.Offset >= d.Start {
			h.AllGoneAt = expiry(d.Newest.Timestamp, millis)
		}
	}
	return h
}

// findServedCause gives the cause that the leader's files would, or Unseen where they could give more than one.
func (h *Holding) findServedCause(d *servedDue, end live.Listed) {
	size, ahead := d.Size(), h.Served.ahead
	limit, sized := policy.InForce(d.rules.Bytes)
	_, timed := policy.InForce(d.rules.Millis)
	allDue := d.HasRecords() && d.newStart == d.End
	unseen := func(format string, args ...any) { h.Cause, h.Unknown = Unseen, fmt.Sprintf(format, args...) }
	switch {
	case size == view.Known[int64](0), d.End == 0 && !size.Known:
		h.Cause = Empty
	case d.inTransaction:
		h.findCause(OpenTransaction, 0)
	case d.spared != nil, !timed && !sized && (d.HasRecords() || !d.rules.Deletes()):
		h.findCause("", 0)
	case d.rules.Tiered:
		unseen("Only a broker's files show which local segment waits, and whether for its limit or for an upload.")
	case allDue && ahead == nil && end.Err == nil && end.Offset == d.End:
		h.Cause = Empty
	case allDue && end.Offset > d.End:
		unseen("All is due up to the high watermark %d. The log goes on to %d, but the leader serves none of that.", d.End,
			end.Offset)
	case allDue, !d.HasRecords():
		unseen("No record stays that can be read. Only a broker's files show which segment holds the bytes, and until when.")
	case !timed:
		h.findCause("", 0)
	case d.expired.Next == nil:
		unseen("The leader finds no timestamp from offset %d on. A segment without one is as old as its file.", d.expired.End)
	case ahead == nil:
		h.findCause("", d.expired.Next.Timestamp)
	case sized && (!size.Known || size.Value > limit):
		unseen("A record is stamped in the future, but retention.bytes=%s may take its segment all the same.",
			units.FormatSize(limit))
	case ahead.BaseOffset <= d.expired.Next.Offset && (ahead.LastOffset >= d.Start || d.Oldest != nil):
		h.findCause("", ahead.Timestamp)
	case ahead.LastOffset < d.Start:
		unseen(
			"A deleted record was stamped in the future. If its segment reaches past the log start, it keeps all that follows.",
		)
	default:
		unseen("The record at offset %d is stamped in the future. Its segment keeps all that follows, "+
			"and only a broker's files show whether that is the oldest one yet.", ahead.BaseOffset)
	}
}
