package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/kraft"
	"kdir/store/manifest"
	"kdir/store/record"
)

// RemovedSegments is a directory that was a Writer's BackupDir.
type RemovedSegments struct {
	// Partitions are in order. Each has at least one segment.
	Partitions []*RemovedPartition
	// Earlier are the subdirectories with the segments of earlier topics whose names were used again.
	Earlier []string
}

// RemovedPartition is the segments that were saved of one partition.
type RemovedPartition struct {
	TopicPartition
	Path string
	// TopicID is zero if the topic had none, or version 1 saved the segments.
	TopicID kraft.UUID
	// Older counts the segments that a later one of the same name has displaced.
	Older int

	logs []*File
}

// OpenRemovedSegments lists what a BackupDir holds.
func OpenRemovedSegments(path string, opts Options) (*RemovedSegments, error) {
	d, r := opts.disk(), &RemovedSegments{}
	entries, err := d.fs.List(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		switch {
		case entry.Name == metaPropertiesName:
			return nil, fmt.Errorf("%s is a node's log dir, not a backup; make a backup of it first", path)
		case entry.Name == string(HighWatermarks):
			return nil, errNoManifest(path)
		case strings.HasPrefix(entry.Name, earlierTopicPrefix) && !strings.Contains(entry.Name, "-"):
			r.Earlier = append(r.Earlier, filepath.Join(path, entry.Name))
		}
	}
	dirs := d.partitionsAmong(path, entries)
	slices.SortStableFunc(dirs, func(x, y *Partition) int { return x.Compare(y.TopicPartition) })
	for _, dir := range dirs {
		if err := r.add(dir); err != nil {
			return nil, err
		}
	}
	if len(r.Partitions) == 0 {
		return nil, fmt.Errorf("%s holds no backup: it has no snapshot, and no partition's directory with segments", path)
	}
	return r, nil
}

func errNoManifest(path string) error {
	return BackupDamaged.errorf("%s has no %s, so the backup is not whole", path, manifest.Name)
}

func (r *RemovedSegments) add(dir *Partition) error {
	entries, err := dir.fs.List(dir.Path)
	if err != nil {
		return err
	}
	p := &RemovedPartition{TopicPartition: dir.TopicPartition, Path: dir.Path}
	for _, entry := range entries {
		switch f := newFile(dir, entry); {
		case f.Kind == ProducerSnapshot:
			// Segments are saved without one, so this directory is from a backup with a manifest, or from a node.
			return errNoManifest(filepath.Dir(dir.Path))
		case strings.Contains(f.Name(), string(LogFile)+".~"):
			p.Older++
		case f.Kind == LogFile && f.Stage == InUse && f.Base != noBase:
			p.logs = append(p.logs, &f)
		}
	}
	if len(p.logs) == 0 {
		return nil
	}
	if p.TopicID, err = dir.TopicID(); err != nil {
		return asBackupDamage(err)
	}
	if len(r.Partitions) > 0 {
		switch last := r.Partitions[len(r.Partitions)-1]; {
		case last.TopicPartition == p.TopicPartition:
			return fmt.Errorf("%s and %s both hold %s; move one of them away", last.Path, p.Path, p.TopicPartition)
		case last.Topic == p.Topic && last.TopicID != p.TopicID:
			return fmt.Errorf("%s and %s are from two topics of one name; move one of them away", last.Path, p.Path)
		}
	}
	r.Partitions = append(r.Partitions, p)
	return nil
}

// asBackupDamage marks damage as the backup's, so that no repair of a log is suggested.
func asBackupDamage(err error) error {
	if damage, is := errors.AsType[*DamageError](err); is && damage.Damage != record.OverLimit || isMissing(err) {
		return BackupDamaged.errorf("the backup is not as it was written: %s", err.Error())
	}
	return err
}

// RemovedLog is what the headers of a RemovedPartition's batches show.
type RemovedLog struct {
	SavedLog
	// Gaps counts the places where offsets are missing between two segments.
	Gaps int
	// OpenTransactions counts the transactions that have no marker.
	OpenTransactions int
	// OldestTime and OldestBytes are the timestamp and size that retention will see in the first segment with records.
	OldestTime  record.Timestamp
	OldestBytes int64

	parts []removedSegment
}

