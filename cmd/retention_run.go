package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
)

const retentionRunHelp = `Delete the segments that the broker's retention would delete now. It works
on a disk with no byte free. --until-free stops at a target, and can go past
the policy to reach it. With --bootstrap-server alone it deletes the records
that are past retention.ms from every replica, and no broker stops.

First go the segments below the log start, then those over retention.bytes, then
those older than retention.ms. Each rule goes oldest first and stops at the
first segment that it must keep. Only committed segments are deleted. If the
active one is, an empty one takes its place.

A partition is skipped, and the exit code is 1, if its policy could come from a
server.properties that kdir has not seen, from ZooKeeper, or from unreadable
metadata. The message says what to pass. If only one of the two limits is
unknown, the other is applied and the report says so. It is also skipped if the
broker evidently ran with another limit than its file or Kafka's default: it
kept segments that were long overdue, or a KAFKA_* variable says otherwise.

Deleting what the topic's stored policy keeps, as --config can, needs --yes.

Of a tiered topic only uploaded segments go, by local.retention.ms and .bytes.
The log start stays, and remote storage is never touched. On a node of a larger
cluster, pass --bootstrap-server for the current upload state.

The report names each consumer group whose commit lies below what is deleted.
--keep-unread spares those records, though only from kdir: a broker's own
retention still takes them. It refuses unless it can see every group, and knows
nothing of a consumer that has never committed on the partition.

On a killed node each log is first recovered as the broker would, and skipped if
that would cut more than a torn tail. A node of a larger cluster needs --yes, and
so does a server.properties with a misspelt retention key.

--until-free is for a full disk. On each volume that is short it removes
leftovers and uploaded segments, then what any topic's policy allows, then the
oldest closed segments of the topics that --topic selects, and stops at the target. That last step
needs --yes, obeys --max-delete and --min-age, and is not taken at all if it
cannot reach the target. A wildcard never selects a topic without a limit.
Internal and compact-only topics and strays never go past policy. The exit code
is 1 if less than the target is free afterwards.

--watch repeats at log.retention.check.interval.ms and, like a broker, unlinks
after file.delete.delay.ms. It holds no lock between passes, skips a pass while
a broker runs, and stops on SIGINT or SIGTERM.

With --bootstrap-server alone it goes to the record, so it also trims a segment
that the broker would keep for its newer records. It stops at the first record
that is young or has no timestamp, and at an open transaction. Where the
replicas' brokers have different limits, the longest holds; if one is down, a
topic that inherits its policy is skipped. retention.bytes and tiered topics are
left to the brokers. The space comes back once a whole segment lies below the
log start. It asks first if this machine's clock is ahead of the cluster's.

With --bootstrap-server as well as a directory, configs and groups come from the
cluster, whose id and topic ids must be the directory's. A stopped node of a
larger cluster then needs no --yes. And the broker need not be stopped: kdir
plans from its files and sends DeleteRecords, which trims EVERY replica, so this
one must be in sync. The broker frees the space at its next retention check,
after file.delete.delay.ms; until then --until-free counts it as free. A stopped
node is still locked and trimmed on disk, unless --live-only is given.`

type retentionRunFlags struct {
	target   retention.FreeTarget
	watch    bool
	interval time.Duration
}

func retentionRun(a *app) *cobra.Command {
	flags := retentionRunFlags{target: retention.FreeTarget{MaxDelete: -1}}
	command := a.command(spec{
		use:   "run",
		short: "Delete expired segments, as the broker would",
		live:  liveThrough,
		long:  retentionRunHelp,
		examples: `
kdir retention run --server-properties /etc/kafka/server.properties --dry-run
kdir retention run --server-properties /etc/kafka/server.properties
kdir retention run --bootstrap-server localhost:9092 --topic orders --dry-run
# Keep one day of one topic, for this run only
kdir retention run --server-properties /etc/kafka/server.properties --topic orders --config retention.ms=1d --yes
# See what it would take to have a fifth of the disk free
kdir retention run --server-properties /etc/kafka/server.properties --until-free 20% --topic orders --dry-run`,
		filters: byPartition,
		scans:   true,
		writes:  true,
		removes: removesRecords,
		policy:  policyWithFlags,

		orCluster:   true,
		finishFlags: func() error { return flags.finish(a) },
	}, func(ctx context.Context, _ []string) error {
		if flags.watch {
			return flags.runRepeatedly(ctx, a)
		}
		_, err := flags.runOnce(ctx, a)
		return err
	})
	command.Flags().BoolVar(&a.liveOnly, "live-only", false,
		"with --bootstrap-server, do nothing while the broker is stopped, and so never take its lock")
	flags.addUnattended(command.Flags())
	return command
}

// runOnce makes one pass, and says how soon a marked file is due: 0 for none.
func (f retentionRunFlags) runOnce(ctx context.Context, a *app) (nextUnlink time.Duration, err error) {
	var target *retention.FreeTarget
	if a.running.Flags().Changed("until-free") {
		target = &f.target
		target.PastPolicy, target.BackupDir = a.filter, a.guards.BackupDir
	}
	err = a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
		plan, err := retention.Decide(ctx, v, guard, target)
		if err == nil {
			nextUnlink = plan.NextUnlink
		}
		return plan, err
	})
	return nextUnlink, err
}
