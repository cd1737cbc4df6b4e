package doctor

import (
	"context"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
	"kdir/pkg/jobs/startup"
)

// node is the node under examination, with what the other jobs find in its files.
type node struct {
	// View is unknown if the node's identity cannot be read. Start then says more.
	View view.Fact[*view.View]
	// WithCluster sees the node's files, even if they are empty, and the cluster if that answers.
	WithCluster *view.View
	Start       *startup.Report
	Compacted   []*compact.Partition
	ui.Suggester
}

// readNode runs the quick start-up check, and plans a compaction.
func (e *exam) readNode(ctx context.Context, v *view.View) (_ *node, err error) {
	v.Node().KeepReads()
	both := v.Source
	if e.Cluster != nil && e.Cluster.View.Known {
		both.Client = e.Cluster.View.Value.Client
	} else if e.Cluster != nil {
		both.Unreached = e.Cluster.View.Reason
	}
	n := &node{WithCluster: view.New(both), Suggester: v.Suggest.Node}
	if n.Start, err = startup.Check(ctx, v.Node(),
		startup.Options{Quick: true, View: n.WithCluster, Suggester: n.Suggester, Progress: v.Progress}); err != nil {
		return nil, err
	}
	if n.View = view.FactOf(v.WithPolicy(policy.Options{Settings: e.Settings})); !n.View.Known {
		return n, nil
	}
	assuming := n.View.Value.Assuming()
	guard := removal.New(ctx, assuming, removal.Options{Now: slices.MaxFunc([]time.Time{v.Now, e.Clock}, time.Time.Compare)})
	plan, err := compact.Decide(ctx, assuming, guard, compact.Options{Now: v.Now, Clock: e.Clock})
	if err != nil {
		return nil, err
	}
	n.Compacted = plan.Partitions
	return n, nil
}
