package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"regexp"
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

	// logs are sorted by base offset. They include the displaced ones.
	logs []*File
}

// displacedLog matches a segment that keepEarlierBackup has renamed, since a later run saved one of the same name.
var displacedLog = regexp.MustCompile(`^(\d+\.log)\.~\d+~$`)

func isDisplaced(f *File) bool { return displacedLog.MatchString(f.Name()) }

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
		f := newFile(dir, entry)
		f.Base, f.Kind, f.Stage = parseFileName(displacedLog.ReplaceAllString(f.Name(), "$1"))
		switch {
		case f.Kind == ProducerSnapshot:
			// Segments are saved without one, so this directory is from a backup with a manifest, or from a node.
			return errNoManifest(filepath.Dir(dir.Path))
		case f.Kind == LogFile && f.Stage == InUse && f.Base != noBase:
			p.logs = append(p.logs, &f)
		}
	}
	if len(p.logs) == 0 {
		return nil
	}
	slices.SortStableFunc(p.logs, func(x, y *File) int { return cmp.Compare(x.Base, y.Base) })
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
	// LeftOut are the paths of displaced segments that are damaged, or have other records than the later ones.
	LeftOut []string

	parts []removedSegment
}

// removedSegment is the batches of a saved segment between two positions.
type removedSegment struct {
	file     *File
	from, to record.Position
	// end is the offset after those batches.
	end record.Offset
}

// Scan finds every record that any of the partition's saved segments holds. Where segments do not
// overlap it reads only the batches' headers, and the checksums are checked when the log's Batches are read.
func (p *RemovedPartition) Scan(ctx context.Context) (*RemovedLog, error) {
	l := &RemovedLog{OldestTime: record.NoTimestamp}
	var segments []removedSegment
	for _, f := range p.logs {
		s, err := measureSaved(ctx, f, f.Base == p.logs[len(p.logs)-1].Base)
		switch {
		case err == nil:
			segments = append(segments, s)
		case IsDamage(err) && isDisplaced(f): // a repair saves the damaged segment that it replaces
			l.LeftOut = append(l.LeftOut, f.Path())
		default:
			return nil, asBackupDamage(err)
		}
	}
	var err error
	if l.parts, err = mergeSegments(ctx, segments); errors.Is(err, errOtherRecords) {
		segments = l.leaveOutDisplaced(segments)
		l.parts, err = mergeSegments(ctx, segments)
	}
	if err == nil && len(segments) == 0 {
		err = fmt.Errorf("%s holds no segment that can be restored", p.Path)
	}
	if err == nil {
		l.setBounds(segments)
		err = l.scanParts(ctx)
	}
	if err != nil {
		return nil, asBackupDamage(err)
	}
	return l, nil
}

func (l *RemovedLog) leaveOutDisplaced(segments []removedSegment) (kept []removedSegment) {
	for _, s := range segments {
		if isDisplaced(s.file) {
			l.LeftOut = append(l.LeftOut, s.file.Path())
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}

// measureSaved finds where a segment's batches end. Only one that was active may end in preallocated zeros.
func measureSaved(ctx context.Context, f *File, isLast bool) (removedSegment, error) {
	s, mode := removedSegment{file: f, to: record.Position(f.Size()), end: f.Base}, HeadersOnly
	if isDisplaced(f) {
		mode = Checked
	}
	for batch, err := range f.Batches(0, mode) {
		if damage, is := errors.AsType[*DamageError](err); is && (isLast || isDisplaced(f)) && damage.Damage == record.Zeros &&
			(&Segment{Base: f.Base, Size: f.Size(), Log: f}).noSoundBatchFollows(damage.Position, s.end-1) {
			s.to = damage.Position
			break
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return s, err
		}
		if err := checkPlace(f.Path(), batch, f.Base, s.end); err != nil {
			return s, err
		}
		s.end = batch.LastOffset + 1
	}
	return s, s.checkLength()
}

// setBounds notes where the log and each of its segments begin, and where it ends.
func (l *RemovedLog) setBounds(segments []removedSegment) {
	l.Start, l.End, l.StartUnknown, l.Batches = segments[0].file.Base, segments[0].file.Base, true, l.batches
	for _, s := range segments {
		if s.file.Base > l.End {
			l.Gaps++
		}
		l.End = max(l.End, s.end)
		saved := SavedSegment{s.file.Base, record.TimestampOf(s.file.ModTime())}
		if last := len(l.Segments) - 1; last >= 0 && l.Segments[last].Base == saved.Base {
			l.Segments[last].Modified = max(l.Segments[last].Modified, saved.Modified)
		} else {
			l.Segments = append(l.Segments, saved)
		}
	}
}

// scanParts follows the transactions, and measures the log and its first segment with records.
func (l *RemovedLog) scanParts(ctx context.Context) error {
	producers := producer.NewState(nil)
	producers.Resume(l.Start, l.Start)
	oldest, later := l.Segments[0], l.Segments[1:]
	for _, s := range l.parts {
		for batch, err := range s.file.batches(s.from, s.to, HeadersOnly) {
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			if _, err := producers.Apply(batch); err != nil {
				return InFile(s.file.Path(), err)
			}
			for l.Bytes == 0 && len(later) > 0 && later[0].Base <= batch.LastOffset {
				oldest, later = later[0], later[1:]
			}
			if l.Bytes += batch.Size; len(later) == 0 || batch.LastOffset < later[0].Base {
				l.OldestTime, l.OldestBytes = max(l.OldestTime, batch.WrittenAt()), l.Bytes
			}
		}
	}
	if l.Bytes > 0 && l.OldestTime <= 0 {
		l.OldestTime = oldest.Modified
	}
	l.OpenTransactions = len(inTransaction(producers))
	return nil
}

// checkLength notices, by its time index, a segment that was cut between two batches.
func (s removedSegment) checkLength() error {
	dir := s.file.in
	_, suffix, _ := strings.Cut(s.file.Name(), string(LogFile)) // a displaced segment's indexes have its suffix
	info, err := dir.fs.Stat(dir.join(fileName(s.file.Base, TimeIndex, InUse) + suffix))
	if err != nil {
		return nil // a restore does not need it
	}
	timeIndex := &File{Base: s.file.Base, Kind: TimeIndex, in: dir, info: info}
	if entry, found, _ := indexFloor(timeIndex, func(TimeEntry) bool { return false }); found && entry.Timestamp > 0 &&
		entry.Offset >= s.end {
		return damaged(s.file.Path(), s.to, record.Truncated, "it ends before offset %d, which its time index names",
			entry.Offset)
	}
	return nil
}

func (l *RemovedLog) batches(ctx context.Context, from, to record.Offset) iter.Seq2[*record.Batch, error] {
	return func(yield func(*record.Batch, error) bool) {
		for _, s := range l.parts {
			if s.end <= from {
				continue
			}
			for batch, err := range s.file.batches(s.from, s.to, Checked) {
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
