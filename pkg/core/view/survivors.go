package view

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// Survival is what is left of a partition that has no leader.
type Survival struct {
	store.TopicPartition
	State kraft.Partition
	// Survivors are the replicas that answer, the one with the most of the log first.
	Survivors []Survivor
	// Down are the replicas whose broker or log dir is down.
	Down []int32
	// Unknown says why a replica that should answer is in neither list.
	Unknown error
}

// Survivor is a replica on a running broker.
type Survivor struct {
	Broker int32 `json:"broker"`
	live.Tip
}

// Survivals compares the replicas of every partition of the topics, in order.
func Survivals(ctx context.Context, client *live.Client, topics []live.Topic) ([]Survival, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	serving, err := client.Serving(ctx)
	if err != nil {
		return nil, err
	}
	var all []Survival
	replicas := map[store.TopicPartition][]int32{}
	for tp, p := range live.EachPartition(topics) {
		all, replicas[tp] = append(all, Survival{TopicPartition: tp, State: p}), p.Replicas
	}
	type answer struct {
		tips   map[store.TopicPartition]live.Tip
		failed live.Refusals
	}
	answers := store.Each(serving, func(id int32) (a answer) {
		if held := live.Keep(topics,
			func(tp store.TopicPartition) bool { return slices.Contains(replicas[tp], id) }); len(held) > 0 {
			a.tips, a.failed = client.Tips(ctx, id, held)
		}
		return a
	})
	for i := range all {
		s := &all[i]
		for _, id := range s.State.Replicas {
			switch at := slices.Index(serving, id); {
			case at < 0 || errors.Is(answers[at].failed[s.TopicPartition], kerr.KafkaStorageError):
				s.Down = append(s.Down, id)
			case answers[at].failed[s.TopicPartition] != nil:
				s.Unknown = fmt.Errorf("broker %d does not tell how far its replica reaches: %w", id,
					answers[at].failed[s.TopicPartition])
			default:
				s.Survivors = append(s.Survivors, Survivor{id, answers[at].tips[s.TopicPartition]})
			}
		}
		slices.SortStableFunc(s.Survivors, func(a, b Survivor) int { return b.Compare(a.Tip) })
	}
	return all, ctx.Err()
}

// Eligible returns the replicas that the controller trusts to have every record. It makes
// the first of them that returns the leader of an offline partition, without looking at its log.
func Eligible(p kraft.Partition) []int32 {
	if trusted := slices.Concat(p.ISR, p.ELR); len(trusted) > 0 {
		return trusted
	}
	return p.LastKnownELR
}
