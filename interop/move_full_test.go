//go:build interop && full

package interop

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/logdirs"
	"kdir/pkg/jobs/startup"
	"kdir/store"
	"kdir/store/storetest"
)

func TestMoveOffAFullDiskToANewOne(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		d := damaged{kafka.Start(t, v), t}
		d.CreateTopic("big", 1, v.SegmentBytes(64<<10))
		d.Produce(kafka.Workload{Topic: "big", Batches: 300, ValueBytes: 2000})
		deleteRecordsBefore(t, &d.Clients, "big", 7)
		want := d.Consume(kafka.Uncommitted, "big")
		d.Stop()

		d.Set("log.dirs=data,new")
		d.Format("--cluster-id", d.value("data/meta.properties", "cluster.id"), "--ignore-formatted")
		if volume, err := kafka.SmallVolume(t, 32<<20); err == nil {
			d.moveTo("data", volume)
			kafka.FillVolume(t, volume)
		} else {
			t.Logf("the disk is not full, since: %v", err)
		}
		d.Kdir("log-dirs", "move", "--topic", "big", "--partition", "0", "--to", d.path("new")).OK()
		d.Adopt()
		d.Start()
		if diff := kafka.Diff(want, d.Consume(kafka.Uncommitted, "big")); diff != "" {
			t.Error(diff)
		}
		d.CheckWritable("big")
		d.Stop()
		d.CheckLog()
	})
}

func TestBrokerStartsOnAnInterruptedRecovery(t *testing.T) {
	t.Parallel()
	recoverAll := func(w *store.Writer) error {
		guard := removal.New(context.Background(), view.New(view.Source{Nodes: store.Cluster{w.Node}}), removal.Options{})
		plan, err := startup.NewPlan(context.Background(), w.Node, guard, startup.RepairOptions{Recover: true})
		if err == nil {
			_, err = plan.Apply(context.Background(), change.Env{Writer: w})
		}
		return err
	}
	interrupted(
		t,
		storetest.Fixture(t, killedFixture),
		2,
		recoverAll,
		func(*store.Node) bool { return true },
		func(t *testing.T, node *kafka.Node) {
			servesFixture(t, node)
			node.CheckWritable("orders", "ledger")
			node.Stop()
			node.CheckLog()
		},
	)
}

func deleteRecordsBefore(t *testing.T, clients *kafka.Clients, topic string, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	deleted, err := clients.Admin().DeleteRecords(clients.Context(), offsets)
	must(t, err)
	must(t, deleted.Error())
}

func TestMoveOnANodeOfACluster(t *testing.T) {
	t.Parallel()
	cluster := kafka.StartDedicated(t, kafka.V4, 2, "log.dirs=a,b")
	cluster.CreateReplicatedTopic("events", 1, 2)
	cluster.Produce(kafka.Workload{Topic: "events", Producer: kafka.Idempotent})
	node := cluster.Nodes[1]
	target := map[string]string{"a": "b", "b": "a"}[dirOf(t, &cluster.Clients, 2, "events")]
	node.Stop()
	node.Kdir("log-dirs", "move", "--topic", "events", "--partition", "0", "--to", filepath.Join(node.Dir, target)).OK()
	node.Kdir("log-dirs", "check").OK()
	moved := filepath.Join(node.Dir, target, "events-0", "00000000000000000000.log")
	before, err := os.Stat(moved)
	must(t, err)

	cluster.Produce(kafka.Workload{Topic: "events", Seed: 2})
	want := cluster.Consume(kafka.Uncommitted, "events")
	node.Start()
	kafka.Eventually(t, "the node to rejoin the ISR", func() error {
		topics, err := cluster.Admin().ListTopics(cluster.Context(), "events")
		if isr := topics["events"].Partitions[0].ISR; err == nil && len(isr) < 2 {
			err = fmt.Errorf("the ISR is %v", isr)
		}
		return err
	})
	if after, err := os.Stat(moved); err != nil || !os.SameFile(before, after) || after.Size() <= before.Size() {
		t.Errorf("the broker did not go on with the moved segment: %v", err)
	}
	// As the only broker left, it serves what was moved and what it fetched since.
	node.CheckLog()
	cluster.Nodes[0].Stop()
	if diff := kafka.Diff(want, node.Consume(kafka.Uncommitted, "events")); diff != "" {
		t.Error(diff)
	}
	if dir := dirOf(t, &node.Clients, 2, "events"); dir != target {
		t.Errorf("events-0 is served from %q, want %q", dir, target)
	}
	cluster.Kill()
}

func TestBrokerStartsOnAnInterruptedMove(t *testing.T) {
	t.Parallel()
	trimmed := store.TopicPartition{Topic: "trimmed"}
	moveTrimmed := func(w *store.Writer) error {
		plan, err := logdirs.PlanMove(w.Node, filter.Filter{Topics: []string{trimmed.Topic}}, w.Dirs[0].Path)
		if err == nil {
			_, err = plan.Apply(context.Background(), change.Env{Writer: w, Now: time.Now()})
		}
		return err
	}
	hasFuture := func(n *store.Node) bool {
		return slices.ContainsFunc(n.Dirs[0].Leftovers, func(p *store.Partition) bool { return p.Role == store.Future })
	}
	stages := []struct {
		name   string
		states int
		is     func(*store.Node) bool
	}{
		{"only the future copy", 1, func(n *store.Node) bool { return hasFuture(n) && n.Partition(trimmed) == nil }},
		{"copying", 2, func(n *store.Node) bool { return len(n.Dirs[0].Leftovers) > 0 && !hasFuture(n) }},
		{"source and future copy", 4, func(n *store.Node) bool { return hasFuture(n) && n.Partition(trimmed) != nil }},
		{"tidying", 2, func(n *store.Node) bool { return n.Partition(trimmed) != nil && n.Partition(trimmed).Dir == n.Dirs[0] }},
	}
	if !kafka.Full {
		stages = stages[:1]
	}
	for _, stage := range stages {
		t.Run(stage.name, func(t *testing.T) {
			interrupted(
				t,
				storetest.Fixture(t, killedFixture),
				stage.states,
				moveTrimmed,
				stage.is,
				func(t *testing.T, node *kafka.Node) {
					servesFixture(t, node)
					node.CheckWritable("trimmed")
					node.Kill()
				},
			)
		})
	}
}
