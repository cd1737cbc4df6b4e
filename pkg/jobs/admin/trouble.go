package admin

import (
	"fmt"
	"slices"

	"kdir/pkg/core/config"
	"kdir/store/kraft"
)

// Trouble selects the partitions that are in any of some states, as the flags of kafka-topics do. The zero value selects all.
type Trouble struct {
	UnderReplicated, UnderMinISR, AtMinISR, Unavailable bool
}

// In returns the topic's selected partitions.
func (t Trouble) In(topic TopicDescription) []Partition {
	if t == (Trouble{}) {
		return topic.Partitions
	}
	minimum, _ := topic.Config(config.MinInsyncReplicas)
	return slices.DeleteFunc(slices.Clone(topic.Partitions), func(p Partition) bool { return !t.has(p, int(minimum.Int())) })
}

func (t Trouble) has(p Partition, minISR int) bool {
	leaderless := p.Leader == nil || *p.Leader == kraft.NoLeader
	return t.UnderReplicated && len(p.ISR) < len(p.Replicas)-len(p.Adding) ||
		t.UnderMinISR && (leaderless || len(p.ISR) < minISR) ||
		t.AtMinISR && len(p.ISR) == minISR ||
		t.Unavailable && leaderless
}

// Narrow keeps only the partitions in trouble. It fails where that cannot be seen, as showing none would look like good health.
func (r *TopicDescriptions) Narrow(t Trouble) error {
	if t == (Trouble{}) {
		return nil
	}
	for i, topic := range r.Topics {
		if len(topic.Unknown) > 0 {
			return fmt.Errorf("the %s of %s cannot be seen from here; ask the running cluster with --bootstrap-server",
				topic.Unknown[0], topic.Name)
		}
		r.Topics[i].Partitions = t.In(topic)
	}
	r.Topics, r.narrowed = slices.DeleteFunc(r.Topics,
		func(topic TopicDescription) bool { return len(topic.Partitions) == 0 }), true
	return nil
}
