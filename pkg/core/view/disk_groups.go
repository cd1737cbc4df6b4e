package view

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
)

// CommitLogs lists the partitions of __consumer_offsets that the selected groups can be in.
func (v *View) CommitLogs(selection Selection) (logs []*store.Log, gaps Gaps) {
	count, exact := v.Nodes.CoordinatorPartitions(store.OffsetsTopic)
	for p := range count {
		holdsOne := func(group string) bool { return coordinator.PartitionFor(group, count) == p }
		if exact && selection.literal() && !slices.ContainsFunc(selection, holdsOne) {
			continue
		}
		if log, err := v.Nodes.RequireLog(store.TopicPartition{Topic: store.OffsetsTopic, Partition: p}); err != nil {
			gaps.Add(err)
		} else {
			logs = append(logs, log)
		}
	}
	return logs, gaps
}

// LogBytes returns the size of the logs' batches.
func LogBytes(logs []*store.Log) (bytes int64) {
	for _, log := range logs {
		bytes += log.Size()
	}
	return bytes
}

// readGroups loads the groups as their coordinator would.
func (v *View) readGroups(ctx context.Context, logs []*store.Log, gaps Gaps) ([]Group, Gaps) {
	progress := v.Progress.Start("Reading commits", LogBytes(logs))
	defer progress.Done()
	byLog, errs := store.TryEach(logs, func(log *store.Log) ([]Group, error) { return groupsIn(ctx, log, progress) })
	groups := slices.Concat(byLog...)
	slices.SortFunc(groups, func(a, b Group) int { return cmp.Compare(a.Name, b.Name) })
	gaps.Add(v.readShareProgress(ctx, groups)...)
	ids, names := map[string]kraft.UUID{}, map[kraft.UUID]string{}
	if metadata, err := v.Nodes.Metadata(); err == nil {
		for name, topic := range metadata.Topics {
			ids[name], names[topic.ID] = topic.ID, name
		}
	}
	for i := range groups {
		g := &groups[i]
		// A broker would not serve a commit on an earlier topic of the same name.
		g.Commits = slices.DeleteFunc(g.Commits, func(c Commit) bool {
			id, exists := ids[c.Topic]
			return exists && !c.TopicID.IsZero() && c.TopicID != id
		})
		for j, c := range g.Uncommitted {
			g.Uncommitted[j].Topic = cmp.Or(c.Topic, names[c.TopicID])
		}
		g.dropCommitted()
	}
	gaps.Add(errs...)
	return groups, gaps
}

func groupsIn(ctx context.Context, log *store.Log, progress *ui.Progress) ([]Group, error) {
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
		slices.SortFunc(g.Commits, byPartition)
		slices.SortFunc(g.Pending, byPartition)
		groups = append(groups, *g)
	}
	return groups, nil
}

type groupsByName map[string]*Group

func (all groupsByName) add(rawKey, value []byte, pending bool) error {
	key, err := coordinator.ParseKey(rawKey)
	assignments := coordinator.Assignments(rawKey, value)
	if err != nil || value == nil || key.Kind == coordinator.KindUnknown ||
		key.Kind == coordinator.KindDetail && len(assignments) == 0 {
		return err
	}
	g := all[key.Group]
	if g == nil {
		g = &Group{Name: key.Group, Protocol: coordinator.Classic}
		all[key.Group] = g
	}
	for _, given := range assignments {
		for _, partition := range given.Partitions {
			g.assign(store.TopicPartition{Topic: given.Topic, Partition: partition}, given.TopicID, nil)
		}
	}
	switch {
	case key.Kind == coordinator.KindCommit:
		err = g.addCommit(key, value, pending)
	case key.Kind == coordinator.KindMember:
		g.Members++
	case key.Protocol == coordinator.Classic:
		var members int
		members, g.ProtocolType, err = coordinator.ParseClassicGroup(value)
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
