package store

import (
	"errors"
	"fmt"
	"io"

	"kdir/store/internal/index"
	"kdir/store/record"
)

// AppendConfig is what an append needs to know of a topic's configs.
type AppendConfig struct {
	LogConfig
	SegmentBytes      int64
	SegmentIndexBytes int64
	// SegmentMillis is segment.ms, or max.compaction.lag.ms if that applies and is less.
	SegmentMillis int64
}

// Appender adds batches to the end of one log, and rolls as the broker does.
type Appender struct {
	config AppendConfig
	epoch  int32
	end    record.Offset
	active *openSegment // nil in a log without segments
	opened []record.Offset
	files  *appendFiles // nil in a rehearsal
}

// RehearseAppend returns an Appender that writes nothing, for a dry run.
func (l *Log) RehearseAppend(config AppendConfig) (*Appender, error) {
	epoch, err := l.leaderEpoch()
	if err != nil {
		return nil, err
	}
	a := &Appender{config: config, epoch: epoch}
	a.end, err = l.EndOffset()
	if err != nil || l.Active() == nil {
		return a, err
	}
	a.active, err = l.Active().resume(config.IndexIntervalBytes)
	return a, err
}

// leaderEpoch is the newest that the metadata or the log has seen.
func (l *Log) leaderEpoch() (epoch int32, err error) {
	epochs, err := l.LeaderEpochs()
	if len(epochs) > 0 {
		epoch = epochs[len(epochs)-1].Epoch
	}
	if err != nil || l.Dir == nil {
		return epoch, err
	}
	metadata, err := l.Dir.node.Metadata()
	if err != nil {
		return 0, err
	}
	if partition := metadata.Partition(l.TopicPartition); partition != nil {
		epoch = max(epoch, partition.LeaderEpoch)
	}
	return epoch, nil
}

func (s *Segment) resume(interval int64) (*openSegment, error) {
	first, err := s.FirstBatch()
	if err != nil {
		return nil, err
	}
	offsets, last, offsetsErr := encodedEntries[OffsetEntry](s.OffsetIndex, index.OffsetEntrySize)
	times, _, timesErr := encodedEntries[TimeEntry](s.TimeIndex, index.TimeEntrySize)
	aborts, _, abortsErr := encodedEntries[Abort](s.TransactionIndex, index.AbortSize)
	// Counting from the last entry, not from the end, lets many small appends add an entry too.
	indexes := index.Resume(s.Base, interval, last.Position, offsets, times, aborts)
	open := &openSegment{base: s.Base, size: s.Size, first: record.NoTimestamp, indexes: indexes}
	if first != nil {
		open.first = first.MaxTimestamp
	}
	return open, errors.Join(offsetsErr, timesErr, abortsErr)
}

// encodedEntries returns an index without its padding, and its last entry.
func encodedEntries[E index.Entry](f *File, entrySize int) (data []byte, last E, err error) {
	count := 0
	for entry, err := range indexEntries[E](f) {
		if err != nil {
			return nil, last, err
		}
		count, last = count+1, entry
	}
	if count == 0 {
		return nil, last, nil
	}
	file, err := f.in.fs.Open(f.Path())
	if err != nil {
		return nil, last, err
	}
	defer func() { _ = file.Close() }()
	data = make([]byte, count*entrySize)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, int64(len(data))), data)
	return data, last, err
}

// End returns the offset that the next record gets.
func (a *Appender) End() record.Offset { return a.end }

// Opened returns the base offsets of the segments that the Appender has begun.
func (a *Appender) Opened() []record.Offset { return a.opened }

// Add moves a batch from record.Builder to the log end, stamps it with the
// partition's leader epoch, and writes it. The batch must have no producer id.
func (a *Appender) Add(batch *record.Batch) error {
	if batch.ProducerID != record.NoProducer || batch.Count == 0 {
		return errors.New("only a batch with records and without a producer id can be appended")
	}
	if batch.Size > a.config.SegmentBytes {
		return fmt.Errorf("a batch of %d bytes does not fit a segment of %d (segment.bytes)", batch.Size, a.config.SegmentBytes)
	}
	batch.Place(a.end, a.epoch)
	if a.mustRoll(batch) {
		if err := a.roll(); err != nil {
			return err
		}
	}
	if a.files != nil {
		if err := a.files.write(a.active, batch); err != nil {
			return err
		}
	}
	a.active.add(batch)
	a.end = batch.LastOffset + 1
	return nil
}

// mustRoll is Kafka's LogSegment.shouldRoll, without the jitter.
func (a *Appender) mustRoll(next *record.Batch) bool {
	s := a.active
	return s == nil || s.size > 0 && (s.size+next.Size > a.config.SegmentBytes ||
		s.first >= 0 && int64(next.MaxTimestamp-s.first) > a.config.SegmentMillis ||
		s.indexes.Full(a.config.SegmentIndexBytes) ||
		!index.Fits(s.base, next.LastOffset))
}

func (a *Appender) roll() error {
	closing := a.active
	a.active = &openSegment{base: a.end, indexes: index.NewBuilder(a.end, a.config.IndexIntervalBytes)}
	a.opened = append(a.opened, a.end)
	if a.files == nil {
		return nil
	}
	if closing != nil {
		if err := a.files.seal(closing, a.end); err != nil {
			return err
		}
	}
	return a.files.create(a.end)
}
