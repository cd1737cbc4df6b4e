package store

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Replicas returns the ids of the nodes that the metadata assigns a partition
// to. exists is false only if the metadata is readable and has no such partition.
func (c Cluster) Replicas(tp TopicPartition) (nodes []int32, exists bool) {
	metadata, err := c.Metadata()
	if err != nil {
		return nil, true
	}
	if topic := metadata.Topics[tp.Topic]; topic != nil && topic.Partitions[tp.Partition] != nil {
		return topic.Partitions[tp.Partition].Replicas, true
	}
	return nil, false
}

// ElsewhereError means that a partition is in none of the directories given.
type ElsewhereError struct {
	TopicPartition
	Nodes []int32 // that have it, if the metadata tells
}

func (e *ElsewhereError) Error() string {
	if len(e.Nodes) == 0 {
		return fmt.Sprintf("%s is in none of the directories given; add its log dir with --log-dir", e.TopicPartition)
	}
	ids := make([]string, len(e.Nodes))
	for i, id := range e.Nodes {
		ids[i] = strconv.Itoa(int(id))
	}
	return fmt.Sprintf("%s is on node %s, in none of the directories given; add its log dir with --log-dir",
		e.TopicPartition, strings.Join(ids, " or "))
}

// IsElsewhere tells whether err is an ElsewhereError.
func IsElsewhere(err error) bool {
	_, is := errors.AsType[*ElsewhereError](err)
	return is
}

// RequireLog is NewestLog that fails with an ElsewhereError if there is none.
func (c Cluster) RequireLog(tp TopicPartition) (*Log, error) {
	log, err := c.NewestLog(tp)
	if log == nil && err == nil {
		nodes, _ := c.Replicas(tp)
		return nil, &ElsewhereError{tp, nodes}
	}
	return log, err
}

// CoordinatorPartitions returns the number of partitions of OffsetsTopic or
// TransactionsTopic, which is 0 until a client has needed the topic. Without
// metadata it is not exact: it is what server.properties or Kafka's default
// would have created, or more if more are on disk.
func (c Cluster) CoordinatorPartitions(topic string) (count int32, exact bool) {
	if metadata, err := c.Metadata(); err == nil {
		if t := metadata.Topics[topic]; t != nil {
			count = int32(len(t.Partitions))
		}
		return count, true
	}
	key := "offsets.topic.num.partitions"
	if topic == TransactionsTopic {
		key = "transaction.state.log.num.partitions"
	}
	count = 50
	if configured, err := strconv.ParseInt(c[0].property(key), 10, 16); err == nil && configured > 0 {
		count = int32(configured)
	}
	for _, tp := range c.Partitions() {
		if tp.Topic == topic && tp.Partition < math.MaxInt16 {
			count = max(count, tp.Partition+1)
		}
	}
	return count, false
}
