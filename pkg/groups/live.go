package groups

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/live"
	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/record"
)

// Live is the groups of a running cluster, as Source is those in log dirs.
type Live struct {
	client *live.Client
	topics []live.Topic
}

// Ask returns the selected groups as their coordinators have them. The facts have no Partitions yet.
func Ask(ctx context.Context, client *live.Client, selection Selection) (*Live, *Facts, error) {
	topics, err := client.AllTopics(ctx)
	if err != nil {
		return nil, nil, err
	}
	listed, unseen := client.GroupNames(ctx)
	answers, errs := store.TryEach(listed, func(g live.Group) (live.Group, error) {
		if !selection.match(g.Name) {
			return g, nil // its name stays, for Select to suggest a near miss
		}
		return client.DescribeGroup(ctx, g)
	})
	facts := &Facts{Unseen: unseen, Partitions: map[store.TopicPartition]Partition{}}
	for i, group := range answers {
		if errs[i] != nil {
			facts.Unseen = append(facts.Unseen, errs[i])
		} else {
			facts.Groups = append(facts.Groups, groupOf(group))
		}
	}
	if selection.literal() && !slices.ContainsFunc(selection, func(name string) bool { return facts.group(name).Name == "" }) {
		facts.Unseen = nil // all that were wanted have been seen
	}
	return &Live{client, topics}, facts, ctx.Err()
}

func groupOf(from live.Group) Group {
	g := Group{Name: from.Name, Protocol: from.Protocol, Members: len(from.Members)}
	owners := map[store.TopicPartition]*live.Member{}
	for _, member := range from.Members {
		for _, tp := range member.Assigned {
			owners[tp] = &member
		}
	}
	for _, tp := range slices.SortedFunc(maps.Keys(from.Commits), store.TopicPartition.Compare) {
		g.Commits = append(g.Commits, Commit{TopicPartition: tp, Commit: from.Commits[tp], Consumer: owners[tp]})
	}
	return g
}

// Assigned returns every partition of the cluster.
func (l *Live) Assigned() []store.TopicPartition { return live.PartitionsOf(l.topics) }

func (l *Live) only(partitions []store.TopicPartition) []live.Topic {
	return live.Keep(l.topics, func(tp store.TopicPartition) bool {
		_, found := slices.BinarySearchFunc(partitions, tp, store.TopicPartition.Compare)
		return found
	})
}

// Locate asks for the offsets that the partitions, which are in order, hold.
func (l *Live) Locate(ctx context.Context, facts *Facts, partitions []store.TopicPartition) {
	starts, ends := l.client.Range(ctx, l.only(partitions))
	for _, tp := range partitions {
		switch end, exists := ends[tp]; {
		case !exists:
			facts.Partitions[tp] = Partition{Err: errDeleted}
		case end.Err != nil:
			facts.Partitions[tp] = Partition{Err: fmt.Errorf("the offsets of %s: %w", tp, end.Err)}
		default:
			facts.Partitions[tp] = Partition{Start: starts[tp].Offset, End: end.Offset}
		}
	}
}

// ToTime goes to the first record stamped at or after t in each partition of scope, or to the log end.
func (l *Live) ToTime(ctx context.Context, scope []store.TopicPartition, t time.Time) Target {
	listed := l.client.Offsets(ctx, l.only(scope), max(record.TimestampOf(t), 0))
	return func(tp store.TopicPartition, _ *record.Offset) (record.Offset, error) {
		if listed[tp].Offset < 0 {
			return toEnd, listed[tp].Err
		}
		return listed[tp].Offset, listed[tp].Err
	}
}

// CheckIdle refuses, as Kafka does, to move a group whose consumers are connected.
func (r *Reset) CheckIdle() error {
	if r.members > 0 {
		return fmt.Errorf("group %q has %s connected; stop its consumers first", r.Group, ui.Count(r.members, "member"))
	}
	return nil
}

// Commit carries out a reset. Afterwards it lists only the partitions that are where it says.
func (l *Live) Commit(ctx context.Context, reset *Reset) error {
	offsets := map[store.TopicPartition]record.Offset{}
	for _, o := range reset.Offsets {
		if o.Changed {
			offsets[o.TopicPartition] = o.New
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	moved, err := l.client.Commit(ctx, reset.Group, offsets)
	reset.Offsets = slices.DeleteFunc(reset.Offsets, func(o ResetOffset) bool { return o.Changed && !slices.Contains(moved, o.TopicPartition) })
	return err
}
