package facts

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/filter"
	"kdir/pkg/live"
)

// AskSizes is Ask for only what brokers tell of their own dirs, so it needs no
// leader. It asks the wanted brokers that are up. A dir that is offline is a
// fact here, not a problem.
func AskSizes(ctx context.Context, client *live.Client, wantsBroker func(int32) bool, wantsTopic func(string) bool) (*Snapshot, error) {
	brokers, err := client.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := client.Select(ctx, filter.Filter{})
	if err != nil {
		return nil, err
	}
	brokers = slices.DeleteFunc(slices.Clone(brokers), func(b live.Broker) bool { return b.Down || !wantsBroker(b.ID) })
	topics = slices.DeleteFunc(topics, func(t live.Topic) bool { return !wantsTopic(t.Name) })
	s := &Snapshot{}
	for on, replica := range s.askDirs(ctx, client, brokers, topics) {
		replica.TopicPartition, replica.Broker = on.TopicPartition, Known(on.broker)
		s.Partitions = append(s.Partitions, replica)
	}
	slices.SortFunc(s.Partitions, func(a, b Partition) int {
		return cmp.Or(a.Compare(b.TopicPartition), cmp.Compare(a.Broker.Value, b.Broker.Value))
	})
	s.Problems = slices.DeleteFunc(s.Problems, func(err error) bool { return errors.Is(err, kerr.KafkaStorageError) })
	return s, nil
}
