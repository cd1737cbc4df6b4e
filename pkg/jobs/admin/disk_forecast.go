package admin

import (
	"cmp"
	"context"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
)

func changesRetention(c ConfigChange) bool {
	return slices.ContainsFunc([]string{config.RetentionMs, config.RetentionBytes, config.CleanupPolicy}, c.decides)
}

// forecast tells a step that changes retention what the next run would delete.
// What keeps it from knowing is only noted: the change may be the cure.
func (d *diskBackEnd) forecast(ctx context.Context, step *Step) {
	if !slices.ContainsFunc(step.Configs, changesRetention) {
		return
	}
	expiring, skipped, err := d.retentionAfter(ctx, step)
	if err != nil {
		step.note("What retention would delete is unknown: %s.", failure.Text(err))
		return
	}
	step.Expiring = &expiring
	if len(skipped) > 0 {
		step.note("That leaves out %s: %s.", ui.Count(len(skipped), "partition"), skipped[0].Reason)
	}
	if d.node.ServerProperties == nil {
		step.note("That takes Kafka's defaults for the server.properties that kdir has not seen.")
	}
	if d.node.CheckAllDirs() != nil {
		step.note("That counts only the log dirs given.")
	}
}

func (d *diskBackEnd) retentionAfter(ctx context.Context, step *Step) (expiring Expiring, skipped change.Skips, err error) {
	assuming, err := d.view.Policy.With(policy.Options{AssumeDefaults: true})
	if err != nil {
		return expiring, nil, err
	}
	after, partitions := assuming.Supposing(d.layersAfter(step)), d.node.Partitions()
	if step.Type == view.TopicEntity {
		partitions = slices.DeleteFunc(slices.Clone(d.directories()[step.Name]),
			func(p *store.Partition) bool { return p.Role != store.Current })
	}
	due, errs := store.TryEach(partitions, func(p *store.Partition) ([]policy.Segment, error) {
		log, err := p.Log()
		if err != nil {
			return nil, err
		}
		due, err := after.Forecast(log, d.view.Now)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return nil, err
		}
		return due.Segments, nil
	})
	for i, segments := range due {
		expiring.Segments, expiring.Bytes = expiring.Segments+len(segments), expiring.Bytes+policy.SizeOf(segments)
		if errs[i] != nil {
			skipped.Add(partitions[i].TopicPartition, errs[i])
		}
	}
	return expiring, skipped, ctx.Err()
}
