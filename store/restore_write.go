package store

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"time"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/record"
)

const (
	segmentBuffer = 256 << 10
	// minTimedSegment is about one fetch, within which a follower does not roll by time either.
	// Without it, a compacted log of years would get a segment for every segment.ms.
	minTimedSegment = 1 << 20
)

// restoreWriter writes a saved log's batches into new segments.
// It rolls where the saved log did, and where the topic's configs say.
type restoreWriter struct {
	segmentWriter
	config    AppendConfig
	producers *producer.State
	// boundaries are the saved segments that no batch has reached yet.
	boundaries []SavedSegment
	byTime     bool

	// end is the offset after the last batch, or where the first segment is to begin.
	end      record.Offset
	modified record.Timestamp
}

func newRestoreWriter(saved *SavedLog, base record.Offset, config AppendConfig, progress func(int64)) *restoreWriter {
	buffer := bufio.NewWriterSize(nil, int(min(segmentBuffer, saved.Bytes+record.HeaderSize)))
	return &restoreWriter{
		segmentWriter: segmentWriter{
			indexInterval: config.IndexIntervalBytes,
			buffer:        buffer,
			progress:      progress,
			uncached:      true,
		},
		config:     config,
		boundaries: saved.Segments,
		byTime:     len(saved.Segments) == 0,
		end:        base,
	}
}

func (w *restoreWriter) add(ctx context.Context, batch *record.Batch) error {
	// No Kafka checksum covers the offsets.
	if batch.BaseOffset < w.end || batch.LastOffset < batch.BaseOffset {
		return BackupDamaged.errorf("the backup is not as it was written: offset %d is out of place after %d",
			batch.BaseOffset, w.end-1)
	}
	if err := w.rollFor(batch); err != nil {
		return err
	}
	abort, err := w.producers.Apply(batch)
	if err != nil {
		return fmt.Errorf("the saved batch at offset %d: %w", batch.BaseOffset, err)
	}
	if abort != nil {
		w.segment.indexes.AddAbort(*abort)
	}
	w.end = batch.LastOffset + 1
	return cmp.Or(ctx.Err(), w.write(batch))
}

// rollFor makes sure that the open segment can take a batch.
func (w *restoreWriter) rollFor(batch *record.Batch) error {
	if w.segment == nil {
		if err := w.open(w.end); err != nil {
			return err
		}
	}
	s, base := w.segment, batch.BaseOffset
	if batch.Count < 0 && index.Fits(w.end, batch.LastOffset) { // a legacy wrapper's header has only its last offset
		base = w.end
	}
	roll := !index.Fits(s.base, batch.LastOffset) ||
		s.size > 0 && (s.size+batch.Size > w.config.SegmentBytes || s.indexes.Full(w.config.SegmentIndexBytes) ||
			w.byTime && s.hasRecords && s.size >= minTimedSegment && s.first >= 0 &&
				int64(batch.MaxTimestamp-s.first) > w.config.SegmentMillis)
	modified := w.modified
	for ; len(w.boundaries) > 0 && w.boundaries[0].Base <= batch.BaseOffset; w.boundaries = w.boundaries[1:] {
		saved := w.boundaries[0]
		if modified = saved.Modified; s.hasRecords && saved.Base >= w.end && index.Fits(saved.Base, batch.LastOffset) {
			roll, base = true, saved.Base
		}
	}
	if roll {
		if err := w.seal(); err != nil {
			return err
		}
		if err := w.open(base); err != nil {
			return err
		}
	}
	w.modified = modified
	return nil
}

// seal gives a segment with records the mtime of the saved one, if that is known.
func (w *restoreWriter) seal() error {
	if w.segment.size == 0 || w.modified <= 0 {
		return w.segmentWriter.seal(time.Time{})
	}
	return w.segmentWriter.seal(w.modified.Time())
}

func (w *restoreWriter) copy(ctx context.Context, saved *SavedLog, run offsetRange) error {
	if err := w.open(run.from); err != nil {
		return err
	}
	for batch, err := range saved.Batches(ctx, run.from, run.to) {
		if err == nil {
			err = w.add(ctx, batch)
		}
		if err != nil {
			return err
		}
	}
	return w.seal()
}
