package live

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Producers is what a partition's leader remembers of its producers.
type Producers struct {
	Count int
	Open  []store.Producer // those with a transaction open
	Err   error
}

// Producers asks each partition's leader. It has an entry for every partition.
func (c *Client) Producers(ctx context.Context, topics []Topic) map[store.TopicPartition]Producers {
	all := map[store.TopicPartition]Producers{}
	var merging sync.Mutex
	outcomes := c.askLeaders(ctx, topics, func(leader kmsg.Requestor, partitions []store.TopicPartition) (Offsets, error) {
		request := kmsg.NewPtrDescribeProducersRequest()
		for _, tp := range partitions {
			if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != tp.Topic {
				request.Topics = append(request.Topics, kmsg.DescribeProducersRequestTopic{Topic: tp.Topic})
			}
			t := &request.Topics[len(request.Topics)-1]
			t.Partitions = append(t.Partitions, tp.Partition)
		}
		response, err := ask[*kmsg.DescribeProducersResponse](ctx, c, leader, request)
		if err != nil {
			return nil, err
		}
		merging.Lock()
		defer merging.Unlock()
		answered := Offsets{}
		for _, t := range response.Topics {
			for _, p := range t.Partitions {
				tp := store.TopicPartition{Topic: t.Topic, Partition: p.Partition}
				all[tp], answered[tp] = producersOf(p.ActiveProducers), Listed{Err: refusal(p.ErrorCode, p.ErrorMessage)}
			}
		}
		return answered, nil
	})
	for tp, outcome := range outcomes {
		if outcome.Err != nil {
			all[tp] = Producers{Err: fmt.Errorf("the producers of %s: %w", tp, outcome.Err)}
		}
	}
	return all
}

func producersOf(active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer) Producers {
	producers := Producers{Count: len(active)}
	for _, p := range active {
		if p.CurrentTxnStartOffset >= 0 {
			producers.Open = append(producers.Open, store.Producer{
				ID: p.ProducerID, Epoch: int16(p.ProducerEpoch), Timestamp: record.Timestamp(p.LastTimestamp),
				CoordinatorEpoch: p.CoordinatorEpoch, TransactionStart: record.Offset(p.CurrentTxnStartOffset),
			})
		}
	}
	return producers
}

// Transactions returns what the coordinators know of some producers, by transactional id.
// The gaps say why the result may be incomplete.
func (c *Client) Transactions(ctx context.Context, producerIDs []int64) (known map[string]coordinator.Transaction, gaps []error) {
	var err error
	unloaded := c.whileLoaded(ctx, transactionCoordinators, func() { known, err = c.listTransactions(ctx, producerIDs) })
	if err = cmp.Or(err, c.CheckTransactionsVisible(ctx)); err != nil {
		gaps = append(gaps, err)
	}
	return known, append(gaps, unloaded...)
}

func (c *Client) listTransactions(ctx context.Context, producerIDs []int64) (known map[string]coordinator.Transaction, _ error) {
	bounded, cancel := c.bound(ctx)
	defer cancel()
	admin := kadm.NewClient(c.kafka)
	listed, err := admin.ListTransactions(bounded, producerIDs, nil)
	var described kadm.DescribedTransactions
	if len(listed) > 0 { // no id would mean all
		var describeErr error
		described, describeErr = admin.DescribeTransactions(bounded, listed.TransactionalIDs()...)
		err = cmp.Or(err, describeErr)
	}
	known = map[string]coordinator.Transaction{}
	for id, d := range described {
		state, stateErr := stateNamed(d.State)
		if failed := cmp.Or(d.Err, stateErr); failed != nil {
			err = cmp.Or(err, failed)
			continue
		}
		t := coordinator.Transaction{
			ProducerID: d.ProducerID, ProducerEpoch: d.ProducerEpoch, Timeout: time.Duration(d.TimeoutMillis) * time.Millisecond,
			State: state, Started: record.Timestamp(d.StartTimestamp), Partitions: map[string][]int32{},
		}
		d.Topics.Each(func(topic string, partition int32) { t.Partitions[topic] = append(t.Partitions[topic], partition) })
		known[id] = t
	}
	if err != nil {
		return known, fmt.Errorf("the transaction coordinators: %w", c.explain(bounded, err))
	}
	return known, nil
}

func stateNamed(name string) (coordinator.TransactionState, error) {
	for state := range coordinator.PrepareEpochFence + 1 {
		if state.String() == name {
			return state, nil
		}
	}
	return 0, fmt.Errorf("a transaction is in the state %q, which kdir does not know", name)
}

// CheckTransactionsVisible fails unless the user may describe every transactional id. No right to the cluster
// covers those, and under allow.everyone.if.no.acl.found an unused id is open while one with an ACL is hidden.
func (c *Client) CheckTransactionsVisible(ctx context.Context) error {
	kind := transactionCoordinators
	patterns, err := c.aclPatterns(ctx, kind.resource, kind.effect)
	if patterns == nil {
		return err
	}
	ids := slices.Collect(maps.Keys(patterns))
	codes, err := kind.describe(ctx, c, c.home, ids) // any broker checks the right first
	if err != nil {
		return fmt.Errorf("%s: %w", kind.effect, err)
	}
	return deniedPatterns(kind.effect, kind.resource, patterns,
		slices.DeleteFunc(ids, func(id string) bool { return !isDenied(codes[id]) }))
}

// AbortTransaction has a partition's leader write an abort marker, as a coordinator would.
func (c *Client) AbortTransaction(ctx context.Context, tp store.TopicPartition, leader int32, p store.Producer) error {
	marker := kmsg.NewWriteTxnMarkersRequestMarker()
	// A producer that has had no marker yet shows -1, which is no coordinator's epoch.
	marker.ProducerID, marker.ProducerEpoch, marker.CoordinatorEpoch = p.ID, p.Epoch, max(p.CoordinatorEpoch, 0)
	marker.Topics = []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: tp.Topic, Partitions: []int32{tp.Partition}}}
	response, err := ask[*kmsg.WriteTxnMarkersResponse](ctx, c, c.broker(leader),
		&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}})
	if err != nil {
		return fmt.Errorf("the marker may or may not have been written: %w", err)
	}
	written, markerErr := only(response.Markers)
	topic, topicErr := only(written.Topics)
	partition, partitionErr := only(topic.Partitions)
	return cmp.Or(markerErr, topicErr, partitionErr, refusal(partition.ErrorCode, nil))
}
