//go:build interop && full

package interop

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/pkg/startup"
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
		plan, err := startup.NewPlan(context.Background(), w.Node, startup.RepairOptions{Recover: true})
		if err == nil {
			_, err = plan.Apply(context.Background(), w)
		}
		return err
	}
	interrupted(t, storetest.Fixture(t, killedFixture), 2, recoverAll, func(*store.Node) bool { return true }, func(t *testing.T, node *kafka.Node) {
		servesFixture(t, node)
		node.CheckWritable("orders", "ledger")
		node.Stop()
		node.CheckLog()
	})
}

func deleteRecordsBefore(t *testing.T, clients *kafka.Clients, topic string, offset int64) {
	t.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, offset, -1)
	deleted, err := clients.Admin().DeleteRecords(clients.Context(), offsets)
	must(t, err)
	must(t, deleted.Error())
}
