package admin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Planner plans a change to the topics or configs of a cluster.
type Planner func(*Editor) (*Plan, error)

// NodePlan is a plan that can also be the first change to a new node.
type NodePlan interface {
	change.Plan
	// SetNewNode makes the report name the node, by its server.properties.
	SetNewNode(serverProperties string)
}

// SetNewNode implements NodePlan.
func (p *Plan) SetNewNode(serverProperties string) { p.NewNode = serverProperties }

// NodePlanner makes a NodePlan. While the node does not exist, it gets a View with only its settings, and a nil Guard.
type NodePlanner func(*view.View, *removal.Guard) (NodePlan, error)

// FromNothing formats a node, and then applies a plan to it.
type FromNothing struct {
	// Preview is the plan to show and confirm. Apply makes its own.
	Preview NodePlan

	options  store.Options
	now      time.Time
	makePlan NodePlanner
	node     *config.NewNode
}

// PlanFromNothing plans a change to a place for which store.NeedsFormat holds. It writes
// nothing, so a refused plan leaves no directory.
func PlanFromNothing(options store.Options, now time.Time, makePlan NodePlanner) (_ *FromNothing, err error) {
	n := &FromNothing{options: options, now: now, makePlan: makePlan}
	if n.Preview, err = makePlan(view.New(view.Source{Now: now, NewNodeSettings: options.Overrides}), nil); err != nil {
		return nil, err
	}
	topics, isTopics := n.Preview.(*Plan)
	if n.node, err = config.ForNewNode(options.Overrides, isTopics && len(topics.ACLs) > 0); err != nil {
		return nil, err
	}
	n.describeNode(n.Preview)
	return n, nil
}

func (n *FromNothing) describeNode(plan NodePlan) {
	plan.SetNewNode(filepath.Join(n.options.LogDirs[0], "server.properties"))
	if topics, isTopics := plan.(*Plan); isTopics {
		topics.Notes = append(topics.Notes, n.node.Notes...)
	}
}

// Apply takes the place of the Preview's. If it fails before there is a topic, it leaves no node either.
func (n *FromNothing) Apply(ctx context.Context, env change.Env) (_ change.Report, err error) {
	_, missing := os.Stat(n.options.LogDirs[0])
	blank, _ := store.NeedsFormat(n.options) // Format reports the error
	if env.Writer, err = store.Format(n.options, n.node.Settings, env.Now); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil && blank {
			if metadata, unread := env.Writer.Metadata(); unread == nil && len(metadata.Topics) == 0 {
				err = errors.Join(err, env.Writer.Unformat(missing != nil))
			}
		}
		err = errors.Join(err, env.Writer.Close())
	}()
	// Planned again under the lock, since another process may have come first.
	v := view.New(view.Source{Nodes: store.Cluster{env.Writer.Node}, Now: n.now, Progress: env.Progress})
	plan, err := n.makePlan(v, removal.New(ctx, v, removal.Options{}))
	if err != nil {
		return nil, err
	}
	n.describeNode(plan)
	if !plan.Loss().IsZero() && n.Preview.Loss().IsZero() {
		return nil, errors.New("another process has made the node meanwhile; run the command again")
	}
	return plan.Apply(ctx, env)
}
