package store

import (
	"fmt"
	"slices"

	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// SegmentsBelow returns how many of the oldest segments hold nothing at or
// after offset. An empty active segment is not among them.
func (l *Log) SegmentsBelow(offset record.Offset) (int, error) {
	if len(l.Segments) == 0 {
		return 0, nil
	}
	end, err := l.EndOffset()
	if err == nil && offset >= end && l.Active().Size > 0 {
		return len(l.Segments), nil
	}
	return l.segmentAt(offset), err
}

// CutAt returns the segment that a log start at offset cuts in two, and the size of its batches
// that have a record below offset. The size is 0 if no segment is cut.
func (l *Log) CutAt(offset record.Offset) (_ *Segment, bytes int64, _ error) {
	at, err := l.SegmentsBelow(offset)
	if err != nil || at == len(l.Segments) || l.Segments[at].Base >= offset {
		return nil, 0, err
	}
	s := l.Segments[at]
	from, end := s.seek(offset-1), s.Base
	bytes = int64(from)
	for batch, err := range s.Batches(from, HeadersOnly) {
		if err != nil {
			return nil, 0, err
		}
		// The header of a legacy wrapper has only its last offset.
		if end >= offset || batch.BaseOffset >= offset && batch.Count >= 0 {
			break
		}
		bytes, end = int64(batch.End()), batch.LastOffset+1
	}
	return s, bytes, nil
}

// RaiseStart hides the records below offset, as Kafka's DeleteRecords does. It
// takes effect at Writer.Flush, which is best called before Close trims the leader epochs.
func (e *Editor) RaiseStart(offset record.Offset) error {
	if !e.untiered {
		return fmt.Errorf("%s: %w", e.log.Path, ErrTiered)
	}
	// A log that a power loss cut to below its start would be deleted whole, so its end is synced first.
	if err := e.Recover(); err != nil {
		return err
	}
	watermark, err := e.log.HighWatermark()
	if err != nil {
		return err
	}
	if offset > watermark {
		return fmt.Errorf("%s: offset %d is above the high watermark %d", e.log.Path, offset, watermark)
	}
	if start, _ := e.log.LocalStartOffset(); offset <= start { // HighWatermark has read it
		return nil
	}
	return e.log.Dir.setCheckpoint(LogStarts, e.log.TopicPartition, offset)
}

// listedStart returns the log start that the broker has written down. A running
// one checkpoints it only once a minute, but moves its first leader epoch up to
// it at once. After a crash the checkpoint alone counts, as it does for the broker.
func (l *Log) listedStart() (start record.Offset, listed bool, err error) {
	start, listed, err = l.Checkpoint(LogStarts)
	if err != nil || l.State() != Running || l.Topic == MetadataTopic || l.Active() == nil {
		return start, listed, err
	}
	if l.epochStart == nil {
		l.epochStart = new(l.startByEpochs(start))
	}
	return max(start, *l.epochStart), listed, nil
}

// startByEpochs returns the start of the first leader epoch if that is a newer log start, or else 0.
func (l *Log) startByEpochs(checkpointed record.Offset) record.Offset {
	own := slices.IndexFunc(l.Files, func(f *File) bool { return f.info.Name == leaderEpochsName })
	shared := slices.IndexFunc(l.Dir.files, func(f vfs.Info) bool { return f.Name == string(LogStarts) })
	if own < 0 || shared >= 0 && l.Dir.files[shared].ModTime.After(l.Files[own].info.ModTime) {
		return 0 // the checkpoint has caught up
	}
	epochs, _ := l.LeaderEpochs() // verification reports a bad file
	if len(epochs) == 0 || epochs[0].Start <= checkpointed {
		return 0
	}
	return l.movedStart(epochs[0])
}

// movedStart returns the start of the first leader epoch if the broker has moved it up to a log start, or else 0.
func (l *Log) movedStart(first LeaderEpoch) record.Offset {
	if first.Start <= l.Segments[0].Base {
		return first.Start // it matters only to a tiered log
	}
	// The epochs also begin late after batches in an old format, and after their
	// file was lost. Only an entry that was moved has its own epoch before it.
	s := l.Segments[l.segmentAt(first.Start-1)]
	for batch, err := range s.Batches(s.seek(first.Start-1), Checked) {
		if err != nil || batch.BaseOffset >= first.Start {
			break
		}
		if batch.Magic == 2 && batch.LeaderEpoch == first.Epoch {
			return first.Start
		}
	}
	return 0
}

// StartInOtherDir returns a log start that another dir lists for the partition,
// above the log's own and within it: what a plain mv leaves behind.
func (l *Log) StartInOtherDir() (start record.Offset, from *Dir) {
	own, err := l.LocalStartOffset()
	for _, d := range l.Dir.node.Dirs {
		listed, _, _ := d.Checkpoint(LogStarts, l.TopicPartition) // 0 if unreadable
		if err != nil || listed <= max(own, start) {
			continue
		}
		if end, err := l.EndOffset(); err == nil && listed <= end {
			start, from = listed, d
		}
	}
	return start, from
}
