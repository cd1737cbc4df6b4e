//go:build interop && full

package interop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func remoteBytes(t *testing.T, remote string) (bytes int64) {
	for _, file := range remoteFiles(t, remote) {
		bytes += storetest.OK(os.Stat(filepath.Join(remote, file))).Size()
	}
	return bytes
}

func TestTieredRetentionWithTheUploadStateElsewhere(t *testing.T) {
	t.Parallel()
	remote := t.TempDir()
	c := kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 3, kafka.TieredProperties(t), "rsm.config.dir="+remote,
		"rlmm.config.remote.log.metadata.topic.replication.factor=2", "rlmm.config.remote.log.metadata.topic.num.partitions=6")
	c.Start()
	awaitAllBrokers(t, c)
	const partitions = 10
	c.CreateReplicatedTopic("events", partitions, 3, "remote.storage.enable=true", "local.retention.bytes=1",
		kafka.V4.SegmentBytes(4096))
	want := map[string][]kafka.Record{
		"events": c.Produce(kafka.Workload{Topic: "events", Batches: 300, Producer: kafka.Transactional, Aborts: 0.2}),
	}
	node := c.Nodes[0]
	awaitAllUploaded(t, node, remote, "events")

	var described struct {
		Topics []struct {
			Partitions []struct {
				Tier struct {
					RemoteBytes int64 `json:"remote_bytes"`
				}
			}
		}
	}
	kafka.Kdir(t, "topics", "describe", "--topic", "events", "-o", "json", "--bootstrap-server", c.Addr).OK().JSON(&described)
	var told int64
	for _, p := range described.Topics[0].Partitions {
		told += p.Tier.RemoteBytes
	}
	copies := remoteFiles(t, remote)
	if stored := remoteBytes(t, remote); told != stored {
		t.Errorf("kdir counts %d remote bytes, and the storage has %d", told, stored)
	}

	// Of the broker's replicas, some have their upload state only on the other two.
	node.Stop()
	alone := node.Kdir("retention", "run", "--topic", "events", "--yes")
	if left := len(segmentFiles(t, node, "events")); left > partitions {
		liveWant(t, alone.Exits(1).Stderr, "pass --bootstrap-server")
	} else {
		t.Log("by chance, all upload state was on this broker")
	}
	node.Kdir("retention", "run", "--topic", "events", "--bootstrap-server", c.Nodes[1].Addr).OK()
	if left := segmentFiles(t, node, "events"); len(left) != partitions {
		t.Errorf("more than the active segments are left: %v", left)
	}

	node.Start(kafka.RunRetention)
	kafka.Eventually(t, "the broker to lead again", func() error {
		_, err := c.Admin().ElectLeaders(c.Context(), kadm.ElectPreferredReplica, nil)
		topics, listErr := c.Admin().ListTopics(c.Context(), "events")
		for _, p := range topics["events"].Partitions {
			if p.Leader != p.Replicas[0] {
				err = fmt.Errorf("broker %d leads partition %d", p.Leader, p.Partition)
			}
		}
		return errors.Join(err, listErr)
	})
	checkServes(t, &node.Clients, want)
	liveWant(t, kafka.Kdir(t, "replicas", "compare", "--topic", "events", "--bootstrap-server", c.Addr).OK().Stdout,
		"The part in remote storage is left out")
	node.Produce(kafka.Workload{Topic: "events", Batches: 100})
	awaitAllUploaded(t, node, remote, "events")
	checkStillRemote(t, remote, copies)
}
