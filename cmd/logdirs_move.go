package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/balance"
	"kdir/pkg/jobs/logdirs"
)

func logDirsMove(a *app) *cobra.Command {
	var to string
	var broker chosenBroker
	f := newBalanceFlags()
	c := a.command(spec{
		use:   "move --topic TOPIC [--partition N] --to DIR",
		short: "Move partitions to another log dir of the same node",
		long: `
Move partitions from one log dir to another, for the one full disk among
several. It needs no free space on the disk that they leave. With
--bootstrap-server a running broker copies them itself, under --throttle, as in
kdir log-dirs balance. On a stopped node kdir does, and needs every log dir.

Unlike mv, it takes along the partition's checkpoint entries, without which
deleted records come back, and it keeps owners and modification times. Each file
is read back from the disk and compared before the original goes. The copy of a
killed node's log is recovered on the way.

If the move is interrupted, run it again. On a node that is a whole cluster the
broker can start at any point. On a node of a larger or a ZooKeeper cluster, or
when the metadata's disk is full, the partition may be left in both dirs, and
the broker refuses to start until the move has been run again.`,
		examples: `
kdir log-dirs move --server-properties /etc/kafka/server.properties --topic orders --partition 0 --to /disk2/kafka

# A whole topic
kdir log-dirs move --server-properties /etc/kafka/server.properties --topic orders --to /disk2/kafka --dry-run

# While the broker runs
kdir log-dirs move --bootstrap-server localhost:9092 --broker 1 --topic orders --to /disk2/kafka`,
		filters: byPartition,
		writes:  true,
		live:    liveThrough,
		scans:   true,
		finishFlags: func() (err error) {
			if !f.cancel && (len(a.filter.Topics) == 0 || to == "") {
				return failure.Invalid("say what moves with --topic, and where to with --to")
			}
			if broker, err = a.chooseBroker(f.broker); a.live() || f.cancel {
				f.finish(a)
			} else if len(a.logDirs) > 0 {
				a.logDirs = append(a.logDirs, to)
			}
			return err
		},
	}, func(ctx context.Context, _ []string) error {
		if a.live() || f.cancel {
			return f.balanceLiveDirs(ctx, a, broker, balance.DirGoal{To: to})
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return logdirs.PlanMove(v.Node(), a.filter, to)
		})
	})
	c.Flags().StringVar(&to, "to", "", "the log `DIR` that takes the partitions")
	f.addBroker(c.Flags())
	f.addRunFlags(c.Flags())
	return c
}
