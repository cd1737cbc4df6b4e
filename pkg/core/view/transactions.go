package view

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/record"
)

// TransactionStatus says what will become of an open transaction.
type TransactionStatus string

// The statuses.
const (
	TransactionOpen    TransactionStatus = "open"    // its producer may still end it, or its marker be on its way
	TransactionOverdue TransactionStatus = "overdue" // a running coordinator will end it at once
	TransactionHanging TransactionStatus = "hanging" // no coordinator knows of it, so it stays until it is aborted by hand
	TransactionUnknown TransactionStatus = "unknown" // its coordinator could not be seen
)

// Transaction is one transaction on one partition.
type Transaction struct {
	store.TopicPartition
	Status          TransactionStatus `json:"status"`
	ProducerID      int64             `json:"producer_id"`
	ProducerEpoch   int16             `json:"producer_epoch"`
	TransactionalID *string           `json:"transactional_id"`
	State           *string           `json:"coordinator_state"`
	FirstOffset     record.Offset     `json:"first_offset"`
	// Started is the coordinator's time if it has one, and else the producer's.
	Started       record.Timestamp `json:"start_timestamp"`
	AgeMillis     int64            `json:"age_ms"`
	TimeoutMillis *int64           `json:"timeout_ms"`
	// HeldBack counts the offsets from its first to the log end, which
	// read_committed consumers cannot read and the cleaner cannot compact.
	HeldBack     int64  `json:"held_back_offsets"`
	HeldBytes    int64  `json:"held_back_bytes"`
	AbortCommand string `json:"abort_command"`

	// Reason says what keeps its Status unknown.
	Reason error `json:"-"`
	// MaxTimeout is the brokers' transaction.max.timeout.ms, if its coordinator does not track it.
	MaxTimeout time.Duration `json:"-"`
	// Producer is the partition's own state of it.
	Producer store.Producer `json:"-"`
	// Live is set if a running cluster told of it, which does not tell HeldBytes.
	Live bool `json:"-"`
}

// MarshalJSON writes null for the bytes that a running cluster does not tell.
func (t Transaction) MarshalJSON() ([]byte, error) {
	type fields Transaction
	return json.Marshal(struct {
		fields
		HeldBytes Fact[int64] `json:"held_back_bytes"`
	}{fields(t), Fact[int64]{Value: t.HeldBytes, Known: !t.Live}})
}

// AbortFlags name the transaction, to kdir and to Kafka's tool alike.
func (t Transaction) AbortFlags() []string {
	return []string{"--topic", t.Topic, "--partition", ui.Int(t.Partition), "--start-offset", ui.Int(t.FirstOffset)}
}

func transactionOf(tp store.TopicPartition, p store.Producer) Transaction {
	t := Transaction{
		TopicPartition: tp,
		ProducerID:     p.ID,
		ProducerEpoch:  p.Epoch,
		FirstOffset:    p.TransactionStart,
		Started:        p.Timestamp,
		Producer:       p,
	}
	t.AbortCommand = ui.ShellLine(
		append([]string{"kafka-transactions.sh", "--bootstrap-server", "HOST:PORT", "abort"}, t.AbortFlags()...)...)
	return t
}

func byFirstOffset(a, b Transaction) int {
	return cmp.Or(a.Compare(b.TopicPartition), cmp.Compare(a.FirstOffset, b.FirstOffset))
}

// Producers is what some partitions remember of their producers.
type Producers struct {
	Open []Transaction // by partition and offset
	// IDs counts the producer ids of each partition that has any.
	IDs map[store.TopicPartition]int
	// Gaps says why there may be more, or what kept a coordinator that should be readable from being read.
	Gaps Gaps
}

// Producers returns the open transactions of the selected partitions, each compared with its coordinator's.
func (v *View) Producers(ctx context.Context) (*Producers, error) { return v.ask().producers(ctx) }

func (d disk) producers(ctx context.Context) (*Producers, error) {
	partitions, err := filter.Apply(d.Filter, d.Nodes.Partitions())
	if err != nil {
		return nil, err
	}
	return ProducersIn(ctx, d.Nodes, partitions, d.Now), ctx.Err()
}

// ProducersIn is Producers for partitions on disk, which are in order.
func ProducersIn(ctx context.Context, nodes store.Cluster, partitions []store.TopicPartition, now time.Time) *Producers {
	each, errs := store.TryEach(partitions, func(tp store.TopicPartition) (logProducers, error) {
		if ctx.Err() != nil {
			return logProducers{}, nil
		}
		return store.Reread(func() (logProducers, error) { return readProducers(nodes, tp) })
	})
	all := &Producers{IDs: map[store.TopicPartition]int{}}
	all.Gaps.Add(errs...)
	for i, in := range each {
		all.Open = append(all.Open, in.open...)
		if in.ids > 0 {
			all.IDs[partitions[i]] = in.ids
		}
	}
	if len(all.Open) > 0 {
		coordinators := readCoordinators(ctx, nodes)
		all.Gaps.Add(coordinators.gaps.Failures()...)
		for i := range all.Open {
			coordinators.classify(&all.Open[i], record.TimestampOf(now))
		}
	}
	return all
}

type logProducers struct {
	open []Transaction
	ids  int
}

func readProducers(nodes store.Cluster, tp store.TopicPartition) (logProducers, error) {
	log, err := nodes.RequireLog(tp)
	if err != nil {
		return logProducers{}, err
	}
	producers, err := log.Producers()
	if err != nil {
		return logProducers{}, err
	}
	found := logProducers{ids: len(producers)}
	for _, p := range producers {
		if !p.InTransaction() {
			continue
		}
		t := transactionOf(tp, p)
		if err := t.measure(log); err != nil {
			return logProducers{}, fmt.Errorf("%s has an open transaction from offset %d: %w", tp, t.FirstOffset, err)
		}
		found.open = append(found.open, t)
	}
	slices.SortFunc(found.open, byFirstOffset)
	return found, nil
}

// measure reads the transaction's first batch, unless retention has taken it.
func (t *Transaction) measure(log *store.Log) error {
	start, startErr := log.StartOffset()
	end, endErr := log.EndOffset()
	if err := cmp.Or(startErr, endErr); err != nil {
		return err
	}
	from := max(start, t.FirstOffset)
	t.HeldBack = int64(end - from)
	for batch, err := range log.Batches(from, store.HeadersOnly) {
		if err != nil {
			return err
		}
		if batch.BaseOffset == t.FirstOffset {
			t.Started = batch.WrittenAt()
		}
		t.HeldBytes = -int64(batch.Position)
		for s := batch.Segment; s != nil; s = s.Next() {
			t.HeldBytes += s.Size
		}
		break
	}
	return nil
}

// Hanging counts the hanging transactions of a topic, or for "" of all. If it is unknown, its value is those that were seen.
func (p *Producers) Hanging(topic string) Fact[int64] {
	hanging := FactOf[int64](0, p.Gaps.For(topic).Err())
	for _, t := range p.Open {
		switch {
		case topic != "" && t.Topic != topic:
		case t.Status == TransactionHanging:
			hanging.Value++
		case t.Status == TransactionUnknown:
			hanging.Known, hanging.Reason = false, t.Reason
		}
	}
	return hanging
}
