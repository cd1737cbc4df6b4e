package view

import (
	"kdir/store"
	"kdir/store/kraft"
)

// Info is what holds for the cluster as a whole.
type Info struct {
	Brokers []int32 // sorted
	// Down are those of Brokers that a running cluster knows not to serve.
	Down []int32
	// Unstarted is set while no broker has run, so that its version is unknown.
	Unstarted bool
	// Warnings are sentences on what limits the answers.
	Warnings []string
}

// Detail says how much to find out about a partition. Each level includes those before it.
type Detail int

// The levels of detail.
const (
	Placement Detail = iota // ids, replicas and leaders
	Sizes
	Offsets
	Times
)

// Topic is a topic's partitions.
type Topic struct {
	Name       string
	ID         Fact[kraft.UUID]
	Partitions []Partition // by number
}

// Partition is one partition of a Topic.
type Partition struct {
	store.TopicPartition
	// State is its replicas and its leader.
	State Fact[*kraft.Partition]
	// Replica is the one that stands for it: this node's, or in a running cluster the leader's.
	Replica Replica
}

// factsOf counts a topic's partitions and replicas.
func factsOf(t Topic) TopicFacts {
	facts := TopicFacts{Name: t.Name, Configs: map[string]Config{}}
	for _, p := range t.Partitions {
		if !p.State.Known {
			break
		}
		replicas := int64(len(p.State.Value.Replicas) - len(p.State.Value.Adding))
		if !facts.ReplicationFactor.Known || replicas < facts.ReplicationFactor.Value {
			facts.Partitions, facts.ReplicationFactor = Known(int64(len(t.Partitions))), Known(replicas)
		}
	}
	return facts
}
