package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

var errRecreated = errors.New("its topic was deleted while it was being copied")

// clusterOrigin reads each partition from its leader.
type clusterOrigin struct {
	*run
	// all are the cluster's topics when the run began, and selected has their leaders as last seen.
	all      []live.Topic
	selected map[string]live.Topic
	starts   live.Offsets
	sizes    map[store.TopicPartition]int64
}

func (r *run) newClusterOrigin(all []live.Topic) *clusterOrigin {
	o := &clusterOrigin{run: r, all: all, selected: map[string]live.Topic{}}
	for _, t := range all {
		if !isInternal(t.Name) && r.Filter.MatchTopic(t.Name) {
			o.selected[t.Name] = t
		}
	}
	return o
}

func (r *run) openCluster(ctx context.Context) (origin, error) {
	if r.options.Deleted {
		return nil, failure.Invalid(
			"--deleted takes directories from a broker's disk: run it there, with --server-properties or --log-dir",
		)
	}
	all, err := r.LiveTopics(ctx)
	if err != nil {
		return nil, err
	}
	hidden := r.TopicGaps(ctx, r.Filter).Err()
	names, err := r.Filter.SelectTopics(slices.DeleteFunc(live.NamesOf(all), isInternal))
	if err != nil || len(names) == 0 {
		return nil, cmp.Or(hidden, err, errors.New("the cluster has no topic to back up"))
	}
	if hidden != nil {
		r.report.fallShort("Some topics may be missing: %s.", failure.Text(hidden))
	}
	return r.newClusterOrigin(all), nil
}

func (o *clusterOrigin) describe(ctx context.Context) (tasks []*task) {
	topics := slices.DeleteFunc(slices.Clone(o.all), func(t live.Topic) bool { return o.selected[t.Name].Name == "" })
	commits, gaps := o.commits()
	values, err := o.Client.TopicValues(ctx, live.NamesOf(topics))
	o.reportHiddenGroups(gaps)
	var unconfigured []string
	for _, from := range topics {
		t := o.startTopic(from.Name, from.ID)
		t.Time = o.asOf
		setShape(t, from)
		o.setCommits(t, commits[t.Name], gaps)
		if told, known := values[t.Name]; known {
			setConfigs(t, told)
		} else {
			unconfigured = append(unconfigured, t.Name)
		}
		for _, p := range from.Partitions {
			task := &task{TopicPartition: store.TopicPartition{Topic: t.Name, Partition: p.Index}, topic: t}
			task.open = func(context.Context) (*sourceLog, error) { return o.open(task), nil }
			tasks = append(tasks, task)
		}
	}
	if len(unconfigured) > 0 {
		o.report.fallShort("The configs of %s could not be read: %s.", ui.List(unconfigured, maxNamed),
			failure.Text(cmp.Or(err, errors.New("the broker left them out"))))
	}
	return tasks
}

func setShape(t *repository.Topic, from live.Topic) {
	if len(from.Partitions) > 0 {
		// A cluster lists the old and the new replicas of a partition that is being reassigned.
		fewest := slices.MinFunc(from.Partitions,
			func(a, b kraft.Partition) int { return cmp.Compare(len(a.Replicas), len(b.Replicas)) })
		t.PartitionCount, t.ReplicationFactor = int32(len(from.Partitions)), int32(len(fewest.Replicas))
	}
}

func setConfigs(t *repository.Topic, values []config.Value) {
	t.Configs, t.InForce = map[string]string{}, make(map[string]string, len(values))
	for _, value := range values {
		if value.Null {
			continue
		}
		if t.InForce[value.Name] = value.Value; value.Source == config.SourceTopic {
			t.Configs[value.Name] = value.Value
		}
	}
}

func (o *clusterOrigin) existing(ctx context.Context) (map[string]*kraft.Topic, func(string) bool) {
	topics := map[string]*kraft.Topic{}
	for _, t := range o.all {
		topics[t.Name] = &kraft.Topic{Name: t.Name, ID: t.ID, Partitions: map[int32]*kraft.Partition{}}
		for i, p := range t.Partitions {
			topics[t.Name].Partitions[p.Index] = &t.Partitions[i]
		}
	}
	hidden := sync.OnceValue(func() live.HiddenTopics { return o.Client.HiddenTopics(ctx, o.all) })
	return topics, func(topic string) bool { return hidden().Among(func(name string) bool { return name == topic }) == nil }
}

