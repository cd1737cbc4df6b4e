package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/backup"
	"kdir/store/repository"
)

// backupsCommand builds a command that works on the repository at --from.
func backupsCommand(
	a *app,
	s spec,
	from *backup.Location,
	run func(context.Context, *repository.Repository) error,
) *cobra.Command {
	c := a.command(s, func(ctx context.Context, _ []string) error {
		if from.Path == "" {
			return failure.Invalid("say where the backup is with --from DIR or --from s3://BUCKET/PREFIX")
		}
		from.Disk = a.reading()
		r, err := backup.Open(ctx, *from)
		if err != nil {
			return err
		}
		a.ui.Target = r.String()
		return run(ctx, r)
	})
	c.Flags().StringVar(&from.Path, "from", "", "the `PLACE` of the snapshots: a directory, or s3://BUCKET/PREFIX")
	return c
}

const backupsListHelp = `List the snapshots that "kdir topics backup" has made, oldest first. SIZE is
what a restore of one would write, and NEW what its run added. It needs no key
for an encrypted backup.

A snapshot whose run fell short is marked. With -o json each has its topics, and
the sentences on what it lacks.`

func backupsList(a *app) *cobra.Command {
	var from backup.Location
	c := backupsCommand(a, spec{
		use:      "list --from PLACE",
		short:    "List the snapshots of a backup",
		long:     backupsListHelp,
		examples: `kdir backups list --from /mnt/spare/topics`,
	}, &from, func(ctx context.Context, r *repository.Repository) error {
		return a.renderAny(backup.List(ctx, r))
	})
	addBucketFlags(c.Flags(), &from, a.getenv)
	return c
}

const backupsVerifyHelp = `Compare every file of a backup with its checksum, and check that each snapshot
has all its files. It restores nothing and writes nothing. For a damaged file,
it names the snapshots and partitions that need it.

An encrypted backup is checked without a key. With --identity it also proves
that the key opens every file.`

func backupsVerify(a *app) *cobra.Command {
	var from backup.Location
	c := backupsCommand(a, spec{
		use:      "verify --from PLACE",
		short:    "Check every checksum of a backup",
		long:     backupsVerifyHelp,
		examples: `kdir backups verify --from /mnt/spare/topics`,
		finds:    "a file is damaged or missing",
	}, &from, func(ctx context.Context, r *repository.Repository) error {
		if err := a.ui.CheckFormat(&backup.Verified{}); err != nil {
			return err
		}
		verified, err := backup.Verify(ctx, r, a.ui.Progress)
		if err != nil {
			return err
		}
		return a.report(verified, verified.Verdict())
	})
	addRepositoryFlags(c.Flags(), &from, a.getenv)
	return c
}

const backupsPruneHelp = `Delete old snapshots, and the files that no other snapshot needs. A snapshot
stays if --keep-within or --keep-last keeps it, and the newest always does.
No backup run deletes anything, so run this from cron, with --yes.

--keep-within counts back from the newest snapshot. If the backups stop, the
last ones therefore stay. So does the last snapshot before that time, and the
newest one that lacks no file.

It is safe beside a running backup, on any host: it keeps that run's files, and
the snapshot that the run goes on from. A run that has been silent for an hour
counts as dead, and its files are deleted. It needs no key for an encrypted
backup.`

func backupsPrune(a *app) *cobra.Command {
	var from backup.Location
	var options backup.PruneOptions
	c := backupsCommand(a, spec{
		use:   "prune --from PLACE",
		short: "Delete the old snapshots of a backup",
		long:  backupsPruneHelp,
		examples: `
kdir backups prune --from /mnt/spare/topics --keep-last 24 --dry-run
kdir backups prune --from /mnt/spare/topics --keep-within 30d --yes`,
		writes:   true,
		onBackup: true,
	}, &from, func(ctx context.Context, r *repository.Repository) error {
		if err := options.Check(); err != nil {
			return err
		}
		options.Now, options.Until = time.Now(), a.now()
		plan, err := backup.PlanPrune(ctx, r, options)
		if err != nil {
			return err
		}
		return a.applyPlan(ctx, plan, nil, nil)
	})
	flags := c.Flags()
	flags.Var(intervalFlag(&options.KeepWithin), "keep-within", "keep the snapshots of this `DURATION` before the newest")
	flags.IntVar(&options.KeepLast, "keep-last", 0, "keep the newest `N` snapshots")
	flags.StringArrayVar(&options.Snapshots, "snapshot", nil, "delete the snapshot with this `ID` instead; repeatable")
	addBucketFlags(flags, &from, a.getenv)
	return c
}
