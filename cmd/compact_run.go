package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/cleaner"
	"kdir/store"
)

const compactRunHelp = `Keep the latest record of each key, at its offset, as the broker's cleaner would.
Only topics with compact in their cleanup.policy are touched. Aborted records
and records without a key go too. With only --bootstrap-server, the running
brokers' own cleaners do it, on every replica.

Cleaning stops before the active segment, the high watermark, an open
transaction, and segments younger than min.compaction.lag.ms. A tombstone gets a
delete horizon, delete.retention.ms ahead, and only a later cleaning removes it.

Through the cluster, a replica is due if it has any record to remove, so --force
is implied. kdir sets the topic's min.cleanable.dirty.ratio to 0, and waits
until such a record is gone from each replica. --roll lowers
max.compaction.lag.ms for a moment, and takes one offset in each partition, for
a marker that no consumer gets as a record. The configs are put back, also after
Ctrl-C. After kill -9 they lose nothing, doctor names them, and the next run
from any host puts them back. A new run takes over from one that is at work.

If a cleaner is off, or shows no progress for --wait, the exit code is 1, and
the report has the command for that broker's host. By default the wait is a
minute, two of the cleaner's pauses, and 40 s for each GB of its largest log.
--keep-unread skips a topic in which a cleaner could reach an unread record.

The rest is about a stopped node. There retention comes first, and a log is due
if more of it is dirty than min.cleanable.dirty.ratio, or if dirty records are
older than max.compaction.lag.ms.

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
	var wait time.Duration
	command := a.command(spec{
		use:   "run",
		short: "Compact logs now, as the broker's cleaner would",
		live:  liveBeside,
		long:  compactRunHelp,
		examples: `
# With every broker running
kdir compact run --bootstrap-server localhost:9092 --roll
# On a stopped node
kdir compact run --server-properties /etc/kafka/server.properties --dry-run
kdir compact run --server-properties /etc/kafka/server.properties
# All of __consumer_offsets, whatever its dirty ratio
kdir compact run --server-properties /etc/kafka/server.properties --topic __consumer_offsets --force --roll`,
		filters: byPartition,
		writes:  true,
		removes: removesRecords,
		policy:  policyWithFlags,
		scans:   true,

		orCluster: true,
		finishFlags: func() error {
			if err := a.preferTypedCluster(); err != nil {
				return err
			}
			switch {
			case a.onDisk() && wait > 0:
				return failure.Invalid(
					"--wait is for the cleaners of a running cluster: pass only --bootstrap-server, or drop it",
				)
			case !a.onDisk() && len(a.policy.configs) > 0:
				return failure.Invalid("--config cannot apply, as the brokers' cleaners go by the topics' own configs: drop it")
			}
			return flags.finish()
		},
	}, func(ctx context.Context, _ []string) error {
		return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
			if v.Mode != view.OnCluster {
				return flags.plan(ctx, a, v, guard)
			}
			return cleaner.Decide(ctx, v, guard,
				cleaner.Options{Roll: flags.roll, Memory: flags.memory, Wait: wait, Clock: a.clock})
		})
	})
	flags.addTo(command.Flags())
	command.Flags().BoolVar(&flags.force, "force", false, "ignore the dirty ratio; the lag and tombstone rules still hold")
	command.Flags().Var(intervalFlag(&wait), "wait", "give up on a broker's cleaner after this long without progress")
	return command
}

// preferTypedCluster keeps a running node that only a variable or kdir.toml names from standing in the way of a typed cluster.
// A script must say so, since the same line in each broker's crontab means "this node, if it is stopped".
func (a *app) preferTypedCluster() error {
	if !a.onDisk() || !a.typed["bootstrap-server"] || a.typed["log-dir"] || a.typed["server-properties"] || a.typed["override"] {
		return nil
	}
	node, err := a.open()
	switch {
	case err != nil || !node.Running():
	case a.ui.Yes || a.ui.WillAsk():
		a.spec.live, a.ui.NodeFlags = liveInstead, a.suggesters().Cluster.NodeFlags
	case !a.dryRun:
		return fmt.Errorf("%w: the node that a variable or kdir.toml names is running; "+
			"to have the cleaners of the whole cluster compact, add --yes", store.ErrInUse)
	}
	return err
}
