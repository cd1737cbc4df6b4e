package store

import (
	"slices"

	"kdir/store/internal/producer"
	"kdir/store/record"
)

// Producers returns the state of the log's idempotent and transactional producers at its end.
func (l *Log) Producers() ([]Producer, error) {
	state, _, err := l.producersAtEnd()
	if err != nil {
		return nil, err
	}
	return state.Entries(), nil
}

// LastStableOffset returns where a read_committed consumer stops: at the oldest
// open transaction, or else at the high watermark.
func (l *Log) LastStableOffset() (record.Offset, error) {
	state, _, err := l.producersAtEnd()
	if err != nil {
		return 0, err
	}
	start, _ := l.StartOffset() // read just above
	watermark, err := l.HighWatermark()
	return max(start, state.LastStable(watermark)), err
}

func (l *Log) producersAtEnd() (*producer.State, record.Offset, error) {
	end, err := l.EndOffset()
	if err != nil {
		return nil, 0, err
	}
	state, err := l.producersAt(end)
	return state, end, err
}

// producersAt loads the newest good snapshot that is not past offset, and replays the log from there.
func (l *Log) producersAt(offset record.Offset) (*producer.State, error) {
	state, from := producer.NewState(nil), record.Offset(0)
	for _, snapshot := range slices.Backward(l.snapshots) {
		if snapshot.Base > offset || len(l.Segments) > 0 && snapshot.Base < l.Segments[0].Base {
			continue
		}
		if entries, err := snapshot.Producers(); err == nil { // the broker, too, falls back on an older one
			state, from = producer.NewState(entries), snapshot.Base
			break
		}
	}
	start, _, _ := l.Checkpoint(LogStarts) // 0 if unreadable
	state.Resume(from, start)
	if from == offset {
		return state, nil
	}
	for batch, err := range l.Batches(from, HeadersOnly) {
		if batch.Segment.Base >= offset {
			break // damage there does not matter
		}
		if err != nil {
			return nil, err
		}
		if batch.LastOffset >= offset {
			break
		}
		if _, err := state.Apply(batch.Batch); err != nil {
			return nil, InFile(batch.Segment.Log.Path(), err)
		}
	}
	return state, nil
}
