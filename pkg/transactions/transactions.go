// Package transactions finds the transactions that are open on disk, and tells
// those that their coordinator will end from those that nothing ever will.
package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/record"
)

// Status says what will become of an open transaction.
type Status string

// The statuses.
const (
	Open    Status = "open"    // its producer may still end it
	Overdue Status = "overdue" // a running coordinator will end it at once
	Hanging Status = "hanging" // no coordinator knows of it, so it stays until it is aborted by hand
	Unknown Status = "unknown" // its coordinator's log could not be seen
)

// maxTimeout is Kafka's default transaction.max.timeout.ms.
const maxTimeout = 15 * time.Minute

// Listing is the result of `transactions list`.
type Listing struct {
	Transactions []Transaction `json:"transactions"`

	unseen   error // why a status is Unknown
	failures error
}

// Transaction is one transaction on one partition.
type Transaction struct {
	store.TopicPartition
	Status          Status        `json:"status"`
	ProducerID      int64         `json:"producer_id"`
	ProducerEpoch   int16         `json:"producer_epoch"`
	TransactionalID *string       `json:"transactional_id"`
	State           *string       `json:"coordinator_state"`
	FirstOffset     record.Offset `json:"first_offset"`
	// Started is the coordinator's time if it has one, and else the producer's.
	Started       record.Timestamp `json:"start_timestamp"`
	AgeMillis     int64            `json:"age_ms"`
	TimeoutMillis *int64           `json:"timeout_ms"`
	// HeldBack counts the offsets from its first to the log end, which
	// read_committed consumers cannot read and the cleaner cannot compact.
	HeldBack     int64  `json:"held_back_offsets"`
	HeldBytes    int64  `json:"held_back_bytes"`
	AbortCommand string `json:"abort_command"`

	lastWrite record.Timestamp
}

// List returns the open transactions of the partitions, by partition and offset.
func List(ctx context.Context, cluster store.Cluster, partitions []store.TopicPartition, now time.Time) (*Listing, error) {
	open, errs := store.TryEach(partitions, func(tp store.TopicPartition) ([]Transaction, error) {
		if ctx.Err() != nil {
			return nil, nil
		}
		return openIn(cluster, tp)
	})
	listing := &Listing{Transactions: slices.Concat(open...), failures: errors.Join(errs...)}
	if len(listing.Transactions) > 0 {
		coordinators := readCoordinators(ctx, cluster)
		listing.unseen, listing.failures = coordinators.unseen, errors.Join(listing.failures, coordinators.failures)
		for i := range listing.Transactions {
			coordinators.judge(&listing.Transactions[i], record.TimestampOf(now))
		}
	}
	return listing, ctx.Err()
}

// Err returns the logs that could not be read.
func (l *Listing) Err() error { return l.failures }

func openIn(cluster store.Cluster, tp store.TopicPartition) ([]Transaction, error) {
	log, err := cluster.RequireLog(tp)
	if err != nil {
		return nil, err
	}
	producers, err := log.Producers()
	if err != nil {
		return nil, err
	}
	var open []Transaction
	for _, p := range producers {
		if !p.InTransaction() {
			continue
		}
		t := Transaction{
			TopicPartition: tp, ProducerID: p.ID, ProducerEpoch: p.Epoch, FirstOffset: p.TransactionStart,
			Started: p.Timestamp, lastWrite: p.Timestamp,
			AbortCommand: ui.ShellLine("kafka-transactions.sh", "--bootstrap-server", "HOST:PORT", "abort", "--topic", tp.Topic,
				"--partition", ui.Int(tp.Partition), "--start-offset", ui.Int(p.TransactionStart)),
		}
		if err := t.measure(log); err != nil {
			return nil, fmt.Errorf("%s has an open transaction from offset %d: %w", tp, t.FirstOffset, err)
		}
		open = append(open, t)
	}
	slices.SortFunc(open, func(a, b Transaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	return open, nil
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
			t.Started = batch.MaxTimestamp
		}
		t.HeldBytes = -int64(batch.Position)
		for s := batch.Segment; s != nil; s = s.Next() {
			t.HeldBytes += s.Size
		}
		break
	}
	return nil
}
