//go:build interop && full

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
)

func TestLiveWithOneNodeDown(t *testing.T) {
	t.Parallel()
	cluster := kafka.StartCluster(t, kafka.V4, 3, kafka.LongSession)
	kdir := func(input string, args ...string) kafka.Result { return liveKdir(t, cluster.Addr, input, args...) }
	down, up := cluster.Nodes[0], cluster.Nodes[1]
	cluster.CreateReplicatedTopic("wide", 3, 3, "min.insync.replicas=2", kafka.V4.SegmentBytes(2048))
	cluster.CreateTopicOn("lone", [][]int32{{1}, {2}})
	kdir("", "topics", "create", "--topic", "strict", "--replication-factor", "3", "--config", "min.insync.replicas=3").OK()
	cluster.Produce(kafka.Workload{Topic: "wide", Batches: 90})
	kdir("", "groups", "reset-offsets", "--group", "readers", "--topic", "wide", "--to-earliest").OK()
	down.Stop()
	kafka.Eventually(t, "broker 1 to be fenced", func() error {
		if result := kdir("", "topics", "describe", "--topic", "wide"); result.Code != 0 ||
			!strings.Contains(result.Stderr, "broker 1 is down") {
			return fmt.Errorf("%s", result.Stderr)
		}
		return nil
	})

	// What needs no replica of that node works, though it is first in the list of servers.
	kdir("a\nb\nc\n", "records", "append", "--topic", "wide").OK()
	kdir("", "topics", "create", "--topic", "later", "--replication-factor", "3").OK()
	kdir("", "configs", "describe", "--entity-type", "brokers").OK()
	liveWant(t, kdir("", "groups", "list").OK().Stdout, "readers")
	liveWant(t, kdir("", "replicas", "audit").Exits(3).Stdout, "shrunken-isr", "offline")

	// The rest is done as far as it can be, and the failure names the part.
	result := kdir("", "topics", "describe", "--topic", "lone", "-o", "json").Exits(1)
	liveWant(t, result.Stderr, "the offsets of lone-0: it has no leader")
	liveWant(t, strings.Join(strings.Fields(result.Stdout), ""), `"leader":-1`, `"log_end_offset":null`, `"log_end_offset":0`)
	result = kdir("", "log-dirs", "describe", "--topic", "wide").Exits(1)
	liveWant(t, result.Stderr, "the log dirs of broker 1: it is down")
	liveWant(t, result.Stdout, up.LogDir())
	liveWant(t, kdir("", "configs", "alter", "--broker", "1", "--add-config", "log.cleaner.threads=2").Exits(1).Stderr,
		"broker 1: it is down")
	liveWant(t, kdir("a\nb\n", "records", "append", "--topic", "lone").Exits(1).Stderr, "lone-0: it has no leader",
		"Nothing was appended")
	kdir("a\n", "records", "append", "--topic", "lone", "--partition", "1").OK()
	result = kdir("", "records", "delete", "--topic", "lone", "--before-offset=-1", "--yes").Exits(1)
	liveWant(t, result.Stdout, "Deleted the records at 1 offset", "Skipped lone-0")
	liveWant(t, kdir("a\n", "records", "append", "--topic", "strict", "--timeout", "3s").Exits(1).Stderr, "--timeout")

	// The stopped node's own copy of the configs is stale, and the cluster's takes the place of --yes.
	kdir("", "configs", "alter", "--topic", "wide", "--add-config", "retention.bytes=4096", "--yes").OK()
	run := []string{"retention", "run", "--topic", "wide"}
	liveWant(t, down.Kdir(run...).OK().Stdout, "No segment is due")
	liveWant(t, down.Kdir(append(run, "--config", "retention.bytes=4096")...).Exits(1).Stderr, "larger cluster", "--yes")
	liveWant(t, down.Kdir(append(run, "--bootstrap-server", up.Addr, "--timeout", "2m")...).OK().Stdout, "limit 4.1 kB", "Freed")

	// Beside a running broker, every replica is trimmed.
	liveWant(t, up.Kdir(append(run, "--bootstrap-server", cluster.Addr, "--timeout", "2m")...).OK().Stdout,
		"Every replica is trimmed", "readers")
	down.Start()
	kafka.Eventually(t, "broker 1 to be in sync", func() error {
		topics, err := cluster.Admin().ListTopics(cluster.Context(), "wide")
		if err == nil &&
			slices.ContainsFunc(topics["wide"].Partitions.Sorted(), func(p kadm.PartitionDetail) bool { return len(p.ISR) < 3 }) {
			err = fmt.Errorf("%v", topics)
		}
		return err
	})
	for partition, offsets := range cluster.Offsets("wide") {
		if offsets.Start == 0 {
			t.Errorf("wide-%d still starts at 0", partition)
		}
	}
}
