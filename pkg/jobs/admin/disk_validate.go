package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
)

// Validate implements backEnd, in the place of the node's controller.
func (d *diskBackEnd) Validate(ctx context.Context, steps []*Step) error {
	if err := d.checkNode(steps); err != nil {
		return err
	}
	var errs []error
	for _, step := range steps {
		if err := d.validate(step); err != nil {
			errs = append(errs, err)
		} else if step.Action == AlterConfigs {
			d.forecast(ctx, step)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	d.planCommits(ctx, steps)
	d.warnOfMovedKeys(ctx, steps, d.levels)
	return d.condemn(ctx, steps, d.levels)
}

func (d *diskBackEnd) checkNode(steps []*Step) error {
	if d.node == nil {
		return nil
	}
	if err := d.node.CheckMetadataWritable(); err != nil {
		return err
	}
	if !slices.ContainsFunc(steps, func(s *Step) bool { return s.Action != AlterConfigs }) {
		return nil
	}
	if err := d.node.CheckAllDirs(); err != nil {
		return err
	}
	// Stale entries must be dropped, and that cannot wait until the metadata has changed.
	return d.node.CheckCheckpoints()
}

func (d *diskBackEnd) validate(step *Step) error {
	switch step.Action {
	case CreateTopic:
		d.notePolicy(step, "create.topic.policy.class.name")
		if err := d.fillDefaults(step); err != nil {
			return err
		}
		d.noteLeftoverDirs(step)
		return d.validateTopicConfigs(step)
	case AddPartitions:
		d.noteLeftoverDirs(step)
	case DeleteTopic:
		return d.validateDeletion(step)
	case AlterConfigs:
		d.notePolicy(step, "alter.config.policy.class.name")
		if step.Type == view.TopicEntity {
			return d.validateTopicConfigs(step)
		}
		return d.validateBrokerConfigs(step)
	}
	return nil
}

func (d *diskBackEnd) notePolicy(step *Step, key string) {
	if class, _ := d.layers.GetBroker(key); class.Value != "" {
		step.note("The controller would also ask %s (%s), which kdir cannot run.", class.Value, key)
	}
}

func (d *diskBackEnd) noteLeftoverDirs(step *Step) {
	for index := step.OldPartitions; d.node != nil && index < step.Partitions; index++ {
		if old := d.node.Partition(store.TopicPartition{Topic: step.Name, Partition: index}); old != nil {
			step.note("%s is left from an earlier topic. It is set aside under a -stray name, as the broker would do.", old.Path)
		}
	}
}

func (d *diskBackEnd) fillDefaults(step *Step) error {
	for key, field := range map[string]*int32{"num.partitions": &step.Partitions, "default.replication.factor": &step.ReplicationFactor} {
		if *field != 0 {
			continue
		}
		value, err := d.layers.GetBroker(key)
		if err != nil {
			return err
		}
		*field = int32(value.Int())
	}
	return step.checkPlacement([]int32{d.id})
}

// layersAfter returns the levels of the step's entity once the step is taken.
func (d *diskBackEnd) layersAfter(step *Step) config.Layers {
	layers := d.layers
	if step.Type == view.TopicEntity {
		layers.Topic = d.image.TopicConfigs[step.Name]
	}
	return step.over(layers)
}

// over returns the layers with the step taken at its own level.
func (s *Step) over(layers config.Layers) config.Layers {
	switch {
	case s.Type == view.TopicEntity:
		layers.Topic = s.appliedTo(layers.Topic)
	case s.Entity == view.ClusterDefault:
		layers.Cluster = s.appliedTo(layers.Cluster)
	default:
		layers.Broker = s.appliedTo(layers.Broker)
	}
	return layers
}

func (s *Step) appliedTo(before map[string]string) map[string]string {
	after := map[string]string{}
	maps.Copy(after, before)
	for _, c := range s.Configs {
		if c.Value == nil {
			delete(after, c.Name)
		} else {
			after[c.Name] = *c.Value
		}
	}
	return after
}

func (d *diskBackEnd) validateTopicConfigs(step *Step) error {
	if err := d.layersAfter(step).CheckTopic(d.image.TopicConfigs[step.Name]); err != nil {
		return fmt.Errorf("%s: %w", step.Entity, err)
	}
	for _, c := range step.Configs {
		if c.Name == config.SegmentBytes && c.Value != nil && config.SmallSegment(*c.Value) {
			step.note("Kafka 4.1 does not start on a segment.bytes under 1 MiB, so raise it before an upgrade.")
		}
	}
	return nil
}

func (d *diskBackEnd) validateBrokerConfigs(step *Step) error {
	clusterWide := step.Entity == view.ClusterDefault
	var errs []error
	for _, c := range step.Configs {
		if c.Name == config.MinInsyncReplicas && d.image.Features[kraft.FeatureELR] > 0 && clusterWide == (c.Value == nil) {
			errs = append(
				errs,
				failure.Invalid(
					"with eligible leader replicas on, Kafka needs a cluster default of %s and allows none for one broker; set it with --entity-default",
					c.Name,
				),
			)
		}
		if c.Value == nil {
			continue
		}
		doubt, err := d.layers.CheckBrokerValue(c.Name, *c.Value, clusterWide)
		errs = append(errs, err)
		if doubt != "" {
			step.warn(doubt)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	doubt, err := d.layersAfter(step).CheckDefaults()
	if doubt != "" {
		step.warn(doubt)
	}
	return err
}

func (d *diskBackEnd) validateDeletion(step *Step) error {
	enabled, err := d.layers.GetBroker("delete.topic.enable")
	if err == nil && !enabled.Bool() {
		err = fmt.Errorf("%s sets delete.topic.enable=false, so no topic may be deleted; change it there first",
			d.node.Static.Place("delete.topic.enable"))
	}
	if err != nil {
		return err
	}
	tiered, _ := d.view.LayersOf(
		step.Entity,
	).Get(config.RemoteStorageEnable) // false if unreadable, and only a warning hangs on it
	if tiered.Bool() {
		step.warn(
			fmt.Sprintf("The segments of %s in remote storage will stay there: only a running broker deletes them.", step.Name),
		)
	}
	if d.guard.DelayUnlink {
		step.note("Its directories stay under -delete names until the broker starts, or this command runs again after the delay.")
	}
	if d.image.Topics[step.Name] == nil {
		step.Partitions = int32(len(d.directoriesOf(step.Name)))
		step.note("It was already deleted; these directories were left of it.")
	}
	return nil
}
