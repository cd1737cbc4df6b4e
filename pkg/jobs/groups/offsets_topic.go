package groups

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// This file writes groups' records to __consumer_offsets on a stopped node.

// version is the one that Kafka has written and read since 2.1.
const version = 3

// Batch is records of one group. A crash leaves all of them or none.
type Batch struct {
	Group   string
	Records []record.Record
}

// Record returns a commit. It carries no leader epoch, since a Java consumer distrusts
// a broker that is behind it, and the time now, or it might expire at once.
func Record(group string, tp store.TopicPartition, offset record.Offset, metadata string, now time.Time) record.Record {
	commit := coordinator.Commit{
		Version:     version,
		Offset:      offset,
		LeaderEpoch: -1,
		Metadata:    metadata,
		Time:        record.TimestampOf(now),
	}
	return record.Record{Key: coordinator.CommitKey(group, tp.Topic, tp.Partition), Value: commit.Encode()}
}

// Topic is __consumer_offsets as a broker creates it.
type Topic struct {
	Partitions int32
	Configs    map[string]string
}

// MissingOffsetsTopic returns the topic to create first, or nil if the node has it.
func MissingOffsetsTopic(v *view.View) (*Topic, error) {
	layers := v.LayersOf(view.ClusterDefault)
	if node := v.Node(); node != nil {
		if metadata, err := node.Metadata(); err != nil || metadata.Topics[store.OffsetsTopic] != nil {
			return nil, err
		}
		layers.Static = node.Static.Values
	}
	count, countErr := layers.GetBroker("offsets.topic.num.partitions")
	segment, err := layers.GetBroker("offsets.topic.segment.bytes")
	return &Topic{int32(count.Int()), map[string]string{
		config.CleanupPolicy: "compact", "compression.type": "producer", config.SegmentBytes: segment.Value,
	}}, cmp.Or(countErr, err)
}

// PartitionOf returns where a group is kept.
func PartitionOf(node *store.Node, group string) store.TopicPartition {
	count, _ := store.Cluster{node}.CoordinatorPartitions(store.OffsetsTopic)
	return store.TopicPartition{Topic: store.OffsetsTopic, Partition: coordinator.PartitionFor(group, max(count, 1))}
}

// CheckOffsetsTopic says why AppendCommits would refuse a group, so that a plan can say it too.
func CheckOffsetsTopic(node *store.Node, group string) error {
	metadata, err := node.Metadata()
	switch {
	case err != nil:
		return policy.UnknownReplicas(err)
	case metadata.Topics[store.OffsetsTopic] == nil && node.Standalone():
		return nil
	case metadata.Topics[store.OffsetsTopic] == nil:
		return errors.New(
			"no consumer group has used this cluster yet, so it has no " + store.OffsetsTopic + "; go through the running cluster, which creates it",
		)
	}
	tp := PartitionOf(node, group)
	if err = policy.SoleReplica(node, tp); err == nil && (node.Partition(tp) != nil || !node.Standalone()) {
		err = checkLog(node, tp)
	}
	if err != nil {
		return fmt.Errorf("group %q is kept in %s: %w", group, tp, err)
	}
	return nil
}

// checkedPartitions is CheckOffsetsTopic for many groups. It holds the partitions that have passed.
type checkedPartitions map[store.TopicPartition]bool

func (passed checkedPartitions) check(node *store.Node, group string) error {
	tp := PartitionOf(node, group)
	if passed[tp] {
		return nil
	}
	err := CheckOffsetsTopic(node, group)
	passed[tp] = err == nil
	return err
}

func checkLog(node *store.Node, tp store.TopicPartition) error {
	log, err := store.Cluster{node}.RequireLog(tp)
	if err != nil {
		return err
	}
	return cmp.Or(policy.CheckTopicID(node, log), log.CheckEditable())
}

// AppendCommits writes the batches, stamped now.
func AppendCommits(w *store.Writer, batches []Batch, now time.Time) error {
	if len(batches) == 0 {
		return nil
	}
	byLog := map[store.TopicPartition][]Batch{}
	for _, b := range batches {
		tp := PartitionOf(w.Node, b.Group)
		byLog[tp] = append(byLog[tp], b)
	}
	partitions := slices.SortedFunc(maps.Keys(byLog), store.TopicPartition.Compare)
	if err := MakeOffsetsTopic(w, partitions); err != nil {
		return err
	}
	layers, err := config.ForTopic(w.Node, store.OffsetsTopic)
	if err != nil {
		return err
	}
	appending, err := policy.AppendConfig(layers)
	if err != nil {
		return err
	}
	return w.Append(func(run *store.AppendRun) error {
		for _, tp := range partitions {
			log, err := store.Cluster{w.Node}.RequireLog(tp)
			if err != nil {
				return err
			}
			appender, err := run.To(log, appending)
			if err != nil {
				return err
			}
			if err := appendBatches(appender, byLog[tp], record.TimestampOf(now)); err != nil {
				return err
			}
		}
		return nil
	})
}

func appendBatches(appender *store.Appender, batches []Batch, at record.Timestamp) error {
	builder := record.NewBuilder()
	for _, b := range batches {
		builder.Reset(record.Template(0, 0))
		for i, r := range b.Records {
			r.Offset, r.Timestamp = record.Offset(i), at
			builder.Add(r)
		}
		batch, err := builder.Finish()
		if err == nil {
			err = appender.Add(&batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MakeOffsetsTopic makes the directories of partitions that the metadata gives this node, as its broker would when it starts.
func MakeOffsetsTopic(w *store.Writer, partitions []store.TopicPartition) error {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(tp store.TopicPartition) bool { return w.Partition(tp) != nil })
	if len(partitions) == 0 {
		return nil
	}
	metadata, metadataErr := w.Metadata()
	node, identityErr := w.Identity()
	dirs, err := w.DirsForNewPartitions()
	if err := errors.Join(metadataErr, identityErr, err, w.CheckAllDirs()); err != nil {
		return err
	}
	missing := make([]store.NewPartition, len(partitions))
	for i, tp := range partitions {
		if metadata.Partition(tp) == nil {
			return fmt.Errorf("the metadata has no partition %s", tp)
		}
		assigned := slices.IndexFunc(dirs,
			func(d *store.Dir) bool { return d.ID() == metadata.Partition(tp).Directory(node.NodeID) })
		missing[i] = store.NewPartition{
			TopicPartition: tp,
			TopicID:        metadata.Topics[tp.Topic].ID,
			DirPath:        dirs[max(assigned, 0)].Path,
		}
	}
	return w.CreatePartitions(missing)
}
