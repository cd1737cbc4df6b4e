package admin

import (
	"context"
	"fmt"
	"slices"

	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store"
)

// warnOfMovedKeys adds a risk to each step that adds partitions to a compacted topic with records.
// Compaction works within one partition, so a key that moves leaves its old value behind for good.
func (b base) warnOfMovedKeys(ctx context.Context, steps []*Step, levelsOf levelsSource) {
	growing := map[string]*Step{}
	var names []string
	for _, step := range steps {
		if step.Action == AddPartitions && !store.IsInternal(step.Name) { // Kafka's own topics have their own warning
			growing[step.Name], names = step, append(names, step.Name)
		}
	}
	if len(names) == 0 {
		return
	}
	// A topic that cannot be examined counts as holding records.
	topics, _ := b.view.Topics(ctx, names, view.Offsets)
	for _, topic := range topics {
		if len(lostWith(topic)) == 0 {
			names = slices.DeleteFunc(names, func(name string) bool { return name == topic.Name })
		}
	}
	if len(names) == 0 {
		return
	}
	const consequence = "Keys will move to other partitions, so their old values can never be replaced or deleted."
	levels, err := levelsOf(ctx, names, false)
	for _, name := range names {
		if err != nil {
			growing[name].warn(
				fmt.Sprintf("Topic %s holds records, and may be compacted: its configs could not be read. %s", name, consequence),
			)
		} else if b.isCompactedAfter(steps, name, levels(name)[0]) {
			growing[name].warn(fmt.Sprintf("Topic %s is compacted and holds records. %s", name, consequence))
		}
	}
}

// isCompactedAfter reports whether a topic is compacted once the steps are taken.
// Where only an unseen server.properties would tell, it goes by the cleaner's checkpoint.
func (b base) isCompactedAfter(steps []*Step, topic string, before levels) bool {
	layers := before.Layers
	for _, step := range steps {
		if step.Action == AlterConfigs && step.Entity == view.OfTopic(topic) {
			layers = step.over(layers)
		}
	}
	cleanup, err := layers.Get(config.CleanupPolicy)
	if err != nil || cleanup.Has("compact") {
		return true
	}
	return before.fileUnknown && cleanup.YieldsToFile() &&
		slices.ContainsFunc(b.view.Node().Partitions(), func(p *store.Partition) bool {
			if p.Topic != topic {
				return false
			}
			_, cleaned, _ := p.Checkpoint(store.CleanerOffsets) // an unreadable checkpoint is no evidence
			return cleaned
		})
}
