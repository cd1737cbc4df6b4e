package balance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Cancellation undoes the moves of an earlier run that are still in flight, and removes its throttles.
type Cancellation struct {
	Moves []Move `json:"cancelled"`
	// Throttled are the brokers on which that run has set a rate.
	Throttled []int32 `json:"throttled_brokers"`

	view   *view.View
	tidies bool
}

// PlanCancel reads the journal. It changes nothing.
func PlanCancel(ctx context.Context, v *view.View) (*Cancellation, error) {
	j, err := journal.Read[note](ctx, v.Client, live.AnyBroker)
	if err != nil {
		return nil, err
	}
	c, _, err := (&runner{Plan: &Plan{view: v, client: v.Client}, journal: j}).cancellation(ctx)
	return c, err
}

func (r *runner) cancellation(ctx context.Context) (*Cancellation, *view.Layout, error) {
	s, err := r.lookAt(ctx, stepsIn(r.journal))
	if err != nil {
		return nil, nil, err
	}
	c := &Cancellation{view: r.view, tidies: len(r.journal) > 0}
	for _, st := range stepsIn(r.journal) {
		if st.inFlight(s) {
			c.Moves = append(c.Moves, st.movesIn(s)...)
		}
	}
	for _, text := range r.journal.Texts(isRate) {
		if id := r.journal[text].Rate.Broker; !slices.Contains(c.Throttled, id) {
			c.Throttled = append(c.Throttled, id)
		}
	}
	return c, s, nil
}

// Loss implements change.Plan. A cancelled move drops only the unfinished copy.
func (*Cancellation) Loss() change.Loss { return change.Loss{} }

// Verdict implements change.Plan.
func (*Cancellation) Verdict() error { return nil }

// Apply implements change.Plan. It also stops a kdir that is still at work on those moves.
func (c *Cancellation) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	if !c.tidies {
		return c, nil
	}
	r := &runner{Plan: &Plan{view: c.view, client: c.view.Client}}
	if err := r.claim(ctx); err != nil {
		return nil, err
	}
	done, s, err := r.cancellation(ctx)
	if err != nil {
		return nil, err
	}
	if err := undo(ctx, r.client, s, stepsIn(r.journal)); err != nil {
		return nil, err
	}
	for _, st := range stepsIn(r.journal) {
		// Its note must stay, for the broker takes the copy up again when it starts.
		if st.To == nil && !slices.ContainsFunc(s.Dirs, func(d live.LogDir) bool { return d.Broker == st.receivers()[0] }) {
			return nil, fmt.Errorf(
				"broker %d is down, so its move of %s cannot be cancelled; run the command again when it is back",
				st.receivers()[0],
				st.TopicPartition,
			)
		}
	}
	if err := r.releaseSteps(ctx); err != nil {
		return nil, err
	}
	down, err := r.finish(ctx)
	done.Throttled = without(done.Throttled, down)
	for _, id := range down {
		err = errors.Join(
			err,
			fmt.Errorf("broker %d is down, so it keeps kdir's throttle; run the command again when it is back", id),
		)
	}
	return done, errors.Join(err, r.stuckErr())
}

// undo puts the partitions of those steps that are in flight back as they were.
func undo(ctx context.Context, client *live.Client, s *view.Layout, steps []*step) error {
	cancel, restore := map[store.TopicPartition][]int32{}, map[store.TopicPartition][]int32{}
	for _, st := range steps {
		if r, found := s.Reassigning[st.TopicPartition]; found && st.owns(r) {
			cancel[st.TopicPartition], restore[st.TopicPartition] = nil, st.From
		}
		for broker, dir := range st.Dirs {
			on := view.ReplicaOn{TopicPartition: st.TopicPartition, Broker: broker}
			if s.Future[on].Dir != dir {
				continue
			}
			if err := client.MoveToDir(ctx, broker, st.TopicPartition, s.Current[on].Dir); err != nil {
				return fmt.Errorf("%s on broker %d: %w", st.TopicPartition, broker, err)
			}
		}
	}
	if err := reassignAll(ctx, client, cancel); err != nil {
		return err
	}
	// Kafka gives the old replicas back in another order. One that has just finished stays where it is.
	err := journal.Persist(ctx, client, func() error {
		topics, err := client.Topics(ctx, topicsOf(steps))
		for tp, p := range live.EachPartition(topics) {
			switch from := restore[tp]; {
			case from == nil:
			case len(without(from, p.Replicas)) > 0:
				delete(restore, tp)
			case len(p.Replicas) > len(from) && len(without(p.Replicas, p.ISR)) > 0:
				return fmt.Errorf("%s still has the replicas %v", tp, p.Replicas)
			case len(p.Replicas) > len(from):
				delete(restore, tp)
			}
		}
		return ignoreDeleted(err)
	})
	if err != nil {
		return err
	}
	return reassignAll(ctx, client, restore)
}

func reassignAll(ctx context.Context, client *live.Client, targets map[store.TopicPartition][]int32) error {
	refused, err := client.Reassign(ctx, targets)
	for _, tp := range slices.SortedFunc(maps.Keys(refused), store.TopicPartition.Compare) {
		err = errors.Join(err, fmt.Errorf("%s: %w", tp, refused[tp]))
	}
	return err
}

// Print implements ui.Result.
func (c *Cancellation) Print(page *ui.Page) {
	printMoves(page, c.Moves)
	if len(c.Moves) > 0 {
		page.Line("%s %s. Those that had finished stay.", page.Tense("Cancelled", "Would cancel"), ui.Count(len(c.Moves), "move"))
	} else {
		page.Line("No move of kdir's is in flight.")
	}
	if len(c.Throttled) > 0 {
		page.Line("%s kdir's throttles from %s.", page.Tense("Removed", "Would remove"), ui.Count(len(c.Throttled), "broker"))
	}
}

// Changes implements change.Report.
func (c *Cancellation) Changes() (changes []change.Change) {
	for _, m := range c.Moves {
		changes = append(changes, m.change("cancel_move"))
	}
	for _, id := range c.Throttled {
		changes = append(changes, change.Change{Action: "remove_throttle", Detail: fmt.Sprint("broker ", id)})
	}
	return changes
}
