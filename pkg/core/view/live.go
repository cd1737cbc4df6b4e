package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

// cluster answers through the running brokers.
type cluster struct{ *View }

func (c cluster) info(ctx context.Context) (info Info, err error) {
	brokers, err := c.brokers(ctx)
	info.Brokers = live.IDsOf(brokers)
	for _, b := range brokers {
		if b.Down {
			info.Down, info.Warnings = append(info.Down, b.ID), append(info.Warnings, fmt.Sprintf("broker %d is down", b.ID))
		}
	}
	return info, err
}

func (c cluster) topicNames(ctx context.Context) ([]string, error) {
	topics, err := c.liveTopics(ctx)
	return live.NamesOf(topics), err
}

func (c cluster) topics(ctx context.Context, names []string) (topics []Topic, err error) {
	found, err := c.Client.Topics(ctx, names)
	c.Client.AddELR(ctx, found)
	for _, name := range names {
		at, exists := slices.BinarySearchFunc(found, name,
			func(t live.Topic, name string) int { return cmp.Compare(t.Name, name) })
		if !exists {
			continue
		}
		topic := Topic{Name: name, ID: Fact[kraft.UUID]{Value: found[at].ID, Known: !found[at].ID.IsZero()}}
		for _, p := range found[at].Partitions {
			topic.Partitions = append(topic.Partitions,
				Partition{TopicPartition: store.TopicPartition{Topic: name, Partition: p.Index}, State: Known(&p)})
		}
		topics = append(topics, topic)
	}
	return topics, err
}

// measure asks the leaders. A log ends at its high watermark.
func (c cluster) measure(ctx context.Context, topics []Topic, detail Detail) error {
	asked := make([]live.Topic, len(topics))
	var leaders []int32
	for i, t := range topics {
		asked[i] = live.Topic{Name: t.Name, ID: t.ID.Value}
		for _, p := range t.Partitions {
			asked[i].Partitions = append(asked[i].Partitions, *p.State.Value)
			if leader := p.State.Value.Leader; leader != kraft.NoLeader && !slices.Contains(leaders, leader) {
				leaders = append(leaders, leader)
			}
		}
	}
	var dirs Snapshot
	var replicas map[ReplicaOn]Replica
	var starts, ends live.Offsets
	var asking sync.WaitGroup
	asking.Go(func() { replicas = dirs.askDirs(ctx, c.Client, leaders, asked) })
	if detail >= Offsets {
		starts, ends = c.Client.Range(ctx, asked)
	}
	asking.Wait()
	var tiers map[store.TopicPartition]*Tier
	if detail >= Offsets {
		tiers = c.tiers(ctx, asked, sizesOf(replicas), false)
	}
	for _, t := range topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			p.Replica = replicas[ReplicaOn{p.TopicPartition, p.State.Value.Leader}]
			p.Replica.Tier = tiers[p.TopicPartition]
			if end, asked := ends[p.TopicPartition]; asked {
				p.Replica.StartOffset = FactOf(int64(starts[p.TopicPartition].Offset), end.Err)
				p.Replica.EndOffset = FactOf(int64(end.Offset), end.Err)
			}
		}
	}
	// The right to see topics does not include their sizes, and an offline dir holds no leader.
	problems := slices.DeleteFunc(dirs.Gaps, func(err error) bool {
		return errors.Is(err, kerr.ClusterAuthorizationFailed) || errors.Is(err, kerr.KafkaStorageError)
	})
	return errors.Join(append(problems, ends.Err())...)
}

// configs gives what topics inherit as one of the brokers has it.
func (c cluster) configs(ctx context.Context, entities []Entity, synonyms bool) (found []EntityConfigs, err error) {
	var names []string
	for _, entity := range entities {
		if entity.Type == TopicEntity {
			names = append(names, entity.Name)
		}
	}
	var topics map[string][]config.Value
	if synonyms {
		topics, err = c.Client.TopicConfigs(ctx, live.AnyBroker, names)
	} else {
		topics, err = c.Client.TopicValues(ctx, names)
	}
	for _, entity := range entities {
		if entity.Type == TopicEntity {
			if values, known := topics[entity.Name]; known {
				found = append(found, EntityConfigs{Entity: entity, Values: values})
			}
		} else if values, brokerErr := c.Client.BrokerConfigs(ctx, entity.BrokerID()); brokerErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", entity, brokerErr))
		} else {
			found = append(found, EntityConfigs{Entity: entity, Values: values})
		}
	}
	return found, err
}
