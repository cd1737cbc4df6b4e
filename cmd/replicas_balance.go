package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/balance"
)

func replicasBalance(a *app) *cobra.Command {
	f := newBalanceFlags()
	var goal balance.BrokerGoal
	var factor int64
	c := a.command(spec{
		use:   "balance",
		short: "Even out brokers by bytes, drain one, or change a replication factor",
		long: `
Gives each broker and log dir a share of the bytes that fits its disks, with as
few bytes moved as it can. It spreads replicas over racks, never overfills a
disk, and evens out the preferred leaders. Of a tiered topic only the local
bytes count. --drain and --replication-factor move only what they must.

Kafka copies the replicas in small waves, and drops an old one only when its
replacement is in sync. The command waits, and then puts the throttles back as
it found them. If it is stopped, run it again from any machine, or add --cancel.
A throttle that the cluster or a broker has stays in force unless you pass
--throttle, and a topic that cannot be throttled is skipped.
It refuses to start beside someone else's reassignment, or while a broker is
down that is not being drained.

-o kafka only prints the plan, for kafka-reassign-partitions.`,
		examples: `
kdir replicas balance --bootstrap-server localhost:9092 --dry-run
kdir replicas balance --bootstrap-server localhost:9092 --drain 4 --throttle 100MB/s
kdir replicas balance --bootstrap-server localhost:9092 --topic orders --replication-factor 3`,
		filters:      byTopic,
		writes:       true,
		live:         liveInstead,
		needsCluster: true,
		finishFlags: func() error {
			goal.ReplicationFactor = int(factor)
			switch {
			case factor > 0 && len(a.filter.Topics) == 0:
				return failure.Invalid("--replication-factor needs --topic; '*' selects all topics, the internal ones too")
			case goal.LeadersOnly && (factor > 0 || len(goal.Drain) > 0):
				return failure.Invalid("--leaders-only moves no replica, so it does not go with --drain or --replication-factor")
			}
			f.finish(a)
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		return f.moveLive(ctx, a, func(v *view.View) (*balance.Plan, error) {
			return balance.PlanBrokers(ctx, v, goal, f.Options)
		})
	})
	flags := c.Flags()
	addBrokerList(flags, &goal.Drain, "drain", "empty the broker with this `ID`, which may be down; repeatable")
	flags.Var(countFlag(&factor), "replication-factor", "give the selected topics this many replicas")
	flags.BoolVar(&goal.LeadersOnly, "leaders-only", false, "even out the preferred leaders, and copy nothing")
	f.addPlanFlags(flags)
	f.addRunFlags(flags)
	return c
}
