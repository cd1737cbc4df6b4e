package groups

import (
	"errors"
	"fmt"
	"time"

	"kdir/pkg/config"
	"kdir/pkg/policy"
	"kdir/pkg/produce"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// commitVersion is the one that Kafka has written and read since 2.1.
const commitVersion = 3

// ToTime goes to the first record stamped at or after t, or else to the log end.
func (s *Source) ToTime(t time.Time) Target {
	return func(tp store.TopicPartition, _ *record.Offset) (record.Offset, error) {
		log, err := s.cluster.RequireLog(tp)
		if err != nil {
			return 0, err
		}
		return log.OffsetAt(record.TimestampOf(t))
	}
}

// Committer appends one group's commits to its partition of __consumer_offsets.
type Committer struct {
	log    *store.Log
	config store.AppendConfig
}

// NewCommitter refuses a node on which the group's commits cannot be written.
func NewCommitter(node *store.Node, group string) (*Committer, error) {
	cluster := store.Cluster{node}
	if _, err := node.Metadata(); err != nil {
		return nil, policy.UnknownReplicas(err)
	}
	count, _ := cluster.CoordinatorPartitions(store.OffsetsTopic)
	if count == 0 {
		return nil, errors.New("no consumer group has used this cluster yet, so it has no " + store.OffsetsTopic + "; reset the group on the running broker, which creates it")
	}
	tp := store.TopicPartition{Topic: store.OffsetsTopic, Partition: coordinator.PartitionFor(group, count)}
	if err := policy.SoleReplica(node, tp); err != nil {
		return nil, fmt.Errorf("group %q is kept in %s: %w", group, tp, err)
	}
	log, err := cluster.RequireLog(tp)
	if err != nil {
		return nil, err
	}
	if err := policy.CheckTopicID(node, log); err != nil {
		return nil, fmt.Errorf("%s: %w", log.Path, err)
	}
	layers, err := config.ForTopic(node, tp.Topic)
	if err != nil {
		return nil, err
	}
	rules, err := produce.RulesOf(layers)
	if err != nil {
		return nil, err
	}
	return &Committer{log, rules.Log}, log.CheckEditable()
}

// Commit writes the reset as one batch, so that a crash leaves all of it or none.
func (c *Committer) Commit(w *store.Writer, reset *Reset, now time.Time) error {
	builder, at := record.NewBuilder(), record.TimestampOf(now)
	for _, o := range reset.Offsets {
		if o.Changed {
			builder.Add(record.Record{
				Offset:    record.Offset(builder.Len()),
				Timestamp: at,
				Key:       coordinator.CommitKey(reset.Group, o.Topic, o.Partition),
				Value:     coordinator.Commit{Version: commitVersion, Offset: o.New, LeaderEpoch: -1, Time: at}.Encode(),
			})
		}
	}
	if builder.Len() == 0 {
		return nil
	}
	batch, err := builder.Finish()
	if err != nil {
		return err
	}
	return w.Append(func(run *store.AppendRun) error {
		appender, err := run.To(c.log, c.config)
		if err != nil {
			return err
		}
		return appender.Add(&batch)
	})
}
