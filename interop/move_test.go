//go:build interop

package interop

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"kdir/interop/internal/kafka"
	"kdir/store"
	"kdir/store/storetest"
)

// servesFixture starts a node and requires all that its fixture held, aborted transactions hidden.
func servesFixture(t *testing.T, node *kafka.Node) {
	t.Helper()
	node.Start()
	if diff := kafka.Diff(storetest.ExpectedRecords(t, node.Dir), node.Consume(kafka.Uncommitted)); diff != "" {
		t.Error(diff)
	}
	// Not all topics: the transaction that is open in payments may time out at any moment.
	committed := slices.DeleteFunc(storetest.ExpectedCommitted(t, node.Dir),
		func(r kafka.Record) bool { return r.Topic != "ledger" })
	if diff := kafka.Diff(committed, node.Consume(kafka.Committed, "ledger")); diff != "" {
		t.Error(diff)
	}
}

// dirOf asks a broker which of its log dirs holds partition 0 of a topic.
func dirOf(t *testing.T, clients *kafka.Clients, broker int32, topic string) (dir string) {
	t.Helper()
	dirs, err := clients.Admin().DescribeBrokerLogDirs(clients.Context(), broker, kadm.TopicsSet{topic: {0: {}}})
	must(t, err)
	dirs.EachPartition(func(p kadm.DescribedLogDirPartition) { dir += filepath.Base(p.Dir) })
	return dir
}

func TestMoveOnAKilledNodeThenRecover(t *testing.T) {
	t.Parallel()
	node := kafka.Open(t, kafka.V4, storetest.Fixture(t, killedFixture))
	node.Kdir("log-dirs", "move", "--topic", "trimmed", "--topic", "ledger", "--to", node.LogDir()).OK()
	node.Kdir("log-dirs", "repair", "--recover").OK()
	node.Kdir("segments", "verify").OK()
	servesFixture(t, node)
	if recovered := node.Recovered(); len(recovered) > 0 {
		t.Errorf("the broker still recovered %v", recovered)
	}
	if dir := dirOf(t, &node.Clients, 1, "trimmed"); dir != "disk1" {
		t.Errorf("trimmed-0 is served from %q", dir)
	}
	node.CheckWritable("trimmed", "ledger", "orders")
	node.Stop()
	node.CheckLog()
}

// interrupted sweeps a change, and hands evenly spread crash states that pass keep to a broker.
func interrupted(
	t *testing.T,
	dir string,
	states int,
	change func(*store.Writer) error,
	keep func(*store.Node) bool,
	then func(*testing.T, *kafka.Node),
) {
	options := func(disk *storetest.Disk) store.Options {
		return store.Options{ServerProperties: filepath.Join(dir, "server.properties"), FS: disk, KeepUnreadable: true}
	}
	crashes := storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			w, err := store.Lock(options(disk))
			if err != nil {
				return err
			}
			defer w.Close()
			return change(w)
		},
		Survived: func(*testing.T, *storetest.Disk) {}, // the broker checks it
	}.Over(t, storetest.LoadDisk(t, dir))
	crashes = slices.DeleteFunc(crashes, func(crash storetest.Crash) bool {
		node, err := store.Open(options(crash.Disk))
		must(t, err)
		return !keep(node)
	})
	if len(crashes) == 0 {
		t.Fatal("no crash left the state in question")
	}
	states = min(states, len(crashes))
	for i := range states {
		crash := crashes[(2*i+1)*len(crashes)/(2*states)]
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			t.Log(crash.When)
			then(t, kafka.Open(t, kafka.V4, crash.Export(t)))
		})
	}
}
