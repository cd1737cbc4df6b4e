package storetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/kraft"
	"kdir/store/record"
)

const defaultIndexInterval = 4096

// Log writes one partition for Topic.Fill.
type Log struct {
	Partition int32
	// End is the next offset. Raising it leaves a gap, as compaction does.
	End record.Offset
	// Start, if set, is checkpointed as the log start.
	Start record.Offset
	// Epoch is the leader epoch of the next batch. It may be raised.
	Epoch int32
	// Size is the bytes in the active segment.
	Size int64

	t         testing.TB
	dir       string
	base      record.Offset
	file      *os.File
	builder   *record.Builder
	indexes   *index.Builder
	producers *producer.State
	sequences map[int64]int32
	epochs    []checkpoint.Epoch
}

// Batch describes a batch. Append fills in the offsets and sequences.
type Batch struct {
	Records       []record.Record
	Codec         record.Codec
	Producer      int64 // 0 for none
	Transactional bool
}

// Record returns a record. An empty key or value is null.
func Record(at record.Timestamp, key, value string) record.Record {
	bytes := func(s string) []byte {
		if s == "" {
			return nil
		}
		return []byte(s)
	}
	return record.Record{Timestamp: at, Key: bytes(key), Value: bytes(value)}
}

func newLog(t testing.TB, dir string, id kraft.UUID, epoch int32) *Log {
	t.Helper()
	Must(t, os.MkdirAll(dir, 0o755))
	write(t, filepath.Join(dir, "partition.metadata"), []byte("version: 0\ntopic_id: "+id.String()))
	l := &Log{
		Epoch: epoch, t: t, dir: dir, builder: record.NewBuilder(),
		producers: producer.NewState(nil), sequences: map[int64]int32{}, epochs: []checkpoint.Epoch{{Epoch: epoch}},
	}
	l.openSegment()
	return l
}

// Add appends the records as one plain batch.
func (l *Log) Add(records ...record.Record) { l.Append(Batch{Records: records}) }

// Append appends a batch.
func (l *Log) Append(b Batch) {
	template := record.Template(l.End, l.Epoch)
	template.Codec, template.Transactional = b.Codec, b.Transactional
	if b.Producer != 0 {
		template.ProducerID, template.ProducerEpoch, template.BaseSequence = b.Producer, 0, l.sequences[b.Producer]
		l.sequences[b.Producer] += int32(len(b.Records))
	}
	l.write(template, b.Records)
}

// EndTransaction appends a producer's commit or abort marker.
func (l *Log) EndTransaction(producerID int64, at record.Timestamp, commit bool) {
	template := record.Template(l.End, l.Epoch)
	template.ProducerID, template.ProducerEpoch, template.Transactional, template.Control = producerID, 0, true, true
	l.write(template, []record.Record{record.MarkerRecord(l.End, at, record.Marker{Commit: commit})})
}

func (l *Log) write(template record.Batch, records []record.Record) {
	l.builder.Reset(template)
	for i, r := range records {
		r.Offset = l.End + record.Offset(i)
		l.builder.Add(r)
	}
	batch, err := l.builder.Finish()
	Must(l.t, err)
	_, err = l.file.Write(batch.Raw)
	Must(l.t, err)
	l.indexes.Add(&batch, record.Position(l.Size))
	abort, err := l.producers.Apply(&batch)
	Must(l.t, err)
	if abort != nil {
		l.indexes.AddAbort(*abort)
	}
	if l.epochs[len(l.epochs)-1].Epoch < l.Epoch {
		l.epochs = append(l.epochs, checkpoint.Epoch{Epoch: l.Epoch, Start: l.End})
	}
	l.End, l.Size = batch.LastOffset+1, l.Size+batch.Size
}

// Roll begins a new segment.
func (l *Log) Roll() {
	l.closeSegment()
	l.openSegment()
}

func (l *Log) path(base record.Offset, extension string) string {
	return filepath.Join(l.dir, fmt.Sprintf("%020d%s", base, extension))
}

func (l *Log) openSegment() {
	var err error
	l.base, l.Size, l.indexes = l.End, 0, index.NewBuilder(l.End, defaultIndexInterval)
	l.file, err = os.Create(l.path(l.base, ".log"))
	Must(l.t, err)
}

func (l *Log) closeSegment() {
	Must(l.t, l.file.Close())
	l.indexes.Seal()
	write(l.t, l.path(l.base, ".index"), l.indexes.Offsets)
	write(l.t, l.path(l.base, ".timeindex"), l.indexes.Times)
	if len(l.indexes.Aborts) > 0 {
		write(l.t, l.path(l.base, ".txnindex"), l.indexes.Aborts)
	}
	if l.End > 0 {
		write(l.t, l.path(l.End, ".snapshot"), l.producers.Snapshot())
	}
}

func (l *Log) close() {
	l.closeSegment()
	write(l.t, filepath.Join(l.dir, "leader-epoch-checkpoint"), checkpoint.EncodeEpochs(l.epochs))
}
