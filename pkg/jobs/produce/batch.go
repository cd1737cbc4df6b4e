package produce

import (
	"cmp"
	"context"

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

func (b Batching) codecFor(t *topic) record.Codec { return *cmp.Or(t.rules.codec, &b.Codec) }

// records hands over a run of records, and stops at the first error.
type records func(take func(*entry) error) error

// batcher gathers each partition's records into batches that the topic takes. It leaves most of them to be compressed.
type batcher struct {
	// template is that of a finished batch, and plain the same without its codec.
	template, plain record.Batch
	limit           int
	// span ends a batch by time, so that old records fall into segments much as
	// they would have, had they been produced one by one.
	span record.Timestamp
	// A batch over room may not fit the topic. large finishes it at once, so that a refusal can name its line.
	room  int
	large *compressor
	open  []openBatch
	emit  takeBatch
	// largest is the size of the largest batch so far, before compression.
	largest int
}

type openBatch struct {
	*record.Builder
	first record.Timestamp
}

func newBatcher(topic *topic, batching Batching, now record.Timestamp) *batcher {
	rules := &topic.rules
	b := &batcher{
		template: record.Template(0, 0), span: record.Timestamp(rules.Log.SegmentMillis / 10),
		open: make([]openBatch, topic.partitions),
	}
	b.template.Codec = batching.codecFor(topic)
	if rules.logAppendTime {
		b.template.LogAppendTime, b.template.MaxTimestamp = true, now
	}
	b.plain, b.large = b.template, newCompressor(rules, b.template)
	b.plain.Codec = record.None
	room := rules.batchRoom() - producerSlack
	if b.template.Codec != record.None {
		room = min(room-room/64-64, rules.maxRecordBytes) // a codec makes random bytes a little longer
	}
	b.room, b.limit = int(room), int(min(batching.Bytes, room, openBatchBytes/int64(topic.partitions)))
	return b
}

// batches returns the finished batches of the records.
func (b *batcher) batches(ctx context.Context, source records) batches {
	return batches(func(take takeBatch) error {
		b.emit = take
		if err := source(b.add); err != nil {
			return err
		}
		return b.flushAll()
	}).finished(ctx, b.large.rules, b.template)
}

// add fails on size only for a record that is alone in its batch, so the error is that record's.
func (b *batcher) add(e *entry) error {
	open := &b.open[e.partition]
	if open.Builder == nil {
		open.Builder = b.large.builder.Sibling()
		open.Reset(b.plain)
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
	if err == nil && open.Size() > b.room {
		batch, err = b.large.finish(batch)
	}
	if err == nil {
		err = b.emit(partition, &batch)
	}
	open.Reset(b.plain)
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
