//go:build interop

package interop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// segmentsOf returns a partition's log files, oldest first.
func segmentsOf(t *testing.T, logDir, partition string) []string {
	files, err := filepath.Glob(filepath.Join(logDir, partition, "*.log"))
	must(t, err)
	return files
}

// spoilBatch flips one byte of a log file's batch n, and returns the batch's header.
// A negative position counts from the batch's end.
func spoilBatch(t *testing.T, file string, n, position int) record.Batch {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	at := 0
	for range n {
		at += 12 + int(binary.BigEndian.Uint32(data[at+8:]))
	}
	header, err := record.ParseHeader(data[at:])
	must(t, err)
	data[at+(position+int(header.Size))%int(header.Size)] ^= 0x10
	must(t, os.WriteFile(file, data, 0o644))
	return header
}

func withoutBatch(records []kafka.Record, topic string, partition int32, batch record.Batch) []kafka.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r kafka.Record) bool {
		return r.Topic == topic && r.Partition == partition && r.Offset >= int64(batch.BaseOffset) &&
			r.Offset <= int64(batch.LastOffset)
	})
}

func requireServed(t *testing.T, want, got []kafka.Record) {
	t.Helper()
	if diff := kafka.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

func TestRepairKeepsWhatTheBrokersRecoveryDrops(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4")
	node := kafka.Open(t, kafka.V4, dir)
	segments := func(partition string) []string { return segmentsOf(t, node.LogDir(), partition) }

	// The donor has only what is to be refilled.
	donor := filepath.Join(t.TempDir(), "ledger-0")
	must(t, os.CopyFS(donor, os.DirFS(filepath.Join(node.LogDir(), "ledger-0"))))
	spoilBatch(t, segments("ledger-0")[0], 1, -3)
	node.Kdir("segments", "repair", "--from-replica", donor).OK()

	lost := spoilBatch(t, segments("orders-0")[1], 1, -3)
	spoilBatch(t, segments("orders-1")[0], 1, 6)  // its offset
	spoilBatch(t, segments("orders-1")[1], 1, 10) // its length
	spoilBatch(t, segments("orders-1")[2], 1, 15) // its leader epoch
	for _, pattern := range []string{"ledger-0/*.txnindex", "payments-0/*.snapshot", "sized-0/*index", "sized-0/leader-epoch-checkpoint"} {
		files, _ := filepath.Glob(filepath.Join(node.LogDir(), pattern))
		for _, file := range files {
			must(t, os.Remove(file))
		}
	}
	unaided := node.Clone()
	node.Kdir("segments", "verify").Exits(3)
	node.Kdir("segments", "repair", "--yes").OK()
	node.Kdir("segments", "verify", "--deep").OK()

	node.Start()
	served := node.Consume(kafka.Uncommitted)
	requireServed(t, withoutBatch(storetest.ExpectedRecords(t, dir), "orders", 0, lost), served)
	requireServed(t, withoutBatch(storetest.ExpectedCommitted(t, dir), "orders", 0, lost), node.Consume(kafka.Committed))
	node.CheckWritable("orders", "sized")
	node.Stop()
	node.CheckLog()
	node.Kdir("segments", "verify").OK()
	if saved, _ := filepath.Glob(filepath.Join(node.LogDir(), "orders-0", "kdir-cut-*")); len(saved) != 1 {
		t.Errorf("after the broker ran, the saved bytes are in %q", saved)
	}

	if !kafka.Full {
		return // the damage table has the broker's own recovery too
	}
	must(t, os.Remove(filepath.Join(unaided.LogDir(), ".kafka_cleanshutdown")))
	must(t, os.Remove(filepath.Join(unaided.LogDir(), "recovery-point-offset-checkpoint")))
	must(t, os.RemoveAll(filepath.Join(unaided.LogDir(), "orders-1")))
	unaided.Start()
	kept := unaided.Offsets("orders")[0].End
	t.Logf("offsets %d-%d of orders-0 damaged: kdir keeps %d records, the broker's recovery %d", lost.BaseOffset, lost.LastOffset,
		len(slices.DeleteFunc(served, func(r kafka.Record) bool { return r.Topic != "orders" || r.Partition != 0 })), kept)
	if kept != int64(lost.BaseOffset) {
		t.Errorf("the broker's recovery keeps %d records; the runbook says %d", kept, lost.BaseOffset)
	}
}

// A broker that starts cleanly on a torn batch acknowledges writes that nobody can read.
func TestRepairKeepsWritesBehindATornBatch(t *testing.T) {
	t.Parallel()
	node := kafka.Open(t, kafka.V4, storetest.Fixture(t, "kraft-4.4"))
	files := segmentsOf(t, node.LogDir(), "orders-0")
	info, err := os.Stat(files[len(files)-1])
	must(t, err)
	must(t, os.Truncate(files[len(files)-1], info.Size()-10))
	node.Start()
	written, err := node.Client().ProduceSync(node.Context(), &kgo.Record{Topic: "orders", Value: []byte("acknowledged")}).First()
	must(t, err)
	node.Kill()

	node.Kdir("segments", "repair", "--yes").OK()
	node.Kdir("segments", "verify").OK()
	node.Start()
	if !slices.ContainsFunc(node.Consume(kafka.Uncommitted, "orders"), func(r kafka.Record) bool {
		return r.Partition == 0 && r.Offset == written.Offset && string(r.Value) == "acknowledged"
	}) {
		t.Errorf("the write at offset %d is gone", written.Offset)
	}
}

func TestRepairOfAReplicaLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := kafka.StartCluster(t, kafka.V4, 3)
	var want []kafka.Record
	for _, topic := range []string{"by-donor", "by-leader"} {
		cluster.CreateReplicatedTopic(topic, 1, 3, kafka.V4.SegmentBytes(8192), "min.insync.replicas=2")
		cluster.Produce(kafka.Workload{Topic: topic, Batches: 60, Producer: kafka.Transactional, Aborts: 0.3})
		want = append(want, cluster.Consume(kafka.Committed, topic)...)
	}
	// The leader is the one to damage: it is the copy that could spread a loss.
	node, other := cluster.Nodes[leaderOf(t, cluster, "by-leader")-1], cluster.Nodes[leaderOf(t, cluster, "by-leader")%3]
	awaitSameLogs(t, node, other)
	node.Stop()

	spoilBatch(t, segmentsOf(t, node.LogDir(), "by-donor-0")[0], 2, -3)
	spoilBatch(t, segmentsOf(t, node.LogDir(), "by-donor-0")[0], 2, -4) // one byte of a marker would simply be put back
	node.Kdir("segments", "repair", "--from-replica", other.LogDir()).OK()
	must(t, sameLogs(t, node, other))

	lost := spoilBatch(t, segmentsOf(t, node.LogDir(), "by-leader-0")[0], 2, -3)
	spoilBatch(t, segmentsOf(t, node.LogDir(), "by-leader-0")[0], 2, -4)
	node.Kdir("segments", "repair").Exits(1)
	var done repair.Plan
	node.Kdir("segments", "repair", "--yes", "-o", "json").OK().JSON(&done)
	if p := done.Partitions[0]; !p.MarkedUnclean || p.LogEndOffset != lost.BaseOffset ||
		len(segmentsOf(t, node.LogDir(), "by-leader-0")) != 1 {
		t.Fatalf("the replica was not truncated at offset %d: %+v", lost.BaseOffset, p)
	}

	node.Start()
	awaitSameLogs(t, node, other)
	node.Kdir("segments", "verify", "--deep").OK()
	kafka.Eventually(t, "the repaired node to lead again", func() error {
		if _, err := cluster.Admin().ElectLeaders(cluster.Context(), 0, nil); err != nil {
			return err
		}
		if leader := cluster.Nodes[leaderOf(t, cluster, "by-leader")-1]; leader != node {
			return errors.New("another leads")
		}
		return nil
	})
	requireServed(t, want, cluster.Consume(kafka.Committed, "by-donor", "by-leader"))
}

