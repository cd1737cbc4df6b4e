package metrics

import (
	"kdir/pkg/base/ui"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

func (s *Set) addHealth(snapshot *view.Snapshot) {
	health := snapshot.Health
	if health.Replication.Known {
		s.addMembers(health.Replication.Value)
		s.addDegraded(health.Replication.Value, snapshot.Topics)
	}
	if health.Lags.Known {
		s.addGroups(health.Lags.Value.Groups)
	}
	if health.Producers.Known {
		s.addTransactions(health.Producers.Value)
	}
}

func whole[N int | int64](n N) sample { return view.Known(float64(n)) }

func unlabelled[T any](*T) []string { return nil }

func partitionLabels(tp store.TopicPartition) []string {
	return []string{"partition", ui.Int(tp.Partition), "topic", tp.Topic}
}

func (s *Set) addMembers(r *view.Replication) {
	if r.Quorum.Known {
		addGauges(s, []gauge[live.Quorum]{
			{
				"kdir_quorum_has_leader",
				"1 if a controller is active.",
				func(q *live.Quorum) sample { return oneIf(q.Leader != kraft.NoLeader) },
			},
		}, []live.Quorum{r.Quorum.Value}, unlabelled)
	}
	addGauges(s, []gauge[live.Voter]{
		{
			"kdir_controller_up",
			"1 if the controller keeps up with the active one.",
			func(v *live.Voter) sample { return oneIf(!v.Down) },
		},
	}, r.Quorum.Value.Voters, func(v *live.Voter) []string { return []string{"controller", ui.Int(v.ID)} })
	addGauges(s, []gauge[view.Broker]{
		{
			"kdir_broker_up",
			"1 if the broker is not fenced, and answers.",
			func(b *view.Broker) sample { return oneIf(!b.Down()) },
		},
	}, r.Brokers, func(b *view.Broker) []string { return []string{"broker", ui.Int(b.ID)} })
}

func (s *Set) addDegraded(r *view.Replication, topics []view.TopicFacts) {
	count := func(state func(view.Degraded) view.Fact[bool]) func(*view.TopicFacts) sample {
		return func(t *view.TopicFacts) sample { return number(r.Count(t.Name, state)) }
	}
	addGauges(s, []gauge[view.TopicFacts]{
		{"kdir_topic_offline_partitions", "Partitions without a leader.", count(view.IsOffline)},
		{"kdir_topic_under_replicated_partitions", "Partitions with a replica out of sync.", count(view.IsUnderReplicated)},
		{"kdir_topic_under_min_isr_partitions", "Partitions that refuse writes with acks=all.", count(view.IsUnderMinISR)},
	}, topics, func(t *view.TopicFacts) []string { return []string{"topic", t.Name} })
}

func (s *Set) addGroups(groups []view.GroupLag) {
	type position struct {
		group string
		view.Lag
	}
	var positions []position
	for _, g := range groups {
		for _, lag := range g.Lags {
			positions = append(positions, position{g.Name, lag})
		}
	}
	addGauges(s, []gauge[position]{
		{
			"kdir_group_lag",
			"Offsets from the group's commit to the high watermark.",
			func(p *position) sample { return whole(p.Behind()) },
		},
	}, positions, func(p *position) []string {
		return append([]string{"group", p.group}, partitionLabels(p.TopicPartition)...)
	})
	addGauges(s, []gauge[view.GroupLag]{
		{
			"kdir_group_uncommitted_partitions",
			"Partitions with records that the group reads and has no commit on, so that its lag there is unknown.",
			func(g *view.GroupLag) sample {
				return whole(len(g.Unmeasured))
			},
		},
		{"kdir_group_members", "Members of the group.", func(g *view.GroupLag) sample { return whole(g.Members) }},
	}, groups, func(g *view.GroupLag) []string { return []string{"group", g.Name} })
}

func (s *Set) addTransactions(producers *view.Producers) {
	var oldest []view.Transaction // of each partition
	for _, t := range producers.Open {
		if last := len(oldest) - 1; last >= 0 && oldest[last].TopicPartition == t.TopicPartition {
			oldest[last].AgeMillis = max(oldest[last].AgeMillis, t.AgeMillis)
		} else {
			oldest = append(oldest, t)
		}
	}
	addGauges(s, []gauge[view.Transaction]{
		{
			"kdir_transaction_open_age_seconds",
			"Age of the partition's oldest open transaction, if it has one.",
			func(t *view.Transaction) sample { return view.Known(float64(t.AgeMillis) / 1000) },
		},
	}, oldest, func(t *view.Transaction) []string { return partitionLabels(t.TopicPartition) })
	addGauges(s, []gauge[view.Producers]{
		{"kdir_transactions_hanging", "Open transactions that no coordinator knows of.", func(p *view.Producers) sample {
			hanging := p.Hanging("")
			hanging.Known = hanging.Known || hanging.Value > 0 // those that were seen are worth an alert
			return number(hanging)
		}},
	}, []view.Producers{*producers}, unlabelled)
}
