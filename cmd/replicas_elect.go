package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/balance"
)

const replicasElectHelp = `Makes the first replica of each partition its leader. Without --unclean, only a
replica that is in sync is elected, so no record is lost, and no bytes move.

Before maintenance, --away-from gives a broker's partitions to other replicas.
It puts that broker last in their lists, so that the controller does not give
them back. Afterwards, kdir replicas balance --leaders-only evens them out.
A partition that has no other replica in sync is named, and the command fails.

--unclean is for partitions that have no leader because their last replica in
sync is lost. It elects the running replica with the most of the log, by leader
epoch and then by offset, where Kafka would take the first in the list. What
that replica lacks is lost for good, so kdir shows it and asks first. The order
of the replicas is the same afterwards.`

func replicasElect(a *app) *cobra.Command {
	var awayFrom []int32
	var unclean bool
	c := a.command(spec{
		use:   "elect",
		short: "Elect the preferred leaders, or the best survivors of an outage",
		long:  replicasElectHelp,
		examples: `
kdir replicas elect --bootstrap-server localhost:9092
kdir replicas elect --bootstrap-server localhost:9092 --away-from 2 --dry-run
kdir replicas elect --bootstrap-server localhost:9092 --unclean --topic orders --dry-run`,
		filters:      byPartition,
		writes:       true,
		live:         liveInstead,
		needsCluster: true,
	}, func(ctx context.Context, _ []string) error {
		if unclean && len(awayFrom) > 0 {
			return failure.Invalid("--unclean is for partitions that have no leader, so it does not go with --away-from")
		}
		if err := a.requireTypedFilter(); err != nil && unclean {
			return err
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			if unclean {
				return balance.PlanUncleanElection(ctx, v)
			}
			return balance.PlanElection(ctx, v, awayFrom)
		})
	})
	addBrokerList(c.Flags(), &awayFrom, "away-from", "the `ID` of a broker that is to lead nothing; repeatable")
	c.Flags().BoolVar(&unclean, "unclean", false,
		"give each partition that has no leader to its best survivor, losing what that lacks")
	return c
}
