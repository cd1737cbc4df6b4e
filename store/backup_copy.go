package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/internal/vfs"
	"kdir/store/manifest"
	"kdir/store/record"
)

// CopySource is a log for a backup to take.
type CopySource struct {
	*Log
	// Name is the topic's, which the name of a -delete directory may have cut short.
	Name string
	// Start is the first offset to keep, and Watermark the one below which records are committed.
	Start, Watermark record.Offset
	Config           LogConfig
	Progress         func(bytes int64)
}

// Copied is a partition as a backup will hold it after Commit.
type Copied struct {
	manifest.Partition
	// NewBytes were read in this run. SharedBytes of them were linked, and take no space.
	NewBytes, SharedBytes int64
}

// logCopy is the copying of one log.
type logCopy struct {
	CopySource
	target  *BackupTarget
	dir     string
	earlier *manifest.Partition // nil in a first backup
	sizes   map[string]int64    // of the files that are in dir
	cut     record.Offset
	// producers is the state after the last segment that was copied, or nil if that one was kept.
	producers *producer.State
	result    Copied
}

// Copy stages a log up to its last stable offset. It reads only what the backup
// lacks. Different logs may be copied concurrently.
func (t *BackupTarget) Copy(ctx context.Context, source CopySource) (Copied, error) {
	tp := TopicPartition{source.Name, source.TopicPartition.Partition}
	c := &logCopy{CopySource: source, target: t, dir: t.join(tp.String()), earlier: t.Manifest.Topic(tp.Topic).Partition(tp.Partition), sizes: map[string]int64{}}
	c.result.Number = tp.Partition
	t.unfinished.Store(tp, true)
	entries, err := t.fs.List(c.dir)
	if err != nil && !isMissing(err) {
		return Copied{}, err
	}
	for _, entry := range entries {
		c.sizes[entry.Name] = entry.Size
		// It is from an attempt that ended when the broker changed the log.
		if t.lock != nil && isStaged(entry.Name) {
			if err := t.fs.Remove(filepath.Join(c.dir, entry.Name)); err != nil {
				return Copied{}, err
			}
		}
	}
	if err := c.findCut(); err != nil {
		return Copied{}, err
	}
	if c.earlier != nil && c.cut < c.earlier.End {
		return Copied{Partition: *c.earlier}, nil // only the high watermark is behind
	}
	if t.lock != nil && isMissing(err) {
		if err := t.fs.Mkdir(c.dir, t.dirModel); err != nil {
			return Copied{}, err
		}
	}
	if err := c.copySegments(ctx); err != nil {
		return Copied{}, err
	}
	c.result.Start = min(c.Start, c.result.End)
	if t.lock == nil {
		return c.result, nil
	}
	if err := c.finish(); err != nil {
		return Copied{}, err
	}
	t.unfinished.Delete(tp)
	return c.result, nil
}

// findCut finds the last stable offset. Within the active segment it goes on from the earlier backup.
func (c *logCopy) findCut() error {
	end, err := c.EndOffset()
	if err != nil {
		return err
	}
	if c.earlier != nil && end < c.earlier.End {
		return fmt.Errorf("the backup reaches offset %d, but this log only %d, so the backup stays as it is; if the log has permanently lost records, use another directory", c.earlier.End, end)
	}
	var state *producer.State
	if tail := c.resume(c.Active()); tail == nil {
		state, err = c.producersAt(end)
	} else {
		state, err = tail.producers, c.replay(tail.producers, record.Position(tail.size))
	}
	if err == nil {
		c.cut = max(c.Start, state.LastStable(min(c.Watermark, end)))
	}
	return err
}

func (c *logCopy) replay(state *producer.State, from record.Position) error {
	for batch, err := range c.Active().Batches(from, HeadersOnly) {
		if err == nil {
			_, err = state.Apply(batch)
		}
		if err != nil {
			return InFile(c.Active().Log.Path(), err)
		}
	}
	return nil
}

