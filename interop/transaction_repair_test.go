//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// placedBatch is a batch's header and the name of its file.
type placedBatch struct {
	record.Batch
	file string
}

func batchesIn(t *testing.T, dir string) (batches []placedBatch) {
	partition, err := store.OpenPartition(dir, store.Options{})
	must(t, err)
	log, err := partition.Log()
	must(t, err)
	for batch, err := range log.Batches(0, store.Checked) {
		must(t, err)
		batches = append(batches, placedBatch{*batch.Batch, batch.Segment.Log.Name()})
	}
	return batches
}

func (b placedBatch) edit(t *testing.T, dir string, change func(batch []byte)) {
	path := filepath.Join(dir, b.file)
	data, err := os.ReadFile(path)
	must(t, err)
	change(data[b.Position:b.End()])
	must(t, os.WriteFile(path, data, 0o644))
}

func wipe(batch []byte) { clear(batch) }

// copyPartition leaves the target its own topic id.
func copyPartition(t *testing.T, from, to string) {
	files, err := os.ReadDir(from)
	must(t, err)
	for _, f := range files {
		if f.Name() != "partition.metadata" {
			data, err := os.ReadFile(filepath.Join(from, f.Name()))
			must(t, err)
			must(t, os.WriteFile(filepath.Join(to, f.Name()), data, 0o644))
		}
	}
}

// Each partition is a copy of ledger with one marker damaged. The second start makes the broker
// index the transactions anew, so that the rebuilt markers are checked and not only kdir's indexes.
func TestRepairKeepsEveryTransactionsOutcome(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4")
	node := kafka.Open(t, kafka.V4, dir, "log.cleaner.backoff.ms=3600000")
	source := filepath.Join(node.LogDir(), "ledger-0")
	markers := slices.DeleteFunc(batchesIn(t, source), func(b placedBatch) bool { return !b.Control })
	committed := slices.DeleteFunc(storetest.ExpectedCommitted(t, dir), func(r kafka.Record) bool { return r.Topic != "ledger" })
	if len(markers) < 40 || len(committed) == 0 {
		t.Fatalf("ledger has %d markers and %d committed records", len(markers), len(committed))
	}

	var want []kafka.Record
	topics, repairArgs := []string{"flipped", "wiped"}, []string{"segments", "repair", "--yes"}
	for _, topic := range topics {
		node.Kdir("topics", "create", "--topic", topic, "--partitions", fmt.Sprint(len(markers)),
			"--config", "retention.ms=-1").OK()
		for i, marker := range markers {
			name := fmt.Sprintf("%s-%d", topic, i)
			copied := filepath.Join(node.LogDir(), name)
			copyPartition(t, source, copied)
			if topic == "flipped" {
				// The offset, length, magic, CRC, attributes, producer id, epoch and type, in turn.
				marker.edit(t, copied, func(b []byte) { b[[]int{7, 11, 16, 19, 22, 50, 52, 69, 30}[i%9]] ^= 1 })
			} else {
				marker.edit(t, copied, wipe)
			}
			for _, r := range committed {
				r.Topic, r.Partition = topic, int32(i)
				want = append(want, r)
			}
		}
	}
	// The group exactly-once committed offset 40 in one transaction, and 77 in one that was aborted.
	commits := filepath.Join(node.LogDir(), "__consumer_offsets-2")
	for _, b := range batchesIn(t, commits) {
		if b.Control {
			b.edit(t, commits, wipe)
		}
	}
	// One segment of ledger has no abort, and so no index that could show a wiped marker's outcome.
	refusal := node.Kdir(repairArgs...).Exits(1)
	for i, marker := range markers {
		_, err := os.Stat(filepath.Join(source, strings.TrimSuffix(marker.file, ".log")+".txnindex"))
		if asked := strings.Contains(refusal.Stdout+refusal.Stderr,
			fmt.Sprintf("--outcome wiped-%d:", i)); asked != (err != nil) {
			t.Errorf("the marker at offset %d: asked for its outcome: %v; its index: %v", marker.BaseOffset, asked, err)
		}
	}
	node.Kdir(append(repairArgs, "--outcome", "commit")...).OK()
	node.Kdir("segments", "verify", "--deep").OK()

	node.Start()
	requireServed(t, want, node.Consume(kafka.Committed, topics...))
	if got := fetchGroupOffsets(t, &node.Clients, "exactly-once")["exactly-once orders-1"]; got != 40 {
		t.Errorf("the group is at offset %d, want 40", got)
	}
	node.Stop()
	node.CheckLog()

	for _, pattern := range []string{"*index", "*.snapshot"} {
		for _, topic := range topics {
			files, err := filepath.Glob(filepath.Join(node.LogDir(), topic+"-*", pattern))
			must(t, err)
			for _, file := range files {
				must(t, os.Remove(file))
			}
		}
	}
	node.Start()
	requireServed(t, want, node.Consume(kafka.Committed, topics...))
}
