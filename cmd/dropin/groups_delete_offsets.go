package dropin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
)

const (
	noSuchPartition = errorsPackage + "UnknownTopicOrPartitionException: This server does not host this topic-partition."
	subscribed      = errorsPackage + "GroupSubscribedToTopicException: " +
		"Deleting offsets of a topic is forbidden while the consumer group is actively subscribed to it."
)

// wholeTopic stands for the partitions of a topic that does not exist.
const wholeTopic = -1

// namedPartitions returns the partitions that the filters name, and whether each exists. It fails on a topic that may be hidden.
func namedPartitions(ctx context.Context, v *view.View, filters []filter.Filter) (map[store.TopicPartition]bool, error) {
	all, err := v.AllPartitions(ctx)
	if err != nil {
		return nil, err
	}
	byTopic := map[string][]int32{}
	for _, tp := range all {
		byTopic[tp.Topic] = append(byTopic[tp.Topic], tp.Partition)
	}
	named, missing := map[store.TopicPartition]bool{}, filter.Filter{}
	for _, f := range filters {
		topic, numbers := f.Topics[0], f.Partitions
		if byTopic[topic] == nil {
			missing.Topics = append(missing.Topics, topic)
		}
		if len(numbers) == 0 {
			numbers = byTopic[topic]
		}
		if len(numbers) == 0 {
			numbers = []int32{wholeTopic}
		}
		for _, n := range numbers {
			named[store.TopicPartition{Topic: topic, Partition: n}] = slices.Contains(byTopic[topic], n)
		}
	}
	return named, v.CheckAbsent(ctx, missing)
}

// deleteOffsets decides for each partition by itself, as a coordinator does: some commits may go while others are refused.
func (g *groupsLine) deleteOffsets(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) {
	filters, err := g.topics()
	if err != nil {
		return nil, err
	}
	exists, namedErr := namedPartitions(ctx, v, filters)
	facts, _, err := g.read(ctx, v)
	if err = cmp.Or(namedErr, err); err != nil {
		return nil, err
	}
	name, e := g.Line["group"][0], &editList{}
	summary, groupRefusal := refusalOfGroup(facts.Groups)
	inUse := assignedTopics(facts.Groups)
	table := newColumns(column{"TOPIC", 15, true}, column{"PARTITION", 10, false}, column{"STATUS", 15, false})
	var going []filter.Filter
	for _, tp := range slices.SortedFunc(maps.Keys(exists), asText) {
		partition, refusal := ui.Int(tp.Partition), groupRefusal
		switch {
		case tp.Partition == wholeTopic: // Kafka's tool finds that out by itself, and still says that the request succeeded
			table.add(tp.Topic, "-", "Error: "+noSuchPartition)
			g.warnOfFailure()
			continue
		case refusal != "":
		case !exists[tp]:
			refusal = noSuchPartition
		case inUse[tp.Topic]:
			refusal = subscribed
		default:
			going = append(going, filter.Filter{Topics: []string{tp.Topic}, Partitions: []int32{tp.Partition}})
			table.add(tp.Topic, partition, "Successful")
			continue
		}
		summary = cmp.Or(summary, "Encountered some partition-level error, see the follow-up details.")
		table.add(tp.Topic, partition, "Error: "+refusal)
	}
	if len(going) > 0 {
		d, err := groups.NewUnlistedDeletion(ctx, v, view.Selection{name}, going)
		if err != nil {
			return nil, err
		}
		e.all = []change.Plan{onlyGroup(d, name)}
	}
	if summary != "" {
		g.fail(e, "%s", summary)
	} else {
		fmt.Fprintf(e, "Request succeeded for deleting offsets from group %s.\n", ui.Escape(name))
	}
	fmt.Fprintf(e, "\n%s", table)
	return e, nil
}

// refusalOfGroup says why a coordinator would delete none of the commits of the one group that was found.
func refusalOfGroup(found []view.Group) (summary, exception string) {
	switch {
	case len(found) == 0:
		return "The group id does not exist.", noSuchGroup
	case found[0].Members > 0 && !hasConsumers(found[0]):
		return "The group is not empty.", notEmpty
	}
	return "", ""
}

func assignedTopics(found []view.Group) map[string]bool {
	topics := map[string]bool{}
	for _, group := range found {
		for _, position := range group.Positions() {
			topics[position.Topic] = topics[position.Topic] || position.Consumer != nil
		}
	}
	return topics
}

// asText is the order of Kafka's rows, in which partition 10 comes before 2.
func asText(a, b store.TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic+ui.Int(a.Partition), b.Topic+ui.Int(b.Partition)), a.Compare(b))
}

// onlyGroup keeps only the group of that name, though it may hold a *.
func onlyGroup(d *groups.Deletion, name string) *groups.Deletion {
	d.Groups = slices.DeleteFunc(d.Groups, func(one groups.Deleting) bool { return one.Group != name })
	return d
}
