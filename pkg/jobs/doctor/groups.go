package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// commitWait is two of a consumer's automatic commits.
const commitWait = 10 * time.Second

// suspect is a group with records that have waited too long.
type suspect struct {
	view.Group
	late []view.Lag // the longest first
	// next is the offset of the first batch that it has to read there, and stamped its time.
	next    view.Fact[record.Offset]
	stamped record.Timestamp
}

// checkGroups finds the groups that have old records to read, and do not commit while it watches.
// A cluster does not tell when a group last committed.
func (e *exam) checkGroups(ctx context.Context, v *view.View, lags *view.Lags, open []view.Transaction) {
	e.checked("the groups' progress")
	suspects := e.suspects(ctx, v, lags.Groups)
	maxWait := min(commitWait, e.StalledAfter)
	for began := time.Now(); len(suspects) > 0 && time.Since(began) < maxWait && live.Pause(ctx, maxWait/5); {
		suspects = e.withoutNewCommits(ctx, v, suspects)
	}
	if lags.Gaps.Whole() {
		e.saw("The cluster has %s.", ui.Count(len(lags.Groups), "group"))
	}
	// No finding: a consumer that starts at the end of a quiet partition has nothing to commit.
	for _, g := range lags.Groups {
		if len(g.Unmeasured) > 0 && !e.Ignore.has(kindGroupStalled, g.Name) {
			e.saw("Group %q has no commit on %s that it reads, so its progress there is unknown.", g.Name,
				ui.Count(len(g.Unmeasured), "partition"))
		}
	}
	for _, s := range suspects {
		e.addStalled(s, open, v.Now)
	}
}

// checkCoordinators finds those that have given up on their partition. One that is still loading it is merely unknown.
func (e *exam) checkCoordinators(gaps view.Gaps) {
	for _, gap := range gaps {
		failed, isCoordinator := errors.AsType[*live.CoordinatorError](gap)
		if isCoordinator && (errors.Is(gap, kerr.NotCoordinator) || errors.Is(gap, kerr.CoordinatorNotAvailable)) {
			e.add(Finding{
				Kind:       kindNoCoordinator,
				Severity:   critical,
				Subject:    failed.Topic,
				Partitions: only(failed.TopicPartition),
				Message: fmt.Sprintf("The leader of %s has not loaded it, so the clients that it coordinates cannot work.",
					failed.TopicPartition),
				Advice: "Unless the leader has just changed, its log says why. On its host, look for damage:",
				Fix:    elsewhere.Command(about(failed.TopicPartition, "segments", "verify")...),
			})
		}
	}
}

// inUse leaves out the commits that a running group keeps on topics that it has given up.
func inUse(g view.GroupLag) []view.Lag {
	assigned := slices.ContainsFunc(g.Positions(), func(c view.Commit) bool { return c.Consumer != nil })
	return slices.DeleteFunc(slices.Clone(g.Lags), func(l view.Lag) bool { return assigned && l.Consumer == nil })
}

func (e *exam) suspects(ctx context.Context, v *view.View, groups []view.GroupLag) []suspect {
	var suspects []suspect
	var partitions []store.TopicPartition
	for _, g := range groups {
		if e.Ignore.has(kindGroupStalled, g.Name) {
			continue
		}
		behind := slices.DeleteFunc(inUse(g),
			func(l view.Lag) bool { return l.Behind() <= 1 }) // the last offset may be a transaction's marker
		suspects = append(suspects, suspect{Group: g.Group, late: behind})
		for _, l := range behind {
			partitions = append(partitions, l.TopicPartition)
		}
	}
	since := v.Now.Add(-e.StalledAfter)
	recent := v.OffsetsAt(ctx, store.Distinct(partitions), since)
	for i := range suspects {
		s := &suspects[i]
		s.late = slices.DeleteFunc(s.late, func(l view.Lag) bool {
			e.unknown(recent[l.TopicPartition].Reason)
			return l.Offset >= recent[l.TopicPartition].Value
		})
		slices.SortStableFunc(s.late, func(a, b view.Lag) int { return cmp.Compare(b.Behind(), a.Behind()) })
		if len(s.late) == 0 {
			continue
		}
		first, err := v.FirstUnread(ctx, s.late[0])
		e.unknown(err)
		if err == nil && first != nil {
			s.next, s.stamped = view.Known(first.BaseOffset), first.MaxTimestamp
		}
	}
	return slices.DeleteFunc(suspects, func(s suspect) bool { return !s.next.Known })
}

// withoutNewCommits keeps the groups none of whose late commits has moved.
func (e *exam) withoutNewCommits(ctx context.Context, v *view.View, suspects []suspect) []suspect {
	var names view.Selection
	for _, s := range suspects {
		names = append(names, s.Name)
	}
	groups, unseen := v.Groups(ctx, names)
	e.unknown(unseen...)
	commits, _ := view.CommitsOf(groups, nil) // share groups are no suspects
	return slices.DeleteFunc(suspects, func(s suspect) bool {
		return slices.ContainsFunc(s.late, func(l view.Lag) bool {
			now, committed := commits[l.TopicPartition][s.Name]
			return !committed || now != l.Offset
		})
	})
}

func (e *exam) addStalled(s suspect, open []view.Transaction, now time.Time) {
	worst := s.late[0]
	f := Finding{
		Kind:     kindGroupStalled,
		Severity: warning,
		Subject:  s.Name,
		Fix:      e.Cluster.Command("groups", "describe", "--group", s.Name),
	}
	for _, l := range s.late {
		f.Partitions = append(f.Partitions, l.TopicPartition)
	}
	waited := max(int64(record.TimestampOf(now)-s.stamped), 0)
	f.Message = fmt.Sprintf("Group %q does not move. On %s it is %s behind, and the next record has waited %s.",
		s.Name, worst.TopicPartition, ui.Count(worst.Behind(), "offset"), units.FormatRoughly(waited))
	held := slices.IndexFunc(open, func(t view.Transaction) bool {
		return t.TopicPartition == worst.TopicPartition && worst.Offset <= t.FirstOffset && t.FirstOffset <= s.next.Value
	})
	switch {
	case held >= 0 && e.hanging[worst.TopicPartition] != nil:
		f.Fix = ""
		e.hanging[worst.TopicPartition].causes(f)
		return
	case held >= 0:
		f.Advice = fmt.Sprintf("It waits for an open transaction of producer %d, which must commit or time out.",
			open[held].ProducerID)
		f.Fix = e.Cluster.Command(about(worst.TopicPartition, "transactions", "list")...)
	case s.Members == 0:
		f.Advice = "It has no members: start its consumers. If it is no longer used, delete it."
	case worst.Consumer == nil:
		f.Advice = "It has members, but none is known to have the partition. Look in their logs for a rebalance that does not end."
	default:
		f.Advice = fmt.Sprintf(
			"Its consumer %s on %s has the partition, and does not commit. Look in its log: it may fail on the record at offset %d.",
			worst.Consumer.ClientID,
			worst.Consumer.Host,
			worst.Offset,
		)
	}
	e.add(f)
}
