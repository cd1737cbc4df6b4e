package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/store"
	"kdir/store/kraft"
)

// unknownDisk stands for the size of a disk that its broker does not tell, before Kafka 3.3.
const unknownDisk = 1 << 50

// replicaOn names one replica.
type replicaOn struct {
	store.TopicPartition
	broker int32
}

// sight is what a running cluster shows of some partitions at one time.
type sight struct {
	partitions  map[store.TopicPartition]kraft.Partition
	reassigning map[store.TopicPartition]live.Reassignment
	dirs        []live.LogDir
	// A future replica is the copy of a move between dirs.
	current, future map[replicaOn]placement.Replica
}

func look(ctx context.Context, client *live.Client, topics []live.Topic, brokers []int32) (*sight, error) {
	s := &sight{partitions: map[store.TopicPartition]kraft.Partition{}, current: map[replicaOn]placement.Replica{}, future: map[replicaOn]placement.Replica{}}
	for _, t := range topics {
		for _, p := range t.Partitions {
			s.partitions[store.TopicPartition{Topic: t.Name, Partition: p.Index}] = p
		}
	}
	var err error
	if s.reassigning, err = client.Reassignments(ctx); err != nil {
		return nil, fmt.Errorf("the reassignments in flight: %w", err)
	}
	if s.dirs, err = client.LogDirs(ctx, brokers, topics); err != nil {
		return nil, err
	}
	for _, d := range s.dirs {
		for _, r := range d.Replicas {
			into := s.current
			if r.Future {
				into = s.future
			}
			into[replicaOn{r.TopicPartition, d.Broker}] = placement.Replica{Broker: d.Broker, Dir: d.Path, Bytes: r.SizeBytes}
		}
	}
	return s, nil
}

// inFlight tells whether Kafka is at work on a step.
func (s *sight) inFlight(st *step) bool {
	if r, found := s.reassigning[st.TopicPartition]; found && st.owns(r) {
		return true
	}
	for broker, dir := range st.Dirs {
		if s.future[replicaOn{st.TopicPartition, broker}].Dir == dir {
			return true
		}
	}
	return false
}

// copied returns how much of a step's replica a receiver has.
func (s *sight) copied(st *step, broker int32) int64 {
	on := replicaOn{st.TopicPartition, broker}
	if st.To == nil && s.current[on].Dir != st.Dirs[broker] {
		return s.future[on].Bytes
	}
	return s.current[on].Bytes
}

// survey is the whole cluster, before a plan.
type survey struct {
	*sight
	topics  []live.Topic
	brokers []live.Broker
	journal journal
}

func scan(ctx context.Context, client *live.Client) (*survey, error) {
	s, err := scanOnce(ctx, client)
	if errors.Is(err, live.ErrBrokerLeft) { // its session ran out between two requests
		return scanOnce(ctx, client)
	}
	return s, err
}

func scanOnce(ctx context.Context, client *live.Client) (s *survey, err error) {
	s = &survey{}
	if s.brokers, err = client.Brokers(ctx); err != nil {
		return nil, err
	}
	// The brokers' states date from the first connection, and one may have left since.
	serving, err := client.Serving(ctx)
	if err != nil {
		return nil, err
	}
	for i, b := range s.brokers {
		s.brokers[i].Down = b.Down || !slices.Contains(serving, b.ID)
	}
	if s.journal, err = readJournal(ctx, client); err != nil {
		return nil, err
	}
	if s.topics, err = client.AllTopics(ctx); err != nil {
		return nil, err
	}
	if err := client.MissingTopics(ctx, s.topics, filter.Filter{}); err != nil {
		return nil, fmt.Errorf("a plan needs every replica on the brokers, and %w", err)
	}
	s.sight, err = look(ctx, client, s.topics, s.up())
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf("%w; the cluster lists a dead broker as alive until broker.session.timeout.ms has passed, so try again then", err)
	}
	return s, err
}

