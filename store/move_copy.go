package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"kdir/store/kraft"
)

// filePart is the beginning of a file, or all of it.
type filePart struct {
	*File
	length int64
}

// filesToCopy leaves out what a starting broker would delete or rebuild.
func (l *Log) filesToCopy() []filePart {
	skip, lengths := map[*File]bool{}, map[*File]int64{}
	for _, f := range l.Debris {
		skip[f] = true
	}
	for _, s := range l.Unrecovered() {
		skip[s.OffsetIndex], skip[s.TimeIndex], skip[s.TransactionIndex] = true, true, true
		lengths[s.Log] = s.Size
	}
	var parts []filePart
	for _, f := range l.Files {
		length, cut := lengths[f]
		if !cut {
			length = f.Size()
		}
		if !skip[f] && !strings.HasSuffix(f.Name(), temporarySuffix) {
			parts = append(parts, filePart{f, length})
		}
	}
	return parts
}

// stageCopy makes a verified, recovered copy of a log under a -delete name,
// which a starting broker removes, and stages the log's checkpoint entries in the target.
func (w *Writer) stageCopy(ctx context.Context, source *Log, target *Dir, opts MoveOptions) (*Partition, error) {
	editor, err := w.Edit(source, opts.Config)
	if err != nil {
		return nil, err
	}
	source = editor.Log()
	staged := &Partition{TopicPartition: source.TopicPartition, Role: Deleting, Dir: target, disk: w.disk, info: source.model()}
	staged.Path = target.join(nameInRole(source.TopicPartition, Deleting, kraft.NewUUID()))
	if err := w.fs.Mkdir(staged.Path, staged.info); err != nil {
		return nil, err
	}
	if err := w.fillCopy(ctx, source, staged, opts); err != nil {
		return nil, errors.Join(err, w.Discard(staged))
	}
	return staged, nil
}

func (w *Writer) fillCopy(ctx context.Context, source *Log, staged *Partition, opts MoveOptions) error {
	// Logs last: the broker loads even a -delete directory, and complains of a log without its index.
	for _, logs := range []bool{false, true} {
		parts := slices.DeleteFunc(source.filesToCopy(), func(f filePart) bool { return (f.Kind == LogFile) != logs })
		errs := Each(parts, func(f filePart) error {
			return f.copyVerified(ctx, 0, f.length, staged.join(f.Name()), f.model(), opts.Progress)
		})
		if err := firstError(errs); err != nil {
			return err
		}
	}
	if err := w.fs.SyncDir(staged.Path); err != nil {
		return err
	}
	// The copy is recovered and not the source, whose disk may be full. The recovery uses the source's checkpoints.
	substitute := *source.Partition
	substitute.Path = staged.Path
	log, err := substitute.Log()
	if err != nil {
		return err
	}
	if len(log.Unrecovered()) > 0 {
		if err := (&Editor{writer: w, log: log, config: opts.Config}).Recover(); err != nil {
			return err
		}
	}
	return carryCheckpoints(log, staged.Dir)
}

func carryCheckpoints(log *Log, target *Dir) error {
	end, err := log.EndOffset()
	if err != nil {
		return err
	}
	errs := []error{target.dropCheckpoints(log.TopicPartition)}
	for _, name := range allCheckpoints {
		offset, listed, err := log.Checkpoint(name)
		if name == RecoveryPoints {
			offset, listed = end, true // all of the copy is synced
		}
		errs = append(errs, err)
		if listed {
			errs = append(errs, target.setCheckpoint(name, log.TopicPartition, offset))
		}
	}
	return errors.Join(errs...)
}

// SameAs reports whether two logs are of one topic and hold the same segments, byte for byte.
func (l *Log) SameAs(other *Log) (bool, error) {
	id, err := l.TopicID()
	otherID, otherErr := other.TopicID()
	alike := func(a, b *Segment) bool { return a.Base == b.Base && a.Size == b.Size }
	if err := errors.Join(err, otherErr); err != nil || id != otherID || !slices.EqualFunc(l.Segments, other.Segments, alike) {
		return false, err
	}
	for i, s := range l.Segments {
		ours, err := l.hashFile(context.Background(), s.Log.Path(), 0, s.Size, nil, nil)
		theirs, otherErr := l.hashFile(context.Background(), other.Segments[i].Log.Path(), 0, s.Size, nil, nil)
		if err := errors.Join(err, otherErr); err != nil || ours != theirs {
			return false, err
		}
	}
	return true, nil
}
