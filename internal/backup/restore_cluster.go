package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"kdir/pkg/live"
	"kdir/store"
	"kdir/store/record"
)

// throughCluster plans what only a running cluster can do: the topic and the commits.
// The records go into each broker's files in between.
func (p *planner) throughCluster(ctx context.Context, t *checkedTopic) error {
	if isInternal(t.as) {
		return fmt.Errorf("%s is Kafka's own topic, and cannot be restored", t.as)
	}
	topics, err := p.view.LiveTopics(ctx)
	if err != nil {
		return err
	}
	ends := map[int32]record.Offset{}
	if at := slices.IndexFunc(topics, func(topic live.Topic) bool { return topic.Name == t.as }); at >= 0 {
		ends, err = p.inspect(ctx, t, topics[at])
	} else {
		err = p.createInCluster(ctx, t)
	}
	if err != nil {
		return err
	}
	before := len(p.Commits)
	if len(t.Commits) > 0 {
		if err := p.planCommits(t, func(number int32) record.Offset { return ends[number] }); err != nil {
			return err
		}
	}
	filled, awaited := false, false
	for _, log := range t.logs {
		filled, awaited = filled || ends[log.Number] > 0, awaited || ends[log.Number] < log.End
	}
	if filled && len(p.Commits) > before {
		p.risk("%s holds records, and through the cluster kdir cannot tell that they are the restored ones, for which these commits are meant.", t.as)
	}
	if !awaited {
		p.note("Every partition of %s reaches the end of the backup.", t.as)
		return nil
	}
	p.NextSteps = append(p.NextSteps,
		"The records of "+t.as+" are not in yet. Keep clients away from it, and stop every broker that has one of its replicas.",
		"On each of them, run: "+p.command(t, "--server-properties", "FILE"),
		"Start those brokers, and run this command again to check the offsets and the commits.")
	return nil
}

func (p *planner) createInCluster(ctx context.Context, t *checkedTopic) error {
	info, err := p.view.Info(ctx)
	if err != nil {
		return err
	}
	replicas := cmp.Or(p.ReplicationFactor, min(t.ReplicationFactor, int32(len(info.Brokers))))
	p.warnOfLimits(t, p.create(t, replicas, nil), "--config")
	p.warnOfMissing(t)
	return nil
}

// inspect returns where the partitions of a topic end. Each must be empty, or reach the end of the backup.
func (p *planner) inspect(ctx context.Context, t *checkedTopic, topic live.Topic) (map[int32]record.Offset, error) {
	if !topic.ID.IsZero() && topic.ID == t.ID {
		return nil, fmt.Errorf("%s is the same topic that was backed up; a restore never overwrites records, so give it a new name with --as", t.as)
	}
	told, err := p.view.Client.TopicLayers(ctx, live.AnyBroker, []string{t.as})
	if err != nil {
		return nil, err
	}
	if err := p.checkExisting(t, int32(len(topic.Partitions)), told[t.as].Topic); err != nil {
		return nil, err
	}
	ranges, ends := p.view.Ranges(ctx, live.PartitionsOf([]live.Topic{topic})), map[int32]record.Offset{}
	for _, log := range t.logs {
		held := ranges[store.TopicPartition{Topic: t.as, Partition: log.Number}]
		switch end := held.Value.End; {
		case !held.Known:
			return nil, held.Why
		case end > 0 && end < log.End:
			return nil, p.explain(t, log, fmt.Errorf("%w, up to offset %d, while the backup reaches %d", store.ErrHoldsRecords, end, log.End))
		default:
			ends[log.Number] = end
		}
	}
	if slices.ContainsFunc(t.logs, func(log *store.SavedLog) bool { return ends[log.Number] < log.End }) {
		p.warnOfLimits(t, limitsOf(told[t.as]), "kdir configs alter")
	}
	return ends, nil
}
