package view

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/store"
	"kdir/store/kraft"
)

// ReplicaOn names one replica.
type ReplicaOn struct {
	store.TopicPartition
	Broker int32
}

// Layout is where a running cluster has its replicas at one time, and the moves in flight.
type Layout struct {
	Brokers     []live.Broker
	Topics      []live.Topic
	Partitions  map[store.TopicPartition]kraft.Partition
	Reassigning map[store.TopicPartition]live.Reassignment
	Dirs        []live.LogDir
	// A future replica is the copy of a move between dirs.
	Current, Future map[ReplicaOn]placement.Replica
}

// Layout asks afresh about every replica. It fails if a topic may be hidden.
func (v *View) Layout(ctx context.Context) (*Layout, error) {
	brokers, err := v.Client.Brokers(ctx)
	if err != nil {
		return nil, err
	}
	// The brokers' states date from the first connection, and one may have left since.
	serving, err := v.Client.Serving(ctx)
	if err != nil {
		return nil, err
	}
	for i, b := range brokers {
		brokers[i].Down = b.Down || !slices.Contains(serving, b.ID)
	}
	topics, err := v.Client.AllTopics(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.Client.MissingTopics(ctx, topics, filter.Filter{}); err != nil {
		return nil, fmt.Errorf("a plan needs every replica on the brokers, and %w", err)
	}
	layout, err := v.LayoutOf(ctx, topics, live.IDsUp(brokers))
	if err == nil {
		layout.Brokers = brokers
	}
	return layout, err
}

// LayoutOf is Layout for some partitions on some brokers. It leaves Brokers empty.
func (v *View) LayoutOf(ctx context.Context, topics []live.Topic, brokers []int32) (*Layout, error) {
	l := &Layout{
		Topics:     topics,
		Partitions: maps.Collect(live.EachPartition(topics)),
		Current:    map[ReplicaOn]placement.Replica{},
		Future:     map[ReplicaOn]placement.Replica{},
	}
	var err error
	if l.Reassigning, err = v.Client.Reassignments(ctx); err != nil {
		return nil, fmt.Errorf("the reassignments in flight: %w", err)
	}
	if l.Dirs, err = v.Client.LogDirs(ctx, brokers, topics); err != nil {
		return nil, err
	}
	for _, d := range l.Dirs {
		for _, r := range d.Replicas {
			into := l.Current
			if r.Future {
				into = l.Future
			}
			into[ReplicaOn{r.TopicPartition, d.Broker}] = placement.Replica{Broker: d.Broker, Dir: d.Path, Bytes: r.SizeBytes}
		}
	}
	return l, nil
}

// Placement returns the layout for a planner, without the replicas that reassignments are still adding.
func (l *Layout) Placement() *placement.Cluster {
	c := &placement.Cluster{}
	for _, b := range l.Brokers {
		c.Brokers = append(c.Brokers, placement.Broker{ID: b.ID, Rack: b.Rack})
	}
	for _, d := range l.Dirs {
		if d.TotalBytes < 0 {
			d.TotalBytes, d.FreeBytes = UnknownDiskBytes, UnknownDiskBytes
		}
		if b := c.Broker(d.Broker); d.Err == nil {
			b.Dirs = append(b.Dirs,
				placement.Dir{Path: d.Path, TotalBytes: d.TotalBytes, FreeBytes: d.FreeBytes, Closed: d.Cordoned})
		}
	}
	for tp, state := range live.EachPartition(l.Topics) {
		p := placement.Partition{TopicPartition: tp}
		replicas := state.Replicas
		if r, moving := l.Reassigning[tp]; moving {
			replicas = slices.DeleteFunc(slices.Clone(r.Replicas), func(id int32) bool { return slices.Contains(r.Adding, id) })
		}
		for _, id := range replicas {
			if c.Broker(id) == nil { // it was unregistered with its replicas on it
				c.Brokers = append(c.Brokers, placement.Broker{ID: id})
			}
			r := l.Current[ReplicaOn{tp, id}]
			r.Broker, r.Lagging = id, !slices.Contains(state.ISR, id)
			if r.Lagging {
				r.Bytes = max(r.Bytes, l.Current[ReplicaOn{tp, state.Leader}].Bytes)
			}
			p.Replicas = append(p.Replicas, r)
		}
		c.Partitions = append(c.Partitions, p)
	}
	c.GuessVolumes()
	return c
}

// UnknownDiskBytes stands for the size of a disk that its broker does not tell, before Kafka 3.3.
const UnknownDiskBytes = 1 << 50
