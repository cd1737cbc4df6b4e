package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/store"
	"kdir/store/kraft"
)

// Broker is a member of the cluster.
type Broker struct {
	ID   int32
	Rack string // "" if it has none, or is down and the cluster does not say
	Down bool
}

// Topic is a topic as the controller sees it.
type Topic struct {
	Name       string
	ID         kraft.UUID // zero before Kafka 2.8
	Partitions []kraft.Partition
}

// Brokers returns the brokers by id. Before Kafka 4, a broker that is down is known only if it has a replica of a topic that the user may see.
func (c *Client) Brokers(ctx context.Context) ([]Broker, error) {
	brokers, whole := c.registeredBrokers(ctx)
	if !whole {
		topics, err := c.AllTopics(ctx)
		if err != nil {
			return nil, err
		}
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				for _, id := range p.Replicas {
					brokers = withBroker(brokers, Broker{ID: id, Down: true})
				}
			}
		}
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, nil
}

// ListsEveryBroker reports whether the cluster names the brokers that are down, as it does from Kafka 4 on.
func (c *Client) ListsEveryBroker(ctx context.Context) bool {
	_, whole := c.registeredBrokers(ctx)
	return whole
}

func (c *Client) registeredBrokers(ctx context.Context) (brokers []Broker, whole bool) {
	if brokers = slices.Clone(c.up); c.OnControllers() {
		return brokers, true
	}
	described, err := ask[*kmsg.DescribeClusterResponse](ctx, c, c.home,
		&kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	if err != nil || described.ErrorCode != 0 || described.Version < 2 {
		return brokers, false
	}
	for _, b := range described.Brokers {
		brokers = withBroker(brokers, Broker{ID: b.NodeID, Rack: text(b.Rack), Down: b.IsFenced})
	}
	return brokers, true
}

func withBroker(brokers []Broker, b Broker) []Broker {
	if slices.ContainsFunc(brokers, func(known Broker) bool { return known.ID == b.ID }) {
		return brokers
	}
	return append(brokers, b)
}

// IDsOf lists the ids of brokers.
func IDsOf(brokers []Broker) (ids []int32) {
	for _, b := range brokers {
		ids = append(ids, b.ID)
	}
	return ids
}

// AllTopics returns the topics that the user may see, by name, with their leaders, replicas and ISR.
// HiddenTopics reports whether there are others.
func (c *Client) AllTopics(ctx context.Context) ([]Topic, error) {
	topics, err := c.topics(ctx, c.home, &kmsg.MetadataRequest{})
	if err == nil && len(topics) == 0 {
		return c.awaitTopics(ctx)
	}
	return topics, err
}

// TopicsFromAny is AllTopics for a reader that must go on after the first broker has stopped.
func (c *Client) TopicsFromAny(ctx context.Context) ([]Topic, error) {
	return c.topics(ctx, c.kafka, &kmsg.MetadataRequest{})
}

// Topics is AllTopics for the named topics. Along with an error it returns the topics that it found.
func (c *Client) Topics(ctx context.Context, names []string) ([]Topic, error) {
	return c.topics(ctx, c.home, metadataOf(names))
}

func metadataOf(names []string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Topics: make([]kmsg.MetadataRequestTopic, len(names))}
	for i := range names {
		request.Topics[i].Topic = &names[i]
	}
	return request
}

func (c *Client) topics(ctx context.Context, from kmsg.Requestor, request *kmsg.MetadataRequest) ([]Topic, error) {
	metadata, err := ask[*kmsg.MetadataResponse](ctx, c, from, request)
	if err != nil {
		return nil, err
	}
	var topics []Topic
	var errs []error
	for _, t := range metadata.Topics {
		if err := refusal(t.ErrorCode, nil); err != nil {
			errs = append(errs, fmt.Errorf("topic %s: %w", text(t.Topic), err))
			continue
		}
		topic := Topic{Name: text(t.Topic), ID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(
				topic.Partitions,
				kraft.Partition{
					Index:       p.Partition,
					Leader:      p.Leader,
					LeaderEpoch: p.LeaderEpoch,
					Replicas:    p.Replicas,
					ISR:         p.ISR,
				},
			)
		}
		slices.SortFunc(topic.Partitions, func(a, b kraft.Partition) int { return cmp.Compare(a.Index, b.Index) })
		topics = append(topics, topic)
	}
	slices.SortFunc(topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics, errors.Join(errs...)
}

// Keep returns the topics that have a wanted partition, each with only those.
func Keep(topics []Topic, wanted func(store.TopicPartition) bool) []Topic {
	var kept []Topic
	for _, t := range topics {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p kraft.Partition) bool {
			return !wanted(store.TopicPartition{Topic: t.Name, Partition: p.Index})
		})
		if len(t.Partitions) > 0 {
			kept = append(kept, t)
		}
	}
	return kept
}

// PartitionsOf lists the partitions of topics.
func PartitionsOf(topics []Topic) []store.TopicPartition {
	var partitions []store.TopicPartition
	for tp := range EachPartition(topics) {
		partitions = append(partitions, tp)
	}
	return partitions
}

