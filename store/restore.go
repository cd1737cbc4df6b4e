package store

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"kdir/store/kraft"
	"kdir/store/record"
)

// Install makes a staged log the partition of a topic that the metadata has. The partition has
// no directory yet, or an empty log in the staged one's dir. After a crash the broker has all of
// the records or none. Writer.Flush writes the last checkpoints.
func (w *Writer) Install(s *Staged, id kraft.UUID, config LogConfig) error {
	// Not s.Dir, since the node may have been listed again.
	d := w.Dirs[slices.IndexFunc(w.Dirs, func(d *Dir) bool { return d.Path == s.Dir.Path })]
	var err error
	if p := w.Partition(s.TopicPartition); p != nil {
		err = w.swapInto(p, s, config)
	} else {
		err = s.Place(id)
	}
	if err != nil {
		return err
	}
	return errors.Join(d.dropCheckpoints(s.TopicPartition),
		d.setCheckpoint(RecoveryPoints, s.TopicPartition, s.End), d.setCheckpoint(HighWatermarks, s.TopicPartition, s.End))
}

// swapInto brings the files in as the cleaner does, by way of .cleaned and .swap.
func (w *Writer) swapInto(p *Partition, s *Staged, config LogConfig) error {
	l, err := p.Log()
	if err != nil {
		return err
	}
	e, err := w.Edit(l, config)
	if err != nil {
		return err
	}
	l = e.log
	var cleaned []string
	for _, path := range s.files {
		cleaned = append(cleaned, l.join(filepath.Base(path))+string(Cleaned))
		if err := l.fs.Rename(path, cleaned[len(cleaned)-1]); err != nil {
			return err
		}
	}
	// The loader would make the empty segment again, and drop the epoch.
	for _, f := range l.Files {
		if f.Base != noBase && f.Stage == InUse {
			if err := l.fs.Remove(f.Path()); err != nil {
				return err
			}
		}
	}
	if err := l.editEpochs(func([]LeaderEpoch) []LeaderEpoch { return s.epochs }); err != nil {
		return err
	}
	swaps, err := l.markComplete(cleaned)
	if err != nil {
		return err
	}
	return e.stripSwaps(swaps)
}

// Restore carries out a PutBack or a Finish on a log that was listed under the writer's locks.
// After a crash the broker has all of a run or none of it. Writer.Flush writes the last checkpoints.
func (w *Writer) Restore(ctx context.Context, r *Restoration, l *Log, config AppendConfig, progress func(bytes int64)) error {
	e, err := w.Edit(l, config.LogConfig)
	if err != nil {
		return err
	}
	if r.Kind == PutBack {
		// First, since nothing would tell a second run that the start is still to be lowered.
		firstBase := l.Segments[0].Base
		if len(r.runs) > 0 {
			firstBase = min(firstBase, r.runs[0].from)
		}
		if err := errors.Join(
			r.stageStart(l, firstBase),
			l.Dir.dropCheckpoint(CleanerOffsets, l.TopicPartition),
			l.Dir.saveCheckpoints(),
		); err != nil {
			return err
		}
	}
	// Newest first, so that the log has no hole, and no value comes back before its tombstone.
	for _, run := range slices.Backward(r.runs) {
		if err := e.putBack(ctx, r.saved, run, newRestoreWriter(r.saved, run.from, config, progress)); err != nil {
			return err
		}
	}
	return r.settle(e.log)
}

func (e *Editor) putBack(ctx context.Context, saved *SavedLog, run offsetRange, w *restoreWriter) (err error) {
	w.dir, w.model, w.stage = e.log.Partition, e.log.fileModel(), Cleaned
	if w.producers, err = e.log.producersBefore(run.from); err != nil {
		return err
	}
	if err := w.copy(ctx, saved, run); err != nil {
		w.discard()
		return err
	}
	if _, err := e.log.markComplete(w.written); err != nil {
		return err
	}
	if err := e.commit(); err != nil {
		return err
	}
	return e.finishSwaps()
}

func (r *Restoration) stageStart(l *Log, firstBase record.Offset) error {
	if r.Start <= firstBase {
		return l.Dir.dropCheckpoint(LogStarts, l.TopicPartition)
	}
	return l.Dir.setCheckpoint(LogStarts, l.TopicPartition, r.Start)
}

// settle updates the checkpoints and leader epochs once the records are in. Without a high watermark, a replica
// shows nothing until enough others have joined it.
func (r *Restoration) settle(l *Log) error {
	if l.Active() == nil {
		return nil
	}
	watermark, _, err := l.Checkpoint(HighWatermarks)
	if err == nil && watermark < r.saved.End {
		err = l.Dir.setCheckpoint(HighWatermarks, l.TopicPartition, r.saved.End)
	}
	return errors.Join(err, r.stageStart(l, l.Segments[0].Base), l.editEpochs(r.epochsAfter))
}