// topicsOf returns the tasks' partitions, with their leaders.
func (o *clusterOrigin) topicsOf(tasks []*task) (topics []live.Topic) {
	for _, t := range tasks {
		from := o.selected[t.Topic]
		if len(topics) == 0 || topics[len(topics)-1].Name != t.Topic {
			topics = append(topics, live.Topic{Name: from.Name, ID: from.ID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, from.Partitions[t.Partition])
	}
	return topics
}

// offsets waits for a new leader where the old one has gone. A task without an answer fails.
func (o *clusterOrigin) offsets(ctx context.Context, tasks []*task, at record.Timestamp) live.Offsets {
	all := live.Offsets{}
	for deadline := time.Now().Add(o.maxWait()); ; {
		for tp, listed := range o.Client.Offsets(ctx, o.topicsOf(tasks), at) {
			all[tp] = listed
		}
		tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool {
			t.err = all[t.TopicPartition].Err
			_, refused := errors.AsType[*live.Refusal](t.err) // the client has tried again where that could help
			return t.err == nil || refused
		})
		if len(tasks) == 0 || time.Now().After(deadline) || !live.Pause(ctx, 200*time.Millisecond) {
			return all
		}
		fresh, _ := o.Client.TopicsFromAny(ctx) // without an answer, the old leaders are tried again
		for _, t := range fresh {
			if old, selected := o.selected[t.Name]; selected && old.ID == t.ID && len(t.Partitions) >= len(old.Partitions) {
				o.selected[t.Name] = t
			}
		}
	}
}

func (o *clusterOrigin) readEnds(ctx context.Context, tasks []*task) {
	ends := o.offsets(ctx, tasks, live.HighWatermark)
	for _, t := range tasks {
		t.end = ends[t.TopicPartition].Offset
	}
}

func (o *clusterOrigin) coordinators(ctx context.Context) (map[int64]coordinator.Transaction, error) {
	return o.Client.TransactionStages(ctx)
}

// prepare asks for the sizes before the starts, so that a log is never smaller than what lies above its start.
func (o *clusterOrigin) prepare(ctx context.Context, tasks []*task) {
	o.sizes = map[store.TopicPartition]int64{}
	continued := slices.DeleteFunc(slices.Clone(tasks),
		func(t *task) bool { return t.earlier == nil || isTiered(t.topic.InForce) })
	leaders := map[store.TopicPartition]int32{}
	var brokers []int32
	for _, t := range continued {
		leader := o.selected[t.Topic].Partitions[t.Partition].Leader
		if leaders[t.TopicPartition] = leader; leader != kraft.NoLeader && !slices.Contains(brokers, leader) {
			brokers = append(brokers, leader)
		}
	}
	dirs, _ := o.Client.LogDirs(ctx, brokers, o.topicsOf(continued)) // without a size, more is read again
	for _, dir := range dirs {
		for _, replica := range dir.Replicas {
			if leader, wanted := leaders[replica.TopicPartition]; wanted && leader == dir.Broker && !replica.Future {
				o.sizes[replica.TopicPartition] = replica.SizeBytes
			}
		}
	}
	o.starts = o.offsets(ctx, tasks, live.LogStart)
}

func (o *clusterOrigin) open(t *task) *sourceLog {
	topic, start := o.selected[t.Topic], o.starts[t.TopicPartition].Offset
	size, sizeKnown := o.sizes[t.TopicPartition]
	return &sourceLog{
		start: start, local: start, end: t.end, authoritative: true, compacted: o.mayBeCompacted(t.topic, true),
		holds: func(_, _ record.Offset, bytes int64) (bool, bool) { return size >= bytes, sizeKnown },
		currentStart: func(ctx context.Context) record.Offset {
			return max(start, o.Client.Offsets(ctx, o.topicsOf([]*task{t}), live.LogStart)[t.TopicPartition].Offset)
		},
		batches: func(ctx context.Context, from, to record.Offset, _ bool) iter.Seq2[store.Batch, error] {
			return func(yield func(store.Batch, error) bool) {
				for batch, err := range o.Client.Consume(ctx, topic, topic.Partitions[t.Partition], from, to, 0) {
					if err == nil {
						if err = batch.CheckCRC(); err != nil {
							err = fmt.Errorf("its leader has a damaged batch at offset %d: %w", batch.BaseOffset, err)
						}
					}
					if !yield(store.Batch{Batch: batch.Batch}, err) {
						return
					}
				}
			}
		},
	}
}

// mayBeCompacted also considers the policy in the parent snapshot, which may have been in force until just now.
func (r *run) mayBeCompacted(t *repository.Topic, ifUnknown bool) bool {
	policy, known := t.InForce[config.CleanupPolicy]
	if earlier := r.writer.Parent.Topic(t.Name); earlier != nil {
		policy += earlier.InForce[config.CleanupPolicy]
	}
	return strings.Contains(policy, "compact") || !known && ifUnknown
}

// recheck fails the tasks whose topic was re-created during the copy, since some requests name a topic without its id.
func (o *clusterOrigin) recheck(ctx context.Context, tasks []*task) {
	now, _ := o.Client.TopicsFromAny(ctx) // only a topic with another id proves anything
	ids := map[string]kraft.UUID{}
	for _, t := range now {
		ids[t.Name] = t.ID
	}
	for _, t := range tasks {
		if id, listed := ids[t.Topic]; listed && id != o.selected[t.Topic].ID {
			t.err = errRecreated
		}
	}
}

func (o *clusterOrigin) acls(ctx context.Context) ([]kraft.ACL, bool, error) {
	acls, err := o.Client.AllACLs(ctx)
	if errors.Is(err, live.ErrNoAuthorizer) {
		err = nil
	}
	slices.SortFunc(acls, kraft.ACL.Compare)
	return acls, err == nil, err
}
