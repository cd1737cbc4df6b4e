package coordinator

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store/internal/wire"
	"kdir/store/record"
)

// TransactionState is where a transactional id is in its cycle.
type TransactionState int8

// The states, by their numbers on disk.
const (
	Empty TransactionState = iota
	Ongoing
	PrepareCommit
	PrepareAbort
	CompleteCommit
	CompleteAbort
	Dead
	PrepareEpochFence
)

// String returns Kafka's name for the state.
func (s TransactionState) String() string {
	names := [...]string{
		"Empty",
		"Ongoing",
		"PrepareCommit",
		"PrepareAbort",
		"CompleteCommit",
		"CompleteAbort",
		"Dead",
		"PrepareEpochFence",
	}
	if s < 0 || int(s) >= len(names) {
		return fmt.Sprintf("Unknown(%d)", int8(s))
	}
	return names[s]
}

// Unfinished reports whether the coordinator has markers still to write.
func (s TransactionState) Unfinished() bool {
	return s == Ongoing || s == PrepareCommit || s == PrepareAbort || s == PrepareEpochFence
}

// Transaction is the coordinator's view of one transactional id.
type Transaction struct {
	ProducerID       int64
	ProducerEpoch    int16
	Timeout          time.Duration
	State            TransactionState
	Partitions       map[string][]int32 // by topic
	Updated, Started record.Timestamp
}

// ParseTransactionKey returns the transactional id in a key of __transaction_state.
func ParseTransactionKey(key []byte) (string, error) {
	if err := checkVersion("the key of a transaction", key, 0); err != nil {
		return "", err
	}
	var k kmsg.TxnMetadataKey
	if k.ReadFrom(key) != nil {
		return "", fmt.Errorf("the key of a transaction: %w", wire.ErrShort)
	}
	return k.TransactionalID, nil
}

// ParseTransaction reads a value of __transaction_state.
func ParseTransaction(value []byte) (Transaction, error) {
	if err := checkVersion("a transaction", value, newestTransactionVersion); err != nil {
		return Transaction{}, err
	}
	var v kmsg.TxnMetadataValue
	if v.ReadFrom(value) != nil {
		return Transaction{}, fmt.Errorf("a transaction: %w", wire.ErrShort)
	}
	partitions := map[string][]int32{}
	for _, topic := range v.Topics {
		partitions[topic.Topic] = append(partitions[topic.Topic], topic.Partitions...)
	}
	return Transaction{
		ProducerID: v.ProducerID, ProducerEpoch: v.ProducerEpoch, Timeout: time.Duration(v.TimeoutMillis) * time.Millisecond,
		State: TransactionState(v.State), Partitions: partitions,
		Updated: record.Timestamp(v.LastUpdateTimestamp), Started: record.Timestamp(v.StartTimestamp),
	}, nil
}
