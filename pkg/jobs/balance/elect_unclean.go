package balance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/core/change"
	"kdir/pkg/core/journal"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// UncleanElection gives partitions that have no leader to their best survivors.
//
// Kafka elects the first replica in the list that is up, however little it has. So the
// best survivor is put first for the election, and the order is put back afterwards.
type UncleanElection struct {
	Leaders []UncleanLeader `json:"leaders"`
	Skipped change.Skips    `json:"skipped"`

	client *live.Client
}

// UncleanLeader is the election of one partition.
type UncleanLeader struct {
	LeaderChange
	Replicas []int32 `json:"replicas"`
	// Survivors are the replicas that are up, the new leader first.
	Survivors []view.Survivor `json:"survivors"`
	Down      []int32         `json:"down"`
	// LostFrom is the first offset at which another replica may have a record that the new leader lacks.
	LostFrom record.Offset `json:"lost_from_offset"`
	// KnownLost are the offsets that a survivor or a group's commit proves to have existed. More may be lost.
	KnownLost *change.Offsets `json:"known_lost"`
	// GroupsAhead have committed beyond the new leader's log.
	GroupsAhead []string `json:"groups_ahead"`
}

// PlanUncleanElection finds the best survivor of each selected partition that has no leader. It changes nothing.
func PlanUncleanElection(ctx context.Context, v *view.View) (*UncleanElection, error) {
	topics, err := v.Client.Select(ctx, v.Filter)
	if err != nil {
		return nil, err
	}
	e, topics := &UncleanElection{client: v.Client}, leaderless(topics)
	if len(topics) == 0 {
		return e, nil
	}
	survivals, err := view.Survivals(ctx, v.Client, topics)
	if err != nil {
		return nil, err
	}
	reassigning, err := v.Client.Reassignments(ctx)
	if err != nil {
		return nil, err
	}
	release, err := v.Client.Release(ctx, live.AnyBroker)
	if err != nil {
		return nil, err
	}
	for _, s := range survivals {
		l := UncleanLeader{
			LeaderChange: LeaderChange{TopicPartition: s.TopicPartition, From: kraft.NoLeader},
			Replicas:     s.State.Replicas,
			Survivors:    s.Survivors,
			Down:         s.Down,
		}
		if len(s.Survivors) > 0 {
			l.To, l.LostFrom = s.Survivors[0].Broker, s.Survivors[0].End
		}
		_, moving := reassigning[s.TopicPartition]
		switch {
		case s.Unknown != nil:
			e.Skipped.Add(s.TopicPartition, s.Unknown)
		case len(s.Survivors) == 0:
			e.Skipped.Add(s.TopicPartition, errors.New("none of its replicas is up; start one of its brokers"))
		case l.reorders() && moving:
			e.Skipped.Add(s.TopicPartition, l.cannotReorder(errors.New("it is being reassigned")))
		case l.reorders() && release.MetadataVersion == 0:
			e.Skipped.Add(s.TopicPartition,
				l.cannotReorder(errors.New("under ZooKeeper that would last until every replica is back")))
		default:
			e.Leaders = append(e.Leaders, l)
		}
	}
	return e, e.measureLoss(ctx, v, topics)
}

func leaderless(topics []live.Topic) []live.Topic {
	states := statesOf(topics)
	return live.Keep(topics, func(tp store.TopicPartition) bool { return states[tp].Leader == kraft.NoLeader })
}

func statesOf(topics []live.Topic) map[store.TopicPartition]kraft.Partition {
	states := maps.Collect(live.EachPartition(topics))
	return states
}

// kafkasChoice returns the replica that Kafka would elect by itself.
func (l UncleanLeader) kafkasChoice() int32 { return without(l.Replicas, l.Down)[0] }

func (l UncleanLeader) reorders() bool { return l.kafkasChoice() != l.To }

func (l UncleanLeader) cannotReorder(why error) error {
	return fmt.Errorf(
		"broker %d has the most of its log, but cannot be put first among the replicas: %w; stop broker %d, run this again, and then start it",
		l.To,
		why,
		l.kafkasChoice(),
	)
}

