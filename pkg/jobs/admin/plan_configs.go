package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
)

// SelectEntitiesForChange is SelectEntities with SelectForChange's care for internal topics.
func SelectEntitiesForChange(
	ctx context.Context,
	v *view.View,
	kind view.EntityType,
	names []string,
	clusterDefault bool,
) ([]view.Entity, error) {
	if kind == view.BrokerEntity {
		return SelectEntities(ctx, v, kind, names, clusterDefault)
	}
	topics, err := SelectForChange(ctx, v, filter.Filter{Topics: names}, false)
	return view.TopicEntities(topics), err
}

// PlanConfigs plans setting and deleting configs of each entity. The values must be normalized.
func PlanConfigs(ctx context.Context, e *Editor, entities []view.Entity, set map[string]string, remove []string) (*Plan, error) {
	for _, name := range remove {
		if _, both := set[name]; both {
			return nil, failure.Invalid("%.80q is both added and deleted: choose one", name)
		}
	}
	p, err := newPlanner(ctx, e)
	if err != nil {
		return nil, err
	}
	// A value that cannot be parsed is listed all the same, and this may be its repair.
	found, err := e.View.Configs(ctx, entities)
	if len(found) < len(entities) {
		return nil, err
	}
	var errs []error
	for _, entity := range found {
		step, own := &Step{Action: AlterConfigs, Entity: entity.Entity}, entity.Own()
		errs = append(errs, checkRemovals(entity, remove))
		if p.diffConfigs(step, own, set, remove); len(step.Configs) > 0 {
			p.Steps = append(p.Steps, step)
			continue
		}
		p.unaltered = append(p.unaltered, entity.Entity)
		p.Notes = append(p.Notes, fmt.Sprintf("The configs of %s are already so.", entity.Entity))
	}
	return p.done(ctx, errs)
}

// checkRemovals catches a typo, which would otherwise pass as a key that is not set.
func checkRemovals(entity view.EntityConfigs, remove []string) error {
	own := entity.Own()
	for _, name := range remove {
		if _, set := own[name]; set {
			continue
		}
		if entity.Type == view.TopicEntity && !config.IsTopicKey(name) {
			return config.VersionUnknown.CheckTopicKey(name)
		}
		if near := filter.Nearest(name, slices.Sorted(maps.Keys(own))); near != "" && !config.IsKnown(name) {
			return failure.Invalid("%s has no config %.80q; did you mean %s?", entity.Entity, name, near)
		}
	}
	return nil
}

// diffConfigs gives the step the changes that lead from own to what is asked for.
func (p *planner) diffConfigs(step *Step, own, set map[string]string, remove []string) {
	wanted := map[string]*string{}
	for _, name := range remove {
		wanted[name] = nil
	}
	for name, value := range set {
		wanted[name] = &value
	}
	if step.Type == view.TopicEntity {
		p.redirectSegmentBytes(step, own, wanted)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		c := ConfigChange{Name: name, Value: wanted[name]}
		old, had := own[name]
		if c.Value == nil && !had || c.Value != nil && had && config.Canonical(name, *c.Value) == config.Canonical(name, old) {
			continue
		}
		if had {
			c.Old = new(visible(name, old))
		}
		if c.Value != nil {
			c.New = new(visible(name, *c.Value))
		}
		step.Configs = append(step.Configs, c)
		if step.Type == view.TopicEntity && store.IsInternal(step.Name) && name == config.CleanupPolicy && old == "compact" {
			step.warn(
				fmt.Sprintf(
					"Kafka keeps the state of groups or transactions in %s. Unless it is only compacted, the broker's retention deletes that state.",
					step.Name,
				),
			)
		}
	}
}

// redirectSegmentBytes keeps a small segment.bytes, on which Kafka 4.1 does not
// start, under the name internal.segment.bytes. As that key wins, it goes when
// segment.bytes is next changed.
func (p *planner) redirectSegmentBytes(step *Step, own map[string]string, wanted map[string]*string) {
	size, changing := wanted[config.SegmentBytes]
	if _, explicit := wanted[config.InternalSegmentBytes]; !changing || explicit {
		return
	}
	stored, redirected := own[config.InternalSegmentBytes]
	wanted[config.InternalSegmentBytes] = nil
	if size == nil || !config.SmallSegment(*size) || !p.info.Unstarted && (!redirected || stored != *size) {
		return
	}
	wanted[config.SegmentBytes], wanted[config.InternalSegmentBytes] = nil, size
	if stored != *size {
		step.note(
			"Kafka 4.1 does not start on a segment.bytes under 1 MiB, so it is stored as internal.segment.bytes. Kafka 4.1 and later obey that, and so does kdir. Kafka 3.9 and 4.0 ignore it, and refuse to alter this topic's configs until it is deleted.",
		)
	}
}
