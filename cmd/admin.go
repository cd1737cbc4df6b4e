package cmd

import (
	"context"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

// lookAtTopics is look for a command that reads topics and configs. It first says what limits the answers.
func (a *app) lookAtTopics(ctx context.Context, use func(*view.View) error) error {
	return a.look(ctx, func(v *view.View) error {
		info, err := v.Info(ctx)
		if err != nil {
			return err
		}
		for _, warning := range info.Warnings {
			a.ui.Warn("%s", warning)
		}
		return use(v)
	})
}

// lookAt renders the result of look, even along with an error.
func (a *app) lookAt(ctx context.Context, look func(*view.View) (ui.Result, error)) error {
	return a.lookAtTopics(ctx, func(v *view.View) error {
		return a.renderAny(look(v))
	})
}

// administer is the path of the commands that change topics and configs.
func (a *app) administer(ctx context.Context, plan admin.Planner) error {
	return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
		made, err := plan(admin.NewEditor(v, guard, a.clock))
		if err == nil && a.dryRun {
			err = made.CheckDeletions(ctx)
		}
		return made, err
	})
}

// administerOrCreate is administer for a command that makes the node if there is none.
func (a *app) administerOrCreate(ctx context.Context, plan admin.Planner) error {
	return a.runPlanOrFormat(ctx, func(v *view.View, guard *removal.Guard) (admin.NodePlan, error) {
		return plan(admin.NewEditor(v, guard, a.clock))
	})
}
