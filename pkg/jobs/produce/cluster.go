package produce

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/store/kraft"
	"kdir/store/record"
)

// cluster appends to a topic through running brokers.
type cluster struct {
	*topic
	offline []int32
}

// inCluster finds the topic. It never has the broker create one.
func inCluster(ctx context.Context, t *topic) (*cluster, error) {
	topics, err := t.view.LiveTopics(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.Index(live.NamesOf(topics), t.name)
	if at < 0 {
		if err := t.view.Client.MissingTopics(ctx, topics, filter.Filter{Topics: []string{t.name}}); err != nil {
			return nil, err
		}
		return nil, noSuchTopic(t.name, live.NamesOf(topics))
	}
	c := &cluster{topic: t}
	t.partitions = int32(len(topics[at].Partitions))
	t.firstTurn = func() int32 { return rand.Int32N(t.partitions) }
	for _, p := range topics[at].Partitions {
		if p.Leader == kraft.NoLeader {
			c.offline = append(c.offline, p.Index)
		}
	}
	layers, err := t.view.TopicLayers(ctx, t.name)
	if err != nil {
		return nil, err
	}
	t.rules, err = RulesOf(layers[t.name])
	t.rules.viaProducer = true
	return c, err
}

func (c *cluster) rehearse(_ context.Context, p *Plan, input batches) error {
	return p.keeping(input)(func(partition int32, _ *record.Batch) error {
		if slices.Contains(c.offline, partition) {
			return fmt.Errorf("%s-%d: %w\nNothing was appended", c.name, partition, live.ErrNoLeader)
		}
		return nil
	})
}

func (*cluster) mayReread() bool { return false }

func (*cluster) ifInterrupted() string {
	return "the acknowledged records are listed, and others may have arrived"
}

// append reports what the cluster acknowledged, also if it fails midway.
func (c *cluster) append(ctx context.Context, plan *Plan, env change.Env) (*Report, error) {
	report := *plan.Report
	if report.Records == 0 {
		return &report, nil
	}
	codec, _ := record.ParseCodec(report.Codec) // the batcher's own
	producer, err := c.view.Client.NewProducer(ctx, c.name, codec,
		min(max(plan.batching.Bytes, report.largestBatch+producerSlack), c.rules.batchRoom()))
	if err != nil {
		return nil, err
	}
	acknowledged, err := producer.Finish(plan.heldBatches(ctx, env).eachRecord(producer.Send))
	tally := make([]Appended, c.partitions)
	for _, p := range report.Partitions {
		if got := acknowledged[p.Partition]; got.Records > 0 {
			p.Bytes = int64(float64(p.Bytes) * (float64(got.Records) / float64(p.Records)))
			p.Records, p.FirstOffset, p.LastOffset = got.Records, &got.First, &got.Last
			tally[p.Partition] = p
		}
	}
	if report.setPartitions(tally); err != nil {
		err = errors.Join(
			err,
			fmt.Errorf("only %d of %d records were acknowledged, the first of each partition; some more may have arrived",
				report.Records, plan.Records),
		)
	}
	return &report, err
}