// NamesOf lists the names of topics.
func NamesOf(topics []Topic) []string {
	names := make([]string, len(topics))
	for i, t := range topics {
		names[i] = t.Name
	}
	return names
}

// AddELR fills in the eligible leaders and the reassignments, as far as this user may see them. Both occur only where a replica is out of sync.
func (c *Client) AddELR(ctx context.Context, topics []Topic) {
	lagging, describe := map[store.TopicPartition]*kraft.Partition{}, kmsg.NewPtrDescribeTopicPartitionsRequest()
	for _, t := range topics {
		before := len(lagging)
		for i, p := range t.Partitions {
			if len(p.ISR) < len(p.Replicas) {
				lagging[store.TopicPartition{Topic: t.Name, Partition: p.Index}] = &t.Partitions[i]
			}
		}
		if len(lagging) > before {
			describe.Topics = append(describe.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: t.Name})
		}
	}
	if len(lagging) > 0 {
		c.addEligibleLeaders(ctx, describe, lagging)
		c.addReassignments(ctx, lagging)
	}
}

func (c *Client) addEligibleLeaders(
	ctx context.Context,
	request *kmsg.DescribeTopicPartitionsRequest,
	partitions map[store.TopicPartition]*kraft.Partition,
) {
	for {
		page, err := ask[*kmsg.DescribeTopicPartitionsResponse](ctx, c, c.home, request)
		if err != nil {
			return // a broker without the request has no eligible leaders either
		}
		for _, t := range page.Topics {
			for _, described := range t.Partitions {
				if p := partitions[store.TopicPartition{Topic: text(t.Topic), Partition: described.Partition}]; p != nil {
					p.ELR, p.LastKnownELR = described.EligibleLeaderReplicas, described.LastKnownELR
				}
			}
		}
		if page.NextCursor == nil {
			return
		}
		request.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{
			Topic:     page.NextCursor.Topic,
			Partition: page.NextCursor.Partition,
		}
	}
}

func (c *Client) addReassignments(ctx context.Context, partitions map[store.TopicPartition]*kraft.Partition) {
	listed, err := askController(ctx, c, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: c.timeoutMillis()},
		func(r *kmsg.ListPartitionReassignmentsResponse) int16 { return r.ErrorCode })
	if err != nil {
		return // Kafka's tool, too, does without them
	}
	for _, t := range listed.Topics {
		for _, moving := range t.Partitions {
			if p := partitions[store.TopicPartition{Topic: t.Topic, Partition: moving.Partition}]; p != nil {
				p.Adding, p.Removing = moving.AddingReplicas, moving.RemovingReplicas
			}
		}
	}
}

// askController goes through the home broker, which is known to be up. Any
// KRaft broker forwards; under ZooKeeper the controller must be asked itself.
func askController[Response kmsg.Response](
	ctx context.Context,
	c *Client,
	request kmsg.Request,
	firstCode func(Response) int16,
) (Response, error) {
	isThrottled := func(r Response) bool { return firstCode(r) == kerr.ThrottlingQuotaExceeded.Code }
	response, err := askWithinQuota(ctx, c, c.home, request, isThrottled)
	if err == nil && firstCode(response) == kerr.NotController.Code {
		return askWithinQuota(ctx, c, c.kafka, request, isThrottled)
	}
	return response, err
}

// sameAs returns the topics in fresh that are also in earlier. It leaves out a new topic that has an earlier topic's name.
func sameAs(earlier, fresh []Topic) []Topic {
	ids := map[string]kraft.UUID{}
	for _, t := range earlier {
		ids[t.Name] = t.ID
	}
	return slices.DeleteFunc(fresh, func(t Topic) bool { return t.ID != ids[t.Name] })
}

// IDsUp returns the ids of the brokers that serve.
func IDsUp(brokers []Broker) []int32 {
	return IDsOf(slices.DeleteFunc(slices.Clone(brokers), func(b Broker) bool { return b.Down }))
}

// CheckMember fails if a node is known to belong to another cluster than the client's.
func (c *Client) CheckMember(node *store.Node) error {
	if identity, err := node.Identity(); err == nil && (identity.ClusterID == "" || identity.ClusterID != c.ClusterID) {
		return fmt.Errorf(
			"%s belongs to the cluster %q, but --bootstrap-server leads to %q; name a broker of the node's own cluster",
			node.Dirs[0].Path,
			identity.ClusterID,
			c.ClusterID,
		)
	}
	return nil
}

// EachPartition yields the topics' partitions, in order.
func EachPartition(topics []Topic) iter.Seq2[store.TopicPartition, kraft.Partition] {
	return func(yield func(store.TopicPartition, kraft.Partition) bool) {
		for _, t := range topics {
			for _, p := range t.Partitions {
				if !yield(store.TopicPartition{Topic: t.Name, Partition: p.Index}, p) {
					return
				}
			}
		}
	}
}
