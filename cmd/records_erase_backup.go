package cmd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/pkg/jobs/erase"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/repository"
)

// backupWait is how long an erase waits for a running backup before it leaves the old files to a second run.
const backupWait = 2 * time.Minute

// eraseBackupFlags are those of records erase --from.
type eraseBackupFlags struct {
	backup.Location
	recipients []string
}

func (f *eraseBackupFlags) addTo(flags *pflag.FlagSet, a *app) {
	flags.StringVar(&f.Path, "from", "", "erase in the backup at this `PLACE`, and on no node")
	flags.StringArrayVar(&f.recipients, "recipient", nil,
		"a public age `KEY` of the backup, beside that of --identity; repeatable")
	share(flags, "recipient")
	addRepositoryFlags(flags, &f.Location, a.getenv)
}

// check refuses a command line that names both a backup and a node, or the keys of a backup without one.
func (f *eraseBackupFlags) check(a *app) error {
	refused, reason := []string{
		"identity",
		"recipient",
		"s3-endpoint",
		"s3-instance-role",
	}, "is for a backup: name one with --from"
	if a.running.Flags().Changed("from") {
		refused = []string{"log-dir", "server-properties", "override", "bootstrap-server", "keep-unread"}
		reason = "is for a node, and --from erases only in a backup; run the command once for each"
		if f.Path == "" {
			return failure.Invalid("--from is empty; name the backup's directory, or s3://BUCKET/PREFIX")
		}
	}
	for _, name := range refused {
		if a.typed[name] {
			return failure.Invalid("--%s %s", name, reason)
		}
	}
	return nil
}

func (f *eraseBackupFlags) run(ctx context.Context, a *app, query records.Query, decoding *decodingFlags) error {
	from := f.Location
	from.Disk = a.reading()
	recipients, err := backup.ParseEachRecipient(f.recipients)
	if err != nil {
		return err
	}
	r, err := backup.Open(ctx, from)
	if errors.Is(err, repository.ErrNotRepository) {
		return fmt.Errorf("%w of kdir topics backup; from a --backup-dir, delete the segments that hold the records", err)
	} else if err != nil {
		return err
	}
	a.ui.Target = r.String()
	if query.KeyDecoder, query.ValueDecoder, err = decoding.decoders(ctx, a, schemasIn(from, a), query.Where != nil); err != nil {
		return err
	}
	plan, err := erase.DecideInBackup(ctx, r, erase.BackupOptions{
		Query: query, Filter: a.filter, Limits: a.limits, Recipients: recipients, Wait: backupWait, Progress: a.ui.Progress,
	})
	if err != nil {
		return err
	}
	return a.applyPlan(ctx, plan, nil, nil)
}

// schemasIn reads a backup as a log dir, for the schema registry's topic.
func schemasIn(from backup.Location, a *app) *view.View {
	return view.New(view.Source{Limits: a.limits, Reopen: func() (store.Cluster, error) {
		if from.InBucket() {
			return nil, errors.New("a bucket cannot be read as a log dir")
		}
		return store.OpenEach([]string{from.Path}, from.Disk)
	}})
}
