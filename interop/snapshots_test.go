//go:build interop

package interop

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

type snapshotReport struct {
	Snapshot string
	NewBytes int64 `json:"new_bytes"`
	Unproved []struct {
		Partitions []string
	} `json:"unproved_transactions"`
	Topics []struct {
		Name    string
		Commits int
	}
}

func takeSnapshot(t *testing.T, to string, args ...string) (report snapshotReport) {
	t.Helper()
	kafka.Kdir(t, append([]string{"topics", "backup", "--to", to, "-o", "json"}, args...)...).OK().JSON(&report)
	return report
}

// committedIn restores a snapshot into a new node, and returns its directory and what a read_committed consumer gets there.
func committedIn(t *testing.T, from, snapshot string) (dir string, records []kafka.Record) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "restored")
	kafka.Kdir(t, "topics", "restore", "--from", from, "--snapshot", snapshot, "--log-dir", dir, "--yes").OK()
	read := kafka.Kdir(t, "records", "read", "--log-dir", dir, "--isolation-level", "read_committed", "-o", "json",
		"--encoding", "base64").OK()
	return dir, storetest.JSONLines[kafka.Record](t, []byte(read.Stdout))
}

// transferUntilStopped has two producers run one transaction after another. Each writes its name to both partitions of two topics.
func transferUntilStopped(t *testing.T, c *kafka.Clients) (stop func()) {
	stopped, cancel := context.WithCancel(t.Context())
	var producers, started sync.WaitGroup
	for p := range 2 {
		client := c.Client(kgo.TransactionalID(fmt.Sprint("teller-", p)), kgo.ProducerLinger(0))
		started.Add(1)
		producers.Go(func() {
			begun := sync.OnceFunc(started.Done)
			defer begun()
			for n := 0; stopped.Err() == nil; n++ {
				var records []*kgo.Record
				for i, topic := range []string{"debits", "debits", "credits", "credits"} {
					records = append(records,
						&kgo.Record{Topic: topic, Partition: int32(i % 2), Value: fmt.Appendf(nil, "%d-%d", p, n)})
				}
				err := client.BeginTransaction()
				if err == nil {
					err = client.ProduceSync(t.Context(), records...).FirstErr()
				}
				if err == nil {
					err = client.EndTransaction(t.Context(), kgo.TransactionEndTry(n%5 != 4))
				}
				if begun(); err != nil {
					t.Errorf("transaction %d of producer %d: %v", n, p, err)
					return
				}
			}
		})
	}
	started.Wait()
	stop = sync.OnceFunc(func() { cancel(); producers.Wait() })
	t.Cleanup(stop)
	return stop
}

func TestSnapshotsOfARunningBrokerHoldWholeTransactions(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node, to := kafka.Start(t, v), filepath.Join(t.TempDir(), "backup")
		node.CreateTopic("debits", 2, "max.message.bytes=2000000")
		node.CreateTopic("credits", 2)
		stop := transferUntilStopped(t, &node.Clients)
		cluster, files := []string{"--bootstrap-server", node.Addr}, []string{"--server-properties", node.Properties}
		var snapshots []string
		for range 3 {
			for _, source := range [][]string{cluster, files, append(files, cluster...)} {
				report := takeSnapshot(t, to, source...)
				if snapshots = append(snapshots, report.Snapshot); len(report.Unproved) > 0 {
					t.Errorf("with %s, it could not prove %v", source, report.Unproved)
				}
			}
		}
		stop()
		for _, snapshot := range snapshots {
			_, records := committedIn(t, to, snapshot)
			parts := map[string]int{}
			for _, r := range records {
				parts[string(r.Value)]++
			}
			for name, count := range parts {
				if count != 4 {
					t.Errorf("snapshot %s has %d of the 4 records of transaction %s", snapshot, count, name)
				}
			}
			if len(parts) == 0 {
				t.Errorf("snapshot %s has no transaction", snapshot)
			}
		}

		offsets := kadm.Offsets{}
		offsets.AddOffset("debits", 1, 2, -1)
		storetest.Must(t, node.Admin().CommitAllOffsets(node.Context(), "audit", offsets))
		kafka.Eventually(t, "the last markers", func() error { return noOpenTransaction(t, node) })
		want := node.Consume(kafka.Committed)
		takeSnapshot(t, to, cluster...)
		last := takeSnapshot(t, to, cluster...)
		if last.NewBytes != 0 || last.Topics[1].Commits != 1 {
			t.Errorf("with nothing new, the report is %+v", last)
		}
		kafka.Kdir(t, "backups", "prune", "--from", to, "--keep-last", "1", "--yes").OK()
		kafka.Kdir(t, "backups", "verify", "--from", to).OK()
		node.Stop()

		dir, _ := committedIn(t, to, last.Snapshot)
		restored := kafka.Open(t, v, dir)
		restored.Start()
		if diff := kafka.Diff(want, restored.Consume(kafka.Committed)); diff != "" {
			t.Error(diff)
		}
		if got := restored.Configs("debits")["max.message.bytes"]; got != "2000000" {
			t.Errorf("max.message.bytes is %s", got)
		}
	})
}
