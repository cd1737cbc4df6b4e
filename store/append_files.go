package store

import (
	"errors"
	"slices"

	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// maxWaitingBytes is what the logs of a run together gather before they write. The kernel takes a
// few large writes several times faster than many small ones.
const maxWaitingBytes = 1 << 20

// appendFiles is the disk side of an Appender.
type appendFiles struct {
	// editor's listing stays as it was before the run, which is what undo goes back to.
	editor   *Editor
	start    record.Offset
	epochs   []LeaderEpoch
	erased   *ErasedOffsets // the list before the run, if the run has changed it
	snapshot []byte         // the same at every offset, as the batches have no producer
	log      vfs.Writer     // of the active segment, while it is open
	run      *AppendRun
	waiting  []byte // the end of the active segment, which is not in its file yet
	cached   int    // bytes written since the last request for writeback
	// Without staysOpen, log is closed after each write.
	staysOpen bool
	unsynced  bool // the active segment has been written to
	touched   bool
}

func (a *Appender) attach(editor *Editor) error {
	producers, end, err := editor.log.producersAtEnd()
	if err != nil {
		return err
	}
	epochs, err := editor.log.LeaderEpochs()
	a.files = &appendFiles{editor: editor, start: end, epochs: epochs, snapshot: producers.Snapshot()}
	return err
}

func (f *appendFiles) path(base record.Offset, kind FileKind) string {
	return f.editor.log.join(fileName(base, kind, InUse))
}

// begin comes before the first record. The last of the listed epochs may lack data.
func (f *appendFiles) begin(epoch int32) (err error) {
	l := f.editor.log
	f.touched = true
	if f.erased, err = l.forgetErased(epoch, f.start); err != nil {
		return err
	}
	return l.editEpochs(func(epochs []LeaderEpoch) []LeaderEpoch { return withEpoch(epochs, epoch, f.start) })
}

func (f *appendFiles) write(s *openSegment, batch *record.Batch) error {
	if batch.BaseOffset == f.start {
		if err := f.begin(batch.LeaderEpoch); err != nil {
			return err
		}
	}
	f.unsynced = true
	share := maxWaitingBytes / len(f.run.appenders)
	if len(f.waiting)+len(batch.Raw) > share {
		if err := f.flush(s); err != nil {
			return err
		}
	}
	if len(batch.Raw) > share {
		return f.writeAt(s, batch.Raw, s.size)
	}
	f.waiting = append(f.waiting, batch.Raw...)
	return nil
}

func (f *appendFiles) flush(s *openSegment) error {
	waiting := f.waiting
	if len(waiting) == 0 {
		return nil
	}
	f.waiting = waiting[:0]
	return f.writeAt(s, waiting, s.size-int64(len(waiting)))
}

func (f *appendFiles) writeAt(s *openSegment, batches []byte, position int64) error {
	if err := f.open(s); err != nil {
		return err
	}
	if _, err := f.log.WriteAt(batches, position); err != nil {
		return err
	}
	// The disk then works alongside, and the final sync has little left to do.
	if f.cached += len(batches); f.cached >= writebackBytes {
		vfs.DropWritten(f.log)
		f.cached = 0
	}
	if f.staysOpen {
		return nil
	}
	return f.close()
}

func (f *appendFiles) open(s *openSegment) error {
	if f.log != nil {
		return nil
	}
	log, err := f.editor.log.fs.Update(f.path(s.base, LogFile))
	if err == nil {
		f.log = log
	}
	return err
}

// seal leaves a segment as a roll or a clean stop does. Its batches are durable
// before anything that refers to them, and before any later segment exists.
func (f *appendFiles) seal(s *openSegment, end record.Offset) error {
	l := f.editor.log
	f.touched = true
	if f.unsynced {
		if err := f.flush(s); err != nil {
			return err
		}
		// A sync covers the whole file, whichever descriptor wrote to it.
		if err := f.open(s); err != nil {
			return err
		}
		if err := errors.Join(f.log.Sync(), f.close()); err != nil {
			return err
		}
		f.unsynced = false
		s.indexes.Seal()
		if err := l.putIndexes(s.base, s.indexes); err != nil {
			return err
		}
	}
	if err := l.putFile(end, ProducerSnapshot, f.snapshot); err != nil {
		return err
	}
	return l.fs.SyncDir(l.Path)
}

func (f *appendFiles) create(base record.Offset) error {
	f.touched = true
	return f.editor.log.createSegment(base)
}

func (f *appendFiles) close() error {
	log := f.log
	f.log = nil
	if log == nil {
		return nil
	}
	return log.Close()
}

// finish makes the batches durable.
func (a *Appender) finish() error {
	if !a.files.touched {
		return nil
	}
	return a.files.seal(a.active, a.end)
}

// settle follows finish, when the run can no longer be undone. It drops the
// snapshot of the old log end, and stages the checkpoints.
func (a *Appender) settle() error {
	e := a.files.editor
	if old := e.log.Active(); a.files.touched && old != nil && old.Base != a.files.start &&
		!slices.Contains(a.opened, a.files.start) {
		if err := e.log.removeIfPresent(a.files.path(a.files.start, ProducerSnapshot)); err != nil {
			return err
		}
	}
	if err := e.commit(); err != nil {
		return err
	}
	if err := e.stageCheckpoints(); err != nil {
		return err
	}
	// Only a sole replica is appended to, so whatever it holds is committed.
	return e.log.Dir.setCheckpoint(HighWatermarks, e.log.TopicPartition, a.end)
}

// undo goes back to the old listing, newest first, so that a crash leaves a
// prefix without a hole. It needs no space until it has freed some.
func (a *Appender) undo() error {
	f, old := a.files, a.files.editor.log
	_ = f.close() // unwritten bytes are about to be removed anyway
	if !f.touched {
		return nil
	}
	now, err := old.Log()
	if err != nil {
		return err
	}
	if err := f.removeAdded(now); err != nil {
		return err
	}
	if active := old.Active(); active != nil {
		// The log last, so that the indexes never point past it.
		for _, file := range slices.Backward(active.Files()) {
			if err := old.restoreLength(file); err != nil {
				return err
			}
		}
	}
	if f.erased != nil {
		if err := old.putErased(f.erased); err != nil {
			return err
		}
	}
	return old.editEpochs(func([]LeaderEpoch) []LeaderEpoch { return f.epochs })
}

func (f *appendFiles) removeAdded(now *Log) error {
	old := f.editor.log
	had := namesOf(old.Files)
	added := slices.DeleteFunc(slices.Clone(now.Files), func(file *File) bool {
		return file.Base == noBase && file.Name() != leaderEpochsName || had[file.Name()]
	})
	// Logs first, since the loader deletes indexes without one.
	for _, logs := range []bool{true, false} {
		for _, file := range slices.Backward(added) {
			if (file.Kind == LogFile) != logs {
				continue
			}
			if err := old.removeIfPresent(file.Path()); err != nil {
				return err
			}
		}
	}
	return old.fs.SyncDir(old.Path)
}

// restoreLength gives a file that has only grown the length and time of its old listing.
func (d disk) restoreLength(old *File) error {
	grown := *old
	info, err := d.fs.Stat(old.Path())
	if err != nil {
		return err
	}
	grown.info.Size = info.Size
	return d.cutFile(&grown, old.Size())
}
