package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/store/internal/producer"
	"kdir/store/record"
)

// RestoreKind is how a SavedLog gets into a log.
type RestoreKind string

// The kinds.
const (
	// Fill writes all of it into a log that never had a record.
	Fill RestoreKind = "restore"
	// PutBack returns segments, byte for byte, to the log that they were removed from.
	PutBack RestoreKind = "put_back"
	// Finish does what an interrupted run left undone after the records were in.
	Finish RestoreKind = "finish"
	// Present changes nothing.
	Present RestoreKind = "present"
)

// Restoration is the plan for one log.
type Restoration struct {
	Kind RestoreKind
	// Start is the log start afterwards, and Bytes what is to be written.
	Start record.Offset
	Bytes int64
	// Gap is how many offsets stay missing between the segments that are put back and the log.
	Gap int64
	// Later is how many offsets the log has beyond the saved ones.
	Later int64

	saved *SavedLog
	// runs are what is put back, oldest first. Each replaces whole segments in one step.
	runs   []offsetRange
	epochs []LeaderEpoch // of the saved batches
	// lastSaved is the base offset of the last saved batch.
	lastSaved record.Offset
}

// offsetRange is the offsets from one up to, but excluding, another.
type offsetRange struct{ from, to record.Offset }

// PlanInto decides how the saved log gets into l, which is nil if it is yet to be made. Only into its
// own topic may a part of a log be put back. It reads both logs if l has records, and writes nothing.
func (s *SavedLog) PlanInto(ctx context.Context, l *Log, ownTopic bool) (_ *Restoration, err error) {
	r, end := &Restoration{Kind: Fill, Start: s.Start, saved: s}, record.Offset(0)
	if l != nil {
		if err = l.CheckEditable(); err == nil {
			end, err = l.EndOffset()
		}
	}
	switch {
	case err != nil:
		return nil, err
	case end == 0 && (s.End > 0 || l == nil):
		r.Bytes = s.Bytes
		return r, nil
	case end < s.End:
		return nil, ErrHoldsRecords
	}
	start, _ := l.LocalStartOffset() // EndOffset has read it
	r.Kind, r.Start, r.Later = Present, start, int64(end-s.End)
	switch {
	case s.End == s.Start:
		return r, nil
	case len(l.Segments) == 0:
		return nil, ErrHoldsRecords
	case ownTopic:
		err = r.planPutBack(ctx, l)
	default:
		err = s.CheckCopy(ctx, s.Start, l.CheckedBatches(s.Start), false)
		if first := l.Segments[0].Base; first < s.Start && first == start {
			r.Start = s.Start // an older release restored it, and was interrupted before it set the log start
		}
	}
	if damage, is := errors.AsType[*DamageError](err); is && damage.Damage != record.OverLimit {
		return nil, fmt.Errorf("%w, some of them damaged: %w", ErrHoldsRecords, err)
	}
	if err != nil {
		return nil, err
	}
	if len(r.runs) > 0 || r.Start < start {
		r.Kind = PutBack
		return r, nil
	}
	watermark, watermarkErr := l.HighWatermark()
	epochs, err := l.LeaderEpochs()
	if r.Start > start || watermark < s.End || l.Unfinished() || !slices.Equal(epochs, r.epochsAfter(epochs)) {
		r.Kind = Finish
	}
	return r, errors.Join(watermarkErr, err)
}

// comparedSegment is how one of a log's segments, or what lies before the first, differs from the backup.
type comparedSegment struct {
	offsetRange
	savedBytes int64
	// lacks is set if the backup has records that it does not, and exceeds for the reverse.
	lacks, exceeds bool
}

// planPutBack replaces the closed segments that lack records, unless one of them has records that the backup does not.
func (r *Restoration) planPutBack(ctx context.Context, l *Log) error {
	segments, err := r.compare(ctx, l)
	if err != nil {
		return err
	}
	// Saved segments may begin below the log start of their time. So they lower it only if they were saved for that part.
	if r.saved.Start < r.Start && (segments[0].lacks || !r.saved.StartUnknown || r.lastSaved < r.Start) {
		r.Start = r.saved.Start
	}
	for i, s := range segments {
		switch {
		case !s.lacks:
			continue
		case s.exceeds || i == len(segments)-1:
			return ErrHoldsRecords
		case i > 0 && segments[i-1].lacks:
			r.runs[len(r.runs)-1].to = s.to
		default:
			r.runs = append(r.runs, s.offsetRange)
		}
		r.Bytes += s.savedBytes
	}
	for _, run := range r.runs {
		if err := r.checkContinues(ctx, l, run); err != nil {
			return err
		}
	}
	return nil
}

