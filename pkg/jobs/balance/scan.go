package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
	"kdir/store"
)

// survey is the whole cluster, and what earlier runs have left in flight.
type survey struct {
	*view.Layout
	journal journal.Journal[note]
}

func scan(ctx context.Context, v *view.View) (s *survey, err error) {
	s = &survey{}
	for range 2 { // a broker's session may run out between two requests
		if s.journal, err = journal.Read[note](ctx, v.Client, live.AnyBroker); err == nil {
			s.Layout, err = v.Layout(ctx)
		}
		if !errors.Is(err, live.ErrBrokerLeft) {
			break
		}
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = fmt.Errorf(
			"%w; the cluster lists a dead broker as alive until broker.session.timeout.ms has passed, so try again then",
			err,
		)
	}
	return s, err
}

// inFlight reports whether Kafka is at work on a step.
func (st *step) inFlight(s *view.Layout) bool {
	if r, found := s.Reassigning[st.TopicPartition]; found && st.owns(r) {
		return true
	}
	for broker, dir := range st.Dirs {
		if s.Future[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: broker}].Dir == dir {
			return true
		}
	}
	return false
}

// copied returns how much of a step's replica a receiver has.
func (st *step) copied(s *view.Layout, broker int32) int64 {
	on := view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: broker}
	if st.To == nil && s.Current[on].Dir != st.Dirs[broker] {
		return s.Future[on].Bytes
	}
	return s.Current[on].Bytes
}

// checkHealth refuses a broker that is down or has lost a disk.
func (s *survey) checkHealth(id int32) error {
	if !slices.Contains(live.IDsUp(s.Brokers), id) {
		return fmt.Errorf("broker %d is down", id)
	}
	if at := slices.IndexFunc(s.Dirs, func(d live.LogDir) bool { return d.Broker == id && d.Err != nil }); at >= 0 {
		return fmt.Errorf("%s on broker %d is offline", s.Dirs[at].Path, id)
	}
	return nil
}

// checkAlone refuses to work beside moves that are not in the journal.
func checkAlone(s *view.Layout, own []*step, concerns func(broker int32) bool) error {
	const advice = "and kdir did not start that; wait until it is done, or cancel it with kafka-reassign-partitions --cancel"
	var foreign []error
	for tp, r := range s.Reassigning {
		isOwn := slices.ContainsFunc(own, func(st *step) bool { return st.TopicPartition == tp && st.owns(r) })
		if !isOwn && slices.ContainsFunc(r.Replicas, concerns) {
			foreign = append(foreign, fmt.Errorf("a reassignment of %s is in progress, %s", tp, advice))
		}
	}
	for on, r := range s.Future {
		isOwn := slices.ContainsFunc(own,
			func(st *step) bool { return st.TopicPartition == on.TopicPartition && st.Dirs[on.Broker] == r.Dir })
		if !isOwn && concerns(on.Broker) {
			foreign = append(foreign, fmt.Errorf("broker %d is moving %s to %s, %s", on.Broker, on.TopicPartition, r.Dir, advice))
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
	at, found := slices.BinarySearchFunc(c.Partitions, st.TopicPartition,
		func(p placement.Partition, tp store.TopicPartition) int { return p.Compare(tp) })
	if !found {
		return
	}
	p := &c.Partitions[at]
	if st.To != nil {
		replicas := make([]placement.Replica, len(st.To))
		for i, id := range st.To {
			replicas[i] = placement.Replica{
				Broker: id,
				Dir:    s.Current[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: id}].Dir,
				Bytes:  p.Replicas[0].Bytes,
			}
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
			b.Take(d, max(0, r.Bytes-st.copied(s.Layout, id)))
		}
	}
}
