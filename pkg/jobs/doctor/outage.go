package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/view"
	"kdir/store"
)

// checkRiskyStart comes before any advice to start the node.
func (e *exam) checkRiskyStart(ctx context.Context) {
	v := e.Node.WithCluster
	risks, err := advice.RiskyStarts(ctx, v)
	for i, risk := range risks {
		added := e.add(Finding{
			Kind:       kindStartLosesRecords,
			Severity:   critical,
			Subject:    risk.Partitions[0].String(),
			Partitions: risk.Partitions,
			Message:    fmt.Sprintf("Starting node %d would lose records: %s.", e.own.Value, risk.Detail),
			Advice:     risk.Advice,
			Fix:        risk.Command,
		})
		if i == 0 {
			e.ownCause = added
		}
	}
	e.startUnchecked = err != nil
	if errors.Is(err, view.ErrClusterUnseen) {
		e.skip(
			"whether this node would lead with less of a log than another replica; before you start it, add --bootstrap-server HOST:PORT",
		)
		if v.MayBeWiped() {
			e.unknown(errors.New(strings.TrimSuffix(advice.Wiped, ".")))
		}
	} else {
		e.unknown(err)
	}
}

// awaited reports whether a broker would lead a partition as soon as it is back, and other replicas would follow it.
func awaited(r *view.Replication, id int32) bool {
	return slices.ContainsFunc(r.Degraded, func(d view.Degraded) bool {
		// A killed broker leads until its session runs out.
		leaderless := d.Offline() || slices.Equal(d.State.ISR, []int32{id})
		return leaderless && len(d.State.Replicas) > 1 && slices.Contains(view.Eligible(d.State), id)
	})
}

// lastInSync replaces the advice to simply start a broker.
func (e *exam) lastInSync(f Finding, id int32) Finding {
	f.Advice = fmt.Sprintf(
		"It was the last replica in sync, and leads again as soon as it starts, even with empty disks: the other replicas then truncate to match it. "+
			"If its disks are lost, elect the best survivors before any start, with: %s. If they are intact, check them on its host, and then start it:",
		e.throughCluster("replicas", "elect", "--unclean"),
	)
	f.Fix = e.onHostWithCluster(id, "log-dirs", "check")
	return f
}

// electionMemory is how long an unclean election is reported.
const electionMemory = 24 * time.Hour

func (e *exam) checkUncleanElections(ctx context.Context, v *view.View) {
	elections, err := v.UncleanElections(ctx, v.Now.Add(-electionMemory))
	if store.IsMetadataAbsent(err) {
		e.skip("past unclean elections, which only a KRaft metadata log records")
		return
	}
	e.unknown(err)
	e.checked("the last day's elections")
	for _, election := range slices.Backward(elections) {
		e.add(Finding{
			Kind:       kindUncleanElection,
			Severity:   warning,
			Subject:    "cluster",
			Partitions: only(election.TopicPartition),
			Message: fmt.Sprintf("At %s, broker %d became the leader of %s in an unclean election, so records may be lost.",
				units.FormatTimestamp(int64(election.Time)), election.Leader, election.TopicPartition),
			Advice: "A replica that is still down may have them, and is truncated when it starts, so copy its directory first. This is reported for a day. To see which groups had read further:",
			Fix:    e.throughCluster("groups", "describe"),
		})
	}
}