func (s *survey) up() (ids []int32) {
	for _, b := range s.brokers {
		if !b.Down {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// cluster returns the layout without the replicas that reassignments are still adding.
func (s *survey) cluster() *placement.Cluster {
	c := &placement.Cluster{}
	for _, b := range s.brokers {
		c.Brokers = append(c.Brokers, placement.Broker{ID: b.ID, Rack: b.Rack})
	}
	for _, d := range s.dirs {
		if d.TotalBytes < 0 {
			d.TotalBytes, d.FreeBytes = unknownDisk, unknownDisk
		}
		if b := c.Broker(d.Broker); d.Err == nil {
			b.Dirs = append(b.Dirs, placement.Dir{Path: d.Path, TotalBytes: d.TotalBytes, FreeBytes: d.FreeBytes, Closed: d.Cordoned})
		}
	}
	for _, tp := range live.PartitionsOf(s.topics) {
		state, p := s.partitions[tp], placement.Partition{TopicPartition: tp}
		replicas := state.Replicas
		if r, moving := s.reassigning[tp]; moving {
			replicas = without(r.Replicas, r.Adding)
		}
		for _, id := range replicas {
			if c.Broker(id) == nil { // it was unregistered with its replicas on it
				c.Brokers = append(c.Brokers, placement.Broker{ID: id})
			}
			r := s.current[replicaOn{tp, id}]
			r.Broker, r.Lagging = id, !slices.Contains(state.ISR, id)
			if r.Lagging {
				r.Bytes = max(r.Bytes, s.current[replicaOn{tp, state.Leader}].Bytes)
			}
			p.Replicas = append(p.Replicas, r)
		}
		c.Partitions = append(c.Partitions, p)
	}
	c.GuessVolumes()
	return c
}

// checkHealth refuses a broker that is down or has lost a disk.
func (s *survey) checkHealth(id int32) error {
	if !slices.Contains(s.up(), id) {
		return fmt.Errorf("broker %d is down", id)
	}
	if at := slices.IndexFunc(s.dirs, func(d live.LogDir) bool { return d.Broker == id && d.Err != nil }); at >= 0 {
		return fmt.Errorf("%s on broker %d is offline", s.dirs[at].Path, id)
	}
	return nil
}

// checkAlone refuses to work beside moves that are not in the journal.
func (s *sight) checkAlone(own []*step, concerns func(broker int32) bool) error {
	const advice = "and kdir did not start that; wait until it is done, or cancel it with kafka-reassign-partitions --cancel"
	var foreign []error
	for tp, r := range s.reassigning {
		isOwn := slices.ContainsFunc(own, func(st *step) bool { return st.TopicPartition == tp && st.owns(r) })
		if !isOwn && slices.ContainsFunc(r.Replicas, concerns) {
			foreign = append(foreign, fmt.Errorf("a reassignment of %s is in progress, %s", tp, advice))
		}
	}
	for on, r := range s.future {
		isOwn := slices.ContainsFunc(own, func(st *step) bool { return st.TopicPartition == on.TopicPartition && st.Dirs[on.broker] == r.Dir })
		if !isOwn && concerns(on.broker) {
			foreign = append(foreign, fmt.Errorf("broker %d is moving %s to %s, %s", on.broker, on.TopicPartition, r.Dir, advice))
		}
	}
	if len(foreign) > 1 {
		first := slices.MinFunc(foreign, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
		return errors.Join(first, fmt.Errorf("%d such moves are in flight in all", len(foreign)))
	}
	return errors.Join(foreign...)
}

// assumeDone changes the layout to what it will be after a step that is in flight.
func (s *survey) assumeDone(c *placement.Cluster, st *step) {
	at, found := slices.BinarySearchFunc(c.Partitions, st.TopicPartition, func(p placement.Partition, tp store.TopicPartition) int { return p.Compare(tp) })
	if !found {
		return
	}
	p := &c.Partitions[at]
	if st.To != nil {
		replicas := make([]placement.Replica, len(st.To))
		for i, id := range st.To {
			replicas[i] = placement.Replica{Broker: id, Dir: s.current[replicaOn{st.TopicPartition, id}].Dir, Bytes: p.Replicas[0].Bytes}
			if kept := p.On(id); kept != nil {
				replicas[i] = *kept
			}
		}
		p.Replicas = replicas
	}
	for _, id := range st.receivers() {
		r, b := p.On(id), c.Broker(id)
		if r == nil || b == nil {
			continue
		}
		if dir, chosen := st.Dirs[id]; chosen {
			r.Dir = dir
		}
		if d := b.Dir(r.Dir); d != nil {
			b.Take(d, max(0, r.Bytes-s.copied(st, id)))
		}
	}
}
