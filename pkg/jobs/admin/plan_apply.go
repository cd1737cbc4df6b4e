package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/acl"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/settings"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// wishesOf returns the topics that a file asks for: those that it names, and
// the existing ones that its patterns match.
func wishesOf(file *settings.File, existing []string) ([]NewTopic, error) {
	var names []string
	for _, table := range file.Topics {
		if !table.IsPattern() {
			names = append(names, table.Name)
			continue
		}
		for _, name := range existing {
			if filter.Glob(table.Name, name) && !store.IsInternal(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	var wishes []NewTopic
	for _, name := range slices.Compact(names) {
		table := file.Topic(name)
		wish := NewTopic{
			Name:              name,
			Partitions:        table.Partitions,
			ReplicationFactor: table.ReplicationFactor,
			Configs:           map[string]string{},
		}
		for key, typed := range table.Configs {
			var err error
			if wish.Configs[key], err = config.Normalize(key, typed); err != nil {
				return nil, fmt.Errorf("%s: topic %s: %w", file.Path, name, err)
			}
		}
		wishes = append(wishes, wish)
	}
	return wishes, nil
}

// ApplyOptions say how closely topics must match a file.
type ApplyOptions struct {
	// Strict deletes the configs that the file does not name, and makes such topics a conflict.
	// So it does such ACLs, if the file speaks of any.
	Strict bool
	// FitReplicas lowers replication factors and min.insync.replicas to the number of brokers.
	FitReplicas bool
}

// Plan plans making topics and ACLs match a file. It deletes no topic and no ACL and, unless Strict,
// leaves the configs that the file does not name.
func (o ApplyOptions) Plan(ctx context.Context, e *Editor, file *settings.File) (*Plan, error) {
	p, err := newPlanner(ctx, e)
	if err != nil {
		return nil, err
	}
	p.fromFile = true
	if err := o.checkVisible(ctx, e.View, file); err != nil {
		return nil, err
	}
	wanted, err := wishesOf(file, p.names)
	if err != nil {
		return nil, err
	}
	if o.FitReplicas {
		p.fitReplicas(wanted)
	}
	if o.Strict {
		p.objectToUnlisted(wanted)
	}
	var names []string
	for _, wish := range wanted {
		if p.exists(wish.Name) {
			names = append(names, wish.Name)
		}
	}
	topics, err := e.View.Topics(ctx, names, view.Placement)
	if err != nil {
		return nil, err
	}
	configs, err := e.View.Configs(ctx, view.TopicEntities(names))
	if len(configs) < len(names) {
		return nil, err
	}
	var errs []error
	for _, wish := range wanted {
		if !p.exists(wish.Name) {
			errs = append(errs, p.create(wish))
			continue
		}
		errs = append(errs, p.match(wish, topics[0], configs[0].Own(), o.Strict))
		topics, configs = topics[1:], configs[1:]
	}
	if file.ACLs != nil {
		errs = append(errs, p.matchACLs(ctx, file.ACLs, o.Strict))
	}
	return p.done(ctx, errs)
}

// checkVisible fails if a topic may be hidden that a pattern of the file matches, or that Strict would object to.
func (o ApplyOptions) checkVisible(ctx context.Context, v *view.View, file *settings.File) error {
	if o.Strict {
		return v.TopicGaps(ctx, filter.Filter{}).Err()
	}
	var patterns filter.Filter
	for _, table := range file.Topics {
		if table.IsPattern() {
			patterns.Topics = append(patterns.Topics, table.Name)
		}
	}
	if len(patterns.Topics) == 0 {
		return nil
	}
	return v.TopicGaps(ctx, patterns).Err()
}

func (p *planner) matchACLs(ctx context.Context, wanted []kraft.ACL, strict bool) (err error) {
	if p.acls, err = PlanAddACLs(ctx, p.editor.View, wanted); err != nil {
		return err
	}
	p.ACLs = append([]kraft.ACL{}, p.acls.ACLs...)
	for _, a := range p.acls.before {
		if strict && !hasACL(p.acls.Existing, a) {
			p.Conflicts = append(p.Conflicts,
				fmt.Sprintf("The ACL %q is not in the file; add it, or remove it with kdir acls remove.", acl.Sentence(a)))
		}
	}
	return nil
}

func (p *planner) match(wish NewTopic, topic view.Topic, own map[string]string, strict bool) error {
	p.finish(topic.Name)
	unlisted := unlistedKeys(wish, own)
	if !strict && len(unlisted) > 0 {
		p.Notes = append(p.Notes,
			fmt.Sprintf("Topic %s keeps %s, which the file does not name.", wish.Name, strings.Join(unlisted, ", ")))
	}
	unlisted = slices.DeleteFunc(unlisted, func(key string) bool { return !strict || isThrottle(key) })
	step := &Step{Action: AlterConfigs, Entity: view.OfTopic(topic.Name)}
	if p.diffConfigs(step, own, wish.Configs, unlisted); len(step.Configs) > 0 {
		p.Steps = append(p.Steps, step)
	}
	if len(unlisted) > 0 {
		step.warn(fmt.Sprintf("Topic %s loses %s, and inherits the broker's values.", wish.Name, strings.Join(unlisted, ", ")))
	}
	if have := replicationFactor(topic); wish.ReplicationFactor > 0 && wish.ReplicationFactor != have {
		p.Conflicts = append(
			p.Conflicts,
			fmt.Sprintf(
				"Topic %s has replication factor %d, not %d, and only a reassignment changes that: see kdir replicas balance.",
				topic.Name,
				have,
				wish.ReplicationFactor,
			),
		)
	}
	switch have := int32(len(topic.Partitions)); {
	case wish.Partitions > have:
		return p.grow(topic, wish.Partitions, nil)
	case wish.Partitions > 0 && wish.Partitions < have:
		p.Conflicts = append(
			p.Conflicts,
			fmt.Sprintf("Topic %s has %s, not %d, and they can only grow.", topic.Name, ui.Count(have, "partition"),
				wish.Partitions),
		)
	}
	return nil
}

func unlistedKeys(wish NewTopic, own map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(own)), func(name string) bool {
		_, listed := wish.Configs[name]
		_, sized := wish.Configs[config.SegmentBytes]
		return listed || sized && name == config.InternalSegmentBytes
	})
}

// isThrottle tells the configs that a reassignment sets for as long as it runs.
func isThrottle(key string) bool { return strings.HasSuffix(key, ".replication.throttled.replicas") }

func (p *planner) objectToUnlisted(wanted []NewTopic) {
	for _, name := range p.names {
		_, listed := slices.BinarySearchFunc(wanted, name,
			func(wish NewTopic, name string) int { return strings.Compare(wish.Name, name) })
		if !listed && !isKafkas(name) {
			p.Conflicts = append(p.Conflicts,
				fmt.Sprintf("Topic %s is not in the file; add it, or delete it with kdir topics delete.", name))
		}
	}
}

func isKafkas(topic string) bool {
	return store.IsInternal(topic) || topic == store.RemoteLogMetadataTopic
}

func (p *planner) fitReplicas(wanted []NewTopic) {
	brokers := int32(len(p.info.Brokers))
	var lowered []string
	for i := range wanted {
		wish := &wanted[i]
		minimum := view.Config{Value: wish.Configs[config.MinInsyncReplicas]}.Int(0)
		if wish.ReplicationFactor > brokers || minimum > int64(brokers) {
			wish.ReplicationFactor, lowered = min(wish.ReplicationFactor, brokers), append(lowered, wish.Name)
		}
		if minimum > int64(brokers) {
			wish.Configs[config.MinInsyncReplicas] = ui.Int(brokers)
		}
	}
	if len(lowered) > 0 {
		p.Notes = append(p.Notes,
			fmt.Sprintf("The replicas of %s are fitted to %s.", ui.List(lowered, 8), ui.Count(brokers, "broker")))
	}
}
