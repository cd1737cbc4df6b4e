package admin

import (
	"context"
	"slices"

	"kdir/pkg/config"
	"kdir/pkg/filter"
	"kdir/pkg/policy"
	"kdir/pkg/retention"
	"kdir/pkg/ui"
	"kdir/store"
)

func changesRetention(c ConfigChange) bool {
	return slices.ContainsFunc([]string{config.RetentionMs, config.RetentionBytes, config.CleanupPolicy}, func(key string) bool {
		return c.Name == key || c.Name == config.BrokerKey(key)
	})
}

// forecast tells a step that changes retention what the next run would delete.
// What keeps it from knowing is only noted: the change may be the cure.
func (d *Disk) forecast(ctx context.Context, step *Step) {
	if !slices.ContainsFunc(step.Configs, changesRetention) {
		return
	}
	plan, err := d.retentionAfter(ctx, step)
	if err != nil {
		step.note("What retention would delete is unknown: %v.", err)
		return
	}
	step.Expiring = &Expiring{Segments: plan.SegmentCount, Bytes: plan.DeletedBytes}
	if len(plan.Skipped) > 0 {
		step.note("That leaves out %s: %s.", ui.Count(len(plan.Skipped), "partition"), plan.Skipped[0].Reason)
	}
	if d.node.ServerProperties == nil {
		step.note("That takes Kafka's defaults for the server.properties that kdir has not seen.")
	}
	if d.node.CheckAllDirs() != nil {
		step.note("That counts only the log dirs given.")
	}
}

func (d *Disk) retentionAfter(ctx context.Context, step *Step) (*retention.Plan, error) {
	options := policy.Options{AssumeDefaults: true}
	if step.Type == TopicEntity {
		options.Filter = filter.Filter{Topics: []string{step.Name}}
		if !slices.ContainsFunc(d.directories()[step.Name], isCurrent) {
			return &retention.Plan{}, nil
		}
	}
	resolver, err := policy.New(d.node, options)
	if err != nil {
		return nil, err
	}
	return retention.NewPlan(ctx, resolver.Supposing(d.layersAfter(step)), retention.Options{Now: d.Now})
}

func isCurrent(p *store.Partition) bool { return p.Role == store.Current }
