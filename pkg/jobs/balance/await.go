package balance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
)

// stallWarning is how long the copies may gain nothing on their sources before the user is told.
const stallWarning = 2 * time.Minute

var (
	errDeleted = errors.New("its topic has been deleted")
	errChanged = errors.New("someone else has changed its replicas; run the command again for a new plan")
)

func brokersOf(steps []*step) (ids []int32) {
	for _, st := range steps {
		ids = append(ids, st.brokers()...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// lookAt sees the steps' partitions, on those of their brokers that are up.
func (r *runner) lookAt(ctx context.Context, steps []*step) (*view.Layout, error) {
	up, err := r.client.Serving(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := r.client.Topics(ctx, topicsOf(steps))
	if ignoreDeleted(err) != nil {
		return nil, err
	}
	wanted := map[store.TopicPartition]bool{}
	for _, st := range steps {
		wanted[st.TopicPartition] = true
	}
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return wanted[tp] })
	brokers := without(brokersOf(steps), r.excused)
	return r.view.LayoutOf(ctx, topics, without(brokers, without(brokers, up)))
}

// watch is lookAt for a run at work. It outlasts a short failure, but not a broker that is down.
func (r *runner) watch(ctx context.Context, steps []*step) (s *view.Layout, err error) {
	var shown journal.Journal[note]
	err = journal.Persist(ctx, r.client, func() (err error) {
		if shown, err = journal.Read[note](ctx, r.client, live.AnyBroker); err == nil {
			s, err = r.lookAt(ctx, steps)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if !shown.Has(r.own) {
		return nil, errReplaced
	}
	for _, id := range without(brokersOf(steps), r.excused) {
		if !slices.ContainsFunc(s.Dirs, func(d live.LogDir) bool { return d.Broker == id }) {
			return nil, fmt.Errorf("broker %d has gone down", id)
		}
	}
	return s, nil
}

// await returns once each step is done or skipped.
func (r *runner) await(ctx context.Context, wave []*step) error {
	began, pending := time.Now(), slices.Clone(wave)
	lastBusy, counted := map[*step]time.Time{}, map[*step]int64{}
	for _, st := range wave {
		lastBusy[st] = began
	}
	count := func(st *step, bytes int64) {
		r.progress.Add(max(0, bytes-counted[st]))
		counted[st] = max(counted[st], bytes)
	}
	stall := stallWatch{since: began}
	for len(pending) > 0 {
		s, err := r.watch(ctx, pending)
		if err != nil {
			return err
		}
		if err := checkDirsOnline(s, pending); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(st *step) bool {
			if st.inFlight(s) {
				var bytes int64
				for _, id := range st.receivers() {
					bytes += min(st.copied(s, id), st.Bytes)
				}
				count(st, bytes)
				lastBusy[st] = time.Now()
				return false
			}
			// The broker that answers may be a moment behind the controller.
			switch err := r.arrived(ctx, s, st); {
			case err == nil:
				r.done = append(r.done, st)
			case errors.Is(err, errDeleted) || time.Since(lastBusy[st]) > journal.RetryTimeout(r.client):
				r.skipped.Add(st.TopicPartition, err)
			default:
				return false
			}
			count(st, bytesOf([]*step{st}))
			return true
		})
		if len(pending) == 0 {
			break
		}
		if stall.stalled(backlog(s, pending)) {
			r.tell(
				"The copies have not caught up for %d minutes, among them %s. If producers write faster than the throttle, run the command again with a higher --throttle.",
				int(stallWarning.Minutes()),
				pending[0].TopicPartition,
			)
		}
		live.Pause(ctx, min(2*time.Second, 100*time.Millisecond+time.Since(began)/10))
	}
	return nil
}

func checkDirsOnline(s *view.Layout, steps []*step) error {
	for _, d := range s.Dirs {
		if d.Err != nil && slices.ContainsFunc(steps, func(st *step) bool { return st.Dirs[d.Broker] == d.Path }) {
			return fmt.Errorf("%s on broker %d has gone offline", d.Path, d.Broker)
		}
	}
	return nil
}

// arrived says why a step that is not in flight is not done either. A broker that has
// restarted has forgotten the dir for a new replica, so it is told again.
func (r *runner) arrived(ctx context.Context, s *view.Layout, st *step) error {
	p, exists := s.Partitions[st.TopicPartition]
	switch {
	case !exists:
		return errDeleted
	case st.To != nil && !slices.Equal(p.Replicas, st.To), len(without(st.receivers(), p.Replicas)) > 0:
		return errChanged
	}
	for broker, dir := range st.Dirs {
		if s.Current[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: broker}].Dir != dir {
			return errors.Join(
				fmt.Errorf("broker %d does not move it to %s; its log says why", broker, dir),
				r.placeInDirs(ctx, st),
			)
		}
	}
	return nil
}

// backlog returns the bytes by which the copies are behind their sources.
func backlog(s *view.Layout, steps []*step) (bytes int64) {
	for _, st := range steps {
		for _, id := range st.receivers() {
			source := id
			if st.To != nil {
				source = s.Partitions[st.TopicPartition].Leader
			}
			bytes += s.Current[view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: source}].Bytes - st.copied(s, id)
		}
	}
	return bytes
}

// stallWatch notices a backlog that does not shrink.
type stallWatch struct {
	since   time.Time
	backlog int64
	begun   bool
}

func (w *stallWatch) stalled(backlog int64) bool {
	stalled := w.begun && time.Since(w.since) > stallWarning
	if !w.begun || stalled || backlog < w.backlog {
		*w = stallWatch{time.Now(), backlog, true}
	}
	return stalled
}

// ignoreDeleted passes over a topic that someone has deleted meanwhile.
func ignoreDeleted(err error) error {
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	return err
}
