//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
)

func localBytes(t *testing.T, node *kafka.Node, topics ...string) (bytes int64) {
	for _, file := range segmentFiles(t, node, topics...) {
		if info, err := os.Stat(filepath.Join(node.LogDir(), file)); !errors.Is(err, os.ErrNotExist) { // retention may be running
			must(t, err)
			bytes += info.Size()
		}
	}
	return bytes
}

func removeSegment(t *testing.T, node *kafka.Node, logFile string) {
	for _, suffix := range []string{".log", ".index", ".timeindex"} {
		must(t, os.Remove(filepath.Join(node.LogDir(), strings.TrimSuffix(logFile, ".log")+suffix)))
	}
}

// The cluster goes on while one broker is stopped, so what that broker's disk says is out of date.
func TestAStoppedReplicaBesideItsCluster(t *testing.T) {
	t.Parallel()
	remote, saved := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	c := kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 3, kafka.TieredProperties(t), "rsm.config.dir="+remote,
		"rlmm.config.remote.log.metadata.topic.replication.factor=3",
		"rlmm.config.remote.log.metadata.topic.num.partitions=1", "offsets.topic.replication.factor=3")
	c.Start()
	awaitAllBrokers(t, c)
	leader, node := c.Nodes[0], c.Nodes[2]
	small := kafka.V4.SegmentBytes(4096)
	for _, topic := range []string{"tiered", "emptied"} {
		c.CreateReplicatedTopic(topic, 1, 3, "remote.storage.enable=true", "local.retention.bytes=12000", small)
	}
	c.CreateReplicatedTopic("plain", 1, 3, small)
	c.CreateReplicatedTopic("spread", 3, 1)
	want := map[string][]kafka.Record{}
	produce := func(topic string, batches int) {
		want[topic] = append(
			want[topic],
			c.Produce(kafka.Workload{Topic: topic, Batches: batches, Seed: uint64(batches), Producer: kafka.Idempotent})...)
	}
	for _, topic := range []string{"tiered", "emptied", "plain", "spread"} {
		produce(topic, 200)
	}
	commit := func(offset string) {
		kafka.Eventually(t, "a commit", func() error {
			if r := kafka.Kdir(t, "groups", "reset-offsets", "--bootstrap-server", c.Addr, "--group", "g", "--topic", "plain",
				"--to-offset", offset, "--yes"); r.Code != 0 {
				return errors.New(r.Stderr)
			}
			return nil
		})
	}
	commit("10")
	awaitAllUploaded(t, node, remote, "tiered", "emptied")
	kafka.Kdir(t, "assert", "--bootstrap-server", c.Addr, fmt.Sprint("remote_size == ", remoteBytes(t, remote))).OK()

	node.Stop()
	for _, other := range c.Nodes[:2] {
		other.Restart(kafka.RunRetention)
	}
	kafka.Eventually(t, "local retention", func() error {
		if held := max(localBytes(t, leader, "tiered", "emptied"),
			localBytes(t, c.Nodes[1], "tiered", "emptied")); held > 2*(12000+4096) {
			return fmt.Errorf("%d bytes are local", held)
		}
		return nil
	})
	live := []string{"--bootstrap-server", leader.Addr}
	withCluster := func(args ...string) kafka.Result { return node.Kdir(append(args, live...)...) }

	// Nothing goes on the word of its own upload state or commits.
	liveWant(t, node.Kdir("retention", "run", "--topic", "tiered").Exits(1).Stderr, "only as of this node's stop")
	liveWant(
		t,
		node.Kdir("retention", "run", "--topic", "plain", "--config", "retention.ms=1", "--keep-unread", "--yes").Exits(1).Stderr,
		"groups may have begun or gone back",
	)
	liveWant(t, node.Kdir("records", "read", "--topic", "spread").OK().Stderr, "Not on this node, and so left out: spread-")

	// Its backup leaves newer commits and configs alone.
	commit("90")
	c.SetConfigs("plain", "max.message.bytes=999999")
	throughCluster := append([]string{"topics", "backup", "--topic", "plain", "--topic", "spread", "--to", saved}, live...)
	liveWant(t, kafka.Kdir(t, throughCluster...).Exits(1).Stderr, "it has no leader") // only this node has that partition
	liveWant(t, node.Kdir("topics", "backup", "--topic", "plain", "--topic", "spread", "--to", saved).OK().Stdout,
		"This broker is stopped", "Not brought up to date by this run: spread-")
	if plain := newestSnapshot(t, saved).Topic("plain"); plain.Commits[0].Offset != 90 ||
		plain.Configs["max.message.bytes"] != "999999" {
		t.Errorf("the snapshot has %v and %v", plain.Commits, plain.Configs)
	}
	fresh := filepath.Join(t.TempDir(), "fresh")
	withCluster("topics", "backup", "--topic", "plain", "--to", fresh).OK()
	liveWant(t, newestSnapshot(t, fresh).Topic("plain").Configs["max.message.bytes"], "999999")

	// The leader's size is that of its local part.
	before := localBytes(t, leader, "tiered")
	produce("tiered", 3)
	var check struct {
		Bytes int64 `json:"catch_up_bytes"`
	}
	withCluster("log-dirs", "check", "-o", "json").JSON(&check)
	if grown := localBytes(t, leader, "tiered") - before; check.Bytes < grown*9/10 {
		t.Errorf("kdir counts %d bytes to fetch, and the leader has got %d", check.Bytes, grown)
	}

	// A deleted segment comes back, and of a tiered log only the local part.
	removeSegment(t, node, segmentFiles(t, node, "plain")[1])
	for _, file := range segmentFiles(t, node, "emptied") {
		removeSegment(t, node, file)
	}
	withCluster("segments", "repair").OK()
	if got := localBytes(t, node, "emptied"); got > 12000+4096 || localBytes(t, node, "plain") != localBytes(t, leader, "plain") {
		t.Errorf("after the repair, emptied has %d bytes and plain %d", got, localBytes(t, node, "plain"))
	}

	// One partition of spread is offline when the reader starts.
	tail := follow(
		t,
		kafka.KdirCommand(
			t,
			append(
				[]string{"records", "read", "--topic", "spread", "--follow", "--tail", "1", "-o", "json", "--encoding", "base64"},
				live...)...),
	)
	awaitTail := func(partitions int) {
		kafka.Eventually(t, "the last records", func() error {
			if got := len(tail()); got != partitions {
				return fmt.Errorf("%d records", got)
			}
			return nil
		})
	}
	awaitTail(2)
	copies := remoteFiles(t, remote)
	node.Adopt()
	node.Start(kafka.RunRetention)
	awaitTail(3)

	kafka.Eventually(t, "the repaired broker to lead", func() error {
		var wanted kadm.AlterPartitionAssignmentsReq
		var set kadm.TopicsSet
		for _, topic := range []string{"plain", "emptied"} {
			wanted.Assign(topic, 0, []int32{3, 1, 2})
			set.Add(topic, 0)
		}
		_, moveErr := c.Admin().AlterPartitionAssignments(c.Context(), wanted)
		_, electErr := c.Admin().ElectLeaders(c.Context(), kadm.ElectPreferredReplica, set)
		topics, err := c.Admin().ListTopics(c.Context(), "plain", "emptied")
		if slices.ContainsFunc(topics.Sorted(), func(d kadm.TopicDetail) bool { return d.Partitions[0].Leader != 3 }) {
			err = errors.New("another broker leads")
		}
		return errors.Join(moveErr, electErr, err)
	})
	time.Sleep(2 * time.Second) // for the new leader's pass over remote storage
	checkServes(t, &node.Clients, want)
	checkStillRemote(t, remote, copies)
}
