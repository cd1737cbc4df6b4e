//go:build interop && full

package interop

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// Each finding is held against what the broker then does to a client.
func TestDoctorAcrossAnUpgrade(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V33, "offsets.topic.replication.factor=3")
	r := &runbookCluster{hosts: hosts{node.Alone(), t}}
	doctor := func() kafka.Result {
		return kafka.Kdir(t, "doctor", "--free-space-warn", "20MB", "--bootstrap-server", node.Addr)
	}
	write := func() error {
		client := node.Client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
		defer client.Close()
		return client.ProduceSync(node.Context(), &kgo.Record{Topic: "orders"}).FirstErr()
	}
	node.CreateTopic("orders", 1, "min.insync.replicas=2")
	node.CreateTopic("_schemas", 1)
	if err := write(); !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Errorf("Kafka 3.3 answers a write with %v", err)
	}
	findings := []string{
		"Kafka 3.3 refuses every write with acks=all",
		"No consumer group can work",
		"not_compacted: _schemas",
		"metadata.version is 3.3-IV3",
	}
	r.says(doctor(), 3, findings...)
	node.Stop()
	r.says(node.Kdir("doctor"), 3, findings...)

	node.Set("offsets.topic.replication.factor=1")
	node.Version = kafka.V3
	node.Start()
	node.SetConfigs("_schemas", "cleanup.policy=compact")
	node.Offsets("orders")
	must(t, write())
	r.says(doctor(), 3, "The brokers run Kafka 3.9, but metadata.version is still 3.3-IV3", "upgrade --metadata 3.9",
		"found 1 problem")
	kafka.V3.Tool(t, "org.apache.kafka.tools.FeatureCommand", "--bootstrap-server", node.Addr, "upgrade",
		"--metadata", "3.9").OK()
	r.until(0, "metadata.version is 3.9-IV0", doctor)
}

func TestDoctorNamesAReleaseUnderZooKeeper(t *testing.T) {
	t.Parallel()
	c := kafka.StartWithZooKeeper(t, "inter.broker.protocol.version=3.6")
	c.CreateTopic("orders", 1)
	hosts{
		c,
		t,
	}.says(kafka.Kdir(t, "doctor", "--free-space-warn", "20MB", "--bootstrap-server", c.Addr), 3,
		"Kafka 3.9 runs on broker 1.", "still has inter.broker.protocol.version=3.6")
	hosts{
		c,
		t,
	}.says(kafka.Kdir(t, "replicas", "check", "--without", "1", "--bootstrap-server", c.Addr), 3, "offline",
		"Not checked: ZooKeeper")
}