// compare returns an entry for the offsets before the log, and then one for each segment.
func (r *Restoration) compare(ctx context.Context, l *Log) ([]comparedSegment, error) {
	first, segments := l.Segments[0].Base, make([]comparedSegment, len(l.Segments)+1)
	segments[0].from = r.saved.Start
	for i, s := range l.Segments {
		segments[i].to, segments[i+1].from = s.Base, s.Base
	}
	at := func(batch *record.Batch) *comparedSegment {
		if batch.LastOffset < first {
			return &segments[0]
		}
		return &segments[l.segmentAt(batch.LastOffset)+1]
	}
	if r.Start < r.saved.Start {
		segments[l.segmentAt(r.saved.Start-1)+1].exceeds = true
	}
	return segments, r.saved.pair(ctx, r.saved.Start, l.CheckedBatches(r.saved.Start), func(saved, held *record.Batch) error {
		if saved == nil {
			at(held).exceeds = true
			return nil
		}
		s := at(saved)
		r.lastSaved = saved.BaseOffset
		s.savedBytes, r.epochs = s.savedBytes+saved.Size, withEpoch(r.epochs, saved.LeaderEpoch, saved.BaseOffset)
		if saved.LastOffset < first {
			s.from, r.Gap = min(s.from, saved.BaseOffset), int64(first-saved.LastOffset-1)
		}
		switch {
		case held == nil:
			s.lacks = true
		case saved.Magic >= 2 && (held.LeaderEpoch != saved.LeaderEpoch || held.ProducerID != saved.ProducerID):
			return ErrHoldsRecords
		case sameRecords(held, saved):
		case isCompactedFrom(held, saved):
			s.lacks = true
		case isCompactedFrom(saved, held):
			s.exceeds = s.exceeds || saved.BaseOffset >= r.Start
		default:
			return ErrHoldsRecords
		}
		return nil
	})
}

// checkContinues fails unless the log goes on where the run ends: in its leader epochs, and with the end of each transaction.
func (r *Restoration) checkContinues(ctx context.Context, l *Log, run offsetRange) error {
	state, err := l.producersBefore(run.from)
	if err != nil {
		return err
	}
	epoch, to := int32(-1), run.to
	for batch, err := range r.saved.Batches(ctx, run.from, run.to) {
		if err == nil {
			_, err = state.Apply(batch)
		}
		if err != nil {
			return err
		}
		epoch = max(epoch, batch.LeaderEpoch)
	}
	next, err := l.epochFrom(to)
	if err != nil {
		return err
	}
	if next < epoch {
		return fmt.Errorf("%w, from leader epoch %d, while the backup reaches epoch %d", ErrHoldsRecords, next, epoch)
	}
	if len(inTransaction(state)) == 0 {
		return nil
	}
	committed, markersErr := l.findMarkers(state, to)
	outcomes, err := l.Outcomes()
	if err := errors.Join(markersErr, err); err != nil {
		return err
	}
	for _, p := range inTransaction(state) {
		last := &record.Batch{Transactional: true, ProducerID: p.ID, BaseOffset: p.LastOffset, LastOffset: p.LastOffset}
		if !committed[p.ID] && outcomes.Committed(last) {
			return fmt.Errorf("%w, and no longer tells how the transaction at offset %d ended", ErrHoldsRecords,
				p.TransactionStart)
		}
	}
	return nil
}

// producersBefore returns the state at a base offset, which may lie before the log.
func (l *Log) producersBefore(base record.Offset) (*producer.State, error) {
	if len(l.Segments) == 0 || base < l.Segments[0].Base {
		return producer.NewState(nil), nil
	}
	return l.producersAt(base)
}

// epochFrom returns the leader epoch of the next batch from an offset on, or else the latest one known.
func (l *Log) epochFrom(offset record.Offset) (int32, error) {
	for batch, err := range l.Batches(offset, HeadersOnly) {
		if err != nil {
			return 0, err
		}
		return batch.LeaderEpoch, nil
	}
	epoch, err := l.leaderEpoch()
	if IsMetadataAbsent(err) {
		return 1<<31 - 1, nil
	}
	return epoch, err
}

// epochsAfter returns a log's leader epochs once they reach back to the new start.
func (r *Restoration) epochsAfter(held []LeaderEpoch) []LeaderEpoch {
	if len(held) == 0 || held[0].Start <= r.Start {
		return held
	}
	earlier := slices.DeleteFunc(slices.Clone(r.epochs), func(e LeaderEpoch) bool { return e.Epoch > held[0].Epoch })
	epochs := epochsWithin(earlier, r.Start, held[0].Start)
	for _, e := range held {
		epochs = withEpoch(epochs, e.Epoch, e.Start)
	}
	return epochs
}

// findMarkers finds, from an offset on, the markers of the transactions that are open in a
// state. It returns whether each producer committed, and leaves out those without a marker.
func (l *Log) findMarkers(state *producer.State, from record.Offset) (committed map[int64]bool, err error) {
	open, committed := map[int64]bool{}, map[int64]bool{}
	for _, p := range inTransaction(state) {
		open[p.ID] = true
	}
	if len(open) == 0 {
		return committed, nil
	}
	for batch, err := range l.Batches(from, HeadersOnly) {
		if err != nil {
			return nil, err
		}
		marker, isMarker, err := batch.Marker()
		if err != nil {
			return nil, InFile(batch.Segment.Log.Path(), err)
		}
		if isMarker && open[batch.ProducerID] {
			committed[batch.ProducerID] = marker.Commit
			delete(open, batch.ProducerID)
		}
		if len(open) == 0 {
			break
		}
	}
	return committed, nil
}

func inTransaction(state *producer.State) (open []Producer) {
	for _, p := range state.Entries() {
		if p.InTransaction() {
			open = append(open, p)
		}
	}
	return open
}

// epochsWithin returns the leader epochs of the offsets from start up to end.
func epochsWithin(epochs []LeaderEpoch, start, end record.Offset) (within []LeaderEpoch) {
	for _, e := range epochs {
		if e.Start < end {
			within = withEpoch(within, e.Epoch, max(e.Start, start))
		}
	}
	return within
}
