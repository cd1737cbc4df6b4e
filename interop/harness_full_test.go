//go:build interop && full

package interop

import (
	"path/filepath"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func TestHarnessWorkloadSurvivesStopAndKill(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.FormatDynamic(t, v)
		node.Start()
		node.CreateTopic("events", 2, v.SegmentBytes(4096))
		sent := node.Produce(kafka.Workload{
			Topic: "events", Keys: 20, Tombstones: 0.1, Codecs: kafka.AllCodecs(),
			Producer: kafka.Transactional, Aborts: 0.3, LeaveOpen: true,
		})
		node.Stop()
		node.CheckLog()

		node = node.Clone()
		node.Start()
		node.Kill()
		node.CheckLog()
		node.Start()
		if diff := kafka.Diff(sent, node.Consume(kafka.Uncommitted)); diff != "" {
			t.Error(diff)
		}
		if committed := node.Consume(kafka.Committed); len(committed) == 0 || len(committed) >= len(sent) {
			t.Errorf("%d of %d records are committed; want some but not all", len(committed), len(sent))
		}
		node.CheckWritable()
		node.Stop()
		node.CheckLog()
	})
}

func TestHarnessStartsAKilledCluster(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "cluster-4.4")
	cluster := kafka.OpenCluster(t, kafka.V4, filepath.Join(dir, "node1"), filepath.Join(dir, "node2"),
		filepath.Join(dir, "node3"))
	cluster.Start()
	if got := len(cluster.Consume(kafka.Uncommitted, "acks-all")); got != 30000 {
		t.Errorf("the cluster serves %d records, want 30000", got)
	}
}
