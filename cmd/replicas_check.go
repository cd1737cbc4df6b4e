package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/replicas"
)

const replicasCheckHelp = `Says whether the nodes named by --without may stop now: afterwards every
partition must have a leader and min.insync.replicas in sync, and a majority of
the controllers must be left.

A partition that is already offline or under its minimum counts too, so without
--without it checks the cluster as it is. A topic with one replica never lets
its broker stop: to accept that, select the other topics with --topic.

With kdir assert --wait after each start, this makes a rolling restart.`

func replicasCheck(a *app) *cobra.Command {
	var without []int32
	c := a.command(spec{
		use:   "check",
		short: "Say whether brokers or controllers may stop now",
		long:  replicasCheckHelp,
		examples: `
kdir replicas check --bootstrap-server localhost:9092 --without 2
# A whole rack:
kdir replicas check --bootstrap-server localhost:9092 --without 2 --without 5 --quiet`,
		filters:      byTopic,
		finds:        "a partition or the quorum would fail",
		live:         liveInstead,
		needsCluster: true,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			check, err := replicas.CheckStop(ctx, v, without)
			if err != nil {
				return err
			}
			return a.report(check, check.Verdict())
		})
	})
	addBrokerList(c.Flags(), &without, "without", "the `ID` of a broker or controller that is to stop; repeatable")
	return c
}
