//go:build interop

package interop

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/interop/internal/kafka"
)

// compactThroughCluster must work on every kind of node. Only the first broker runs a cleaner, so any others are named.
func (s *site) compactThroughCluster() {
	const topic = "compacted"
	if s.want.partitions[topic] == 0 { // it was deleted, and this kind of node refuses to undelete
		s.CreateTopic(topic, 1, "cleanup.policy=compact")
	}
	s.Produce(kafka.Workload{Topic: topic, Batches: 3, Keys: 2, From: time.Now().Add(-time.Hour), To: time.Now().Add(-time.Hour)})
	want, configs := lastOfEachKey(s.Consume(kafka.Uncommitted, topic)), s.ownConfigs(topic)
	result := kafka.Kdir(s.t, "compact", "run", "--bootstrap-server", s.Addr, "--topic", topic, "--roll")
	if named := strings.Contains(result.Exits(min(len(s.Nodes)-1, 1)).Stderr, "broker 2"); named != (len(s.Nodes) > 1) {
		s.t.Errorf("compact run through %d brokers says: %s", len(s.Nodes), result.Stderr)
	}
	if diff := kafka.Diff(want, s.Consume(kafka.Uncommitted, topic)); diff != "" {
		s.t.Errorf("compacted through the cluster: %s", diff)
	}
	kafka.Eventually(s.t, "the configs of "+topic, func() error {
		if after := s.ownConfigs(topic); !maps.Equal(configs, after) {
			return fmt.Errorf("they were %v, and are %v", configs, after)
		}
		return nil
	})
}

// ownConfigs leaves out what a topic inherits, which differs from broker to broker here.
func (s *site) ownConfigs(topic string) map[string]string {
	described, err := s.Admin().DescribeTopicConfigs(s.Context(), topic)
	must(s.t, err)
	must(s.t, described[0].Err)
	own := map[string]string{}
	for _, config := range described[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[config.Key] = config.MaybeValue()
		}
	}
	return own
}
