package cmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/transactions"
	"kdir/store"
	"kdir/store/record"
)

func transactionsAbort(a *app) *cobra.Command {
	var start record.Offset
	command := a.command(spec{
		use:   "abort",
		short: "End a hanging transaction through the cluster",
		live:  liveInstead,
		long: `
Have the partition's leader write an abort marker for one hanging transaction,
so that read_committed consumers and compaction go on. "kdir transactions list"
shows the partition and the first offset.

It first asks every coordinator. It refuses a transaction that one still knows,
one whose last write is younger than transaction.max.timeout.ms, and any while
a coordinator cannot be asked or an ACL may hide its transactional id. It needs
--bootstrap-server, since the marker must reach every replica.`,
		examples: `
kdir transactions abort --bootstrap-server localhost:9092 --topic payments --partition 0 --start-offset 6`,
		filters: byPartition,
		writes:  true,
	}, func(ctx context.Context, _ []string) error {
		if len(a.filter.Topics) != 1 || len(a.filter.Partitions) != 1 || strings.Contains(a.filter.Topics[0], "*") ||
			!a.running.Flags().Changed("start-offset") {
			return failure.Invalid(
				"name one transaction with --topic, --partition and --start-offset; `kdir transactions list` shows them",
			)
		}
		if !a.live() {
			return failure.Invalid("only a running cluster can abort a transaction: pass --bootstrap-server HOST:PORT")
		}
		if err := a.requireTypedFilter(); err != nil {
			return err
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return transactions.PlanAbort(ctx, v,
				store.TopicPartition{Topic: a.filter.Topics[0], Partition: a.filter.Partitions[0]}, start)
		})
	})
	command.Flags().Var(wholeNumberFlag(&start, 0), "start-offset", "the transaction's first offset, `N`")
	return command
}
