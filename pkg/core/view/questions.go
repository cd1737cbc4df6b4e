package view

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// answerer is the questions that a node's files and a running cluster both
// answer. To add one, add it here, to disk and to cluster.
type answerer interface {
	info(context.Context) (Info, error)
	topicNames(context.Context) ([]string, error)
	missingTopics(context.Context, filter.Filter) error
	topics(ctx context.Context, names []string) ([]Topic, error)
	measure(context.Context, []Topic, Detail) error
	configs(ctx context.Context, entities []Entity, synonyms bool) ([]EntityConfigs, error)
	snapshot(context.Context, Request) (*Snapshot, error)
	dirSizes(ctx context.Context, wantsBroker func(int32) bool, wantsTopic func(string) bool) (*Snapshot, error)
	allPartitions(context.Context) ([]store.TopicPartition, error)
	ranges(context.Context, []store.TopicPartition) map[store.TopicPartition]Fact[Range]
	offsetsAt(context.Context, []store.TopicPartition, time.Time) map[store.TopicPartition]Fact[record.Offset]
	feeds(ctx context.Context, f filter.Filter, afresh bool) ([]Feed, error)
	listOffsets(context.Context, []store.TopicPartition, record.Timestamp) map[store.TopicPartition]Fact[record.Offset]
	replication(context.Context) (*Replication, error)
	producers(context.Context) (*Producers, error)
}

// ask picks the node's files wherever there are any.
func (v *View) ask() answerer {
	if v.Mode == OnCluster {
		return cluster{v}
	}
	return disk{v}
}

// Info returns the brokers, and what limits the answers.
func (v *View) Info(ctx context.Context) (Info, error) { return v.ask().info(ctx) }

// TopicNames returns every topic, internal ones too, sorted.
func (v *View) TopicNames(ctx context.Context) ([]string, error) { return v.ask().topicNames(ctx) }

// Topics answers in the order asked. Along with an error it returns what it did learn.
func (v *View) Topics(ctx context.Context, names []string, detail Detail) ([]Topic, error) {
	topics, err := v.ask().topics(ctx, names)
	if detail == Placement {
		return topics, err
	}
	return topics, errors.Join(v.ask().measure(ctx, topics, detail), err)
}

// Configs returns every config of each entity, sorted, with its synonyms. It
// answers in the order asked. Along with an error it returns what it did learn.
func (v *View) Configs(ctx context.Context, entities []Entity) ([]EntityConfigs, error) {
	return v.ask().configs(ctx, entities, true)
}

// TopicsWithConfigs is Topics and their Configs at once. Those may lack their synonyms, which are most of a broker's work.
func (v *View) TopicsWithConfigs(ctx context.Context, names []string, detail Detail) ([]Topic, []EntityConfigs, error) {
	var configs []EntityConfigs
	var configsErr error
	var asking sync.WaitGroup
	asking.Go(func() { configs, configsErr = v.ask().configs(ctx, TopicEntities(names), false) })
	topics, err := v.Topics(ctx, names, detail)
	asking.Wait()
	return topics, configs, errors.Join(err, configsErr)
}

// Snapshot returns the selected replicas and their dirs. One that cannot be read is among its Gaps, and no error.
func (v *View) Snapshot(ctx context.Context, request Request) (*Snapshot, error) {
	s, err := v.ask().snapshot(ctx, request)
	if err != nil {
		return nil, err
	}
	if request.Topics {
		s.TopicGaps = v.TopicGaps(ctx, v.Filter)
		s.Gaps.Add(s.TopicGaps...)
	}
	v.addHealth(ctx, s, request)
	return s, ctx.Err()
}

// DirSizes returns a Snapshot that has at least the dirs of the wanted brokers that are up, and the sizes of the wanted topics in them.
func (v *View) DirSizes(ctx context.Context, wantsBroker func(int32) bool, wantsTopic func(string) bool) (*Snapshot, error) {
	return v.ask().dirSizes(ctx, wantsBroker, wantsTopic)
}

// AllPartitions returns every partition of the cluster, wherever it is, in order. Without metadata it knows none.
func (v *View) AllPartitions(ctx context.Context) ([]store.TopicPartition, error) {
	return v.ask().allPartitions(ctx)
}

// Ranges returns what the partitions, which are in order, hold. One may be unknown for ErrDeleted, a store.NotLocalError or a failure.
func (v *View) Ranges(ctx context.Context, partitions []store.TopicPartition) map[store.TopicPartition]Fact[Range] {
	return v.ask().ranges(ctx, partitions)
}

// OffsetsAt returns the first record of each partition that is stamped at or after t, or else an offset at or past its end.
func (v *View) OffsetsAt(
	ctx context.Context,
	partitions []store.TopicPartition,
	t time.Time,
) map[store.TopicPartition]Fact[record.Offset] {
	return v.ask().offsetsAt(ctx, partitions, t)
}

// ErrNotMounted means that a log dir is empty beside others that are not.
var ErrNotMounted = errors.New("holds no Kafka data, so its disk may not be mounted, and what is on that disk is left out")

func errNotMounted(dir *store.Dir) error { return fmt.Errorf("%s %w", dir.Path, ErrNotMounted) }

// DirGaps says which of the directories given cannot be read, so that any answer about the node is partial.
func (v *View) DirGaps() (gaps Gaps) {
	for _, node := range v.Nodes {
		for _, dir := range node.Dirs {
			if dir.Blank() {
				gaps.Add(errNotMounted(dir))
			}
		}
	}
	return gaps
}

// TopicLayers returns the levels of the named topics' configs, as any running broker has them.
func (v *View) TopicLayers(ctx context.Context, names ...string) (map[string]config.Layers, error) {
	return v.Client.TopicLayers(ctx, live.AnyBroker, names)
}
