package cmd

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"kdir/internal/backup"
	"kdir/internal/view"
	"kdir/pkg/admin"
	"kdir/pkg/change"
	"kdir/pkg/config"
	"kdir/pkg/failure"
	"kdir/store"
)

const topicsRestoreHelp = `Restore topics with their offsets, timestamps, transaction outcomes and group
commits. It first reads the whole backup, and refuses one that is cut short or
changed. It never overwrites records.

On a single node, or a --log-dir that is missing or empty, one run does it all.
In a cluster:
  1. Run it with --bootstrap-server. That creates the topic and the commits.
  2. Stop every broker that has a replica, and run it on each one's files.
  3. Start them, and run it with --bootstrap-server again to check.

--from also takes what --backup-dir saved. On a partition with one replica,
segments that were removed go back into the log that they came from.`

type restoreFlags struct {
	from, as string
	configs  []string
	backup.RestoreOptions
}

func topicsRestore(a *app) *cobra.Command {
	var f restoreFlags
	c := a.command(spec{
		use:   "restore --from DIR",
		short: "Restore topics from a backup, with the same offsets",
		long:  topicsRestoreHelp,
		examples: `
kdir topics restore --log-dir /var/lib/kafka --from /mnt/spare/topics --topic orders --as orders-restored

# Only check a backup
kdir topics restore --log-dir ./none --from /mnt/spare/topics --dry-run`,
		filters: byTopic,
		writes:  true,
		live:    liveInstead,
		scans:   true,
	}, func(ctx context.Context, _ []string) error {
		if err := f.parse(a.running.Flags().Changed("as")); err != nil {
			return err
		}
		if a.onDisk() {
			options, err := a.storeOptions()
			if err != nil {
				return err
			}
			if needed, err := store.NeedsFormat(options); err != nil {
				return err
			} else if needed {
				return a.restoreIntoNothing(ctx, &f, options)
			}
		}
		return a.write(ctx, func(v *view.View) (plan, error) {
			checked, err := a.checkBackup(ctx, &f)
			if err != nil {
				return plan{}, err
			}
			_, planned, err := a.planRestore(ctx, v, admin.For(v, a.guard(ctx, v), a.clock), checked, f.RestoreOptions)
			return planned, err
		})
	})
	c.Flags().StringVar(&f.from, "from", "", "the `DIR` that topics backup or --backup-dir wrote")
	c.Flags().StringVar(&f.as, "as", "", "restore one topic under another `NAME`")
	c.Flags().StringArrayVar(&f.configs, "config", nil, "a `KEY=VALUE` for a topic that it creates, over the backup's; repeatable")
	c.Flags().Var(wholeNumberFlag(&f.ReplicationFactor, 1), "replication-factor", "`N` replicas for a topic that it creates, instead of the backup's")
	return c
}

func (f *restoreFlags) parse(renames bool) (err error) {
	if f.from == "" {
		return failure.Invalid("name the backup with --from DIR")
	}
	if renames {
		if err := admin.CheckTopicName(f.as); err != nil {
			return err
		}
	}
	f.Configs, err = config.ParsePairs(f.configs)
	return err
}

func (a *app) checkBackup(ctx context.Context, f *restoreFlags) (*backup.Checked, error) {
	from, err := store.OpenBackup(f.from, a.reading())
	if err != nil {
		return nil, err
	}
	return backup.Check(ctx, from, a.filter, f.as, a.ui.Progress)
}

// planRestore has admin create the topics that the restore asks for.
func (a *app) planRestore(ctx context.Context, v *view.View, cluster admin.Cluster, from *backup.Checked, options backup.RestoreOptions) (*backup.Restore, plan, error) {
	restore, err := backup.PlanRestore(ctx, v, from, options)
	if err != nil {
		return nil, plan{}, err
	}
	var topics []admin.NewTopic
	for _, t := range restore.Created {
		topics = append(topics, admin.NewTopic{Name: t.Name, Partitions: t.Partitions, ReplicationFactor: t.ReplicationFactor, Configs: t.Configs})
	}
	creation := &admin.Plan{}
	if len(topics) > 0 {
		if creation, err = admin.PlanCreate(ctx, cluster, topics, false); err != nil {
			return nil, plan{}, err
		}
	}
	apply := func(w *store.Writer) (change.Report, error) {
		if err := creation.ApplyWith(ctx, cluster, w); err != nil {
			return creation, err
		}
		// Commits expire by the broker's clock, so --now does not date them.
		return restore, restore.Apply(ctx, w, a.clock())
	}
	return restore, plan{preview: restore, risks: slices.Concat(restore.Risks(), creation.Loss().Sentences()), apply: apply}, nil
}

// restoreIntoNothing plans before it makes anything, so that a refused backup leaves no directory.
func (a *app) restoreIntoNothing(ctx context.Context, f *restoreFlags, options store.Options) error {
	checked, err := a.checkBackup(ctx, f)
	if err != nil {
		return err
	}
	preview, planned, err := a.planRestore(ctx, view.New(view.Source{Now: a.now()}), admin.NewBlankDisk(), checked, f.RestoreOptions)
	if err != nil {
		return err
	}
	preview.NewNode = filepath.Join(options.LogDirs[0], "server.properties")
	dir, _ := filepath.Abs(options.LogDirs[0]) // it fails only without a working directory
	a.ui.Target = "a new node in " + dir
	planned.apply = func(*store.Writer) (_ change.Report, err error) {
		w, err := store.Format(options, a.clock())
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, w.Close()) }()
		// Planned again under the lock, since another process may have come first.
		v := view.New(view.Source{Nodes: store.Cluster{w.Node}, Now: a.now(), Progress: a.ui.Progress})
		restore, locked, err := a.planRestore(ctx, v, admin.For(v, a.guard(ctx, v), a.clock), checked, f.RestoreOptions)
		if err != nil {
			return nil, err
		}
		restore.NewNode = preview.NewNode
		return locked.apply(w)
	}
	return a.carryOut(ctx, planned, nil)
}
