package delivery

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Topic is one topic's logs, each from the replica that the others would follow.
type Topic struct {
	Name string

	feeds   []view.Feed
	limits  record.Limits
	logs    []*store.Log // on disk
	unread  []error
	caveats []string
	partial bool // the filter left partitions out
	// replicasElsewhere is set if a copy that was not given could be longer.
	replicasElsewhere bool
}

// TopicIn finds the one topic that the filter selects.
func TopicIn(ctx context.Context, v *view.View, f filter.Filter) (*Topic, error) {
	if !v.Live() {
		return OpenTopic(v.Nodes, f)
	}
	all, err := v.AllPartitions(ctx)
	if err != nil {
		return nil, err
	}
	t, _, err := selectTopic(all, f)
	if err != nil {
		return nil, err
	}
	f.Topics, t.limits = []string{t.Name}, v.Limits
	if t.feeds, err = v.Feeds(ctx, f); err != nil {
		return nil, err
	}
	layers, err := v.Client.TopicSettings(ctx, f.Topics, []string{config.CleanupPolicy})
	if err != nil {
		t.caveat("It is unknown whether %s is compacted, as its configs could not be read.", t.Name)
	}
	t.findCaveats(ctx, layers[t.Name])
	return t, nil
}

// OpenTopic is TopicIn for directories.
func OpenTopic(cluster store.Cluster, f filter.Filter) (*Topic, error) {
	t, selected, err := selectTopic(allPartitions(cluster), f)
	if err != nil {
		return nil, err
	}
	t.openLogs(cluster, selected)
	metadata, err := cluster.Metadata()
	var layers config.Layers
	if err != nil {
		t.caveat("Without readable metadata it is unknown whether %s is compacted, or has partitions on other nodes.", t.Name)
	} else {
		layers, _ = config.ForTopic(cluster[0], t.Name) // without them, nothing says that it is compacted
	}
	t.findCaveats(context.Background(), layers)
	t.findLeaders(cluster, metadata)
	return t, nil
}

func selectTopic(all []store.TopicPartition, f filter.Filter) (*Topic, []store.TopicPartition, error) {
	if len(f.Topics) == 0 {
		all = slices.DeleteFunc(all, func(tp store.TopicPartition) bool { return store.IsInternal(tp.Topic) })
	}
	selected, err := filter.Apply(f, all)
	if err != nil {
		return nil, nil, err
	}
	if len(selected) == 0 {
		return nil, nil, failure.Invalid("there is no topic to audit")
	}
	t := &Topic{Name: selected[0].Topic}
	if other := selected[len(selected)-1].Topic; other != t.Name {
		return nil, nil, failure.Invalid(
			"an audit reads one topic, but there are several, from %s to %s: choose with --topic",
			t.Name,
			other,
		)
	}
	t.partial = slices.ContainsFunc(all,
		func(tp store.TopicPartition) bool { return tp.Topic == t.Name && !f.Match(tp.Topic, tp.Partition) })
	return t, selected, nil
}

// Size returns the bytes that an audit of the topic reads.
func (t *Topic) Size() (bytes int64) {
	for _, log := range t.logs {
		bytes += log.Size()
	}
	return bytes
}

// allPartitions includes the partitions that only the metadata knows, since their ids would otherwise count as lost.
func allPartitions(cluster store.Cluster) []store.TopicPartition {
	all := cluster.Partitions()
	if metadata, err := cluster.Metadata(); err == nil {
		for name, topic := range metadata.Topics {
			for index := range topic.Partitions {
				all = append(all, store.TopicPartition{Topic: name, Partition: index})
			}
		}
	}
	return store.Distinct(all)
}

func (t *Topic) openLogs(cluster store.Cluster, partitions []store.TopicPartition) {
	for _, tp := range partitions {
		switch log, err := cluster.NewestLog(tp); {
		case err != nil:
			t.unread = append(t.unread, err)
		case log != nil:
			t.logs, t.feeds, t.limits = append(t.logs, log), append(t.feeds, view.FeedOf(log)), log.Limits()
		default:
			metadata, _ := cluster.Metadata() // nothing else could have named the partition
			t.unread = append(
				t.unread,
				fmt.Errorf("%s is in none of these directories; add one from its leader, node %d, with --log-dir",
					tp, leaderOrFirst(assignment(metadata, tp))),
			)
		}
	}
}

func leaderOrFirst(p *kraft.Partition) int32 {
	if p.Leader < 0 && len(p.Replicas) > 0 {
		return p.Replicas[0]
	}
	return p.Leader
}

func (t *Topic) caveat(format string, args ...any) {
	t.caveats = append(t.caveats, fmt.Sprintf(format, args...))
}

func (t *Topic) findCaveats(ctx context.Context, layers config.Layers) {
	if t.partial {
		t.caveat("Only some partitions of %s were read, so missing ids may be in the others.", t.Name)
	}
	if policy, err := layers.Get(config.CleanupPolicy); err == nil && policy.Has("compact") {
		t.caveat("%s is compacted, so the cleaner may have removed ids, and duplicates too.", t.Name)
	}
	var trimmed []string
	for _, feed := range t.feeds {
		if start, err := feed.Start(ctx, record.NoTimestamp); err == nil && start > 0 {
			trimmed = append(trimmed, feed.Identify().String())
		}
	}
	if len(trimmed) > 0 {
		t.caveat("The oldest records of %s have been deleted, and missing ids may have been among them.", someOf(trimmed))
	}
}

func (t *Topic) findLeaders(cluster store.Cluster, metadata *store.Metadata) {
	var followers []string
	for _, log := range t.logs {
		if p := assignment(metadata, log.TopicPartition); p != nil {
			elsewhere := func(id int32) bool { return id >= 0 && !hasNode(cluster, id) }
			t.replicasElsewhere = t.replicasElsewhere || slices.ContainsFunc(p.Replicas, elsewhere)
			if elsewhere(p.Leader) {
				followers = append(followers, log.String())
			}
		}
	}
	if len(followers) > 0 {
		t.caveat("The leader of %s is another node, which may have later records; add its directory with --log-dir.",
			someOf(followers))
	}
}

// assignment returns nil if there is no metadata, or it does not know the partition.
func assignment(metadata *store.Metadata, tp store.TopicPartition) *kraft.Partition {
	if metadata == nil || metadata.Topics[tp.Topic] == nil {
		return nil
	}
	return metadata.Partition(tp)
}

func hasNode(cluster store.Cluster, id int32) bool {
	return slices.ContainsFunc(cluster, func(node *store.Node) bool {
		identity, err := node.Identity()
		return err == nil && identity.NodeID == id
	})
}

func someOf(partitions []string) string {
	if len(partitions) > 3 {
		return partitions[0] + " and " + ui.Count(len(partitions)-1, "other partition")
	}
	return strings.Join(partitions, ", ")
}

// TopicsIn finds the topic that the View's filter selects and, unless deadLetter is empty, the topic of that name.
func TopicsIn(ctx context.Context, v *view.View, deadLetter string) (topic, deadLetters *Topic, err error) {
	topic, err = TopicIn(ctx, v, v.Filter)
	if err != nil || deadLetter == "" {
		return topic, nil, err
	}
	if deadLetters, err = TopicIn(ctx, v, filter.Filter{Topics: []string{deadLetter}}); err != nil {
		return nil, nil, fmt.Errorf("--dead-letter: %w", err)
	}
	if deadLetters.Name == topic.Name {
		return nil, nil, failure.Invalid("--dead-letter names %s, which is the audited topic itself", topic.Name)
	}
	return topic, deadLetters, nil
}