func leaderOf(t *testing.T, cluster *kafka.Cluster, topic string) (leader int32) {
	kafka.Eventually(t, "a leader", func() error {
		metadata, err := cluster.Admin().Metadata(cluster.Context(), topic)
		if err != nil {
			return err
		}
		leader = metadata.Topics[topic].Partitions[0].Leader
		if leader < 1 {
			return errors.New("there is none")
		}
		return nil
	})
	return leader
}

func awaitSameLogs(t *testing.T, a, b *kafka.Node) {
	kafka.Eventually(t, "the replicas to match", func() error { return sameLogs(t, a, b) })
}

// sameLogs compares the bytes of two replicas, which may have rolled at different places.
func sameLogs(t *testing.T, a, b *kafka.Node) error {
	content := func(node *kafka.Node) string {
		var all strings.Builder
		for _, file := range segmentsOf(t, node.LogDir(), "by-*-0") {
			data, _ := os.ReadFile(file) // one that has gone shows as a difference
			all.Write(data)
		}
		return all.String()
	}
	if first, second := content(a), content(b); first != second || first == "" {
		return fmt.Errorf("the replicas differ: they have %d and %d bytes", len(first), len(second))
	}
	return nil
}

// One start tries every crash: each state that the sweep leaves is a partition of its own.
func TestBrokerStartsAfterAnInterruptedRepair(t *testing.T) {
	t.Parallel()
	const now record.Timestamp = 1_790_000_000_000
	topic := storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		for i := range 12 {
			producer := int64(1 + i%2)
			l.Append(
				storetest.Batch{
					Producer:      producer,
					Transactional: true,
					Records:       []record.Record{storetest.Record(now, "k", fmt.Sprint(i))},
				},
			)
			l.EndTransaction(producer, now, i%3 != 0)
			switch i {
			case 3, 7:
				l.Roll()
			case 5:
				l.End += 1 << 31 // this segment must be split
			}
		}
	}}
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic}})
	files := segmentsOf(t, filepath.Join(dir, "data"), "t-0")
	must(t, os.Remove(strings.TrimSuffix(files[1], "log")+"index")) // no broker writes one for such a segment
	spoilBatch(t, files[0], 2, -3)
	run := func(disk *storetest.Disk) error { return repairOn(t, disk) }
	crashes := storetest.Sweep{Run: run, Survived: func(*testing.T, *storetest.Disk) {}}.Over(t, storetest.LoadDisk(t, dir))
	// Until the damage is swapped out, the log is as unreadable as it was.
	untouched := func(c storetest.Crash, file string) bool {
		before, err := os.ReadFile(file)
		must(t, err)
		return c.ReadFile(file+".swap") == nil && string(c.ReadFile(file)) == string(before)
	}
	crashes = slices.DeleteFunc(crashes, func(c storetest.Crash) bool { return untouched(c, files[0]) })

	topic.Partitions = len(crashes)
	node := kafka.Open(t, kafka.V4, storetest.Build(t, storetest.Node{Topics: []storetest.Topic{topic}}))
	for i, crash := range crashes {
		partition, crashed := filepath.Join(node.LogDir(), fmt.Sprint("t-", i)), filepath.Join(crash.Export(t), "data", "t-0")
		must(t, os.Rename(filepath.Join(partition, "partition.metadata"), filepath.Join(crashed, "partition.metadata")))
		must(t, os.RemoveAll(partition))
		must(t, os.Rename(crashed, partition))
	}
	node.Start()
	values := make([]string, len(crashes))
	for _, r := range node.Consume(kafka.Committed, "t") {
		values[r.Partition] += string(r.Value) + " "
	}
	for i, crash := range crashes {
		want := "2 4 5 7 8 10 11 "
		if untouched(crash, files[1]) {
			want = "2 4 5 6 7 8 10 11 " // the broker's own split forgets which transactions aborted
		}
		if values[i] != want {
			t.Errorf("after %s the committed values are %q, want %q", crash.When, values[i], want)
		}
	}
	t.Logf("the broker started on %d states", len(crashes))
}

