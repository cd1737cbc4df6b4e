package cmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/store"
	"kdir/store/storetest"
)

func TestLiveAComparisonMayLeaveOutTheNewestRecords(t *testing.T) {
	c := newCleanerCluster(t, "table")
	c.write("table", "a b c")
	c.change(func() { c.setBack = 1 })
	c.kdir(exitDone, "replicas compare", "1 offset")
}

func TestLiveRecordsAboveASetBackWatermarkAreUnknown(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.OffsetNotAvailable, kerr.NotLeaderForPartition} {
		t.Run(refusal.Message, func(t *testing.T) {
			c := newCleanerCluster(t, "table")
			c.write("table", "a a | a")
			c.change(func() { c.setBack, c.refusal = 3, refusal })
			if said := c.kdir(exitFailed, "compact run", "nothing from offset 0 on"); strings.Contains(said, "no record") {
				t.Errorf("an unread replica counts as clean:\n%s", said)
			}
			c.kdir(exitFailed, "replicas compare", "not compared in full", "nothing from offset 0 on")
		})
	}
}

func TestANodesSetBackWatermarkIsNotTheEnd(t *testing.T) {
	c, data := newFakeCluster(t), filepath.Join(storetest.Fixture(t, "cluster-4.4/node2"), "data")
	checkpoint, node := filepath.Join(data, string(store.HighWatermarks)), " --topic acks-all --log-dir "+data
	read, backUp := "records read --isolation-level read_committed"+node, "topics backup"+node+" --to "
	c.kdirWith(nil, exitDone, read)
	said := c.kdirWith(nil, exitFailed, backUp+filepath.Join(t.TempDir(), "whole"), "Only an old copy")
	if strings.Contains(said, "acknowledged") {
		t.Errorf("a sound checkpoint is doubted:\n%s", said)
	}

	storetest.Must(t, os.WriteFile(checkpoint, []byte("0\n1\nacks-all 0 5\n"), 0o600)) // below the latest epoch
	c.kdirWith(nil, exitDone, read+" --to-offset 4")
	c.kdirWith(nil, exitFailed, read, "from offset 5 on is unknown")
	c.kdirWith(nil, exitFailed, backUp+filepath.Join(t.TempDir(), "short"), "acknowledged records of acks-all-0 from offset 5")

	storetest.Must(t, os.Remove(checkpoint))
	c.kdirWith(nil, exitFailed, read, "from offset 0 on is unknown")
	c.kdirWith(nil, exitFailed, backUp+filepath.Join(t.TempDir(), "empty"), "acknowledged records of acks-all-0 from offset 0")
}
