package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// Replication is who serves, and which of the selected partitions lack a replica.
type Replication struct {
	// Quorum is unknown for errors.ErrUnsupported under ZooKeeper, and for ErrNeedsCluster on disk.
	Quorum     Fact[live.Quorum]
	Brokers    []Broker // by id
	Partitions int
	Degraded   []Degraded // in order
	// Displaced counts the partitions whose preferred leader is in sync, and does not lead.
	Displaced int
	// Gaps says why partitions may be missing, and BrokerGaps why brokers that are down may be.
	Gaps, BrokerGaps Gaps
}

// Broker is a registered broker.
type Broker struct {
	ID int32
	// Fenced is the controller's word that it does not serve. Silence is why one that should serve did not answer.
	Fenced  bool
	Silence error
}

// Down reports whether the broker does not serve.
func (b Broker) Down() bool { return b.Fenced || b.Silence != nil }

// Degraded is a partition that has no leader, or a replica out of sync.
type Degraded struct {
	store.TopicPartition
	State  kraft.Partition
	MinISR Fact[int64]
	// Throttles are the topic's configs that slow a replica which is catching up.
	Throttles []string
}

// Offline reports whether the partition has no leader.
func (d Degraded) Offline() bool { return d.State.Leader == kraft.NoLeader }

// UnderReplicated reports whether a replica is out of sync, other than one that a reassignment is adding.
func (d Degraded) UnderReplicated() bool { return len(d.Missing()) > 0 }

// UnderMinISR reports whether writes with acks=all are refused.
func (d Degraded) UnderMinISR() bool {
	return d.Offline() || d.UnderReplicated() && int64(len(d.State.ISR)) < d.MinISR.Value
}

// Missing returns the replicas that should be in sync and are not.
func (d Degraded) Missing() []int32 {
	return slices.DeleteFunc(slices.Clone(d.State.Replicas), func(id int32) bool {
		return !d.Offline() && slices.Contains(d.State.ISR, id) || slices.Contains(d.State.Adding, id)
	})
}

// ErrNeedsCluster means that a node's files cannot tell.
var ErrNeedsCluster = errors.New("only a running cluster tells that; pass --bootstrap-server")

// Stale says why leaders and ISRs may not be what the brokers say, if there is a reason.
func (r *Replication) Stale() error {
	if errors.Is(r.Quorum.Reason, ErrNeedsCluster) {
		return ErrNeedsCluster
	}
	if r.Quorum.Known && r.Quorum.Value.Leader == kraft.NoLeader {
		return errors.New("no controller is active, so leaders and ISRs are not kept up to date")
	}
	if i := slices.IndexFunc(r.Brokers, func(b Broker) bool { return b.Silence != nil }); i >= 0 {
		return fmt.Errorf("broker %d does not answer, though the cluster still lists it as alive", r.Brokers[i].ID)
	}
	return nil
}

// Replication answers on disk only for a running node, as that node last heard.
func (v *View) Replication(ctx context.Context) (*Replication, error) {
	return v.ask().replication(ctx)
}

// ReplicaGaps says why a list of the selected partitions that lack a leader or a replica may be short.
func (v *View) ReplicaGaps(ctx context.Context, f filter.Filter) Gaps {
	if v.node != nil && !v.node.Standalone() && !v.node.Running() {
		return Gaps{errStaleReplicas}
	}
	return v.TopicGaps(ctx, f)
}

var errStaleReplicas = errors.New(
	"the node is stopped, so its files show leaders and ISRs only as it last heard of them; ask the running cluster with --bootstrap-server",
)

func (r *Replication) add(topic string, p kraft.Partition) {
	r.Partitions++
	if p.Leader == kraft.NoLeader || len(p.ISR) < len(p.Replicas) {
		r.Degraded = append(r.Degraded,
			Degraded{TopicPartition: store.TopicPartition{Topic: topic, Partition: p.Index}, State: p})
	} else if len(p.Replicas) > 0 && p.Leader != p.Replicas[0] {
		r.Displaced++
	}
}

var throttleKeys = []string{"follower.replication.throttled.replicas", "leader.replication.throttled.replicas"}

