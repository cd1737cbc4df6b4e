package admin

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Planner plans a change to the topics or configs of a cluster.
type Planner func(*Editor) (*Plan, error)

// FromNothing is a plan that first makes the node which it changes.
type FromNothing struct {
	*Plan
	options store.Options
	replan  Planner
}

// PlanFromNothing plans before anything is made, so that a refused topic leaves no directory.
func PlanFromNothing(options store.Options, plan Planner) (*FromNothing, error) {
	preview, err := plan(NewEditor(view.New(view.Source{}), nil, nil))
	if err != nil {
		return nil, err
	}
	preview.NewNode = filepath.Join(options.LogDirs[0], "server.properties")
	return &FromNothing{preview, options, plan}, nil
}

// Apply implements change.Plan.
func (n *FromNothing) Apply(ctx context.Context, env change.Env) (_ change.Report, err error) {
	if env.Writer, err = store.Format(n.options, env.Now); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, env.Writer.Close()) }()
	// Planned again under the lock, since another process may have come first.
	v := view.New(view.Source{Nodes: store.Cluster{env.Writer.Node}, Now: env.Now})
	plan, err := n.replan(NewEditor(v, removal.New(ctx, v, removal.Options{}), func() time.Time { return env.Now }))
	if err != nil {
		return nil, err
	}
	if !plan.Loss().IsZero() && n.Loss().IsZero() {
		return nil, errors.New("another process has made the node meanwhile; run the command again")
	}
	plan.NewNode = n.NewNode
	return plan.Apply(ctx, env)
}
