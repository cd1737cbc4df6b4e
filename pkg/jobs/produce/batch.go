package produce

import (
	"kdir/store/record"
)

const (
	// DefaultBatchBytes is the batch.size of Kafka's producer.
	DefaultBatchBytes = 16 << 10
	// openBatchBytes bounds the unfinished batches of all partitions together.
	openBatchBytes = 16 << 20
)

// Batching is what a producer chooses.
type Batching struct {
	// Codec gives way to the topic's compression.type.
	Codec record.Codec
	// Bytes is the most in one batch before compression, unless it is a single record.
	Bytes int64
}

// batcher gathers each partition's records into batches that the topic takes.
type batcher struct {
	rules    *Rules
	template record.Batch
	limit    int
	// span ends a batch by time, so that old records fall into segments much as
	// they would have, had they been produced one by one.
	span   record.Timestamp
	shared *record.Builder
	open   []openBatch
	emit   func(partition int32, batch *record.Batch) error
	// largest is the size of the largest batch so far, before compression.
	largest int
}

type openBatch struct {
	*record.Builder
	first record.Timestamp
}

func newBatcher(topic *topic, batching Batching, now record.Timestamp, emit func(int32, *record.Batch) error) *batcher {
	rules := &topic.rules
	b := &batcher{
		rules: rules, template: record.Template(0, 0), span: record.Timestamp(rules.Log.SegmentMillis / 10),
		shared: record.NewBuilder(), open: make([]openBatch, topic.partitions), emit: emit,
	}
	b.shared.SetLevels(rules.levels)
	b.template.Codec = batching.Codec
	if rules.codec != nil {
		b.template.Codec = *rules.codec
	}
	if rules.logAppendTime {
		b.template.LogAppendTime, b.template.MaxTimestamp = true, now
	}
	room := rules.batchRoom() - producerSlack
	if b.template.Codec != record.None {
		room = min(room-room/64-64, rules.maxRecordBytes) // a codec makes random bytes a little longer
	}
	b.limit = int(min(batching.Bytes, room, openBatchBytes/int64(topic.partitions)))
	return b
}

// add fails on size only for a record that is alone in its batch, so the error is that record's.
func (b *batcher) add(e *entry) error {
	open := &b.open[e.partition]
	if open.Builder == nil {
		open.Builder = b.shared.Sibling()
		open.Reset(b.template)
	}
	e.Offset = record.Offset(open.Len())
	if open.Len() > 0 && (open.SizeWith(e.Record) > b.limit || !b.template.LogAppendTime && e.Timestamp-open.first > b.span) {
		if err := b.flush(e.partition); err != nil {
			return err
		}
		e.Offset = 0
	}
	if open.Len() == 0 {
		open.first = e.Timestamp
	}
	if open.Add(e.Record); open.Size() <= b.limit {
		return nil
	}
	err := b.flush(e.partition)
	open.Builder = nil // so that no partition keeps the room for a large record
	return err
}

func (b *batcher) flush(partition int32) error {
	open := b.open[partition]
	b.largest = max(b.largest, open.Size())
	batch, err := open.Finish()
	if err == nil {
		err = b.rules.checkSize(&batch, open.Size())
	}
	if err == nil {
		err = b.emit(partition, &batch)
	}
	open.Reset(b.template)
	return err
}

func (b *batcher) flushAll() error {
	for partition, open := range b.open {
		if open.Builder == nil || open.Len() == 0 {
			continue
		}
		if err := b.flush(int32(partition)); err != nil {
			return err
		}
	}
	return nil
}
