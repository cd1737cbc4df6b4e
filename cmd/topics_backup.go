package cmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/store"
)

const topicsBackupHelp = `Add a snapshot of topics to a directory or an S3-compatible bucket: their
records at their offsets, their configs, the groups' commits and the ACLs.
Without --topic it takes all but Kafka's own. It stores only what is new, and
changes nothing that an earlier run wrote; "kdir backups prune" makes room.

With --bootstrap-server alone it reads the whole cluster from any host, tiered
parts included. Given a node, it reads that node's partitions from their files.
Runs on several brokers may share one place, also at the same time; add
--bootstrap-server there for every group's commits.

A snapshot reaches the high watermark, and holds each committed transaction
whole or not at all. It names any for which that cannot be proved.

It exits 1, also with --quiet, if the snapshot lacks a partition or its tiered
part, or has only a copy that is 36 hours old, or if groups, topics or ACLs are
hidden. It does so once if a log has lost records that no policy removed. The
snapshot is written all the same. It always warns if a variable or kdir.toml
chose the topics.

A deleted topic that --topic names is taken from its -delete or -stray
directories. A running broker removes -delete directories after about a minute.

A bucket's keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or from
~/.aws/credentials. They need no right to delete. With --recipient the records
are encrypted, and this host needs no secret key; names, offsets, configs and
ACLs stay readable.`

func topicsBackup(a *app) *cobra.Command {
	var options backup.Options
	c := a.command(spec{
		use:   "backup --to DIR|s3://BUCKET/PREFIX",
		short: "Add a snapshot of topics to a backup",
		long:  topicsBackupHelp,
		examples: `
kdir topics backup --bootstrap-server localhost:9092 --to /mnt/spare/cluster
kdir topics backup --server-properties /etc/kafka/server.properties --topic orders --to /mnt/spare/topics

# Save what is left of deleted topics
kdir topics backup --log-dir /var/lib/kafka --deleted --to /mnt/spare/deleted`,
		filters: byTopic,
		policy:  policyFillsGaps,
		live:    liveEither,
		scans:   true,
		finishFlags: func() error {
			// A node from a variable or kdir.toml must not narrow a typed cluster to one broker's files.
			typesNode := a.typed["log-dir"] || a.typed["server-properties"] || a.typed["override"]
			if !a.namesDirs() || a.typed["bootstrap-server"] && !typesNode && !options.Deleted {
				a.spec.live = liveInstead
			}
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		if options.Path == "" {
			return failure.Invalid("say where the backup goes with --to DIR or --to s3://BUCKET/PREFIX")
		}
		if around := store.LogDirAround(options.Path); around != "" && !urlStart.MatchString(options.Path) {
			return fmt.Errorf(
				"the backup directory %s is inside the log dir %s, on which the broker would not start; choose another",
				options.Path,
				around,
			)
		}
		if err := a.checkSaves(); err != nil {
			return err
		}
		a.warnOfNarrowedBackup()
		defer a.collectEarly()() // the heap is a few large buffers, so that costs little
		options.DryRun, a.ifInterrupted = a.dryRun, "every snapshot is whole, and the same command copies the rest"
		return a.look(ctx, func(v *view.View) error {
			if err := a.ui.CheckFormat(&backup.Report{}); err != nil {
				return err
			}
			options.Source = a.ui.Target
			report, err := backup.Run(ctx, v, options)
			if report == nil || a.quiet && err == nil && !report.Warns() {
				return err
			}
			return errors.Join(err, a.ui.Render(report))
		})
	})
	flags := c.Flags()
	flags.StringVar(&options.Path, "to", "", "the `PLACE` of the snapshots: a directory, or s3://BUCKET/PREFIX")
	flags.StringArrayVar(&options.Recipients, "recipient", nil, "encrypt the records to this public age `KEY`; repeatable")
	flags.BoolVar(&options.Deleted, "deleted", false, "take -delete and -stray directories, and not the current ones")
	flags.BoolVar(&options.Recheck, "recheck", false,
		"copy again what the backup has lost; a large one is otherwise checked once a day")
	flags.BoolVar(&a.dryRun, "dry-run", false, "say what would be copied, and write nothing")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "print only when the backup fails, falls short or finds something gone")
	share(flags, "recipient", "dry-run", "quiet")
	addBucketFlags(flags, &options.Location, a.getenv)
	return c
}