// kept returns what the earlier backup has of a segment, if that is still there and still true.
func (c *logCopy) kept(s *Segment) (copied manifest.Segment, isTail, found bool) {
	if c.earlier == nil || s == nil {
		return copied, false, false
	}
	at, listed := slices.BinarySearchFunc(c.earlier.Segments, s.Base, func(e manifest.Segment, base record.Offset) int { return int(e.Base - base) })
	if !listed {
		return copied, false, false
	}
	copied = c.earlier.Segments[at]
	lost := slices.ContainsFunc(copied.Files(), func(f manifest.File) bool { return !c.has(f) })
	return copied, at == len(c.earlier.Segments)-1, !lost && s.beginsWith(copied)
}

func (c *logCopy) has(f manifest.File) bool {
	size, exists := c.sizes[f.Name]
	return exists && size == f.Size
}

// resume returns the last segment of the earlier backup, ready to grow, or nil if s is not that.
func (c *logCopy) resume(s *Segment) *transcript {
	copied, isTail, found := c.kept(s)
	if !found || !isTail {
		return nil
	}
	content := map[FileKind][]byte{}
	for _, f := range slices.Concat(copied.Indexes, c.earlier.Files) {
		data, err := c.readFile(filepath.Join(c.dir, f.Name), maxStateBytes)
		if err != nil || crc32.ChecksumIEEE(data) != f.CRC {
			return nil
		}
		_, kind, _ := parseFileName(f.Name)
		content[kind] = data
	}
	entries, err := producer.ParseSnapshot(content[ProducerSnapshot])
	if err != nil {
		return nil
	}
	t := newTranscript(s.Base, c.Config, producer.NewState(entries), c.Progress)
	t.end, t.size, t.started, t.crc, t.last = c.earlier.End, copied.Log.Size, copied.Log.Size, copied.Log.CRC, copied.Last.Position
	t.producers.Resume(t.end, c.Start)
	offsets, indexed := content[OffsetIndex], record.Position(0)
	if len(offsets) >= OffsetEntrySize {
		indexed = record.Position(binary.BigEndian.Uint32(offsets[len(offsets)-4:]))
	}
	t.indexes = index.Resume(s.Base, c.Config.IndexIntervalBytes, indexed, offsets, content[TimeIndex], content[TransactionIndex])
	return t
}

