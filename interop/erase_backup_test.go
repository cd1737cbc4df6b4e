//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/store/record"
	"kdir/store/storetest"
)

// dataFilesHold unpacks every batch in a backup's data files, whether or not a snapshot names it.
func dataFilesHold(t *testing.T, backup string, prefix []byte) (records int) {
	decoder := record.NewDecoder(record.Limits{})
	for _, path := range storetest.OK(filepath.Glob(filepath.Join(backup, "data", "*"))) {
		content := storetest.OK(os.ReadFile(path))
		for content = content[:len(content)-4]; len(content) > 0; {
			batch := storetest.OK(record.ParseBatch(content))
			for _, r := range storetest.OK(decoder.Records(&batch)) {
				if bytes.HasPrefix(r.Key, prefix) {
					records++
				}
			}
			content = content[batch.Size:]
		}
	}
	return records
}

func TestABrokerServesErasedSnapshots(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		const prefix = "key-1"
		node, to := kafka.Start(t, v), filepath.Join(t.TempDir(), "backup")
		node.CreateTopic("t", 2, v.SegmentBytes(16<<10))
		cluster, files := []string{"--bootstrap-server", node.Addr}, []string{"--server-properties", node.Properties}
		erasing := []string{"records", "erase", "--topic", "t", "--key-prefix", prefix, "--yes"}
		others := func(isolation kafka.Isolation) []kafka.Record {
			return slices.DeleteFunc(node.Consume(isolation, "t"),
				func(r kafka.Record) bool { return bytes.HasPrefix(r.Key, []byte(prefix)) })
		}
		want := map[string]map[kafka.Isolation][]kafka.Record{}
		backUp := func(source []string, says string) {
			t.Helper()
			var report struct {
				Snapshot string
				Notes    []string
			}
			kafka.Kdir(t, append([]string{"topics", "backup", "--to", to, "-o", "json"}, source...)...).OK().JSON(&report)
			if notes := strings.Join(report.Notes, " "); !strings.Contains(notes, says) ||
				says == "" && strings.Contains(notes, "erased") {
				t.Errorf("with %s the notes are %q, want %q", source, notes, says)
			}
			want[report.Snapshot] = map[kafka.Isolation][]kafka.Record{
				kafka.Committed: others(kafka.Committed), kafka.Uncommitted: others(kafka.Uncommitted),
			}
		}
		for i, kind := range []kafka.ProducerKind{kafka.Transactional, kafka.Idempotent} {
			node.Produce(kafka.Workload{
				Topic:      "t",
				Seed:       uint64(i),
				Batches:    50,
				ValueBytes: 300,
				Keys:       12,
				Codecs:     kafka.AllCodecs(),
				Producer:   kind,
				Aborts:     0.4,
			})
			if i == 1 {
				kafka.Kdir(
					t,
					append([]string{"records", "delete", "--topic", "t", "--before-offset", "7", "--yes"}, cluster...)...).OK()
			}
			kafka.Eventually(t, "the last markers", func() error { return noOpenTransaction(t, node) })
			backUp([][]string{files, cluster}[i], "")
		}
		if dataFilesHold(t, to, []byte(prefix)) == 0 {
			t.Fatal("the backup has none of the keys")
		}

		kafka.Kdir(t, append(erasing, "--from", to)...).OK()
		backUp(cluster, "The log still holds")
		backUp(append(files, cluster...), "The log still holds")
		kafka.Kdir(t, "backups", "verify", "--from", to).OK()
		if left := dataFilesHold(t, to, []byte(prefix)); left > 0 {
			t.Errorf("the data files still have %d of the records", left)
		}

		node.Stop()
		node.Kdir(erasing...).OK()
		node.Kdir("records", "erase", "--topic", "t", "--key", "key-2", "--yes").OK()
		for snapshot := range want {
			node.Kdir("topics", "restore", "--from", to, "--snapshot", snapshot, "--topic", "t", "--as", snapshot, "--yes").OK()
		}
		node.Start()
		for snapshot, byIsolation := range want {
			for isolation, records := range byIsolation {
				got := node.Consume(isolation, snapshot)
				for i := range got {
					got[i].Topic = "t"
				}
				if diff := kafka.Diff(records, got); diff != "" || len(got) == 0 {
					t.Errorf("snapshot %s, %v: %s", snapshot, isolation, diff)
				}
			}
		}
		backUp(slices.Concat(files, cluster, []string{"--topic", "t"}), "Earlier snapshots still hold")
		node.CheckLog()
	})
}

func noOpenTransaction(t *testing.T, node *kafka.Node) error {
	open := kafka.Kdir(t, "transactions", "list", "--bootstrap-server", node.Addr, "-o", "json").Stdout
	if strings.Contains(open, "producer_id") {
		return fmt.Errorf("still open: %s", open)
	}
	return nil
}
