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

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// The usual accident: the lost controller is formatted again, the broker's copy is
// emptied to make it start, and every partition goes stray before a clean stop.
func TestRecoverAfterAFreshFormat(t *testing.T) {
	t.Parallel()
	c := kafka.FormatSplit(t, kafka.V4, kafka.Static, 1, 1, []string{recoverySession}, "log.retention.hours=1")
	c.Start()
	broker, controller := c.Nodes[0], c.Controllers[0]
	c.CreateTopic("old", 1, "retention.ms=-1", kafka.V4.SegmentBytes(4096))
	c.CreateTopic("recent", 1)
	c.Produce(
		kafka.Workload{Topic: "old", Batches: 30, From: time.Now().Add(-48 * time.Hour), To: time.Now().Add(-24 * time.Hour)},
	)
	c.Produce(kafka.Workload{Topic: "recent", Batches: 30})
	var cut kadm.Offsets
	cut.AddOffset("recent", 0, 17, -1)
	_, err := c.Admin().DeleteRecords(c.Context(), cut)
	must(t, err)
	records := c.Consume(kafka.Committed)
	c.Stop()
	var described struct {
		ClusterID string `json:"cluster_id"`
	}
	broker.Kdir("metadata", "describe", "-o", "json").OK().JSON(&described)
	must(t, errors.Join(os.RemoveAll(controller.LogDir()), os.RemoveAll(broker.MetadataLog())))
	controller.Format("--cluster-id", described.ClusterID)
	c.Start()
	kafka.Eventually(t, "the strays", func() error {
		if len(straysOf(t, broker)) < 2 {
			return errors.New("not yet")
		}
		return nil
	})
	c.Stop()

	recoverOn(controller, fromNodes(broker)...)
	c.Start(kafka.RunRetention)
	awaitInSync(t, broker)
	c.SetConfigs("recent", "retention.ms=3600000") // an index that reads as 1970 would now cost every record
	c.CreateTopic("canary", 1)
	c.Produce(kafka.Workload{Topic: "canary", Batches: 1, To: time.Now().Add(-24 * time.Hour)})
	kafka.Eventually(t, "retention to run", func() error {
		if c.Offsets("canary")[0].Start == 0 {
			return errors.New("it has not")
		}
		return nil
	})
	checkRecords(t, &c.Clients, records, "old", "recent")
	checkNoStrays(t, broker)
}

// The broker never stops. The seed is an old backup of the controller, which takes its old id and address.
func TestRecoverUnderARunningBroker(t *testing.T) {
	t.Parallel()
	c := kafka.FormatSplit(t, kafka.V4, kafka.Dynamic, 1, 1, []string{kafka.LongSession},
		"share.coordinator.state.topic.num.partitions=1", "share.coordinator.state.topic.replication.factor=1",
		"share.coordinator.state.topic.min.isr=1")
	c.Start()
	broker, controller := c.Nodes[0], c.Controllers[0]
	c.CreateTopic("jobs", 1)
	kafka.V4.Tool(t, "configs", "--bootstrap-server", c.Addr, "--alter", "--group", "workers",
		"--add-config", "share.auto.offset.reset=earliest").OK()
	sent := c.Produce(kafka.Workload{Topic: "jobs", Batches: 3})
	share := func(want int) (offsets []int64) {
		worker := c.Client(kgo.ShareGroup("workers"), kgo.ConsumeTopics("jobs"))
		defer worker.Close()
		for ctx := c.Context(); len(offsets) < want; {
			fetches := worker.PollFetches(ctx)
			must(t, ctx.Err())
			fetches.EachRecord(func(r *kgo.Record) {
				offsets = append(offsets, r.Offset)
				r.Ack(kgo.AckAccept)
			})
		}
		must(t, worker.FlushAcks(c.Context()))
		return offsets
	}
	share(len(sent))
	backup := fromBackups(t, controller)
	c.Produce(kafka.Workload{Topic: "jobs", Seed: 1, Batches: 3, Producer: kafka.Idempotent}) // the backup knows no producer id
	c.SetConfigs("jobs", "flush.ms=1000")
	records := c.Consume(kafka.Committed, "jobs")
	controller.Kill()
	must(t, os.RemoveAll(controller.LogDir()))

	recoverOn(controller, backup...)
	c.Start()
	c.CreateTopic("after", 1)
	checkRecords(t, &c.Clients, records, "jobs")
	c.CheckWritable("after")
	broker.Restart()
	if got := share(len(records) - len(sent)); slices.Min(got) != int64(len(sent)) {
		t.Errorf("the share group got %v, having accepted all below %d", got, len(sent))
	}
	if added := c.Produce(
		kafka.Workload{Topic: "jobs", Seed: 2, Batches: 3, Producer: kafka.Idempotent},
	); added[0].Offset != int64(len(records)) {
		t.Errorf("a new producer was acknowledged at offset %d, below %d", added[0].Offset, len(records))
	}
	liveWant(t, kafka.V4.Tool(t, "configs", "--bootstrap-server", c.Addr, "--describe", "--group", "workers").OK().Stdout,
		"share.auto.offset.reset=earliest")
	checkNoStrays(t, broker)
}

