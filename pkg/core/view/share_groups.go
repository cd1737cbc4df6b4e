package view

import (
	"context"
	"fmt"
	"slices"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
)

// addProgress records a share group's position on a partition. One where it has finished with nothing counts as uncommitted.
func (g *Group) addProgress(tp store.TopicPartition, start record.Offset, finished int64) {
	if start < 0 {
		g.assign(tp, kraft.UUID{}, nil)
		return
	}
	position := coordinator.Commit{Offset: start, LeaderEpoch: -1, Time: record.NoTimestamp}
	g.Progress = append(g.Progress, Commit{TopicPartition: tp, Commit: position, Finished: finished})
}

// readShareProgress fills in the share groups among groups from __share_group_state.
func (v *View) readShareProgress(ctx context.Context, groups []Group) (gaps Gaps) {
	sharing := map[string]*Group{}
	for i, g := range groups {
		if g.Protocol == coordinator.Share {
			sharing[g.Name] = &groups[i]
		}
	}
	if len(sharing) == 0 {
		return nil
	}
	metadata, err := v.Nodes.Metadata()
	if err != nil {
		return Gaps{fmt.Errorf("the progress of share groups names topics only by their ids: %w", err)}
	}
	names := map[kraft.UUID]string{}
	for name, topic := range metadata.Topics {
		names[topic.ID] = name
	}
	count, _ := v.Nodes.CoordinatorPartitions(store.ShareStateTopic) // exact, as there is metadata
	for index := range count {
		state, err := v.readShareState(ctx, store.TopicPartition{Topic: store.ShareStateTopic, Partition: index})
		gaps.Add(err)
		for key, progress := range state {
			if g, topic := sharing[key.Group], names[key.TopicID]; g != nil && topic != "" {
				g.addProgress(store.TopicPartition{Topic: topic, Partition: key.Partition}, progress.Start, progress.Finished())
			}
		}
	}
	return gaps
}

func (v *View) readShareState(ctx context.Context, tp store.TopicPartition) (coordinator.ShareState, error) {
	log, err := v.Nodes.RequireLog(tp)
	if err != nil {
		return nil, err
	}
	state := coordinator.ShareState{}
	if err := EachRecord(ctx, FeedOf(log), Written,
		func(r *record.Record) error { return state.Apply(r.Key, r.Value) }); err != nil {
		return nil, fmt.Errorf("%s: %w", log.Path, err)
	}
	return state, nil
}

// readersOf is CommitsOf with the share groups. One that has finished with nothing on a partition has read none of it.
func readersOf(groups []Group, gaps Gaps) (map[store.TopicPartition]map[string]record.Offset, error) {
	groups = slices.Clone(groups)
	for i, g := range groups {
		if g.Protocol == coordinator.Share {
			groups[i].Commits = g.Positions()
			for j, c := range groups[i].Commits {
				groups[i].Commits[j].Offset = max(c.Offset, 0)
			}
		}
	}
	return CommitsOf(groups, gaps)
}
