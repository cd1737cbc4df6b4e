package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/balance"
)

func logDirsBalance(a *app) *cobra.Command {
	f := newBalanceFlags()
	var drain []string
	var broker chosenBroker
	c := a.command(spec{
		use:   "balance",
		short: "Even out a broker's log dirs by bytes, or drain one",
		long: `
Gives each log dir of a broker a share of the bytes that fits its disk, with as
few bytes moved as it can. Dirs on one volume share it evenly, and a cordoned
dir is left as it is. --drain moves only what is in that dir.

A drain ends with exit code 0 only if the dir is left empty. The metadata log and
-stray directories cannot move, so they are listed as skipped, with what to do.
To move just the partitions, add --topic '*'.

With --bootstrap-server the running broker copies the partitions, in small waves
and under --throttle. Without --broker, each broker evens out its own dirs. On a
stopped node kdir moves the files, as kdir log-dirs move does.

If it is stopped, run it again. With a running broker, --cancel undoes what is
in flight, and -o kafka only prints the plan, for kafka-reassign-partitions.`,
		examples: `
kdir log-dirs balance --bootstrap-server localhost:9092 --broker 1 --dry-run

# Empty a disk of a stopped node
kdir log-dirs balance --server-properties /etc/kafka/server.properties --drain /disk2/kafka`,
		filters: byTopic,
		scans:   true,
		writes:  true,
		live:    liveThrough,
		finishFlags: func() (err error) {
			f.finish(a)
			broker, err = a.chooseBroker(f.broker)
			return err
		},
	}, func(ctx context.Context, _ []string) error {
		if a.live() || f.cancel {
			return f.balanceLiveDirs(ctx, a, broker, balance.DirGoal{Drain: drain})
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return balance.PlanOnDisk(v.Node(), drain, f.Options)
		})
	})
	c.Flags().StringArrayVar(&drain, "drain", nil, "empty this log `DIR`; repeatable")
	f.addBroker(c.Flags())
	f.addPlanFlags(c.Flags())
	f.addRunFlags(c.Flags())
	return c
}
