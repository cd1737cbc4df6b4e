package backup

import (
	"context"
	"errors"
	"slices"
	"time"

	"kdir/pkg/core/live"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/repository"
)

// The ends of many logs cannot be read at one instant, and a transaction's markers are not written at one either.
// So the ends are read in rounds, with the coordinators asked before and after each. If a producer is in the same
// transaction both times, and that is committed either both times or neither, the round is a clean cut for it:
//
//   - Its earlier transactions have all their markers below the round's ends.
//   - This one, if committed, has all its records there.
//
// The copy goes up to the last round's ends. Whatever a producer committed after its own cut counts as aborted.

// markerDelay is longer than a marker takes to reach every partition, and a high watermark its checkpoint.
const markerDelay = 30 * time.Second

// cut has the clean cut of each producer for which one was found.
type cut map[int64]producerCut

type producerCut struct {
	// ends are by the number of the task.
	ends []record.Offset
	// committing are the partitions, by topic, whose markers of a committed transaction were still to come.
	committing map[string][]int32
}

// maxWait is how long a run waits for a leader, or for a producer to pause.
func (r *run) maxWait() time.Duration {
	if r.Mode.HasCluster() {
		return r.Client.Timeout()
	}
	return live.DefaultTimeout
}

// findCut sets the end of each task.
func findCut(ctx context.Context, from origin, tasks []*task, maxWait time.Duration) cut {
	found := cut{}
	before, beforeErr := from.coordinators(ctx)
	for deadline := time.Now().Add(maxWait); ; {
		from.readEnds(ctx, succeeding(tasks))
		after, afterErr := from.coordinators(ctx)
		ends := make([]record.Offset, len(tasks))
		for i, t := range tasks {
			ends[i] = t.end
		}
		complete := beforeErr == nil && afterErr == nil
		for producer, now := range after {
			if was, known := before[producer]; known && isSameStage(was, now) {
				c := producerCut{ends: ends}
				if was.State == coordinator.PrepareCommit {
					c.committing = was.Partitions
				}
				found[producer] = c
			}
			complete = complete && found[producer].ends != nil
		}
		if complete || time.Now().After(deadline) || ctx.Err() != nil ||
			afterErr != nil && !live.Pause(ctx, 200*time.Millisecond) {
			return found
		}
		before, beforeErr = after, afterErr
	}
}

// isSameStage compares the transactions' start times, since from Kafka 4 on the end of a transaction raises the epoch.
func isSameStage(before, after coordinator.Transaction) bool {
	isCommitted := func(t coordinator.Transaction) bool {
		return t.State == coordinator.PrepareCommit || t.State == coordinator.CompleteCommit
	}
	return before.Started == after.Started && isCommitted(before) == isCommitted(after) &&
		(before.Started >= 0 || before.ProducerEpoch == after.ProducerEpoch)
}

// commits reports whether the transaction that a producer had open on a task's partition at its cut is committed.
func (c producerCut) commits(t *task) bool {
	return slices.Contains(c.committing[t.Topic], t.Partition)
}

// markUnproved names the producers without a clean cut whose last transaction may be in the copies only in part.
// atOnce says that the logs are all of one instant, as on a stopped node that is a whole cluster.
func (c cut) markUnproved(tasks []*task, asOf record.Timestamp, atOnce bool) {
	type commit struct {
		time record.Timestamp
		in   *task
	}
	// The two newest commits of each producer, from different partitions.
	newest, delay := map[int64][2]commit{}, record.Timestamp(markerDelay.Milliseconds())
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return t.result.behind })
	for _, t := range tasks {
		for _, p := range t.result.Producers {
			if top := newest[p.ID]; p.LastCommit > top[0].time {
				newest[p.ID] = [2]commit{{p.LastCommit, t}, top[0]}
			} else if p.LastCommit > top[1].time {
				newest[p.ID] = [2]commit{top[0], {p.LastCommit, t}}
			}
		}
	}
	for _, t := range tasks {
		for i := range t.result.Producers {
			p, top := &t.result.Producers[i], newest[t.result.Producers[i].ID]
			if c[p.ID].ends != nil && !t.lagging {
				continue
			}
			elsewhere := top[0].time
			if top[0].in == t {
				elsewhere = top[1].time
			}
			wasCommitting := !atOnce && len(tasks) > 1 && top[0].time >= asOf-delay
			p.Unproved = wasCommitting || p.Open && !p.Committed && elsewhere > 0 && elsewhere >= p.Written-delay
		}
	}
}

// tellOfHiddenCoordinators names the right for want of which every run would leave transactions unproved.
func (r *run) tellOfHiddenCoordinators(ctx context.Context, tasks []*task) {
	hasUnproved := func(t *task) bool {
		return slices.ContainsFunc(t.result.Producers, func(p repository.Producer) bool { return p.Unproved })
	}
	if !r.Mode.HasCluster() || !slices.ContainsFunc(tasks, hasUnproved) {
		return
	}
	if missing, is := errors.AsType[*live.MissingRightError](r.Client.CheckTransactionsVisible(ctx)); is {
		r.report.fallShort("Not every transaction is proved whole: %s.", missing)
	}
}
