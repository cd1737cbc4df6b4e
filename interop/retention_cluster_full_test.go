//go:build interop && full

package interop

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
)

func TestRetentionToTheRecordOnKafka3(t *testing.T) {
	t.Parallel()
	checkRetentionToTheRecord(t, kafka.Start(t, kafka.V3))
}

func TestRetentionOnBrokersThatDiffer(t *testing.T) {
	t.Parallel()
	c := kafka.FormatCluster(t, kafka.V4, 3, "log.retention.hours=2")
	c.Nodes[2].Set("log.retention.hours=4")
	c.Start()
	now := time.Now()
	run := func(topic string, flags ...string) kafka.Result {
		return liveKdir(t, c.Nodes[0].Addr, "", append([]string{"retention", "run", "--topic", topic}, flags...)...)
	}
	fill := func(topic string, configs ...string) (fresh, inherited int64) {
		c.CreateReplicatedTopic(topic, 1, 3, append(configs, kafka.V4.SegmentBytes(2048), "file.delete.delay.ms=0")...)
		for i, age := range []time.Duration{5 * time.Hour, 3 * time.Hour, time.Hour} {
			sent := c.Produce(kafka.Workload{Topic: topic, Batches: 10, BatchRecords: 5, To: now.Add(-age)})
			if i == 1 {
				inherited = sent[0].Offset
			}
			fresh = sent[0].Offset
		}
		return fresh, inherited
	}
	requireStart := func(topic string, want int64) {
		t.Helper()
		if start := c.Nodes[0].Offsets(topic)[0].Start; start != want {
			t.Errorf("%s starts at %d, want %d", topic, start, want)
		}
	}
	fresh, kept := fill("inherits")
	own, _ := fill("own", "retention.ms=7200000", "cleanup.policy=delete")
	liveWant(t, run("inherits").OK().Stdout, "broker 3 has retention.ms=4h")
	requireStart("inherits", kept)

	c.Nodes[2].Stop()
	kafka.Eventually(t, "the run to miss broker 3", func() error {
		if result := run("inherits", "--dry-run", "--timeout", "10s"); result.Code != 1 {
			return fmt.Errorf("it exits %d", result.Code)
		}
		return nil
	})
	liveWant(t, run("inherits", "--yes").Exits(1).Stdout, "--assume-defaults")
	requireStart("inherits", kept)
	run("own").OK()
	requireStart("own", own)
	run("inherits", "--assume-defaults").OK()
	requireStart("inherits", fresh)

	// The broker that was down follows the new start, and frees the space.
	c.Nodes[0].SetConfigs("own", "retention.ms=-1")
	c.Nodes[2].Start(kafka.RunRetention)
	kafka.Eventually(t, "broker 3 to drop the first segment", func() error {
		if first, _ := filepath.Glob(filepath.Join(c.Nodes[2].LogDir(), "own-0", "00000000000000000000.log")); len(first) > 0 {
			return fmt.Errorf("it has %s", first)
		}
		return nil
	})
}

func TestRetentionOnAClusterLeavesTieredTopics(t *testing.T) {
	t.Parallel()
	node := kafka.FormatTiered(t, kafka.LongSession)
	node.Start()
	node.CreateTopic("tiered", 1, "remote.storage.enable=true", "retention.ms=7200000", "local.retention.ms=1000")
	node.Produce(kafka.Workload{Topic: "tiered", Batches: 5, From: time.Now().Add(-5 * time.Hour)})
	liveWant(t, liveKdir(t, node.Addr, "", "retention", "run").OK().Stdout, "Tiered topics are left to the brokers: tiered")
	liveWant(t, liveKdir(t, node.Addr, "", "retention", "run", "--topic", "tiered").Exits(1).Stdout,
		"never deletes from remote storage")
	if start := node.Offsets("tiered")[0].Start; start != 0 {
		t.Errorf("the tiered log starts at %d", start)
	}
	compareRetentionCauses(t, node, "--topic", "tiered")
}
