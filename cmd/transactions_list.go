package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/transactions"
)

func transactionsList(a *app) *cobra.Command {
	return a.command(spec{
		use:         "list",
		short:       "List open and hanging transactions, and what they hold back",
		live:        liveInstead,
		prefersDirs: true,
		long: `
List each transaction that has records in a partition and no marker after them,
with the command that aborts those that hang. HOLDS BACK counts the
offsets from its first record to the log end: read_committed consumers wait
there, and compaction stops there.

The status comes from comparing it with what its coordinator knows:
  open     its producer may still end it, or its marker is on its way
  overdue  past its timeout, or already decided; a running broker ends it
  hanging  the coordinator does not know of it, so nothing will end it
  unknown  the coordinator is down, hidden by an ACL, or on another node

A transaction counts as hanging only once its last write is older than
transaction.max.timeout.ms, 15 minutes by default. Only the files of a stopped
single node tell at once. Repeat --log-dir with the dirs of several nodes to
join them.`,
		examples: `
kdir transactions list --bootstrap-server localhost:9092
kdir transactions list --log-dir /var/lib/kafka --topic payments -o json`,
		filters:    byPartition,
		joinsNodes: true,
		scans:      true,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			producers, err := v.Producers(ctx)
			if err != nil {
				return err
			}
			a.warnOfGaps(producers.Gaps)
			listing := transactions.Of(producers)
			return a.report(listing, listing.Err())
		})
	})
}