// measureLoss finds what is known of the records beyond each new leader's log.
func (e *UncleanElection) measureLoss(ctx context.Context, v *view.View, topics []live.Topic) error {
	if len(e.Leaders) == 0 {
		return nil
	}
	// Groups that cannot be seen take nothing from the loss, which has no upper bound anyway.
	commits, _ := v.Commits(ctx, 0)
	forks, err := e.forks(ctx, topics)
	for i := range e.Leaders {
		l := &e.Leaders[i]
		end, reached := l.LostFrom, l.LostFrom
		for _, other := range l.Survivors[1:] {
			if fork, asked := forks[view.ReplicaOn{TopicPartition: l.TopicPartition, Broker: other.Broker}]; asked &&
				fork < other.End {
				l.LostFrom = min(l.LostFrom, fork)
				l.KnownLost = change.Span(l.LostFrom, other.End)
				reached = max(reached, other.End)
			}
		}
		for _, group := range slices.Sorted(maps.Keys(commits[l.TopicPartition])) {
			if commit := commits[l.TopicPartition][group]; commit > end {
				l.GroupsAhead, reached = append(l.GroupsAhead, group), max(reached, commit)
			}
		}
		if reached > end {
			l.KnownLost = change.Span(l.LostFrom, reached)
		}
	}
	return err
}

// forks returns, for each survivor whose log ends in an older epoch, where that epoch ends on the new leader.
func (e *UncleanElection) forks(ctx context.Context, topics []live.Topic) (map[view.ReplicaOn]record.Offset, error) {
	type pair struct{ leader, other int32 }
	epochs := map[pair]map[store.TopicPartition]int32{}
	for _, l := range e.Leaders {
		for _, other := range l.Survivors[1:] {
			if other.Epoch == live.NoEpoch || other.Epoch >= l.Survivors[0].Epoch {
				continue
			}
			key := pair{l.To, other.Broker}
			if epochs[key] == nil {
				epochs[key] = map[store.TopicPartition]int32{}
			}
			epochs[key][l.TopicPartition] = other.Epoch
		}
	}
	forks := map[view.ReplicaOn]record.Offset{}
	for key, asked := range epochs {
		ends := e.client.EpochEnds(ctx, key.leader, topics, asked)
		if err := ends.Err(); err != nil {
			return nil, err
		}
		for tp, end := range ends {
			forks[view.ReplicaOn{TopicPartition: tp, Broker: key.other}] = end.Offset
		}
	}
	return forks, nil
}

// Loss implements change.Plan. Only the replicas that are down know where the log ended.
func (e *UncleanElection) Loss() (loss change.Loss) {
	for _, l := range e.Leaders {
		loss.Records = append(loss.Records, change.Lost{
			TopicPartition: l.TopicPartition, Offsets: cmp.Or(l.KnownLost, change.Span(l.LostFrom, l.LostFrom+1)), Onward: true,
			Cause: "the new leader was not in sync, and a replica that returns with more is truncated to match it",
		})
	}
	return loss
}

// Verdict implements change.Plan.
func (e *UncleanElection) Verdict() error { return e.Skipped.Err() }

// Apply elects the leaders, and waits until the cluster shows them.
func (e *UncleanElection) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	done := &UncleanElection{Skipped: slices.Clone(e.Skipped)}
	for batch := range slices.Chunk(e.Leaders, stepsPerWave) {
		batch, err := e.unchanged(ctx, batch, &done.Skipped)
		if err == nil {
			// Once begun, a batch is finished, so that Ctrl-C leaves no replicas in another order.
			err = e.elect(context.WithoutCancel(ctx), batch, done)
		}
		if err != nil {
			return change.Outcome(done, err)
		}
	}
	return done, done.Skipped.Err()
}

// unchanged looks again, since a broker may have returned while the user read the plan.
func (e *UncleanElection) unchanged(ctx context.Context, batch []UncleanLeader, skipped *change.Skips) ([]UncleanLeader, error) {
	topics, err := e.topicsOf(ctx, batch)
	if err != nil {
		return nil, err
	}
	survivals, err := view.Survivals(ctx, e.client, leaderless(topics))
	return slices.DeleteFunc(slices.Clone(batch), func(l UncleanLeader) bool {
		same := slices.ContainsFunc(survivals, func(s view.Survival) bool {
			return s.TopicPartition == l.TopicPartition && s.Unknown == nil && slices.Equal(s.State.Replicas, l.Replicas) &&
				slices.Equal(s.Survivors, l.Survivors)
		})
		if !same && err == nil {
			skipped.Add(l.TopicPartition,
				errors.New("its leader or its replicas have changed since the plan; run the command again"))
		}
		return !same
	}), err
}

