package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/ui"
	"kdir/store"
	"kdir/store/coordinator"
)

// Source is the partitions of __consumer_offsets in which some groups are kept.
type Source struct {
	cluster store.Cluster
	logs    []*store.Log
	unseen  []error
}

// Find lists the partitions that the selected groups can be in, without reading them yet.
func Find(cluster store.Cluster, selection Selection) *Source {
	count, exact := cluster.CoordinatorPartitions(store.OffsetsTopic)
	source := &Source{cluster: cluster}
	for p := range count {
		holdsOne := func(group string) bool { return coordinator.PartitionFor(group, count) == p }
		if exact && selection.literal() && !slices.ContainsFunc(selection, holdsOne) {
			continue
		}
		if log, err := cluster.RequireLog(store.TopicPartition{Topic: store.OffsetsTopic, Partition: p}); err != nil {
			source.unseen = append(source.unseen, err)
		} else {
			source.logs = append(source.logs, log)
		}
	}
	return source
}

// Size returns the bytes that Read goes through.
func (s *Source) Size() (bytes int64) {
	for _, log := range s.logs {
		bytes += log.Size()
	}
	return bytes
}

// Read loads the groups as their coordinator would. The facts have no Partitions yet.
func (s *Source) Read(ctx context.Context, progress *ui.Progress) (*Facts, error) {
	groups, errs := store.TryEach(s.logs, func(log *store.Log) ([]Group, error) { return readGroups(ctx, log, progress) })
	unseen := slices.DeleteFunc(slices.Concat(s.unseen, errs), func(err error) bool { return err == nil })
	facts := &Facts{Groups: slices.Concat(groups...), Unseen: unseen, Partitions: map[store.TopicPartition]Partition{}}
	slices.SortFunc(facts.Groups, func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
	return facts, ctx.Err()
}

func readGroups(ctx context.Context, log *store.Log, progress *ui.Progress) ([]Group, error) {
	table, err := log.Table(ctx, progress.Add)
	if err != nil {
		return nil, err
	}
	byName := groupsByName{}
	for pending, values := range map[bool]map[string][]byte{false: table.Values, true: table.Pending} {
		for key, value := range values {
			if err := byName.add([]byte(key), value, pending); err != nil {
				return nil, fmt.Errorf("%s: %w", log.Path, err)
			}
		}
	}
	var groups []Group
	for _, g := range byName {
		for _, commits := range [][]Commit{g.Commits, g.Pending} {
			slices.SortFunc(commits, func(a, b Commit) int { return a.Compare(b.TopicPartition) })
		}
		groups = append(groups, *g)
	}
	return groups, nil
}

type groupsByName map[string]*Group

func (all groupsByName) add(rawKey, value []byte, pending bool) error {
	key, err := coordinator.ParseKey(rawKey)
	if err != nil || value == nil || key.Kind == coordinator.KindUnknown || key.Kind == coordinator.KindDetail {
		return err
	}
	g := all[key.Group]
	if g == nil {
		g = &Group{Name: key.Group, Protocol: coordinator.Classic}
		all[key.Group] = g
	}
	switch {
	case key.Kind == coordinator.KindCommit:
		err = g.addCommit(key, value, pending)
	case key.Kind == coordinator.KindMember:
		g.Members++
	case key.Protocol == coordinator.Classic:
		var members int
		members, err = coordinator.ClassicMembers(value)
		g.Members += members
	default:
		g.Protocol = key.Protocol
	}
	if err != nil {
		return fmt.Errorf("%v: %w", key, err)
	}
	return nil
}

func (g *Group) addCommit(key coordinator.Key, value []byte, pending bool) error {
	parsed, err := coordinator.ParseCommit(value)
	commit := Commit{TopicPartition: store.TopicPartition{Topic: key.Topic, Partition: key.Partition}, Commit: parsed}
	if pending {
		g.Pending = append(g.Pending, commit)
	} else {
		g.Commits = append(g.Commits, commit)
	}
	return err
}

// Locate reads the offsets that the partitions hold into facts. It also drops
// commits on an earlier topic of the same name, which a broker would not serve.
func (s *Source) Locate(facts *Facts, partitions []store.TopicPartition) {
	for i, p := range store.Each(partitions, s.locate) {
		facts.Partitions[partitions[i]] = p
	}
	metadata, err := s.cluster.Metadata()
	if err != nil {
		return
	}
	for i := range facts.Groups {
		g := &facts.Groups[i]
		g.Commits = slices.DeleteFunc(g.Commits, func(c Commit) bool {
			topic := metadata.Topics[c.Topic]
			return topic != nil && !c.TopicID.IsZero() && c.TopicID != topic.ID
		})
	}
}

func (s *Source) locate(tp store.TopicPartition) (p Partition) {
	if _, exists := s.cluster.Replicas(tp); !exists {
		return Partition{Err: errDeleted}
	}
	log, err := s.cluster.RequireLog(tp)
	if err != nil {
		return Partition{Err: err}
	}
	if p.Start, p.Err = log.StartOffset(); p.Err == nil {
		p.End, p.Err = log.EndOffset()
	}
	return p
}

// Assigned returns every partition that the metadata lists, wherever it is.
func (s *Source) Assigned() []store.TopicPartition {
	var all []store.TopicPartition
	if metadata, err := s.cluster.Metadata(); err == nil {
		for name, topic := range metadata.Topics {
			for p := range topic.Partitions {
				all = append(all, store.TopicPartition{Topic: name, Partition: p})
			}
		}
	}
	return all
}
