//go:build interop

package interop

import (
	"maps"
	"strings"
	"time"

	"kdir/interop/internal/kafka"
)

// compactThroughCluster must work on every kind of node. Only the first broker runs a cleaner, so any others are named.
func (s *site) compactThroughCluster() {
	const topic = "compacted"
	s.Produce(kafka.Workload{Topic: topic, Batches: 3, Keys: 2, From: time.Now().Add(-time.Hour), To: time.Now().Add(-time.Hour)})
	want, configs := lastOfEachKey(s.Consume(kafka.Uncommitted, topic)), s.Configs(topic)
	result := kafka.Kdir(s.t, "compact", "run", "--bootstrap-server", s.Addr, "--topic", topic, "--roll")
	if named := strings.Contains(result.Exits(min(len(s.Nodes)-1, 1)).Stderr, "broker 2"); named != (len(s.Nodes) > 1) {
		s.t.Errorf("compact run through %d brokers says: %s", len(s.Nodes), result.Stderr)
	}
	if diff := kafka.Diff(want, s.Consume(kafka.Uncommitted, topic)); diff != "" {
		s.t.Errorf("compacted through the cluster: %s", diff)
	}
	if after := s.Configs(topic); !maps.Equal(configs, after) {
		s.t.Errorf("the configs of %s were %v, and are %v", topic, configs, after)
	}
}
