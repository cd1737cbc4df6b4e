package store

import (
	"errors"
	"fmt"
)

// maxOpenLogs is how many logs of a run keep their file open between batches.
// A topic may have more partitions than a process may have open files.
const maxOpenLogs = 64

// AppendRun is one call of Writer.Append. It is for one goroutine, though
// different Appenders may work concurrently.
type AppendRun struct {
	writer    *Writer
	appenders []*Appender
	begun     map[*Partition]bool
	markers   map[*Dir][]byte // the clean-stop markers that the run has removed
}

// Append runs fill, which adds batches to any number of logs. If fill returns
// nil, all of them are durable when Append returns; if not, none is kept. Only
// a crash leaves a part: a prefix in each log.
//
// A broker that finds the clean-stop marker does not look for a torn tail, and
// would acknowledge writes behind one. So the marker is removed while any tail is unsynced, and a crash leaves a node that counts as killed.
func (w *Writer) Append(fill func(*AppendRun) error) error {
	run := &AppendRun{writer: w, begun: map[*Partition]bool{}, markers: map[*Dir][]byte{}}
	err := fill(run)
	if err == nil {
		err = run.each((*Appender).finish)
	}
	if err != nil {
		if undoErr := run.each((*Appender).undo); undoErr != nil {
			return errors.Join(err, fmt.Errorf("%w: %w", errNotUndone, undoErr))
		}
		return errors.Join(err, run.restoreMarkers())
	}
	if err := errors.Join(run.each((*Appender).settle), w.Flush()); err != nil {
		return fmt.Errorf("%w: %w", ErrAppendUnsettled, err)
	}
	if err := run.restoreMarkers(); err != nil {
		return fmt.Errorf("%w: %w", ErrAppendUnsettled, err)
	}
	return nil
}

var errNotUndone = errors.New("taking the records back failed too, so the first of them may remain")

// ErrAppendUnsettled means that an append failed after its batches were durable.
var ErrAppendUnsettled = errors.New(
	"the records are all in the log, so do not append them again; the broker may have to recover it",
)

// To returns an Appender for a log that was listed under the writer's locks,
// after recovering it as the broker would. Call it once for each log.
func (r *AppendRun) To(l *Log, config AppendConfig) (*Appender, error) {
	if r.begun[l.Partition] {
		return nil, fmt.Errorf("%s is already being appended to", l.Path)
	}
	editor, err := r.writer.Edit(l, config.LogConfig)
	if err == nil {
		err = editor.recoverForAppend()
	}
	if err != nil {
		return nil, err
	}
	appender, err := editor.log.RehearseAppend(config)
	if err != nil {
		return nil, err
	}
	if err := appender.attach(editor); err != nil {
		return nil, err
	}
	if err := r.takeMarker(l.Dir); err != nil {
		return nil, err
	}
	appender.files.run, appender.files.staysOpen = r, len(r.appenders) < maxOpenLogs
	r.appenders, r.begun[l.Partition] = append(r.appenders, appender), true
	return appender, nil
}

// recoverForAppend also rebuilds faulty indexes that the broker would take as
// they are, since entries added to them would hide the older records.
func (e *Editor) recoverForAppend() error {
	if err := e.Recover(); err != nil {
		return err
	}
	if active := e.log.Active(); active != nil && !active.indexesCanGrow() {
		return e.reindex([]*Segment{active})
	}
	return nil
}

func (s *Segment) indexesCanGrow() bool {
	if s.TimeIndex == nil || s.TimeIndex.Size() == 0 && s.Size > 0 || s.CheckTimeIndex() != nil {
		return false
	}
	open, err := s.resume(0)
	return err == nil && int64(len(open.indexes.Offsets)) == s.OffsetIndex.Size() &&
		int64(len(open.indexes.Times)) == s.TimeIndex.Size()
}

func (r *AppendRun) each(step func(*Appender) error) error {
	return errors.Join(Each(r.appenders, step)...)
}

func (r *AppendRun) takeMarker(d *Dir) error {
	path := d.join(cleanStopName)
	content, err := r.writer.readFile(path, maxTextBytes)
	if isMissing(err) {
		return nil
	}
	if err == nil {
		err = r.writer.fs.Remove(path)
	}
	if err != nil {
		return err
	}
	r.markers[d] = content
	return r.writer.fs.SyncDir(d.Path)
}

// restoreMarkers puts back the same bytes, which name the broker's last registration.
func (r *AppendRun) restoreMarkers() error {
	var errs []error
	for d, content := range r.markers {
		errs = append(errs, r.writer.putDurably(d.join(cleanStopName), d.fileModel(), content))
	}
	return errors.Join(errs...)
}
