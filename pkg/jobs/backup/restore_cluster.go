package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// throughCluster plans what a cluster can do without any broker's files: an empty topic with its
// commits, whose replicas are then filled while stopped. Of a topic that exists, it checks the records.
func (p *restorePlanner) throughCluster(ctx context.Context, t *savedTopic) error {
	topic, exists, err := p.liveTopic(ctx, t)
	switch {
	case err != nil:
		return err
	case exists:
		return p.checkInCluster(ctx, t, topic)
	}
	replicas, err := p.replicationFactor(ctx, t)
	if err != nil {
		return err
	}
	p.create(t, replicas, config.Layers{})
	p.warnOfMissing(t)
	p.unread = append(p.unread, t.logs...)
	p.askForRecords(t)
	return p.planCommits(t, false, nil)
}

func (p *restorePlanner) liveTopic(ctx context.Context, t *savedTopic) (_ live.Topic, exists bool, _ error) {
	if isInternal(t.as) {
		return live.Topic{}, false, fmt.Errorf("%s is Kafka's own topic, and cannot be restored into a running cluster", t.as)
	}
	topics, err := p.view.LiveTopics(ctx)
	if at := slices.IndexFunc(topics, func(topic live.Topic) bool { return topic.Name == t.as }); at >= 0 {
		return topics[at], true, err
	}
	return live.Topic{}, false, cmp.Or(err, p.view.CheckAbsent(ctx, filter.Filter{Topics: []string{t.as}}))
}

// replicationFactor returns 0 for the cluster's default.
func (p *restorePlanner) replicationFactor(ctx context.Context, t *savedTopic) (int32, error) {
	info, err := p.view.Info(ctx)
	if err != nil || p.ReplicationFactor > 0 {
		return p.ReplicationFactor, err
	}
	all, up := int32(len(info.Brokers)), int32(len(info.Brokers)-len(info.Down))
	switch replicas := min(t.ReplicationFactor, up); {
	case replicas < min(t.ReplicationFactor, all):
		p.risk(
			"%s gets %s instead of %d, since brokers are down. Once they are back, add the others with kdir replicas balance --replication-factor.",
			t.as,
			ui.Count(replicas, "replica"),
			t.ReplicationFactor,
		)
	case replicas < t.ReplicationFactor:
		p.note("%s gets %s instead of %d, since the cluster has no more brokers.", t.as, ui.Count(replicas, "replica"),
			t.ReplicationFactor)
	}
	return min(t.ReplicationFactor, up), nil
}

func (p *restorePlanner) askForRecords(t *savedTopic) {
	p.unfilled = append(p.unfilled, t.as)
	p.NextSteps = append(p.NextSteps,
		"The records of "+t.as+" are not in yet. Keep clients away from it, and stop every broker that has one of its replicas.",
		"On each of them, run: "+p.source.command(t, "--server-properties", "FILE"),
		"Start those brokers, and run this command again to check the records and the commits.")
	p.note(
		"Only a broker's files can take the records. To stop no broker, delete the empty topic, and run this on any broker's host with --server-properties too.",
	)
}

