package policy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// Consulted is what a running cluster says of one node's partitions. It is
// fresher than the node's own metadata and checkpoints. A nil value means that no cluster was asked.
type Consulted struct {
	// Brokers counts those that are registered.
	Brokers int

	nodeID int32
	// serving is set if the node's own broker is running, and gave the answers.
	serving bool
	topics  map[string]live.Topic
	layers  map[string]config.Layers
	// starts and watermarks are asked for only while serving.
	starts, watermarks live.Offsets
}

// Consult asks a cluster about a node, and fails unless the node is one of its own.
func Consult(ctx context.Context, client *live.Client, node *store.Node) (*Consulted, error) {
	identity, err := node.Identity()
	if err = cmp.Or(err, client.CheckMember(node)); err != nil {
		return nil, err
	}
	brokers, err := client.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	c := &Consulted{nodeID: identity.NodeID, Brokers: len(brokers), serving: node.Running(), topics: map[string]live.Topic{}}
	if c.serving && !slices.ContainsFunc(brokers, func(b live.Broker) bool { return b.ID == c.nodeID && !b.Down }) {
		return nil, fmt.Errorf("%w, but broker %d does not serve; wait until it has started or stopped", store.ErrInUse, c.nodeID)
	}
	all, err := client.AllTopics(ctx)
	if err != nil {
		return nil, err
	}
	for _, topic := range all {
		c.topics[topic.Name] = topic
	}
	here, answering := live.Keep(all, func(tp store.TopicPartition) bool { return node.Partition(tp) != nil }), live.AnyBroker
	if c.serving {
		answering = c.nodeID
		c.starts, c.watermarks = client.Range(ctx, here)
	}
	// A topic whose configs are missing is skipped by itself, unless all are.
	c.layers, err = client.TopicLayers(ctx, answering, live.NamesOf(here))
	if len(c.layers) == 0 && err != nil {
		return nil, err
	}
	return c, ctx.Err()
}

// Serving reports whether the node's broker is running, so that only it may remove files.
func (c *Consulted) Serving() bool { return c != nil && c.serving }

// Start returns a log's first offset. A running broker checkpoints it up to a minute late.
func (c *Consulted) Start(log *store.Log) (record.Offset, error) {
	start, err := log.StartOffset()
	if c.Serving() && c.watermarks[log.TopicPartition].Err == nil {
		start = max(start, c.starts[log.TopicPartition].Offset)
	}
	return start, err
}

// Watermark returns the offset below which a log's records are committed.
func (c *Consulted) Watermark(log *store.Log) (record.Offset, error) {
	if !c.Serving() {
		return log.HighWatermark()
	}
	listed := c.watermarks[log.TopicPartition]
	return listed.Offset, listed.Err
}

// TopicConfigs returns a topic's own configs, if the cluster gave them.
func (c *Consulted) TopicConfigs(topic string) (configs map[string]string, known bool) {
	if c == nil {
		return nil, false
	}
	layers, known := c.layers[topic]
	return layers.Topic, known
}

// layersOf puts what the cluster knows over the node's own levels. Another
// broker cannot speak for this one's file, nor for its dynamic configs.
func (c *Consulted) layersOf(topic string, local config.Layers) config.Layers {
	told, known := c.layers[topic]
	switch {
	case !known:
	case c.serving:
		return told
	default:
		local.Topic, local.Cluster = told.Topic, told.Cluster
	}
	return local
}

func (c *Consulted) checkTopic(topic string) error {
	if _, exists := c.topics[topic]; !exists {
		return errors.New("the cluster shows no such topic: it was deleted, or this user lacks the right DESCRIBE on it")
	}
	layers, known := c.layers[topic]
	if !known {
		return errors.New("the cluster did not give the topic's configs; check this user's right to describe them")
	}
	tiered, err := layers.Get(config.RemoteStorageEnable)
	if tiered.Bool() {
		return store.ErrTiered
	}
	return err
}

// Topics returns the cluster's topics as they were when it was asked.
func (c *Consulted) Topics() []live.Topic { return slices.Collect(maps.Values(c.topics)) }

// checkReplica follows checkTopic.
func (c *Consulted) checkReplica(log *store.Log) error {
	topic, number := c.topics[log.Topic], int(log.TopicPartition.Partition)
	switch id, err := log.TopicID(); {
	case err != nil:
		return err
	case id != topic.ID:
		return fmt.Errorf(
			"its partition.metadata does not name the id %s that the topic has in the cluster, so it is left from an earlier topic",
			topic.ID,
		)
	case number >= len(topic.Partitions) || !slices.Contains(topic.Partitions[number].Replicas, c.nodeID):
		return errors.New("the cluster has moved the partition away from this node")
	case c.serving && !slices.Contains(topic.Partitions[number].ISR, c.nodeID):
		return errors.New("this replica is not in sync, so its files do not show what the others would lose")
	}
	return nil
}

// InSync reports whether the log is a replica of the running cluster's that is in the ISR.
func (c *Consulted) InSync(log *store.Log) bool { return c.Serving() && c.checkReplica(log) == nil }