func (e *UncleanElection) topicsOf(ctx context.Context, batch []UncleanLeader) ([]live.Topic, error) {
	var names []string
	wanted := map[store.TopicPartition]bool{}
	for _, l := range batch {
		names, wanted[l.TopicPartition] = append(names, l.Topic), true
	}
	topics, err := e.client.Topics(ctx, slices.Compact(names))
	return live.Keep(topics, func(tp store.TopicPartition) bool { return wanted[tp] }), ignoreDeleted(err)
}

func (e *UncleanElection) elect(ctx context.Context, batch []UncleanLeader, done *UncleanElection) error {
	orders, originals := map[store.TopicPartition][]int32{}, map[store.TopicPartition][]int32{}
	for _, l := range batch {
		if l.reorders() {
			orders[l.TopicPartition] = append([]int32{l.To}, without(l.Replicas, []int32{l.To})...)
			originals[l.TopicPartition] = l.Replicas
		}
	}
	unordered, err := e.client.Reassign(ctx, orders)
	if errors.As(err, new(*live.Refusal)) {
		return err // the whole request was refused, so there is nothing to put back
	}
	var ready []store.TopicPartition
	for _, l := range batch {
		if why := unordered[l.TopicPartition]; why != nil {
			done.Skipped.Add(l.TopicPartition, l.cannotReorder(why))
			delete(originals, l.TopicPartition)
		} else {
			ready = append(ready, l.TopicPartition)
		}
	}
	var refused live.Refusals
	if err == nil {
		refused, err = e.client.ElectUnclean(ctx, ready)
	}
	restoreErr := e.restore(ctx, originals)
	if err != nil {
		return errors.Join(err, restoreErr)
	}
	batch = slices.DeleteFunc(batch, func(l UncleanLeader) bool {
		if why := refused[l.TopicPartition]; why != nil {
			done.Skipped.Add(l.TopicPartition, why)
		}
		return refused[l.TopicPartition] != nil || unordered[l.TopicPartition] != nil
	})
	return errors.Join(restoreErr, e.await(ctx, batch, done))
}

func (e *UncleanElection) restore(ctx context.Context, originals map[store.TopicPartition][]int32) error {
	refused, err := e.client.Reassign(ctx, originals)
	for tp, why := range refused {
		err = errors.Join(err, fmt.Errorf("%s: %w", tp, why))
	}
	if err != nil {
		return fmt.Errorf(
			"the replicas were not put back in their order, which kdir replicas balance --leaders-only evens out: %w",
			err,
		)
	}
	return nil
}

// await reports the leaders that the cluster shows. Kafka has accepted the elections, so they count even if it shows none.
func (e *UncleanElection) await(ctx context.Context, batch []UncleanLeader, done *UncleanElection) error {
	var states map[store.TopicPartition]kraft.Partition
	err := journal.Persist(ctx, e.client, func() error {
		topics, err := e.topicsOf(ctx, batch)
		states = statesOf(topics)
		for _, l := range batch {
			if p, exists := states[l.TopicPartition]; exists &&
				(p.Leader == kraft.NoLeader || !slices.Equal(p.Replicas, l.Replicas)) {
				return fmt.Errorf("the cluster does not show %s with its new leader and its old order of replicas",
					l.TopicPartition)
			}
		}
		return err
	})
	for _, l := range batch {
		if p, exists := states[l.TopicPartition]; exists && p.Leader != kraft.NoLeader && p.Leader != l.To &&
			!slices.Contains(p.ISR, l.To) {
			done.Skipped.Add(l.TopicPartition,
				fmt.Errorf("broker %d became its leader meanwhile, and not broker %d", p.Leader, l.To))
		} else {
			done.Leaders = append(done.Leaders, l)
		}
	}
	return err
}
