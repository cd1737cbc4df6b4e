package store

import (
	"errors"
	"fmt"
	"slices"

	"kdir/store/internal/index"
	"kdir/store/record"
)

// Recovery is what a starting broker would have to do to a log.
type Recovery struct {
	// segments get new indexes: on a killed node those from the recovery point
	// on, and anywhere one that has lost its offset index.
	segments []*Segment
	// TornBytes are cut from the end of the active segment.
	TornBytes int64
}

// Unrecovered returns the segments that a starting broker would read through.
func (l *Log) Unrecovered() []*Segment {
	return slices.DeleteFunc(slices.Clone(l.Segments), (*Segment).sealed)
}

// RecoveryBytes estimates the space that Editor.Recover takes permanently: a block
// for each snapshot and index that has none yet. The others keep their size.
func (l *Log) RecoveryBytes(config LogConfig) int64 {
	const blockBytes = 4096
	if l.State() == Running {
		return 0
	}
	var blocks int64
	for _, s := range l.Unrecovered() {
		if s.Size == 0 {
			continue
		}
		after, _ := s.EndOffset() // Edit refuses a log on which this fails
		if s.next != nil {
			after = s.next.Base
		}
		for _, isNew := range []bool{
			!slices.ContainsFunc(l.snapshots, func(f *File) bool { return f.Base == after }),
			s.TimeIndex == nil || s.TimeIndex.DiskBytes() == 0,
			s.Size > config.IndexIntervalBytes && (s.OffsetIndex == nil || s.OffsetIndex.DiskBytes() == 0),
		} {
			if isNew {
				blocks++
			}
		}
	}
	return blocks * blockBytes
}

// Recovery reads the unrecovered segments through, once, and writes nothing.
// Their sizes and timestamps are exact afterwards. It fails if the broker would
// cut more than a torn tail.
func (l *Log) Recovery() (*Recovery, error) {
	if l.recovery != nil {
		return l.recovery, nil
	}
	recovery := &Recovery{segments: l.Unrecovered()}
	for _, s := range recovery.segments {
		if err := s.readThrough(); err != nil {
			if IsDamage(err) {
				err = DamageBlocksRecovery.errorf("%w; the broker's recovery would drop what follows", err)
			}
			return nil, err
		}
		recovery.TornBytes += s.Log.Size() - s.Size
	}
	if err := l.checkEnd(); err != nil {
		return nil, err
	}
	l.recovery = recovery
	return recovery, nil
}

// checkEnd refuses a log that ends in damage after a clean stop, or below its own start.
func (l *Log) checkEnd() error {
	if l.Active() == nil {
		return nil
	}
	end, err := l.Active().EndOffset()
	if err != nil {
		return err
	}
	start, err := l.LocalStartOffset()
	if err == nil && end < start {
		err = fmt.Errorf("%s ends at offset %d, below the log start %d in %s, so the broker would delete all of it", l.Path,
			end, start, LogStarts)
	}
	return err
}

// readThrough checks every batch of a segment and stores the result as the segment's tail.
func (s *Segment) readThrough() error {
	tail, size := &segmentTail{end: s.Base, largest: record.NoTimestamp, whole: true}, record.Position(0)
	for batch, err := range s.Log.Batches(0, Checked) {
		if err != nil {
			if !s.onlyTorn(err, tail.end-1) {
				return err
			}
			break
		}
		if batch.BaseOffset < tail.end || !index.Fits(s.Base, batch.LastOffset) ||
			s.next != nil && batch.LastOffset >= s.next.Base {
			return damaged(s.Log.Path(), batch.Position, record.BadHeader, "offset %d is out of place after %d",
				batch.BaseOffset, tail.end-1)
		}
		tail.end, tail.largest, size = batch.LastOffset+1, max(tail.largest, batch.MaxTimestamp), batch.End()
	}
	s.knownTail, s.Size = tail, int64(size)
	return nil
}

// onlyTorn is endsTorn for a caller that will truncate: it also searches behind zeros for sound batches.
func (s *Segment) onlyTorn(err error, last record.Offset) bool {
	if !s.endsTorn(err, last) {
		return false
	}
	damage, _ := errors.AsType[*DamageError](err)
	return damage.Damage != record.Zeros ||
		s.noSoundBatchFollows(damage.Position, last) // endsTorn has searched past any other damage
}

// Recover rebuilds the indexes, producer snapshots and leader epochs that a
// starting broker would. The recovery point moves only after it, so the broker
// or a second run does an interrupted recovery again. Only MarkRecovered makes the clean-stop marker.
func (e *Editor) Recover() error {
	if e.recovered {
		return nil
	}
	if err := e.reindex(e.log.Unrecovered()); err != nil {
		return err
	}
	e.recovered = true
	return nil
}