// settle drops what is merely being reassigned, and adds the configs of the rest.
func (r *Replication) settle(get func(topic, key string) (config.Value, error)) {
	r.Degraded = slices.DeleteFunc(r.Degraded, func(d Degraded) bool { return !d.UnderReplicated() })
	for i := range r.Degraded {
		d := &r.Degraded[i]
		minimum, err := get(d.Topic, config.MinInsyncReplicas)
		d.MinISR = FactOf(Config{Value: minimum.Value}.Int(1), err)
		for _, key := range throttleKeys {
			if throttled, err := get(d.Topic, key); err == nil && throttled.Value != "" {
				d.Throttles = append(d.Throttles, key)
			}
		}
	}
}

func (d disk) replication(context.Context) (*Replication, error) {
	image := d.Image()
	if image == nil || !d.node.Running() {
		return nil, ErrNeedsCluster
	}
	r := &Replication{Quorum: Unknown[live.Quorum](ErrNeedsCluster)}
	for _, id := range slices.Sorted(maps.Keys(image.Brokers)) {
		r.Brokers = append(r.Brokers, Broker{ID: id, Fenced: image.Brokers[id].Fenced})
	}
	for _, name := range slices.Sorted(maps.Keys(image.Topics)) {
		partitions := image.Topics[name].Partitions
		for _, index := range slices.Sorted(maps.Keys(partitions)) {
			if d.Filter.Match(name, index) {
				r.add(name, *partitions[index])
			}
		}
	}
	r.settle(func(topic, key string) (config.Value, error) { return d.Policy.Guess(topic, key).Value, nil })
	return r, nil
}

func (c cluster) replication(ctx context.Context) (*Replication, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := c.selected(ctx)
	if err != nil {
		return nil, err
	}
	r := &Replication{Brokers: make([]Broker, len(brokers))}
	var asking sync.WaitGroup
	asking.Go(func() {
		r.Gaps = c.TopicGaps(ctx, c.Filter)
		if !c.Client.ListsEveryBroker(ctx) { // then only a replica tells of one that is down
			r.BrokerGaps = c.TopicGaps(ctx, filter.Filter{})
		}
	})
	asking.Go(func() { r.Quorum = FactOf(c.Client.Quorum(ctx)) })
	for i, b := range brokers {
		r.Brokers[i] = Broker{ID: b.ID, Fenced: b.Down}
		if !b.Down {
			asking.Go(func() { r.Brokers[i].Silence = c.Client.Ping(ctx, b.ID) })
		}
	}
	asking.Wait()
	if r.Quorum.Value.Leader != kraft.NoLeader { // or the question would be held until the timeout
		c.Client.AddELR(ctx, topics)
	}
	for tp, p := range live.EachPartition(topics) {
		r.add(tp.Topic, p)
	}
	var names []string
	for _, d := range r.Degraded {
		names = append(names, d.Topic)
	}
	settings, settingsErr := c.Client.TopicSettings(ctx, slices.Compact(names),
		append([]string{config.MinInsyncReplicas}, throttleKeys...))
	r.settle(func(topic, key string) (config.Value, error) {
		if layers, told := settings[topic]; told {
			return layers.Get(key)
		}
		return config.Value{}, fmt.Errorf("the configs of %s are unknown: %w", topic, settingsErr)
	})
	return r, ctx.Err()
}

// selected returns a copy of the topics that the user selected, each with only its selected partitions.
func (c cluster) selected(ctx context.Context) ([]live.Topic, error) {
	topics, err := c.liveTopics(ctx)
	if err != nil {
		return nil, err
	}
	return live.Selected(topics, c.Filter)
}

// IsOffline, IsUnderReplicated and IsUnderMinISR are the states that Count takes.
func IsOffline(d Degraded) Fact[bool]         { return Known(d.Offline()) }
func IsUnderReplicated(d Degraded) Fact[bool] { return Known(d.UnderReplicated()) }
func IsUnderMinISR(d Degraded) Fact[bool]     { return FactOf(d.UnderMinISR(), d.MinISR.Reason) }

// Count returns how many partitions of a topic, or for "" of all, are in a state.
func (r *Replication) Count(topic string, state func(Degraded) Fact[bool]) Fact[int64] {
	total := FactOf[int64](0, cmp.Or(r.Stale(), r.Gaps.For(topic).Err()))
	from, _ := slices.BinarySearchFunc(r.Degraded, topic,
		func(d Degraded, topic string) int { return strings.Compare(d.Topic, topic) })
	for _, d := range r.Degraded[from:] {
		if topic != "" && d.Topic != topic {
			break
		}
		switch is := state(d); {
		case !is.Known:
			return Unknown[int64](is.Reason)
		case is.Value:
			total.Value++
		}
	}
	return total
}
