package produce

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"kdir/pkg/live"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Cluster appends to a topic through running brokers.
type Cluster struct {
	topic
	client  *live.Client
	offline []int32
}

// InCluster finds the topic. It never has the broker create one.
func InCluster(ctx context.Context, client *live.Client, name string) (*Cluster, error) {
	if err := checkNotInternal(name); err != nil {
		return nil, err
	}
	topics, err := client.AllTopics(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.Index(live.NamesOf(topics), name)
	if at < 0 {
		return nil, noSuchTopic(name, live.NamesOf(topics))
	}
	c := &Cluster{topic: topic{name: name, partitions: int32(len(topics[at].Partitions))}, client: client}
	c.firstTurn = func() int32 { return rand.Int32N(c.partitions) }
	for _, p := range topics[at].Partitions {
		if p.Leader == kraft.NoLeader {
			c.offline = append(c.offline, p.Index)
		}
	}
	layers, err := client.TopicLayers(ctx, live.AnyBroker, []string{name})
	if err != nil {
		return nil, err
	}
	c.rules, err = RulesOf(layers[name])
	c.rules.viaProducer = true
	return c, err
}

// Rehearse reads and checks the whole input, and sends nothing.
func (c *Cluster) Rehearse(ctx context.Context, in Input, batching Batching) (*Report, error) {
	return c.check(ctx, in, batching, func(int32, *record.Batch) error { return nil })
}

func (c *Cluster) check(ctx context.Context, in Input, batching Batching, keep func(int32, *record.Batch) error) (*Report, error) {
	return c.batch(ctx, in, batching, func(partition int32, batch *record.Batch) error {
		if slices.Contains(c.offline, partition) {
			return fmt.Errorf("%s-%d: %w\nNothing was appended", c.name, partition, live.ErrNoLeader)
		}
		return keep(partition, batch)
	})
}

// Append sends the input once all of it has passed, keeping it in a temporary
// file until then. If the cluster fails midway, the report has what it acknowledged.
func (c *Cluster) Append(ctx context.Context, in Input, batching Batching) (*Report, error) {
	held, err := newSpool()
	if err != nil {
		return nil, err
	}
	defer held.Close()
	report, err := c.check(ctx, in, batching, held.add)
	if err != nil || report.Records == 0 {
		return report, err
	}
	codec, _ := record.ParseCodec(report.Codec) // the batcher's own
	producer, err := c.client.NewProducer(ctx, c.name, codec, min(max(batching.Bytes, report.largestBatch+producerSlack), c.rules.batchRoom()))
	if err != nil {
		return nil, err
	}
	acknowledged, err := producer.Finish(held.each(producer.Send))
	wanted, tally := report.Records, make([]Appended, c.partitions)
	for _, p := range report.Partitions {
		if got := acknowledged[p.Partition]; got.Records > 0 {
			p.Bytes = int64(float64(p.Bytes) * (float64(got.Records) / float64(p.Records)))
			p.Records, p.FirstOffset, p.LastOffset = got.Records, &got.First, &got.Last
			tally[p.Partition] = p
		}
	}
	if report.setPartitions(tally); err != nil {
		err = errors.Join(err, fmt.Errorf("only %d of %d records were acknowledged, the first of each partition; some more may have arrived", report.Records, wanted))
	}
	return report, err
}
