package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// handOver outlasts the moment in which a coordinator has left one broker and not yet come to the next.
const handOver = time.Second

// producers asks the partitions before and after the coordinators. A coordinator knows of
// a transaction from before its first record until after its marker. So one that is open
// both before and after its coordinator has denied it will never end.
func (c cluster) producers(ctx context.Context) (*Producers, error) {
	topics, err := c.selected(ctx)
	if err != nil {
		return nil, err
	}
	all := &Producers{IDs: map[store.TopicPartition]int{}}
	var failures failure.List
	answers := c.Client.Producers(ctx, topics)
	for _, tp := range slices.SortedFunc(maps.Keys(answers), store.TopicPartition.Compare) {
		answer := answers[tp]
		if answer.Err != nil {
			failures.Add(answer.Err)
		} else if answer.Count > 0 {
			all.IDs[tp] = answer.Count
		}
		for _, p := range answer.Open {
			all.Open = append(all.Open, transactionOf(tp, p))
		}
	}
	slices.SortFunc(all.Open, byFirstOffset)
	c.askCoordinators(ctx, topics, all)
	if slices.ContainsFunc(all.Open, isHanging) && live.Pause(ctx, handOver) {
		c.askCoordinators(ctx, topics, all)
	}
	watermarks := c.Client.Offsets(ctx, holding(topics, all.Open), live.HighWatermark)
	for i := range all.Open {
		t := &all.Open[i]
		t.Live, t.HeldBack = true, int64(max(watermarks[t.TopicPartition].Offset-t.FirstOffset, 0))
	}
	all.Gaps.Add(cmp.Or(failures.Err(), watermarks.Err()))
	for _, t := range all.Open {
		all.Gaps.Add(t.Reason)
	}
	all.Gaps.Add(c.TopicGaps(ctx, c.Filter)...)
	return all, ctx.Err()
}

// askCoordinators classifies the open transactions, and drops those that have ended meanwhile.
func (c cluster) askCoordinators(ctx context.Context, topics []live.Topic, all *Producers) {
	if len(all.Open) == 0 {
		return
	}
	var ids []int64
	for _, t := range all.Open {
		ids = append(ids, t.ProducerID)
	}
	known, gaps := c.Client.Transactions(ctx, slices.Compact(slices.Sorted(slices.Values(ids))))
	told := &coordinators{byProducer: map[int64]owned{}, gaps: gaps}
	told.maxTimeout = sync.OnceValue(func() Fact[time.Duration] {
		values, err := c.Client.BrokerValues(ctx, maxTimeoutKey)
		return FactOf(longestTimeout(values), err)
	})
	for id, transaction := range known {
		told.byProducer[transaction.ProducerID] = owned{id, transaction}
	}
	after, open := c.Client.Producers(ctx, holding(topics, all.Open)), all.Open
	all.Open = nil
	for _, t := range open {
		told.classify(&t, record.TimestampOf(c.Now))
		switch now := after[t.TopicPartition]; {
		case now.Err != nil:
			t.Status, t.Reason = TransactionUnknown, now.Err
		case !slices.ContainsFunc(now.Open, func(p store.Producer) bool { return p.ID == t.ProducerID && p.TransactionStart == t.FirstOffset }):
			continue
		}
		all.Open = append(all.Open, t)
	}
}

func isHanging(t Transaction) bool { return t.Status == TransactionHanging }

// holding keeps the partitions that have one of the transactions.
func holding(topics []live.Topic, open []Transaction) []live.Topic {
	return live.Keep(topics, func(tp store.TopicPartition) bool {
		_, found := slices.BinarySearchFunc(open, tp, func(t Transaction, tp store.TopicPartition) int { return t.Compare(tp) })
		return found
	})
}
