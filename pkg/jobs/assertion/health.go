package assertion

import (
	"cmp"
	"errors"
	"fmt"

	"kdir/pkg/core/view"
	"kdir/store/kraft"
)

func healthFacts() []fact {
	replication := func(r *view.Request) { r.Replication = true }
	transactions := func(r *view.Request) { r.Transactions = true }
	partitions := func(name string, state func(view.Degraded) view.Fact[bool]) fact {
		return fact{name, count, ofEither, replication, func(s *subject) reading {
			return through(s.snapshot.Health.Replication,
				func(r *view.Replication) view.Fact[int64] { return r.Count(s.topicName(), state) })
		}}
	}
	members := func(name string, of func(*view.Replication) view.Fact[int64]) fact {
		return fact{
			name,
			count,
			ofNode,
			replication,
			func(s *subject) reading { return through(s.snapshot.Health.Replication, of) },
		}
	}
	return []fact{
		members("brokers_up", func(r *view.Replication) view.Fact[int64] { return brokers(r, false) }),
		members("brokers_down", func(r *view.Replication) view.Fact[int64] { return brokers(r, true) }),
		members("controllers_down", controllersDown),
		partitions("offline_partitions", view.IsOffline),
		partitions("under_replicated_partitions", view.IsUnderReplicated),
		partitions("under_min_isr_partitions", view.IsUnderMinISR),
		{
			"lag",
			count,
			ofEither,
			func(r *view.Request) { r.Lag = true },
			func(s *subject) reading { return through(s.snapshot.Health.Lags, s.lag) },
		},
		{
			"transaction_age",
			age,
			ofEither,
			transactions,
			func(s *subject) reading { return through(s.snapshot.Health.Producers, s.transactionAge) },
		},
		{"hanging_transactions", count, ofEither, transactions, func(s *subject) reading {
			return through(s.snapshot.Health.Producers,
				func(p *view.Producers) view.Fact[int64] { return p.Hanging(s.topicName()) })
		}},
	}
}

// through reads a number out of a fact, if that is known.
func through[T any](f view.Fact[T], read func(T) view.Fact[int64]) reading {
	if !f.Known {
		return reading{why: f.Reason}
	}
	return number(read(f.Value))
}

// topicName is "" for the node as a whole.
func (s *subject) topicName() string {
	if s.topic == nil {
		return ""
	}
	return s.topic.Name
}

func (s *subject) covers(topic string) bool { return s.topic == nil || s.topic.Name == topic }

func brokers(r *view.Replication, down bool) view.Fact[int64] {
	if errors.Is(r.Quorum.Reason, view.ErrNeedsCluster) {
		return view.Unknown[int64](view.ErrNeedsCluster)
	}
	var n int64
	for _, b := range r.Brokers {
		if b.Down() == down {
			n++
		}
	}
	if down {
		return view.FactOf(n, r.BrokerGaps.Err())
	}
	return view.Known(n)
}

func controllersDown(r *view.Replication) view.Fact[int64] {
	if !r.Quorum.Known || r.Quorum.Value.Leader == kraft.NoLeader {
		return view.Unknown[int64](cmp.Or(r.Quorum.Reason, r.Stale()))
	}
	var n int64
	for _, voter := range r.Quorum.Value.Voters {
		if voter.Down {
			n++
		}
	}
	return view.Known(n)
}

// lag is summed over a group's partitions, for the group that is furthest behind.
func (s *subject) lag(lags *view.Lags) view.Fact[int64] {
	var highest int64
	for _, g := range lags.Groups {
		for _, tp := range g.Unmeasured {
			if s.covers(tp.Topic) {
				return view.Unknown[int64](fmt.Errorf("group %q reads %s and has no commit there", g.Name, tp))
			}
		}
		var total int64
		for _, lag := range g.Lags {
			if s.covers(lag.Topic) {
				total += lag.Behind()
			}
		}
		highest = max(highest, total)
	}
	return view.FactOf(highest, lags.Gaps.For(s.topicName()).Err())
}

func (s *subject) transactionAge(producers *view.Producers) view.Fact[int64] {
	var oldest int64
	for _, t := range producers.Open {
		if s.covers(t.Topic) {
			oldest = max(oldest, t.AgeMillis)
		}
	}
	return view.FactOf(oldest, producers.Gaps.For(s.topicName()).Err())
}
