package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
)

// liveBackEnd has the running brokers make the changes.
type liveBackEnd struct {
	base
	client *live.Client
}

// maxSettle bounds the wait for a broker to show a change that the controller has accepted.
const maxSettle = 3 * time.Second

// Validate implements backEnd through the broker's validate-only mode.
func (l *liveBackEnd) Validate(ctx context.Context, steps []*Step) error {
	if err := errors.Join(store.Each(steps, func(step *Step) error { return l.send(ctx, step, true) })...); err != nil {
		return err
	}
	l.warnOfMovedKeys(ctx, steps, l.levels)
	return l.condemn(ctx, steps, l.levels)
}

// Apply implements backEnd. A step that fails does not stop the others.
func (l *liveBackEnd) Apply(ctx context.Context, _ *store.Writer, steps []*Step) error {
	var errs []error
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return errors.Join(append(errs, err)...)
		}
		err := l.send(ctx, step, false)
		if _, refused := errors.AsType[*live.Refusal](err); err != nil && (!refused || errors.Is(err, kerr.RequestTimedOut)) {
			err = fmt.Errorf("%w; the change may still take effect, so look before you repeat it", err)
		}
		step.Done, errs = err == nil && !step.needless, append(errs, err)
	}
	l.settle(ctx, slices.DeleteFunc(slices.Clone(steps), func(s *Step) bool { return !s.Done }))
	return errors.Join(errs...)
}

func (l *liveBackEnd) send(ctx context.Context, step *Step, validateOnly bool) (err error) {
	configs := map[string]*string{}
	for _, c := range step.Configs {
		configs[c.Name] = c.Value
	}
	switch {
	case step.Action == CreateTopic:
		topic := live.NewTopic{
			Name:              step.Name,
			Partitions:        step.Partitions,
			ReplicationFactor: step.ReplicationFactor,
			Assignment:        step.Assignment,
			Configs:           configs,
		}
		topic, err = l.client.CreateTopic(ctx, topic, validateOnly)
		step.Partitions, step.ReplicationFactor = topic.Partitions, topic.ReplicationFactor
		if step.needless = step.mayBeNeedless && errors.Is(err, kerr.TopicAlreadyExists); step.needless {
			l.settle(ctx, []*Step{{Action: CreateTopic, Entity: step.Entity}})
			return nil
		} else if errors.Is(err, kerr.TopicAlreadyExists) {
			err = errors.Join(err, l.view.CheckAbsent(ctx, filter.Filter{Topics: []string{step.Name}}))
		}
	case step.Action == AddPartitions:
		err = l.client.GrowTopic(ctx, step.Name, step.Partitions, step.Assignment, validateOnly)
	case step.Action == DeleteTopic && !validateOnly:
		err = l.guard.DeleteTopic(ctx, step.Name, step.topicID)
		isGone := errors.Is(err, kerr.UnknownTopicID) || errors.Is(err, kerr.UnknownTopicOrPartition)
		if step.needless = step.mayBeNeedless && isGone; step.needless {
			l.settle(ctx, []*Step{step})
			return nil
		}
	case step.Action == AlterConfigs && step.Type == view.TopicEntity:
		err = l.client.AlterTopicConfigs(ctx, step.Name, configs, validateOnly)
	case step.Action == AlterConfigs:
		err = l.client.AlterBrokerConfigs(ctx, step.BrokerID(), configs, validateOnly)
	}
	if err == nil {
		return nil
	}
	return step.refused(err)
}

// refused marks a broker's refusal as the disk back end would its own.
func (s *Step) refused(err error) error {
	isOneOf := func(codes ...error) bool {
		return slices.ContainsFunc(codes, func(code error) bool { return errors.Is(err, code) })
	}
	switch {
	case isOneOf(kerr.TopicAlreadyExists):
		return fmt.Errorf("%s %w: %w", s.Entity, ErrTopicExists, err)
	case isOneOf(kerr.UnknownTopicID):
		return fmt.Errorf("%s was deleted after the plan was made: %w", s.Entity, err)
	case !isOneOf(kerr.InvalidConfig, kerr.InvalidRequest, kerr.InvalidTopicException, kerr.InvalidPartitions, kerr.InvalidReplicationFactor, kerr.InvalidReplicaAssignment):
		return fmt.Errorf("%s: %w", s.Entity, err)
	}
	for _, c := range s.Configs {
		if s.Type == view.TopicEntity && !config.IsTopicKey(c.Name) { // the broker suggests no near miss
			return failure.Invalid("%s: %w\n%w", s.Entity, err, config.VersionUnknown.CheckTopicKey(c.Name))
		}
	}
	return failure.Invalid("%s: %w", s.Entity, err)
}

// settle waits until the broker shows the steps. It learns of them a moment after
// the controller has answered, and the next line of a script can come sooner.
func (l *liveBackEnd) settle(ctx context.Context, steps []*Step) {
	ctx, cancel := context.WithTimeout(ctx, min(maxSettle, l.client.Timeout()))
	defer cancel()
	for pause := 2 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		steps = slices.DeleteFunc(steps, func(s *Step) bool { return l.shows(ctx, s) })
		if len(steps) == 0 || !live.Pause(ctx, pause) {
			return
		}
	}
}

func (l *liveBackEnd) shows(ctx context.Context, step *Step) bool {
	if step.Action != AlterConfigs {
		topics, err := l.client.Topics(ctx, []string{step.Name})
		if step.Action == DeleteTopic {
			return errors.Is(err, kerr.UnknownTopicOrPartition)
		}
		return len(topics) == 1 && len(topics[0].Partitions) >= int(step.Partitions)
	}
	found, _ := l.view.Configs(ctx, []view.Entity{step.Entity})
	if len(found) == 0 {
		return false
	}
	own := found[0].Own()
	return !slices.ContainsFunc(step.Configs, func(c ConfigChange) bool {
		value, set := own[c.Name]
		return set != (c.Value != nil) ||
			set && !config.IsSecret(c.Name) && config.Canonical(c.Name, value) != config.Canonical(c.Name, *c.Value)
	})
}
