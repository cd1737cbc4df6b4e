package live

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/pkg/base/units"
	"kdir/store/record"
)

// MaxSentTimestamp is the last that a Producer can send, in the year 2262: the client counts in nanoseconds.
const MaxSentTimestamp = record.Timestamp(math.MaxInt64 / time.Millisecond)

// Producer sends records to one topic, idempotently and with acks=all.
type Producer struct {
	kafka *kgo.Client
	// ctx ends at the first failure, with that as its cause.
	ctx  context.Context
	fail context.CancelCauseFunc
	// stalled fails the run if no answer comes: an idempotent client would wait forever.
	stalled *time.Timer
	timeout time.Duration

	mutex        sync.Mutex
	acknowledged map[int32]Acknowledged
}

// Acknowledged is what one partition has taken. Other producers' records may lie between First and Last.
type Acknowledged struct {
	Records     int64
	First, Last record.Offset
}

// NewProducer returns a producer whose batches have at most batchBytes before compression. End it with Finish.
func (c *Client) NewProducer(ctx context.Context, topic string, codec record.Codec, batchBytes int64) (*Producer, error) {
	const smallestBatch, largestBatch, buffered = 512, 1 << 30, 16 << 20
	codecs := [...]kgo.CompressionCodec{
		kgo.NoCompression(),
		kgo.GzipCompression(),
		kgo.SnappyCompression(),
		kgo.Lz4Compression(),
		kgo.ZstdCompression(),
	}
	limit := int32(min(max(batchBytes, smallestBatch), largestBatch))
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[codec]),
		kgo.ProducerBatchMaxBytes(limit),
		kgo.BrokerMaxWriteBytes(max(limit, 100<<20)),
		kgo.MaxBufferedBytes(buffered + int(limit)),
		kgo.StopProducerOnDataLossDetected(),
	}
	if batchBytes < smallestBatch {
		options = append(options, kgo.MaxBufferedRecords(1)) // the client knows no smaller limit
	}
	kafka, err := kgo.NewClient(slices.Concat(c.options, options)...)
	if err != nil {
		return nil, err
	}
	p := &Producer{kafka: kafka, timeout: c.timeout, acknowledged: map[int32]Acknowledged{}}
	p.ctx, p.fail = context.WithCancelCause(ctx)
	silence := fmt.Errorf(
		"no record was acknowledged within %s (--timeout); check that %s has leaders and min.insync.replicas in sync",
		units.FormatDuration(p.timeout),
		topic,
	)
	p.stalled = c.watchdog(silence, p.fail)
	return p, nil
}

// Send copies a record into the queue. It fails once an earlier record has failed.
func (p *Producer) Send(partition int32, r record.Record) error {
	sent := &kgo.Record{Partition: partition, Timestamp: r.Timestamp.Time(), Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	for _, header := range r.Headers {
		sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: string(header.Key), Value: bytes.Clone(header.Value)})
	}
	p.kafka.Produce(p.ctx, sent, p.answered)
	return context.Cause(p.ctx)
}

func (p *Producer) answered(r *kgo.Record, err error) {
	if err != nil {
		p.fail(fmt.Errorf("%s-%d: %w", r.Topic, r.Partition, err))
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stalled.Reset(p.timeout)
	got := p.acknowledged[r.Partition]
	if got.Records == 0 {
		got.First = record.Offset(r.Offset)
	}
	got.Records, got.Last = got.Records+1, record.Offset(r.Offset)
	p.acknowledged[r.Partition] = got
}

// Finish waits for the answers, unless the caller has failed, and returns them by partition.
func (p *Producer) Finish(failed error) (map[int32]Acknowledged, error) {
	if failed == nil {
		_ = p.kafka.Flush(p.ctx) // it fails only when ctx ends
		failed = context.Cause(p.ctx)
	}
	p.fail(nil)
	p.kafka.Close()
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.stalled.Stop()
	return maps.Clone(p.acknowledged), failed
}
