package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"path/filepath"
	"slices"

	"kdir/store/internal/producer"
	"kdir/store/manifest"
	"kdir/store/record"
)

// SavedLog is a partition of a backup whose files have all been read.
type SavedLog struct {
	manifest.Partition
	// Gaps counts the places where offsets are missing between two loose segments.
	Gaps int
	// Oldest is the largest timestamp of the first segment with records, by which retention will judge it.
	Oldest record.Timestamp

	segments []savedSegment
	epochs   []LeaderEpoch
	open     []Producer // in a transaction at the end
}

type savedSegment struct {
	manifest.Segment
	file *File
	end  record.Offset
}

func (s savedSegment) batches(mode ScanMode) iter.Seq2[*record.Batch, error] {
	return s.file.batches(0, record.Position(s.Log.Size), mode)
}

// OpenTransactions counts the transactions that have no marker in the copy.
func (s *SavedLog) OpenTransactions() int { return len(s.open) }

// Check reads all of a partition's files, and fails unless they are as they were written.
func (b *Backup) Check(ctx context.Context, topic string, p manifest.Partition, progress func(bytes int64)) (*SavedLog, error) {
	tp := TopicPartition{topic, p.Number}
	c := &logCheck{
		Backup: b, saved: &SavedLog{Partition: p, Oldest: record.NoTimestamp}, producers: producer.NewState(nil), progress: progress,
		dir: &Partition{TopicPartition: tp, Path: cmp.Or(b.dirs[tp], filepath.Join(b.Path, tp.String())), disk: b.disk},
	}
	c.producers.Resume(p.Segments[0].Base, p.Start)
	small := slices.Clone(p.Files)
	for i, s := range p.Segments {
		if err := c.segment(ctx, s, i == len(p.Segments)-1); err != nil {
			return nil, refusal(err)
		}
		small = append(small, s.Indexes...)
	}
	for _, f := range small {
		if err := c.smallFile(f); err != nil {
			return nil, refusal(err)
		}
	}
	c.saved.End, c.saved.open = c.end, inTransaction(c.producers)
	return c.saved, nil
}

// refusal marks damage as the backup's, so that no repair of a log is suggested.
func refusal(err error) error {
	if damage, is := errors.AsType[*DamageError](err); is && damage.Damage != record.OverLimit || isMissing(err) {
		return BackupDamaged.errorf("the backup is not as it was written: %s", err.Error())
	}
	return err
}

// logCheck is the checking of one partition.
type logCheck struct {
	*Backup
	dir       *Partition
	saved     *SavedLog
	producers *producer.State
	end       record.Offset
	progress  func(int64)
}

func (c *logCheck) find(listed manifest.File) (*File, error) {
	info, err := c.fs.Stat(c.dir.join(stagedName(listed.Name, c.Generation)))
	if isMissing(err) {
		info, err = c.fs.Stat(c.dir.join(listed.Name))
	}
	return new(newFile(c.dir, info)), err
}

func wrongSize(f *File, listed manifest.File) error {
	return damaged(f.Path(), record.Position(min(f.Size(), listed.Size)), record.Truncated, "it has %d bytes, and the manifest says %d", f.Size(), listed.Size)
}

func wrongSum(f *File) error {
	return BackupDamaged.errorf("the backup is not as it was written: %s does not match its checksum", f.Path())
}

func (c *logCheck) smallFile(listed manifest.File) error {
	f, err := c.find(listed)
	if err != nil {
		return err
	}
	if f.Size() != listed.Size {
		return wrongSize(f, listed)
	}
	reader, err := f.open()
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(reader, 0, f.Size())); err != nil || sum.Sum32() == listed.CRC {
		return err
	}
	return wrongSum(f)
}

// hasGrown tells whether a later run has appended to a last segment: one that
// was interrupted, or one into a directory that shares the file by a hard link.
func (c *logCheck) hasGrown(f *File, listed manifest.Segment) bool {
	next, err := f.markAt(record.Position(listed.Log.Size))
	return f.Size() > listed.Log.Size && (c.exists(filepath.Join(c.Path, unfinishedName)) || err == nil && next.LastOffset >= c.saved.End)
}

