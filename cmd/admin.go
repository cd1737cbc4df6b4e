package cmd

import (
	"context"
	"errors"
	"path/filepath"

	"kdir/pkg/admin"
	"kdir/pkg/change"
	"kdir/pkg/live"
	"kdir/pkg/ui"
	"kdir/store"
)

// lookAt is the path of the commands that read topics and configs. It shows
// what look found even beside an error.
func (a *app) lookAt(ctx context.Context, look func(admin.Cluster) (ui.Result, error)) error {
	if a.isLive() {
		return a.online(ctx, func(client *live.Client) error { return a.show(ctx, admin.NewLive(client), look) })
	}
	node, err := a.open()
	if err != nil {
		return err
	}
	return a.show(ctx, admin.NewDisk(node), look)
}

func (a *app) show(ctx context.Context, cluster admin.Cluster, look func(admin.Cluster) (ui.Result, error)) error {
	info, err := cluster.Info(ctx)
	if err != nil {
		return err
	}
	for _, warning := range info.Warnings {
		a.ui.Warn("%s", warning)
	}
	result, err := look(cluster)
	if result == nil {
		return err
	}
	return errors.Join(err, a.ui.Render(result))
}

// administration is a change to topics or configs.
type administration struct {
	plan func(admin.Cluster) (*admin.Plan, error)
	// fromNothing lets it make the node where there is none.
	fromNothing bool
	// checksDrift makes --dry-run exit 3 if there is anything to do.
	checksDrift bool
}

// administer is the path of the commands that change topics and configs.
func (a *app) administer(ctx context.Context, job administration) error {
	if a.isLive() {
		return a.administerLive(ctx, job)
	}
	if job.fromNothing {
		options, err := a.storeOptions()
		if err != nil {
			return err
		}
		if needed, err := store.NeedsFormat(options); err != nil {
			return err
		} else if needed {
			return a.administerFromNothing(ctx, job, options)
		}
	}
	return a.write(ctx, func(node *store.Node) (plan, error) {
		disk := admin.NewDisk(node)
		disk.Now = a.now()
		steps, err := job.plan(disk)
		if err != nil {
			return plan{}, err
		}
		return job.framed(steps, func(w *store.Writer) (change.Report, error) {
			disk.Writer, disk.Clock = w, a.clock
			return steps, steps.Apply(ctx, disk)
		}), nil
	})
}

func (a *app) administerLive(ctx context.Context, job administration) error {
	return a.writeOnline(ctx, func(client *live.Client) (plan, error) {
		cluster := admin.NewLive(client)
		steps, err := job.plan(cluster)
		if err != nil {
			return plan{}, err
		}
		return job.framed(steps, func(*store.Writer) (change.Report, error) { return steps, steps.Apply(ctx, cluster) }), nil
	})
}

// administerFromNothing plans before it makes anything, so that a refused topic leaves no directory.
func (a *app) administerFromNothing(ctx context.Context, job administration, options store.Options) error {
	preview, err := job.plan(admin.NewBlankDisk())
	if err != nil {
		return err
	}
	preview.NewNode = filepath.Join(options.LogDirs[0], "server.properties")
	return a.carryOut(ctx, job.framed(preview, func(*store.Writer) (_ change.Report, err error) {
		w, err := store.Format(options, a.clock())
		if err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, w.Close()) }()
		// Planned again under the lock, since another process may have come first.
		disk := admin.NewDisk(w.Node)
		disk.Writer, disk.Clock = w, a.clock
		steps, err := job.plan(disk)
		if err != nil {
			return nil, err
		}
		steps.NewNode = preview.NewNode
		return steps, steps.Apply(ctx, disk)
	}), nil)
}

func (job administration) framed(steps *admin.Plan, apply func(*store.Writer) (change.Report, error)) plan {
	p := plan{preview: steps, risks: steps.Risks(), apply: apply}
	if job.checksDrift {
		p.verdict = steps.Drift()
	}
	return p
}
