package cmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/backup"
	"kdir/store"
)

const topicsRestoreHelp = `Restore topics with their offsets, timestamps, transaction outcomes, configs and
group commits: from the newest snapshot, from an earlier one, or as they were at
a point in time. Every byte is checked before any topic changes. A restore never
overwrites records, so delete a spoiled topic first, or use --as.

Into a running cluster, run it on any one broker's host, with that broker's
--server-properties and with --bootstrap-server. No broker stops. It reads the
records back through the cluster, and ends once the replicas are in sync. If it
is interrupted, the same command finishes the job.

A stopped single node needs no --bootstrap-server, and a --log-dir that is
missing or empty becomes one. With --bootstrap-server alone, it checks a topic
that exists against the backup. One that does not is created empty, for a
restore on each stopped replica.

--from also takes what --backup-dir saved. On a stopped node, removed segments
of a partition with one replica go back into the log that they came from.

ACLs are not restored; the report lists those of the snapshot.`

type restoreFlags struct {
	backup.Selection
	backup.RestoreOptions
	toTime  moment
	configs []string
}

func topicsRestore(a *app) *cobra.Command {
	var f restoreFlags
	c := a.command(spec{
		use:   "restore --from BACKUP",
		short: "Restore topics from a backup, with the same offsets",
		long:  topicsRestoreHelp,
		examples: `
# Into a running cluster, as the topic was an hour ago
kdir topics restore --server-properties /etc/kafka/server.properties --bootstrap-server localhost:9092 --from /mnt/spare/topics --topic orders --to-time 1h --as orders-before

# On a stopped node
kdir topics restore --log-dir /var/lib/kafka --from /mnt/spare/topics --topic orders --as orders-restored`,
		filters: byTopic,
		writes:  true,
		live:    liveEither,
		scans:   true,

		addsBesideBroker: true,
		finishFlags:      func() error { return f.finish(a) },
	}, func(ctx context.Context, _ []string) error {
		from, err := backup.OpenSource(ctx, f.Selection)
		if err != nil {
			return err
		}
		err = a.runPlanOrFormat(ctx, func(v *view.View, guard *removal.Guard) (admin.NodePlan, error) {
			return backup.PlanRestore(ctx, v, guard, from, f.RestoreOptions)
		})
		if cause, is := errors.AsType[*store.CauseError](err); is && cause.Cause == store.DirLocked && a.onDisk() {
			return fmt.Errorf("%w: the broker is running; add --bootstrap-server HOST:PORT to restore without stopping it",
				store.ErrInUse)
		}
		return err
	})
	c.Flags().StringVar(&f.Path, "from", "",
		"the `BACKUP`: a directory that topics backup or --backup-dir wrote, or s3://BUCKET/PREFIX")
	c.Flags().StringVar(&f.Snapshot, "snapshot", "", "the snapshot's `ID`, from kdir backups list, instead of the newest")
	c.Flags().Var(momentFlag(&f.toTime), "to-time", "the topics as a consumer saw them just before this `TIME`, or this long ago")
	c.Flags().StringVar(&f.As, "as", "", "restore one topic under another `NAME`")
	c.Flags().StringArrayVar(&f.configs, "config", nil,
		"a `KEY=VALUE` for a topic that it creates, over the backup's; repeatable")
	c.Flags().Var(wholeNumberFlag(&f.ReplicationFactor, 1), "replication-factor",
		"`N` replicas for a topic that it creates, instead of the backup's")
	addRepositoryFlags(c.Flags(), &f.Location, a.getenv)
	return c
}

func (f *restoreFlags) finish(a *app) (err error) {
	flags := a.running.Flags()
	if f.Path == "" {
		return failure.Invalid("name the backup with --from DIR or --from s3://BUCKET/PREFIX")
	}
	if flags.Changed("as") {
		if err := admin.CheckTopicName(f.As); err != nil {
			return err
		}
	}
	if flags.Changed("to-time") {
		f.ToTime = f.toTime.resolve(a.now())
		if f.ToTimeText = f.ToTime.UTC().Format(time.RFC3339Nano); f.toTime.ago != nil {
			f.ToTimeText = f.toTime.ago.String()
		}
	}
	f.Disk, f.Filter = a.reading(), a.filter
	if f.Configs, err = config.ParsePairs(f.configs); err != nil {
		return err
	}
	return f.chooseTarget(a)
}

// chooseTarget chooses between a running broker's files with its cluster, a stopped node, and a cluster alone.
func (f *restoreFlags) chooseTarget(a *app) error {
	a.spec.live = liveInstead
	if !a.live() || !a.namesDirs() {
		return nil
	}
	node, err := a.open()
	switch typed := a.typed["log-dir"] || a.typed["server-properties"] || a.typed["override"]; {
	case err == nil && node.Running():
		f.Broker = node
	case !typed: // a variable or a context names them for every command
	case err == nil:
		return failure.Invalid(
			"no broker runs on these directories; start it, or drop --bootstrap-server to restore into the stopped node",
		)
	default:
		return err
	}
	return nil
}
