package view

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/store"
	"kdir/store/record"
)

// Health is the facts that alerts go by. Each is unknown unless a Request asks for it.
type Health struct {
	Replication Fact[*Replication]
	Lags        Fact[*Lags]
	Producers   Fact[*Producers]
}

// Lags is how far some groups are behind on the selected partitions.
type Lags struct {
	Groups []GroupLag // by name
	// Gaps says why groups or partitions may be missing.
	Gaps Gaps
}

// GroupLag is a group, and its commits whose partitions could be measured.
type GroupLag struct {
	Group
	Lags []Lag
	// Unmeasured are the partitions that hold records and have a consumer, but no commit to measure from.
	Unmeasured []store.TopicPartition
}

// Lag is a group's commit on a partition, and what that partition holds.
type Lag struct {
	Commit
	Held Range
}

// Behind counts the offsets from the commit to the end, without those that a share group has finished with.
func (l Lag) Behind() int64 { return max(int64(l.Held.End-l.Offset)-l.Finished, 0) }

// Lags measures the selected groups. A name without a wildcard must be a group's.
func (v *View) Lags(ctx context.Context, selection Selection) *Lags {
	groups, gaps := v.Groups(ctx, selection)
	if v.MayBeStale() {
		gaps.Add(errStaleCommits)
	}
	for _, pattern := range selection {
		if gaps.Whole() && !slices.ContainsFunc(groups, func(g Group) bool { return Selection{pattern}.Match(g.Name) }) {
			gaps.Add(fmt.Errorf("no group matches %q", pattern))
		}
	}
	var partitions []store.TopicPartition
	lags := &Lags{}
	for _, g := range groups {
		if !selection.Match(g.Name) {
			continue
		}
		unwanted := func(c Commit) bool { return !v.Filter.Match(c.Topic, c.Partition) }
		g.Commits = slices.DeleteFunc(g.Commits, func(c Commit) bool { return c.Offset < 0 || unwanted(c) })
		g.Progress, g.Uncommitted = slices.DeleteFunc(g.Progress, unwanted), slices.DeleteFunc(g.Uncommitted, unwanted)
		lags.Groups = append(lags.Groups, GroupLag{Group: g})
		for _, c := range g.Positions() {
			partitions = append(partitions, c.TopicPartition)
		}
	}
	ranges := v.Ranges(ctx, store.Distinct(partitions))
	for i := range lags.Groups {
		g := &lags.Groups[i]
		for _, c := range g.Positions() {
			switch held := ranges[c.TopicPartition]; {
			case errors.Is(held.Reason, ErrDeleted):
			case !held.Known:
				gaps.Add(held.Reason)
			case c.Offset >= 0:
				g.Lags = append(g.Lags, Lag{c, held.Value})
			case held.Value.End > held.Value.Start:
				g.Unmeasured = append(g.Unmeasured, c.TopicPartition)
			}
		}
	}
	lags.Gaps = slices.Concat(gaps, v.TopicGaps(ctx, v.Filter))
	return lags
}

// FirstUnread returns the first batch of records, and not of markers, that a
// running cluster has for a group. It is nil if there is none.
func (v *View) FirstUnread(ctx context.Context, lag Lag) (*record.Batch, error) {
	topics, err := cluster{v}.liveOnly(ctx, []store.TopicPartition{lag.TopicPartition})
	if err != nil || len(topics) == 0 {
		return nil, err
	}
	for batch, err := range v.Client.Batches(ctx, topics[0], topics[0].Partitions[0], max(lag.Offset, lag.Held.Start), lag.Held.End) {
		if err != nil || !batch.Control && batch.Count != 0 {
			return batch, err
		}
	}
	return nil, nil
}

func (v *View) addHealth(ctx context.Context, s *Snapshot, request Request) {
	var asking sync.WaitGroup
	h := &s.Health
	if request.Replication {
		asking.Go(func() { h.Replication = FactOf(v.Replication(ctx)) })
	}
	if request.Lag {
		asking.Go(func() { h.Lags = Known(v.Lags(ctx, request.Groups)) })
	}
	if request.Transactions {
		asking.Go(func() { h.Producers = FactOf(v.Producers(ctx)) })
	}
	asking.Wait()
	for _, err := range h.Problems() {
		// To describe producers takes the right to read records, which a user for metrics need not have.
		if !errors.Is(err, kerr.TopicAuthorizationFailed) {
			s.Gaps.Add(err)
		}
	}
}

// Problems says what should have been known and is not.
func (h Health) Problems() []error {
	problems := []error{h.Replication.Reason, h.Producers.Reason}
	if h.Replication.Known {
		problems = append(problems, h.Replication.Value.Quorum.Reason, h.Replication.Value.Stale())
		problems = slices.Concat(problems, h.Replication.Value.Gaps, h.Replication.Value.BrokerGaps)
		for _, d := range h.Replication.Value.Degraded {
			problems = append(problems, d.MinISR.Reason)
		}
	}
	if h.Lags.Known {
		problems = append(problems, h.Lags.Value.Gaps...)
	}
	if h.Producers.Known {
		problems = append(problems, h.Producers.Value.Gaps...)
	}
	return slices.DeleteFunc(problems, func(err error) bool {
		return err == nil || errors.Is(err, ErrNeedsCluster) || errors.Is(err, errors.ErrUnsupported)
	})
}
