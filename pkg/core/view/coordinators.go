package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// coordinators is what __transaction_state says.
type coordinators struct {
	byProducer map[int64]owned
	// gaps says why they may know of more.
	gaps Gaps
	// maxTimeout is how long a transaction may go unended before it counts as hanging.
	maxTimeout func() Fact[time.Duration]
}

const (
	maxTimeoutKey     = "transaction.max.timeout.ms"
	defaultMaxTimeout = 15 * time.Minute
)

// longestTimeout returns the highest of the brokers' values of maxTimeoutKey.
func longestTimeout(values []string) time.Duration {
	var longest time.Duration
	for _, value := range values {
		longest = max(longest, time.Duration(Config{Value: value}.Int(defaultMaxTimeout.Milliseconds()))*time.Millisecond)
	}
	return cmp.Or(longest, defaultMaxTimeout)
}

type owned struct {
	id string
	coordinator.Transaction
}

func readCoordinators(ctx context.Context, cluster store.Cluster) *coordinators {
	var values []string
	for _, node := range cluster {
		values = append(values, node.Static.Values[maxTimeoutKey])
	}
	timeout := longestTimeout(values)
	if cluster[0].Standalone() && !cluster[0].Running() {
		timeout = 0 // its logs are the whole cluster at one instant, so no marker is on its way
	}
	c := &coordinators{byProducer: map[int64]owned{}, maxTimeout: func() Fact[time.Duration] { return Known(timeout) }}
	count, _ := cluster.CoordinatorPartitions(store.TransactionsTopic)
	for p := range count {
		c.gaps.Add(c.read(ctx, cluster, store.TopicPartition{Topic: store.TransactionsTopic, Partition: p}))
	}
	return c
}

func (c *coordinators) read(ctx context.Context, cluster store.Cluster, tp store.TopicPartition) error {
	log, err := cluster.RequireLog(tp)
	if err != nil {
		return err
	}
	table, err := log.Table(ctx, func(int64) {})
	if err != nil {
		return err
	}
	for key, value := range table.Values {
		id, keyErr := coordinator.ParseTransactionKey([]byte(key))
		transaction, valueErr := coordinator.ParseTransaction(value)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return fmt.Errorf("%s: %w", log.Path, err)
		}
		c.byProducer[transaction.ProducerID] = owned{id, transaction}
	}
	return nil
}

// classify compares a partition's view of a transaction with the coordinator's.
func (c *coordinators) classify(t *Transaction, now record.Timestamp) {
	owner, known := c.byProducer[t.ProducerID]
	if known {
		t.TransactionalID, t.State = &owner.id, new(owner.State.String())
	}
	tracked := known && owner.State.Unfinished() && slices.Contains(owner.Partitions[t.Topic], t.Partition)
	if tracked {
		t.Started, t.TimeoutMillis = owner.Started, new(owner.Timeout.Milliseconds())
	}
	t.AgeMillis, t.Reason = max(int64(now-t.Started), 0), nil
	switch {
	case tracked && (owner.State != coordinator.Ongoing || t.AgeMillis > *t.TimeoutMillis):
		t.Status = TransactionOverdue
	case tracked:
		t.Status = TransactionOpen
	default:
		c.classifyUntracked(t, known, now)
	}
}

// classifyUntracked calls a transaction hanging only on two proofs: every coordinator that could
// track it was seen, and its last write is older than any transaction may become. Neither is
// enough alone, since an authorizer may hide an id without a sign, and a producer sets its own timestamps.
func (c *coordinators) classifyUntracked(t *Transaction, ownerSeen bool, now record.Timestamp) {
	timeout := c.maxTimeout()
	t.MaxTimeout = timeout.Value
	switch {
	case !timeout.Known:
		t.Status, t.Reason = TransactionUnknown, timeout.Reason
	case timeout.Value > 0 && int64(now-t.Producer.Timestamp) <= timeout.Value.Milliseconds():
		t.Status = TransactionOpen
	case !ownerSeen && !c.gaps.Whole():
		t.Status, t.Reason = TransactionUnknown, c.gaps.Err()
	default:
		t.Status = TransactionHanging
	}
}