func (c *logCopy) copySegments(ctx context.Context) error {
	if c.cut == c.Start {
		// No record is left, and an empty segment keeps the offset.
		c.producers = producer.NewState(nil)
		return c.copySegment(ctx, &Segment{Base: c.Start})
	}
	for _, s := range c.Segments[c.segmentAt(c.Start) : c.segmentAt(c.cut)+1] {
		if err := ctx.Err(); err != nil {
			return err
		}
		if copied, isTail, found := c.kept(s); found && !isTail && c.isWhole(s) && s.Size == copied.Log.Size {
			c.result.Segments, c.producers = append(c.result.Segments, copied), nil
		} else if err := c.copySegment(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// isWhole tells whether a segment is closed, and lies below the cut.
func (c *logCopy) isWhole(s *Segment) bool { return s.next != nil && s.next.Base <= c.cut }

func (c *logCopy) copySegment(ctx context.Context, s *Segment) (err error) {
	name, t := fileName(s.Base, LogFile, InUse), c.resume(s)
	path := filepath.Join(c.dir, name)
	if c.target.lock == nil {
		c.rehearse(s, t)
		return nil
	}
	if t != nil {
		t.file, err = c.fs.Update(path)
	} else {
		path = stagedName(path, c.target.Manifest.Generation+1)
		t, err = c.begin(s, path)
	}
	if err != nil {
		return err
	}
	before := t.size
	if err := t.finish(c.transcribe(ctx, s, t)); err != nil {
		return err
	}
	if t.file == nil {
		c.result.SharedBytes += t.size
	}
	copied := manifest.Segment{Base: s.Base, Log: manifest.File{Name: name, Size: t.size, CRC: t.crc}}
	if t.size > 0 {
		copied.Modified = record.TimestampOf(s.Log.ModTime())
		if copied.Last, err = s.Log.markAt(t.last); err != nil {
			return err
		}
	}
	// The time is the age of records that have no timestamps.
	if t.size > before {
		if err := c.fs.SetModTime(path, s.Log.ModTime()); err != nil {
			return err
		}
	}
	for _, f := range t.indexFiles() {
		file, err := c.put(fileName(s.Base, f.kind, InUse), f.content)
		if err != nil {
			return err
		}
		copied.Indexes = append(copied.Indexes, file)
	}
	c.result.Segments, c.result.End, c.producers = append(c.result.Segments, copied), t.end, t.producers
	c.result.NewBytes += t.size - before
	return nil
}

// rehearse counts a segment without reading it, so the last one may be a little too large.
func (c *logCopy) rehearse(s *Segment, resumed *transcript) {
	c.result.Segments = append(c.result.Segments, manifest.Segment{Base: s.Base, Log: manifest.File{Size: s.Size}})
	c.result.End = c.cut
	c.result.NewBytes += s.Size
	if resumed != nil {
		c.result.NewBytes -= resumed.size
	}
}

// begin starts a segment's copy at path.
func (c *logCopy) begin(s *Segment, path string) (_ *transcript, err error) {
	if c.producers == nil {
		if c.producers, err = c.producersAt(s.Base); err != nil {
			return nil, err
		}
		c.producers.Resume(s.Base, c.Start)
	}
	t := newTranscript(s.Base, c.Config, c.producers, c.Progress)
	canShare := c.isWhole(s) && s.Size > 0 && s.Size == s.Log.Size()
	// A broker may truncate a closed segment in place, so only a disowned one can be hard-linked.
	if canShare && c.Role != Current && !s.Log.info.Link && vfs.HardLink(c.fs, s.Log.Path(), path) {
		return t, c.fs.SyncDir(path) // which syncs a file too, without opening it for writing
	}
	if t.file, err = c.fs.Create(path, c.target.fileModel); err != nil || !canShare || !reflink(s.Log, t.file) {
		return t, err
	}
	err = errors.Join(t.file.Sync(), t.file.Close())
	t.file = nil
	return t, err
}

func reflink(from *File, to vfs.Writer) bool {
	source, err := from.open()
	if err != nil {
		return false // the copy reports it
	}
	defer func() { _ = source.Close() }()
	return vfs.Reflink(source, to)
}

func (c *logCopy) transcribe(ctx context.Context, s *Segment, t *transcript) error {
	if s.Size == t.size {
		return nil
	}
	for batch, err := range s.Batches(record.Position(t.size), Checked) {
		if err != nil || batch.LastOffset >= c.cut && !c.isWhole(s) {
			return err
		}
		if err := t.add(ctx, s.Log.Path(), batch); err != nil {
			return err
		}
	}
	return nil
}

// put stages a small file, unless the backup has it already.
func (c *logCopy) put(name string, content []byte) (manifest.File, error) {
	file, path := manifest.File{Name: name, Size: int64(len(content)), CRC: crc32.ChecksumIEEE(content)}, filepath.Join(c.dir, name)
	if c.has(file) {
		if old, err := c.readFile(path, maxStateBytes); err == nil && bytes.Equal(old, content) {
			return file, nil
		}
	}
	return file, c.writeFile(stagedName(path, c.target.Manifest.Generation+1), c.target.fileModel, bytes.NewReader(content))
}

// finish notes how the transactions that cross the end have ended, and stages the files that belong to no segment.
func (c *logCopy) finish() error {
	end := c.result.End
	committed, err := c.endings(c.producers, end)
	if err != nil {
		return err
	}
	for _, p := range inTransaction(c.producers) {
		if committed[p.ID] {
			c.result.Committed = append(c.result.Committed, p.ID)
		}
	}
	id, idErr := c.TopicID()
	epochs, err := c.LeaderEpochs()
	if err := errors.Join(idErr, err); err != nil {
		return err
	}
	put := func(name string, content []byte) error {
		file, err := c.put(name, content)
		c.result.Files = append(c.result.Files, file)
		return err
	}
	if !id.IsZero() {
		err = put(partitionMetadataName, partitionMetadata(id))
	}
	return errors.Join(err,
		put(leaderEpochsName, checkpoint.EncodeEpochs(epochsWithin(epochs, c.result.Start, end))),
		put(fileName(end, ProducerSnapshot, InUse), c.producers.Snapshot()),
		c.fs.SyncDir(c.dir))
}
