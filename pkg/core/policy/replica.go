package policy

import (
	"errors"
	"fmt"
	"slices"

	"kdir/store"
)

// SoleReplica refuses a partition unless this node holds its only replica.
// Changing the records of one replica among several makes them diverge.
func SoleReplica(node *store.Node, tp store.TopicPartition) error {
	metadata, err := node.Metadata()
	if err != nil {
		return UnknownReplicas(err)
	}
	id, err := node.Identity()
	if err != nil {
		return err
	}
	partition := metadata.Partition(tp)
	if partition == nil {
		return errors.New("the metadata has no such partition, so the broker would set the directory aside as a stray")
	}
	switch replicas := partition.Replicas; {
	case len(replicas) > 1:
		return fmt.Errorf(
			"the partition has %d replicas, which would diverge if one were changed offline; go through the running cluster with --bootstrap-server",
			len(replicas),
		)
	case !slices.Contains(replicas, id.NodeID):
		return errors.New("the partition is on another node; go through the running cluster with --bootstrap-server")
	}
	return nil
}

// UnknownReplicas is SoleReplica's refusal for a node whose metadata cannot be read.
func UnknownReplicas(cause error) error {
	return fmt.Errorf(
		"kdir cannot rule out other replicas, which would diverge, so go through the running cluster with --bootstrap-server: %w",
		cause,
	)
}

// CheckTopicID refuses a directory that the metadata shows to be another topic's.
func CheckTopicID(node *store.Node, log *store.Log) error {
	metadata, err := node.Metadata()
	if err != nil || metadata.Topics[log.Topic] == nil {
		return nil // nothing to compare with
	}
	id, err := log.TopicID()
	if want := metadata.Topics[log.Topic].ID; err == nil && id != want {
		err = fmt.Errorf(
			"its partition.metadata does not name the topic's id %s, so it may not be this topic's; run kdir log-dirs check",
			want,
		)
	}
	return err
}
