package balance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// Election is changes of leaders, before or after they are made.
type Election struct {
	Leaders []LeaderChange `json:"leaders"`
	Skipped change.Skips   `json:"skipped"`

	client *live.Client
	orders map[store.TopicPartition][]int32 // the new order of replicas, where it changes
	away   bool
}

// PlanElection gives each selected partition to its preferred leader or, with
// brokers to keep away from, to another replica that is in sync. It changes nothing.
func PlanElection(ctx context.Context, v *view.View, awayFrom []int32) (*Election, error) {
	client, selection := v.Client, v.Filter
	topics, err := client.AllTopics(ctx)
	if err != nil {
		return nil, err
	}
	if err := client.MissingTopics(ctx, topics, selection); err != nil {
		return nil, err
	}
	selected, err := live.Selected(topics, selection)
	if err != nil {
		return nil, err
	}
	brokers, err := v.LiveBrokers(ctx)
	if err != nil {
		return nil, err
	}
	if unknown := without(awayFrom, live.IDsOf(brokers)); len(unknown) > 0 {
		return nil, errNoBroker(live.IDsOf(brokers), unknown[0])
	}
	reassigning, err := client.Reassignments(ctx)
	if err != nil {
		return nil, err
	}
	led := map[int32]int{}
	for _, p := range live.EachPartition(topics) {
		led[p.Leader]++
	}
	e := &Election{client: client, orders: map[store.TopicPartition][]int32{}, away: len(awayFrom) > 0}
	for tp, p := range live.EachPartition(selected) {
		order, err := orderFor(p, awayFrom, led)
		_, moving := reassigning[tp]
		switch reordered := !slices.Equal(order, p.Replicas); {
		case err != nil:
			e.Skipped.Add(tp, err)
		case order == nil:
		case reordered && moving:
			e.Skipped.Add(tp, errors.New("it is being reassigned; run the command again when that is done"))
		default:
			if reordered {
				e.orders[tp] = order
			}
			led[p.Leader]--
			led[order[0]]++
			e.Leaders = append(e.Leaders, LeaderChange{tp, p.Leader, order[0]})
		}
	}
	return e, nil
}

// orderFor returns the replicas with the next leader first, or nil if all is well. A broker
// to keep away from goes last, or the controller would soon give it the partition back.
func orderFor(p kraft.Partition, awayFrom []int32, led map[int32]int) ([]int32, error) {
	preferred := p.Replicas[0]
	switch {
	case len(awayFrom) == 0 && p.Leader == preferred:
		return nil, nil
	case len(awayFrom) > 0 && !slices.Contains(awayFrom, p.Leader) && !slices.Contains(awayFrom, preferred):
		return nil, nil
	case p.Leader == kraft.NoLeader:
		return nil, errors.New(
			"it has no leader, and no replica in sync is up; start one or, if their disks are lost, see --unclean",
		)
	case len(awayFrom) == 0 && !slices.Contains(p.ISR, preferred):
		return nil, fmt.Errorf("its preferred leader, broker %d, is not in sync", preferred)
	case len(awayFrom) == 0:
		return p.Replicas, nil
	}
	candidates := without(p.ISR, awayFrom)
	var next int32
	switch {
	case len(candidates) == 0:
		return nil, fmt.Errorf("no other replica is in sync, so it goes offline with broker %d", p.Leader)
	case slices.Contains(candidates, preferred):
		return p.Replicas, nil
	case slices.Contains(candidates, p.Leader):
		next = p.Leader
	default:
		next = slices.MinFunc(candidates, func(a, b int32) int { return cmp.Or(cmp.Compare(led[a], led[b]), cmp.Compare(a, b)) })
	}
	staying := without(p.Replicas, awayFrom)
	return slices.Concat([]int32{next}, without(staying, []int32{next}), without(p.Replicas, staying)), nil
}

// Loss implements change.Plan. Only replicas that are in sync are elected.
func (e *Election) Loss() change.Loss { return change.Loss{} }

// Verdict implements change.Plan.
func (e *Election) Verdict() error { return e.Skipped.Err() }

// Apply elects the leaders, and waits until the cluster shows them.
func (e *Election) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	done := &Election{Skipped: slices.Clone(e.Skipped), away: e.away}
	for batch := range slices.Chunk(e.Leaders, stepsPerWave) {
		failed, err := e.elect(ctx, e.client, batch)
		if err != nil {
			return done, err
		}
		for _, l := range batch {
			if failed[l.TopicPartition] != nil {
				done.Skipped.Add(l.TopicPartition, failed[l.TopicPartition])
			} else {
				done.Leaders = append(done.Leaders, l)
			}
		}
	}
	return done, done.Skipped.Err()
}

func (e *Election) elect(ctx context.Context, client *live.Client, batch []LeaderChange) (live.Refusals, error) {
	orders, wanted := map[store.TopicPartition][]int32{}, map[store.TopicPartition]int32{}
	var partitions []store.TopicPartition
	var names []string
	for _, l := range batch {
		if order := e.orders[l.TopicPartition]; order != nil {
			orders[l.TopicPartition] = order
		}
		partitions, names, wanted[l.TopicPartition] = append(partitions, l.TopicPartition), append(names, l.Topic), l.To
	}
	unordered, err := client.Reassign(ctx, orders)
	if err != nil {
		return nil, err
	}
	var failed live.Refusals
	errWaiting := errors.New("the new leader has not taken over")
	// Under ZooKeeper the new order takes a moment, so the election is repeated.
	err = journal.Persist(ctx, client, func() (err error) {
		if failed, err = client.ElectPreferred(ctx, partitions); err != nil {
			return err
		}
		topics, err := client.Topics(ctx, slices.Compact(slices.Clone(names)))
		err = ignoreDeleted(err)
		for tp, p := range live.EachPartition(topics) {
			if leader, asked := wanted[tp]; unordered[tp] != nil {
				failed[tp] = unordered[tp]
			} else if asked && failed[tp] == nil && p.Leader != leader {
				failed[tp], err = errWaiting, cmp.Or(err, errWaiting)
			}
		}
		return err
	})
	if errors.Is(err, errWaiting) {
		return failed, ctx.Err()
	}
	return failed, err
}

// Print implements ui.Result.
func (e *Election) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OLD LEADER"), ui.Right("NEW LEADER"))
	ui.FirstRows(page, e.Leaders, table,
		func(l LeaderChange) []string { return []string{l.String(), ui.Int(l.From), ui.Int(l.To)} })
	if len(e.Leaders) == 0 {
		page.Line("No leader to change.")
	} else {
		page.Line("%s the leader of %s.", page.Tense("Elected", "Would elect"), ui.Count(len(e.Leaders), "partition"))
	}
	if len(e.Leaders) > 0 && e.away && !page.Planned {
		page.Line("They stay there. After the maintenance, even them out again:")
		page.Suggest("replicas", "balance", "--leaders-only")
	}
	e.Skipped.Print(page)
}

// Changes implements change.Report.
func (e *Election) Changes() (changes []change.Change) {
	for _, l := range e.Leaders {
		changes = append(changes, l.change())
	}
	return changes
}
