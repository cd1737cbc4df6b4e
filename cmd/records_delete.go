package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/trim"
)

const recordsDeleteHelp = `Delete the oldest records of a topic's partitions, as kafka-delete-records does:
raise the log start, and remove the segments that lie wholly below it. The rest
of a segment that is cut in two stays on disk, hidden from consumers, and the
report says how much and until when. To remove a secret, use records erase.

--before-time keeps everything from the first record stamped at or after that
time, so older records that arrived after it stay too.

Like Kafka, kdir refuses an offset above the high watermark, an internal topic,
and a topic that is only compacted. In a directory it also refuses tiered topics
and any partition that has, or may have, another replica. No policy asks for
this loss, so it needs --yes. It works on a disk with no byte free. Through
--bootstrap-server every replica is trimmed, and the brokers remove the files.`

func recordsDelete(a *app) *cobra.Command {
	var bound trim.Bound
	command := a.command(spec{
		use:   "delete",
		short: "Delete the records before an offset or a time",
		live:  liveInstead,
		long:  recordsDeleteHelp,
		examples: `
kdir records delete --server-properties /etc/kafka/server.properties --topic orders --partition 0 --before-offset 100 --dry-run
kdir records delete --server-properties /etc/kafka/server.properties --topic orders --before-time 2026-01-01 --yes`,
		filters: byPartition,
		scans:   true,
		writes:  true,
		removes: removesRecords,
		policy:  policyWithFlags,
	}, func(ctx context.Context, _ []string) error {
		if len(a.filter.Topics) == 0 {
			return failure.Invalid("name the topic to delete from with --topic")
		}
		return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
			return trim.Decide(ctx, v, guard, bound)
		})
	})
	command.Flags().Var(wholeNumberFlag(&bound.Offset, trim.HighWatermark), "before-offset",
		"delete the records below offset `N`; -1 for all that are committed")
	command.Flags().Var(timeFlag(&bound.Time), "before-time",
		"delete the records ahead of the first one stamped at or after `TIME`")
	command.MarkFlagsOneRequired("before-offset", "before-time")
	command.MarkFlagsMutuallyExclusive("before-offset", "before-time")
	return command
}
