package store

import (
	"cmp"
	"slices"
	"sort"

	"kdir/store/record"
)

// Log is a listing of a partition's files. It caches what it reads, so one goroutine uses it at a time.
type Log struct {
	*Partition
	// Segments are oldest first. The last is the active one. There may be none.
	Segments []*Segment
	// Files is everything in the directory, by name.
	Files []*File
	// Debris is what a starting broker would delete: .deleted and .cleaned
	// files, segments that a swap replaces, and indexes without a log.
	Debris []*File

	snapshots  []*File // of producers, oldest first
	swaps      []*File // complete, and still to be renamed
	recovery   *Recovery
	epochStart *record.Offset // see listedStart
}

// Log lists the partition's files again, unless the node keeps its reads.
func (p *Partition) Log() (*Log, error) {
	return readOnce(p, cachedLogs, func() (*Log, error) { return Reread(p.list) })
}

func (p *Partition) list() (*Log, error) {
	entries, err := p.listFiles()
	if err != nil {
		return nil, err
	}
	l := &Log{Partition: p, Files: make([]*File, len(entries))}
	files := make([]File, len(entries))
	for i, entry := range entries {
		files[i] = newFile(p, entry)
		l.Files[i] = &files[i]
	}
	current, err := l.settleSwaps()
	if err != nil {
		return nil, err
	}
	l.assemble(current)
	if active := l.Active(); active != nil && p.State() != Stopped {
		// Preallocated zeros and a half-written batch are not part of the log.
		// Damage is reported by the call that needs those bytes.
		_, _ = active.tail()
	}
	return l, nil
}

// assemble groups the files that are part of the log into segments.
func (l *Log) assemble(files []*File) {
	slices.SortStableFunc(files, func(a, b *File) int { return cmp.Compare(a.Base, b.Base) })
	for _, f := range files {
		if f.Kind == LogFile {
			segment := &Segment{Base: f.Base, Size: f.Size(), Log: f}
			if previous := l.Active(); previous != nil {
				previous.next = segment
			}
			l.Segments = append(l.Segments, segment)
		}
	}
	for _, f := range files {
		switch i := l.segmentAt(f.Base); {
		case f.Kind == ProducerSnapshot:
			l.snapshots = append(l.snapshots, f)
		case f.Kind == LogFile, f.Kind == MetadataSnapshot:
		case i < len(l.Segments) && l.Segments[i].Base == f.Base:
			l.Segments[i].attach(f)
		default:
			l.Debris = append(l.Debris, f)
		}
	}
}

// segmentAt returns the number of the segment that would hold offset, or 0 for an offset before all.
func (l *Log) segmentAt(offset record.Offset) int {
	return max(sort.Search(len(l.Segments), func(i int) bool { return l.Segments[i].Base > offset })-1, 0)
}

// Active returns the last segment, or nil if there is none.
func (l *Log) Active() *Segment {
	if len(l.Segments) == 0 {
		return nil
	}
	return l.Segments[len(l.Segments)-1]
}

// Size returns the bytes of all batches: Kafka's own measure of a partition.
func (l *Log) Size() int64 {
	var size int64
	for _, s := range l.Segments {
		size += s.Size
	}
	return size
}

// DiskBytes returns the space that the directory and everything in it take.
func (l *Log) DiskBytes() int64 { return l.info.DiskBytes + DiskBytes(l.Files) }

// DiskBytes returns the space that removing files frees.
func DiskBytes(files []*File) int64 {
	var bytes int64
	for _, f := range files {
		bytes += f.DiskBytes()
	}
	return bytes
}

// Snapshots returns the producer snapshots, oldest first.
func (l *Log) Snapshots() []*File { return l.snapshots }

// LocalStartOffset returns the first offset that can be read from this directory.
// It is the StartOffset of every log but a tiered one.
func (l *Log) LocalStartOffset() (record.Offset, error) {
	start, _, err := l.listedStart()
	if len(l.Segments) > 0 {
		start = max(start, l.Segments[0].Base)
	}
	return start, err
}

// EndOffset returns the next offset to be written.
func (l *Log) EndOffset() (record.Offset, error) {
	start, err := l.LocalStartOffset()
	if err != nil || len(l.Segments) == 0 {
		return start, err
	}
	end, err := l.Active().EndOffset()
	return max(start, end), err
}

// HighWatermark returns the offset below which records are committed. On a
// standalone node that is the log end; elsewhere it is the checkpoint, which may lag.
func (l *Log) HighWatermark() (record.Offset, error) {
	end, err := l.EndOffset()
	if err != nil || l.Dir == nil || l.Dir.node.Standalone() {
		return end, err
	}
	start, _ := l.LocalStartOffset() // EndOffset has read it
	watermark, _, err := l.Checkpoint(HighWatermarks)
	return min(max(watermark, start), end), err
}

// IsSetBack reports whether records above a result of HighWatermark may have been acknowledged long ago. That is
// so if it is at the log's start, as when the checkpoint was lost, or below where the latest leader took over.
func (l *Log) IsSetBack(watermark record.Offset) bool {
	start, _ := l.LocalStartOffset() // HighWatermark has read both
	end, _ := l.EndOffset()
	epochs, _ := l.LeaderEpochs() // without them, only the start tells
	return watermark < end && (watermark <= start || len(epochs) > 0 && watermark < epochs[len(epochs)-1].Start)
}