// checkInCluster compares a topic that exists with the backup. Each partition must be empty, or hold the saved records.
func (p *restorePlanner) checkInCluster(ctx context.Context, t *savedTopic, topic live.Topic) error {
	if !topic.ID.IsZero() && topic.ID == t.ID {
		return fmt.Errorf(
			"%s is the same topic that was backed up; a restore never overwrites records, so give it a new name with --as, or delete it first",
			t.as,
		)
	}
	told, err := p.view.TopicLayers(ctx, t.as)
	if err != nil {
		return err
	}
	if err := p.checkExisting(t, int32(len(topic.Partitions)), told[t.as].Topic); err != nil {
		return err
	}
	policy, _ := told[t.as].Get(config.CleanupPolicy) // the broker has taken it
	ranges := p.view.Ranges(ctx, live.PartitionsOf([]live.Topic{topic}))
	rangeOf := func(number int32) view.Fact[view.Range] {
		return ranges[store.TopicPartition{Topic: t.as, Partition: number}]
	}
	errs := store.Each(t.logs, func(log *savedLog) error {
		held := rangeOf(log.number)
		switch from, end := max(held.Value.Start, log.Start), held.Value.End; {
		case !held.Known, end == 0:
			return held.Reason
		case end < log.End:
			return fmt.Errorf("%w, up to offset %d, while the backup reaches %d", store.ErrHoldsRecords, end, log.End)
		case from >= log.End && log.Start < log.End:
			return fmt.Errorf("%w, from offset %d on, and none of the backup's", store.ErrHoldsRecords, from)
		default:
			served := p.view.Client.Batches(ctx, topic, topic.Partitions[log.number], from, log.End)
			return log.CheckCopy(ctx, from, served, policy.Has("compact"))
		}
	})
	var empty, trimmed []int32
	for i, log := range t.logs {
		switch held := rangeOf(log.number).Value; {
		case errs[i] != nil:
			errs[i] = explainRefusal(t, log, errs[i])
		case held.End < log.End:
			empty = append(empty, log.number)
		case held.Start > log.Start:
			trimmed = append(trimmed, log.number)
		}
	}
	switch err := failure.Join(errs...); {
	case err != nil:
		return err
	case len(empty) > 0 && p.Broker != nil:
		return fmt.Errorf(
			"the topic %s exists, and has no record in %s; a running broker takes the records only as it creates a topic, so delete that first, or restore under another name with --as",
			t.as,
			ui.List(partitionNames(t.as, empty), maxNamed),
		)
	case len(empty) > 0:
		p.warnOfLimits(t, limitsOf(told[t.as]), "kdir configs alter")
		p.askForRecords(t)
	case len(trimmed) > 0:
		p.note("The cluster has removed the oldest records of %s since they were restored. It serves the rest of the backup.",
			ui.List(partitionNames(t.as, trimmed), maxNamed))
	default:
		p.Checked = append(p.Checked, t.as)
	}
	return p.planCommits(t, true, func(number int32) record.Offset { return rangeOf(number).Value.End })
}

func (r *Restore) applyThroughCluster(ctx context.Context, env change.Env) error {
	if err := r.readThrough(ctx, env); err != nil {
		r.forget("")
		return err
	}
	var problems failure.List
	for _, t := range slices.Clone(r.Created) {
		wanted := live.NewTopic{
			Name:              t.Name,
			Partitions:        t.Partitions,
			ReplicationFactor: t.ReplicationFactor,
			Configs:           settingAll(t.Configs),
		}
		if _, err := r.view.Client.CreateTopic(ctx, wanted, false); err != nil {
			r.forget(t.Name)
			problems.Add(fmt.Errorf("topic %s: %w", t.Name, err))
			continue
		}
		_, err := r.awaitLeaders(ctx, t.Name, t.Partitions)
		problems.Add(err)
	}
	for _, t := range r.source.topics {
		problems.Add(r.commitThroughCluster(ctx, t.as))
	}
	return problems.Err()
}

func settingAll(configs map[string]string) map[string]*string {
	set := map[string]*string{}
	for key, value := range configs {
		set[key] = &value
	}
	return set
}

// await repeats a step until it succeeds, for as long as brokers may take to learn of a change. It returns the last error.
func (r *Restore) await(ctx context.Context, step func() error) error {
	const timeouts = 3
	deadline := time.Now().Add(timeouts * r.view.Client.Timeout())
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 200*time.Millisecond) {
		err := step()
		if err == nil || time.Now().After(deadline) || !live.Pause(ctx, pause) {
			return err
		}
	}
}

// awaitLeaders returns a topic that was just created, once it has at least that many partitions and each has a leader.
func (r *Restore) awaitLeaders(ctx context.Context, name string, partitions int32) (topic live.Topic, _ error) {
	err := r.await(ctx, func() error {
		topics, err := r.view.Client.Topics(ctx, []string{name})
		if err != nil {
			return err
		}
		if len(topics) != 1 || int32(len(topics[0].Partitions)) < partitions ||
			slices.ContainsFunc(topics[0].Partitions, func(p kraft.Partition) bool { return p.Leader == kraft.NoLeader }) {
			return fmt.Errorf("a partition of %s: %w", name, live.ErrNoLeader)
		}
		topic = topics[0]
		return nil
	})
	return topic, err
}
