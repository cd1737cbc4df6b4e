package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ProducerKind says what a workload's producers guarantee.
type ProducerKind int

// The kinds of producer.
const (
	Plain ProducerKind = iota
	Idempotent
	Transactional
)

// AllCodecs names every codec, for Workload.Codecs.
func AllCodecs() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd"} }

// Workload describes random records for a topic that exists. The same seed
// gives the same batches. Only Topic must be set.
type Workload struct {
	Topic        string
	Seed         uint64
	Batches      int           // 50 by default, spread over the partitions
	BatchRecords int           // the most in one batch; 10 by default
	ValueBytes   int           // the longest value; 200 by default
	Keys         int           // distinct keys; 0 for null keys
	Tombstones   float64       // the share of null values
	Codecs       []string      // one producer for each, taking turns at random; none by default
	From, To     time.Time     // timestamps rise from one to the other; the present by default
	Disorder     time.Duration // each timestamp moves back by up to this
	Producer     ProducerKind
	Aborts       float64 // the share of transactions that abort
	LeaveOpen    bool    // the last batch's transaction never ends
}

// Produce sends a workload and returns its records, aborted ones too, by
// partition and offset. Every marker has been written when it returns.
func (c *Clients) Produce(w Workload) []Record {
	c.t.Helper()
	w = w.withDefaults()
	random := rand.New(rand.NewPCG(w.Seed, 0))
	partitions := len(c.Offsets(w.Topic))
	producers := make([]*producer, len(w.Codecs))
	for i, codec := range w.Codecs {
		producers[i] = c.newProducer(w.Producer, codec)
		defer producers[i].Close()
	}

	var sent []Record
	var open *producer
	for i := range w.Batches {
		p := producers[random.IntN(len(producers))]
		sent = append(sent, p.send(w.batch(random, i, int32(random.IntN(partitions))))...)
		if w.LeaveOpen && i == w.Batches-1 {
			open = p
		} else if random.IntN(3) == 0 {
			p.endTransaction(random.Float64() >= w.Aborts)
		}
	}
	for _, p := range producers {
		if p != open {
			p.endTransaction(random.Float64() >= w.Aborts)
		}
	}
	slices.SortStableFunc(sent, func(a, b Record) int { return cmp.Compare(a.Partition, b.Partition) })
	return sent
}

func (w Workload) withDefaults() Workload {
	w.Batches, w.BatchRecords, w.ValueBytes = cmp.Or(w.Batches, 50), cmp.Or(w.BatchRecords, 10), cmp.Or(w.ValueBytes, 200)
	w.To = cmp.Or(w.To, time.Now())
	w.From = cmp.Or(w.From, w.To)
	if len(w.Codecs) == 0 {
		w.Codecs = []string{"none"}
	}
	return w
}

func (w Workload) batch(random *rand.Rand, number int, partition int32) []*kgo.Record {
	at := w.From.Add(w.To.Sub(w.From) / time.Duration(w.Batches) * time.Duration(number))
	records := make([]*kgo.Record, 1+random.IntN(w.BatchRecords))
	for i := range records {
		r := &kgo.Record{Topic: w.Topic, Partition: partition}
		r.Timestamp = at.Add(-time.Duration(random.Int64N(int64(w.Disorder) + 1)))
		if w.Keys > 0 {
			r.Key = fmt.Append(nil, "key-", random.IntN(w.Keys))
		}
		if random.Float64() >= w.Tombstones {
			r.Value = make([]byte, 1+random.IntN(w.ValueBytes))
			for j := range r.Value {
				r.Value[j] = "abcd"[random.IntN(4)] // the client sends a batch raw unless it shrinks
			}
		}
		if random.IntN(8) == 0 {
			r.Headers = []kgo.RecordHeader{{Key: "batch", Value: fmt.Append(nil, number)}}
		}
		records[i] = r
	}
	return records
}

type producer struct {
	*kgo.Client
	clients       *Clients
	transactionID string
	inTransaction bool
}

var transactionIDs atomic.Int64

func (c *Clients) newProducer(kind ProducerKind, codecName string) *producer {
	c.t.Helper()
	codec, known := map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[codecName]
	if !known {
		c.t.Fatalf("no codec is named %q", codecName)
	}
	p := &producer{clients: c}
	opts := []kgo.Opt{kgo.ManualFlushing(), kgo.ProducerBatchCompression(codec)}
	switch kind {
	case Plain:
		opts = append(opts, kgo.DisableIdempotentWrite())
	case Transactional:
		p.transactionID = fmt.Sprint("workload-", transactionIDs.Add(1))
		opts = append(opts, kgo.TransactionalID(p.transactionID), kgo.TransactionTimeout(15*time.Minute))
	}
	p.Client = c.Client(opts...)
	return p
}

// send writes the records as one batch.
func (p *producer) send(records []*kgo.Record) []Record {
	t, ctx := p.clients.t, p.clients.Context()
	t.Helper()
	if p.transactionID != "" && !p.inTransaction {
		must(t, p.BeginTransaction())
		p.inTransaction = true
	}
	outcome := kgo.AbortingFirstErrPromise(p.Client)
	for _, r := range records {
		p.Produce(ctx, r, outcome.Promise())
	}
	must(t, p.Flush(ctx))
	must(t, outcome.Err())
	sent := make([]Record, len(records))
	for i, r := range records {
		sent[i] = toRecord(r)
	}
	return sent
}

// endTransaction waits for the markers, which the broker writes after it answers.
func (p *producer) endTransaction(commit bool) {
	if !p.inTransaction {
		return
	}
	c := p.clients
	c.t.Helper()
	must(c.t, p.EndTransaction(c.Context(), kgo.TransactionEndTry(commit)))
	p.inTransaction = false
	Eventually(c.t, "a transaction's markers", func() error {
		described, err := c.Admin().DescribeTransactions(c.Context(), p.transactionID)
		if state := described[p.transactionID].State; state != "CompleteCommit" && state != "CompleteAbort" {
			return errors.Join(fmt.Errorf("its state is %q", state), err)
		}
		return nil
	})
}
