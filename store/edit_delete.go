package store

import (
	"bytes"
	"fmt"
	"slices"

	"kdir/store/record"
)

// FilesOfOldest returns what goes with the n oldest segments: their logs, their
// indexes and the producer snapshots below the new first offset, oldest first.
func (l *Log) FilesOfOldest(n int) []*File {
	var files []*File
	for _, s := range l.Segments[:n] {
		files = append(files, s.Files()...)
	}
	if n == 0 {
		return nil
	}
	last := l.Segments[n-1]
	kept := last.Base + 1
	if last.next != nil {
		kept = last.next.Base
	}
	for _, snapshot := range l.snapshots {
		if snapshot.Base < kept {
			files = append(files, snapshot)
		}
	}
	return files
}

// MarkOldest takes the n oldest segments out of the log by renaming their files
// to .deleted, and returns those for Unlink. If they include the active segment,
// an empty one opens at the log end. None of this needs free space or a free
// inode. Along with an error it returns the files that it did rename.
func (e *Editor) MarkOldest(n int) ([]*File, error) {
	if n == 0 {
		return nil, nil
	}
	if !e.untiered {
		return nil, fmt.Errorf("%s: %w", e.log.Path, ErrTiered)
	}
	return e.markOldest(n)
}

// MarkUploaded is MarkOldest for closed segments that are known to be in remote storage. The log start and the leader epochs stay.
func (e *Editor) MarkUploaded(n int) ([]*File, error) {
	e.untiered = false
	switch {
	case n == 0:
		return nil, nil
	case n >= len(e.log.Segments):
		return nil, fmt.Errorf("%s: the active segment of a tiered log stays", e.log.Path)
	}
	return e.markOldest(n)
}

func (e *Editor) markOldest(n int) ([]*File, error) {
	if err := e.backUp(e.log.Segments[:n]); err != nil {
		return nil, err
	}
	if n == len(e.log.Segments) {
		if err := e.rollToDiscard(); err != nil {
			return nil, err
		}
	}
	// Oldest first and each log before its indexes: a crash leaves a log without
	// a hole, and at worst indexes that the loader deletes.
	var marked []*File
	for _, f := range e.log.FilesOfOldest(n) {
		if err := e.log.fs.Rename(f.Path(), f.Path()+string(Deleted)); err != nil {
			return marked, err
		}
		renamed := *f
		renamed.Stage, renamed.info.Name = Deleted, f.Name()+string(Deleted)
		marked = append(marked, &renamed)
	}
	if err := e.commit(); err != nil {
		return marked, err
	}
	// Before the unlink, so that after a crash the marked files bring the next
	// run back here. A full disk or a damaged file must not keep the space
	// from being freed: Close tries again, and reports.
	err := e.trimEpochs()
	if IsDamage(err) || isDiskFull(err) {
		return marked, nil
	}
	return marked, err
}

// SegmentsAmong counts the segments whose logs are among files, such as those that MarkOldest returns.
func SegmentsAmong(files []*File) (count int) {
	for _, f := range files {
		if f.Kind == LogFile {
			count++
		}
	}
	return count
}

// rollToDiscard is Roll for an active segment that is about to go, whose indexes need no sealing.
func (e *Editor) rollToDiscard() error {
	if e.log.Active().Size == 0 {
		return fmt.Errorf("%s: an empty active segment cannot be deleted", e.log.Path)
	}
	producers, end, err := e.log.producersAtEnd()
	if err != nil {
		return err
	}
	// The loader drops a snapshot at the log start, so it can be skipped on a full disk.
	if err := e.log.putSnapshot(end, producers); err != nil && !isDiskFull(err) {
		return err
	}
	if err := e.startSegment(end); !isDiskFull(err) {
		return err
	}
	return e.startBareSegment(end)
}

// startBareSegment opens a segment, without indexes, on a disk with no inode
// free. It takes the inode from the indexes of the segments that are about to go.
// The loader rebuilds a segment's indexes if it has no offset index, so that goes first.
func (e *Editor) startBareSegment(base record.Offset) (err error) {
	l := e.log
	e.recovered = false // Close makes the new segment's indexes
	bases := []record.Offset{base}
	for _, s := range slices.Backward(l.Segments) {
		bases = append(bases, s.Base)
	}
	for _, spare := range bases {
		for _, kind := range []FileKind{OffsetIndex, TimeIndex} {
			if err := l.removeIfPresent(l.join(fileName(spare, kind, InUse))); err != nil {
				return err
			}
		}
		err = l.writeFile(l.join(fileName(base, LogFile, InUse)), l.fileModel(), bytes.NewReader(nil))
		if !isDiskFull(err) {
			break
		}
	}
	if err != nil {
		return err
	}
	return e.commit()
}

// Unlink removes files that are not part of the log: what MarkOldest returned, or Log.Debris.
func (e *Editor) Unlink(files []*File) error {
	if len(files) == 0 {
		return nil
	}
	debris := namesOf(e.log.Debris)
	for _, f := range files {
		// Edit has dealt with the other debris, whose names may be in use again.
		if f.Stage != Deleted && !debris[f.Name()] {
			continue
		}
		if err := e.log.removeIfPresent(f.Path()); err != nil {
			return err
		}
	}
	return e.commit()
}

func namesOf(files []*File) map[string]bool {
	names := make(map[string]bool, len(files))
	for _, f := range files {
		names[f.Name()] = true
	}
	return names
}