func (c *logCheck) segment(ctx context.Context, listed manifest.Segment, isLast bool) (err error) {
	s := savedSegment{Segment: listed, end: listed.Base}
	if s.file, err = c.find(listed.Log); err != nil {
		return err
	}
	switch {
	case s.file.Size() != listed.Log.Size && (!isLast || !c.hasGrown(s.file, listed)):
		return wrongSize(s.file, listed.Log)
	case s.Base < c.end:
		return fmt.Errorf("%s overlaps the segment before it, as when two runs have saved to one directory; move one run's files away", s.file.Path())
	case c.Loose && s.Base > c.end && len(c.saved.segments) > 0:
		c.saved.Gaps++
	}
	sum, last, err := c.scan(ctx, &s, isLast)
	switch {
	case err != nil:
		return err
	case c.Loose:
		if s.Log.Size > 0 {
			s.Last, err = s.file.markAt(last)
		}
		s.Log.CRC, err = sum, cmp.Or(err, c.checkLength(s))
	case sum != listed.Log.CRC:
		err = wrongSum(s.file)
	}
	c.end, c.saved.segments = s.end, append(c.saved.segments, s)
	return err
}

// scan returns the checksum of a segment's file, and where its last batch is.
func (c *logCheck) scan(ctx context.Context, s *savedSegment, isLast bool) (sum uint32, last record.Position, _ error) {
	mode, largest := Unchecked, record.NoTimestamp // the file's checksum covers the batches
	if c.Loose {
		mode = Checked
	}
	for batch, err := range s.batches(mode) {
		if damage, is := errors.AsType[*DamageError](err); is && c.Loose && isLast && damage.Damage == record.Zeros &&
			(&Segment{Base: s.Base, Size: s.Log.Size, Log: s.file}).nothingFollows(damage.Position, s.end-1) {
			s.Log.Size = int64(damage.Position) // it was preallocated
			break
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return 0, 0, err
		}
		if err := checkPlace(s.file.Path(), batch, s.Base, s.end); err != nil {
			return 0, 0, err
		}
		if _, err := c.producers.Apply(batch); err != nil {
			return 0, 0, InFile(s.file.Path(), err)
		}
		sum, last = crc32.Update(sum, crc32.IEEETable, batch.Raw), batch.Position
		s.end, largest = batch.LastOffset+1, max(largest, batch.MaxTimestamp)
		c.saved.epochs = withEpoch(c.saved.epochs, batch.LeaderEpoch, batch.BaseOffset)
		c.progress(batch.Size)
	}
	if c.saved.Oldest < 0 && s.Log.Size > 0 {
		c.saved.Oldest = largest
		if largest <= 0 {
			c.saved.Oldest = s.Modified
		}
	}
	return sum, last, nil
}

// checkLength notices, by its time index, a loose segment that was cut between two batches.
func (c *logCheck) checkLength(s savedSegment) error {
	times, err := c.find(manifest.File{Name: fileName(s.Base, TimeIndex, InUse)})
	if err != nil {
		return nil // it is not needed
	}
	if entry, found, _ := indexFloor(times, func(TimeEntry) bool { return false }); found && entry.Timestamp > 0 && entry.Offset >= s.end {
		return damaged(s.file.Path(), record.Position(s.Log.Size), record.Truncated, "it ends before offset %d, which its time index names", entry.Offset)
	}
	return nil
}

func (d *Dir) isBackup() bool { return d.has(manifest.Name) && !d.has(metaPropertiesName) }

// backupError stands for ErrZooKeeper where a backup is read as a log dir: neither has a metadata log.
type backupError struct{}

func (backupError) Error() string {
	return "this is a backup, whose configs and commits are only in " + manifest.Name
}

func (backupError) Is(target error) bool { return target == ErrZooKeeper }
