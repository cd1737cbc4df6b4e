package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
)

const compactRunHelp = `Keep the latest record of each key, at its offset, as the broker's cleaner would.
Only topics with compact in their cleanup.policy are touched, and retention
comes first. Aborted records and records without a key go too.

A log is due if more of it is dirty than min.cleanable.dirty.ratio, or if dirty
records are older than max.compaction.lag.ms. Cleaning stops before the active
segment, the high watermark, an open transaction, and segments younger than
min.compaction.lag.ms. A tombstone gets a delete horizon, delete.retention.ms
ahead, and only a later run past that time removes it.

--memory holds about 40,000 keys in each MiB. More keys go to files in $TMPDIR,
or without room there the log is read several times, to the same result. Beyond
it a run takes some 100 MB, and at most a bit for each record.

It needs spare disk for one new segment, and checks first. Damage stops a
partition before any segment is replaced. After a crash or Ctrl-C the broker
starts, and running the command again completes it.

A partition is skipped, and the exit code is 1, if a deciding setting could come
from a server.properties that kdir has not seen, from ZooKeeper, or from
unreadable metadata. A node of a larger cluster needs --yes, or
--bootstrap-server, which takes the configs from the nodes that still run.`

func compactRun(a *app) *cobra.Command {
	var flags compactFlags
	command := a.command(spec{
		use:   "run",
		short: "Compact logs now, as the broker's cleaner would",
		live:  liveBeside,
		long:  compactRunHelp,
		examples: `
kdir compact run --server-properties /etc/kafka/server.properties --dry-run
kdir compact run --server-properties /etc/kafka/server.properties
# All of __consumer_offsets, whatever its dirty ratio
kdir compact run --server-properties /etc/kafka/server.properties --topic __consumer_offsets --force --roll`,
		filters: byPartition,
		writes:  true,
		removes: removesRecords,
		policy:  policyWithFlags,
		scans:   true,

		finishFlags: flags.finish,
	}, func(ctx context.Context, _ []string) error {
		return a.runPlan(
			ctx,
			func(v *view.View, guard *removal.Guard) (change.Plan, error) { return flags.plan(ctx, a, v, guard) },
		)
	})
	flags.addTo(command.Flags())
	command.Flags().BoolVar(&flags.force, "force", false, "ignore the dirty ratio; the lag and tombstone rules still hold")
	return command
}
