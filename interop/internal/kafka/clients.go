package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// answerWait outlasts a busy broker. A client that gave up sooner would send
// again, and so duplicate a batch, or find that its new topic already exists.
const answerWait = time.Minute

// Clients talks to a node or a cluster.
type Clients struct {
	Addr string // what --bootstrap-server takes

	t     testing.TB
	admin *kgo.Client
}

// Client returns a new client, which closes with the test. It sends each record
// to the partition that the record names, unless opts set a partitioner.
func (c *Clients) Client(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(c.Addr, ",")...),
		kgo.WithContext(c.t.Context()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestRetries(int(maxWait / (50 * time.Millisecond))),
		kgo.RetryTimeout(maxWait),
		kgo.RequestTimeoutOverhead(answerWait),
		kgo.ProduceRequestTimeout(answerWait),
		kgo.UnknownTopicRetries(-1),
		kgo.AlwaysRetryEOF(), // a broker that is stopping closes new connections
		kgo.DisableClientMetrics(),
	}, opts...)...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// Admin returns an admin client.
func (c *Clients) Admin() *kadm.Client {
	admin := kadm.NewClient(c.shared())
	admin.SetTimeoutMillis(int32(answerWait.Milliseconds()))
	return admin
}

// Context returns a context that ends a request which would otherwise hang.
func (c *Clients) Context() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), maxWait)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *Clients) shared() *kgo.Client {
	if c.admin == nil {
		c.admin = c.Client()
	}
	return c.admin
}

// CreateTopic creates a topic with one replica, and waits for its leaders.
func (c *Clients) CreateTopic(topic string, partitions int, configs ...string) {
	c.t.Helper()
	c.CreateReplicatedTopic(topic, partitions, 1, configs...)
}

// CreateReplicatedTopic creates a topic, and waits for its leaders.
func (c *Clients) CreateReplicatedTopic(topic string, partitions, replicas int, configs ...string) {
	c.t.Helper()
	values := map[string]*string{}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		values[key] = &value
	}
	_, err := c.Admin().CreateTopic(c.Context(), int32(partitions), int16(replicas), values, topic)
	must(c.t, err)
	c.Offsets(topic)
}

// CreateTopicOn creates a topic with each partition on the given brokers, of which the first leads. It waits for
// brokers that have not registered yet, and not for the leaders.
func (c *Clients) CreateTopicOn(topic string, partitions [][]int32, configs ...string) {
	c.t.Helper()
	wanted := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	for i, replicas := range partitions {
		wanted.ReplicaAssignment = append(wanted.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		wanted.Configs = append(wanted.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	Eventually(c.t, "the topic "+topic, func() error {
		request := kmsg.CreateTopicsRequest{
			Topics: []kmsg.CreateTopicsRequestTopic{wanted}, TimeoutMillis: int32(maxWait.Milliseconds()),
		}
		response, err := request.RequestWith(c.Context(), c.shared())
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].ErrorCode)
	})
}

// SetConfigs alters a topic's configs, and waits until a broker reports them.
func (c *Clients) SetConfigs(topic string, configs ...string) {
	c.t.Helper()
	var changes []kadm.AlterConfig
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	responses, err := c.Admin().AlterTopicConfigs(c.Context(), changes, topic)
	must(c.t, err)
	must(c.t, responses[0].Err)
	Eventually(c.t, "the configs of "+topic, func() error {
		have := c.Configs(topic)
		for _, change := range changes {
			if value, shown := have[change.Name]; shown && value != *change.Value {
				return fmt.Errorf("%s is %s", change.Name, value)
			}
		}
		return nil
	})
}

// Configs returns a topic's effective configs.
func (c *Clients) Configs(topic string) map[string]string {
	c.t.Helper()
	described, err := c.Admin().DescribeTopicConfigs(c.Context(), topic)
	must(c.t, err)
	must(c.t, described[0].Err)
	configs := map[string]string{}
	for _, config := range described[0].Configs {
		configs[config.Key] = config.MaybeValue()
	}
	return configs
}

// TopicDetails describes the named topics, or all that are not internal. The client gives up a
// metadata request after three retries, which connections from before a restart can use up.
func (c *Clients) TopicDetails(names ...string) (topics kadm.TopicDetails) {
	c.t.Helper()
	Eventually(c.t, "the metadata", func() (err error) {
		topics, err = c.Admin().ListTopics(c.Context(), names...)
		return err
	})
	return topics
}

// Topics returns the names of the topics that are not internal, in order.
func (c *Clients) Topics() []string {
	c.t.Helper()
	topics := c.TopicDetails()
	return topics.Names()
}

// Range is the offsets that a partition serves: Start up to, but without, End.
type Range struct{ Start, End int64 }

// Offsets returns the range of each partition of a topic, once all have leaders.
func (c *Clients) Offsets(topic string) []Range {
	c.t.Helper()
	var ranges []Range
	Eventually(c.t, "the offsets of "+topic, func() error {
		starts, startErr := c.Admin().ListStartOffsets(c.Context(), topic)
		ends, endErr := c.Admin().ListEndOffsets(c.Context(), topic)
		if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
			return err
		}
		ranges = make([]Range, len(ends[topic]))
		for p := range int32(len(ranges)) {
			ranges[p] = Range{starts[topic][p].Offset, ends[topic][p].Offset}
		}
		if len(ranges) == 0 || len(starts[topic]) != len(ranges) ||
			slices.ContainsFunc(ranges, func(r Range) bool { return r.Start < 0 || r.End < 0 }) {
			return errors.New("not every partition has a leader")
		}
		return nil
	})
	return ranges
}

// CheckWritable fails the test unless every partition of the topics takes a
// record at its log end and serves it back. No topics means all.
func (c *Clients) CheckWritable(topics ...string) {
	c.t.Helper()
	if len(topics) == 0 {
		topics = c.Topics()
	}
	producer := c.Client(kgo.ProducerLinger(0))
	defer producer.Close()
	for _, topic := range topics {
		for p, before := range c.Offsets(topic) {
			sent := &kgo.Record{Topic: topic, Partition: int32(p), Key: []byte("probe"), Value: []byte("still writable")}
			must(c.t, producer.ProduceSync(c.Context(), sent).FirstErr())
			got := c.fetch(topic, sent.Partition, before.End, Uncommitted)
			if len(got) != 1 || got[0].Offset != before.End || string(got[0].Value) != string(sent.Value) {
				c.t.Errorf("%s-%d: a record written at the log end, %d, came back as %v", topic, p, before.End, got)
			}
		}
	}
}
