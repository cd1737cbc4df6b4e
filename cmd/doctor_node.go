package cmd

import (
	"context"

	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
	"kdir/pkg/jobs/doctor"
	"kdir/pkg/jobs/startup"
)

// checkNode runs the jobs whose results the doctor goes by.
func (a *app) checkNode(ctx context.Context, v *view.View, cluster *view.Fact[*view.View]) (*doctor.Node, error) {
	v.Node().KeepReads()
	both := v.Source
	if cluster != nil && cluster.Known {
		both.Client = cluster.Value.Client
	} else if cluster != nil {
		both.Unreached = cluster.Why
	}
	withCluster := view.New(both)
	report, err := startup.Check(ctx, v.Node(), a.startupOptions(startup.Options{Quick: true, View: withCluster}))
	if err != nil {
		return nil, err
	}
	node := &doctor.Node{Start: a.startOf(report), WithCluster: withCluster, Suggester: a.ui.Suggester, View: view.FactOf(v.WithPolicy(policy.Options{Settings: a.settings}))}
	if !node.View.Known {
		return node, nil
	}
	assuming := node.View.Value.Assuming()
	plan, err := compact.Decide(ctx, assuming, a.guard(ctx, assuming), compact.Options{Now: v.Now, Clock: a.clock()})
	if err != nil {
		return nil, err
	}
	for _, p := range plan.Partitions {
		cleaning := doctor.Cleaning{
			TopicPartition: p.TopicPartition, FirstDirty: p.FirstDirtyOffset, CleanableEnd: p.CleanableEnd,
			CleanBytes: p.CleanBytes, MinDirtyRatio: p.MinDirtyRatio, Due: p.Due,
		}
		if len(p.Blockers) > 0 && p.Blockers[0].Kind == compact.Damage {
			cleaning.Damage = p.Blockers[0].Detail
		}
		node.Cleanings = append(node.Cleanings, cleaning)
	}
	return node, nil
}

func (a *app) startOf(report *startup.Report) doctor.Start {
	start := doctor.Start{Running: report.Running}
	if report.Partial {
		start.Unseen = report.Notes
	}
	byEffect := map[startup.Effect]*[]doctor.Fault{
		startup.BlocksStart: &start.Blocking, startup.FailsDir: &start.FailingDir, startup.LosesRecords: &start.LosingRecords, startup.Warning: &start.Lesser,
	}
	for _, f := range report.Findings {
		fault := doctor.Fault{Path: f.Path, Detail: f.Detail, Advice: f.Advice, Command: f.Command}
		if f.Repairable {
			fault.Command = a.ui.Command("log-dirs", "repair")
		}
		if f.Steps != nil {
			start.NoRoom = append(start.NoRoom, doctor.NoRoom{Fault: fault, Lossless: f.Lossless})
			continue
		}
		*byEffect[f.Effect] = append(*byEffect[f.Effect], fault)
	}
	return start
}