type removedSegment struct {
	file *File
	size record.Position // without preallocated zeros
	end  record.Offset
}

// Scan reads the headers of the partition's batches. Their checksums are checked when the log's Batches are read.
func (p *RemovedPartition) Scan(ctx context.Context) (*RemovedLog, error) {
	l, producers := &RemovedLog{OldestTime: record.NoTimestamp}, producer.NewState(nil)
	l.Start, l.End, l.StartUnknown, l.Batches = p.logs[0].Base, p.logs[0].Base, true, l.batches
	producers.Resume(l.Start, l.Start)
	for i, f := range p.logs {
		switch {
		case f.Base < l.End:
			return nil, fmt.Errorf("%s overlaps the segment before it, as when two runs have saved to one directory; move one run's files away", f.Path())
		case f.Base > l.End:
			l.Gaps++
		}
		if err := l.scan(ctx, f, producers, i == len(p.logs)-1); err != nil {
			return nil, asBackupDamage(err)
		}
	}
	l.OpenTransactions = len(inTransaction(producers))
	return l, nil
}

func (l *RemovedLog) scan(ctx context.Context, f *File, producers *producer.State, isLast bool) error {
	s, newest := removedSegment{f, record.Position(f.Size()), f.Base}, record.NoTimestamp
	for batch, err := range f.Batches(0, HeadersOnly) {
		if damage, is := errors.AsType[*DamageError](err); is && isLast && damage.Damage == record.Zeros &&
			(&Segment{Base: f.Base, Size: f.Size(), Log: f}).noSoundBatchFollows(damage.Position, s.end-1) {
			s.size = damage.Position
			break
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := checkPlace(f.Path(), batch, f.Base, s.end); err != nil {
			return err
		}
		if _, err := producers.Apply(batch); err != nil {
			return InFile(f.Path(), err)
		}
		s.end, newest = batch.LastOffset+1, max(newest, batch.MaxTimestamp)
	}
	modified := record.TimestampOf(f.ModTime())
	if l.Bytes == 0 && s.size > 0 {
		l.OldestTime, l.OldestBytes = cmp.Or(max(newest, 0), modified), int64(s.size)
	}
	l.End, l.Bytes, l.parts = s.end, l.Bytes+int64(s.size), append(l.parts, s)
	l.Segments = append(l.Segments, SavedSegment{f.Base, modified})
	return s.checkLength()
}

// checkLength notices, by its time index, a segment that was cut between two batches.
func (s removedSegment) checkLength() error {
	dir := s.file.in
	info, err := dir.fs.Stat(dir.join(fileName(s.file.Base, TimeIndex, InUse)))
	if err != nil {
		return nil // a restore does not need it
	}
	if entry, found, _ := indexFloor(new(newFile(dir, info)), func(TimeEntry) bool { return false }); found && entry.Timestamp > 0 && entry.Offset >= s.end {
		return damaged(s.file.Path(), s.size, record.Truncated, "it ends before offset %d, which its time index names", entry.Offset)
	}
	return nil
}

func (l *RemovedLog) batches(ctx context.Context, from, to record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		for _, s := range l.parts {
			if s.end <= from {
				continue
			}
			for batch, err := range s.file.batches(0, s.size, Checked) {
				if err := cmp.Or(err, ctx.Err()); err != nil {
					yield(nil, asBackupDamage(err))
					return
				}
				if batch.BaseOffset >= to || batch.LastOffset >= from && !yield(batch, nil) {
					return
				}
			}
		}
	}
}

// checkPlace checks the offsets of a batch, which no CRC covers.
func checkPlace(path string, batch *record.Batch, base, next record.Offset) error {
	if batch.BaseOffset < next || batch.LastOffset < batch.BaseOffset || !index.Fits(base, batch.LastOffset) {
		return damaged(path, batch.Position, record.BadHeader, "offset %d is out of place after %d", batch.BaseOffset, next-1)
	}
	return nil
}