func repairOn(t *testing.T, disk *storetest.Disk) (err error) {
	writer, err := store.Lock(disk.Options())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	results, err := verify.Check(t.Context(), verify.Targets(writer.Partitions()...), verify.Options{})
	must(t, err)
	v := view.New(view.Source{Nodes: store.Cluster{writer.Node}})
	_, err = repair.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), results,
		repair.Options{}).Apply(t.Context(), change.Env{Writer: writer})
	return err
}

func TestVerifyFindsNothingBesideABusyBroker(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Format(t, v, "log.segment.delete.delay.ms=50", "metadata.log.max.record.bytes.between.snapshots=1024")
		node.Start(kafka.RunRetention, kafka.RunCleaner)
		node.CreateTopic("compacted", 2, v.SegmentBytes(4096), "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01",
			"delete.retention.ms=100", "index.interval.bytes=256")
		node.CreateTopic("short", 2, v.SegmentBytes(4096), "retention.bytes=8192")
		node.CreateTopic("preallocated", 1, v.SegmentBytes(16384), "preallocate=true")

		done, checks := make(chan struct{}), make(chan int)
		go func() {
			for n := 0; ; n++ {
				select {
				case <-done:
					checks <- n
					return
				default:
				}
				if output, err := kafka.KdirCommand(t, "segments", "verify", "--deep",
					"--server-properties", node.Properties).CombinedOutput(); err != nil {
					t.Errorf("%v: %s", err, output)
				}
			}
		}()
		func() {
			defer func() {
				close(done)
				t.Logf("%d checks", <-checks)
			}()
			produceBusily(node)
			node.WaitForLog(`Swapping in cleaned segment`)
		}()
		node.Kill()
		node.Kdir("segments", "verify", "--deep").OK()
		node.Start()
		node.Stop()
		node.Kdir("segments", "verify", "--deep").OK()
	})
}

func produceBusily(node *kafka.Node) {
	rounds := uint64(2)
	if kafka.Full {
		rounds = 20
	}
	for seed := range rounds {
		for _, topic := range []string{"compacted", "short", "preallocated"} {
			node.Produce(kafka.Workload{
				Topic: topic, Seed: seed, Batches: 80, Keys: 20, Tombstones: 0.1, Codecs: []string{"none", "lz4"},
				Producer: kafka.Transactional - kafka.ProducerKind(seed%3), Aborts: 0.3 * float64(1-min(seed%3, 1)),
			})
		}
	}
}
