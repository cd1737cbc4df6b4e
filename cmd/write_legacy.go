package cmd

import (
	"context"

	"kdir/internal/removal"
	"kdir/internal/view"
	"kdir/pkg/change"
	"kdir/store"
)

// plan adapts a job that does not implement change.Plan yet.
type plan struct {
	preview       change.Report
	verdict       error
	risks         []string
	apply         func(*store.Writer) (change.Report, error)
	ifInterrupted string
}

type adapted struct {
	change.Report
	plan plan
}

func (p adapted) Loss() change.Loss     { return change.Risky(p.plan.risks...) }
func (p adapted) Verdict() error        { return p.plan.verdict }
func (p adapted) IfInterrupted() string { return p.plan.ifInterrupted }

func (p adapted) Apply(_ context.Context, env change.Env) (change.Report, error) {
	return p.plan.apply(env.Writer)
}

func reportIn(p change.Plan) change.Report {
	if old, ok := p.(adapted); ok {
		return old.Report
	}
	return p
}

func (a *app) write(ctx context.Context, makePlan func(*view.View) (plan, error)) error {
	return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
		p, err := makePlan(v)
		return adapted{p.preview, p}, err
	})
}

func (a *app) carryOut(ctx context.Context, p plan, writer *store.Writer) error {
	return a.carryOutPlan(ctx, adapted{p.preview, p}, nil, writer)
}