// Two of three combined nodes are gone with their disks.
func TestRecoverWithLostBrokers(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "cluster-4.4/node2")
	node := kafka.Open(t, kafka.V4, dir, recoverySession)
	voters := node.Property("controller.quorum.voters")
	node.Set(
		"controller.quorum.voters=" + slices.DeleteFunc(strings.Split(voters, ","), func(voter string) bool { return voter[0] != '2' })[0],
	)
	recoverOn(node, "--lost-broker", "1", "--lost-broker", "3")
	node.Start()
	if len(node.Consume(kafka.Uncommitted, "acks-all")) == 0 { // it has min.insync.replicas=2
		t.Error("acks-all serves no record")
	}
	node.CheckWritable("acks-one", "single-copy", "unclean")
	checkNoStrays(t, node)
}

// ZooKeeper is lost. One partition has no topic id, as before Kafka 2.8, and one replica is behind.
func TestRecoverBrokersFromZooKeeper(t *testing.T) {
	t.Parallel()
	c := kafka.StartWithZooKeeper(t, "offsets.topic.replication.factor=2") // the commits are read with one broker stopped
	c.AddZooKeeperBroker()
	c.CreateReplicatedTopic("orders", 2, 2)
	c.CreateReplicatedTopic("ancient", 1, 2)
	c.Produce(kafka.Workload{Topic: "ancient", Batches: 5})
	commitGroupOffsets(t, &c.Clients, "readers", "ancient", 3)
	c.Nodes[1].Stop()
	c.Produce(kafka.Workload{Topic: "orders", Batches: 10, Producer: kafka.Idempotent})
	records, commits := c.Consume(kafka.Committed), fetchGroupOffsets(t, &c.Clients, "readers")
	c.Stop()
	for _, n := range c.Nodes {
		must(t, os.Remove(filepath.Join(n.LogDir(), "ancient-0", "partition.metadata")))
	}
	backups := fromBackups(t, c.Nodes...)
	for _, n := range c.Nodes {
		n.Version = kafka.V4
		n.LeaveZooKeeper()
	}
	controller := c.NewController(100, recoverySession)
	c.UseControllers(kafka.Static, controller)
	recoverOn(controller, backups...)
	for _, n := range c.Nodes {
		recoverOn(n, fromBackups(t, controller)...)
	}
	c.Start()
	awaitInSync(t, c.Nodes...)
	checkRecords(t, &c.Clients, records)
	if diff := cmp.Diff(commits, fetchGroupOffsets(t, &c.Clients, "readers")); diff != "" {
		t.Errorf("commits:\n%s", diff)
	}
	c.CheckWritable()
	checkNoStrays(t, c.Nodes...)
}

func TestRecoverTieredFromPartitions(t *testing.T) {
	t.Parallel()
	node := kafka.FormatTiered(t, recoverySession)
	node.Start(kafka.RunRetention)
	node.CreateTopic("tiered", 1, "remote.storage.enable=true", "local.retention.bytes=1", "file.delete.delay.ms=0",
		kafka.V4.SegmentBytes(4096))
	records := node.Produce(kafka.Workload{Topic: "tiered", Batches: 30})
	kafka.Eventually(t, "an upload", func() error {
		if _, err := os.Stat(filepath.Join(node.LogDir(), "tiered-0", "00000000000000000000.log")); err == nil {
			return errors.New("the first segment is still local")
		}
		return nil
	})
	node.Stop()
	must(t, os.RemoveAll(node.MetadataLog()))
	recoverOn(node)
	node.Start(kafka.RunRetention)
	checkRecords(t, &node.Clients, records, "tiered")
}

// One partition in the middle and the last one have no copy left.
func TestRecoverThousandsOfPartitions(t *testing.T) {
	t.Parallel()
	const count = 2000
	dir := storetest.Build(
		t,
		storetest.Node{Topics: []storetest.Topic{{Name: "wide", Partitions: count, Fill: func(log *storetest.Log) {
			log.Add(storetest.Record(record.TimestampOf(time.Now()), "key", "value"))
		}}}},
	)
	node := kafka.Open(t, kafka.V4, dir, kafka.LongSession, "log.index.size.max.bytes=4096")
	for _, lost := range []string{"__cluster_metadata-0", "wide-7", fmt.Sprint("wide-", count-1)} {
		must(t, os.RemoveAll(filepath.Join(node.LogDir(), lost)))
	}
	recoverOn(node, "--partitions", fmt.Sprint("wide=", count))
	node.Start()
	offsets := node.Offsets("wide")
	for p := range count {
		want := kafka.Range{End: 1}
		if p == 7 || p == count-1 {
			want.End = 0
		}
		if len(offsets) != count || offsets[p] != want {
			t.Fatalf("of %d partitions, number %d serves %v", len(offsets), p, offsets[min(p, len(offsets)-1)])
		}
	}
	checkNoStrays(t, node)
}
