//go:build interop

package interop

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// compactBatch is all of a batch's header that the compressor and the clock leave alone.
type compactBatch struct {
	Path          string `json:"path"`
	BaseOffset    int64  `json:"base_offset"`
	LastOffset    int64  `json:"last_offset"`
	Count         int    `json:"count"`
	Magic         int    `json:"magic"`
	Codec         string `json:"codec"`
	LeaderEpoch   int    `json:"leader_epoch"`
	MaxTimestamp  int64  `json:"max_timestamp"`
	DeleteHorizon *int64 `json:"delete_horizon"`
	ProducerID    int64  `json:"producer_id"`
	ProducerEpoch int    `json:"producer_epoch"`
	BaseSequence  int    `json:"base_sequence"`
	Control       bool   `json:"control"`
}

func compactBatches(t *testing.T, node *kafka.Node, topic string) []compactBatch {
	t.Helper()
	out := node.Kdir("segments", "inspect", "--batches", "--topic", topic, "-o", "json").OK().Stdout
	batches := storetest.JSONLines[compactBatch](t, []byte(out))
	for i := range batches {
		b := &batches[i]
		b.Path = filepath.Join(filepath.Base(filepath.Dir(b.Path)), filepath.Base(b.Path))
		if b.DeleteHorizon != nil {
			*b.DeleteHorizon = 0
		}
	}
	return batches
}

// compactBothWays compacts a stopped node's topic with kdir, and a copy with the
// broker's cleaner. It compares their batches, lets diff compare their records,
// and leaves the node running.
func compactBothWays(t *testing.T, node *kafka.Node, topic string, diff func(twin *kafka.Node) string) {
	t.Helper()
	twin := node.Clone()
	twin.Start(kafka.RunCleaner)
	var done compact.Plan
	node.Kdir("compact", "run", "--topic", topic, "--memory", "1MiB", "-o", "json").OK().JSON(&done)
	if done.FreedBytes <= 0 {
		t.Fatalf("nothing was freed: %+v", done)
	}
	node.Kdir("segments", "verify", "--topic", topic).OK()
	node.Start()
	kafka.Eventually(t, "the cleaner to get as far as kdir", func() error {
		checkpoint, err := os.ReadFile(filepath.Join(twin.LogDir(), "cleaner-offset-checkpoint"))
		for _, p := range done.Partitions {
			if line := fmt.Sprintf("%s %d %d\n", topic, p.Partition, p.CleanableEnd); p.Due &&
				!strings.Contains(string(checkpoint), line) {
				return errors.Join(err, fmt.Errorf("%q is not in %q", line, checkpoint))
			}
		}
		return nil
	})
	if diff := diff(twin); diff != "" {
		t.Fatalf("records: %.4000s", diff)
	}
	if diff := cmp.Diff(compactBatches(t, twin, topic), compactBatches(t, node, topic)); diff != "" {
		t.Fatalf("batches (-broker +kdir):\n%.4000s", diff)
	}
	twin.Kill()
	node.CheckLog()
}

func TestCompactEqualsTheBrokersCleaner(t *testing.T) {
	t.Parallel()
	seeds := uint64(1)
	if kafka.Full {
		seeds = 5
	}
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		for seed := range seeds {
			compactThreePasses(t, v, 10*seed)
		}
	})
}

func compactThreePasses(t *testing.T, v kafka.Version, seed uint64) {
	const topic = "table"
	node := kafka.Start(t, v)
	// With no delete retention, what one pass stamps the next one drops.
	node.CreateTopic(topic, 2, "cleanup.policy=compact", v.SegmentBytes(6000), "min.cleanable.dirty.ratio=0",
		"delete.retention.ms=0")
	survivor := node.Client(kgo.StopProducerOnDataLossDetected())
	send := func() *kgo.Record {
		sent, err := survivor.ProduceSync(node.Context(),
			&kgo.Record{Topic: topic, Key: []byte("key-1"), Value: []byte("replaced before each stop")}).First()
		if err != nil {
			t.Fatal(err)
		}
		return sent
	}
	first := send()
	for pass := range uint64(3) {
		for i, kind := range []kafka.ProducerKind{kafka.Transactional, kafka.Plain, kafka.Idempotent, kafka.Transactional} {
			node.Produce(kafka.Workload{
				Topic: topic, Seed: seed + 4*pass + uint64(i), Batches: 40, Keys: 60, Tombstones: 0.15, Disorder: time.Minute,
				Codecs: kafka.AllCodecs()[pass:][:3], Producer: kind, Aborts: 0.4, LeaveOpen: pass == 2 && i == 3,
			})
		}
		commits := compactCommitOffsets(t, node, topic, int64(pass))
		node.Stop()
		var offsets compact.Plan
		node.Kdir("compact", "run", "--topic", store.OffsetsTopic, "--force", "--roll", "-o", "json").OK().JSON(&offsets)
		node.Kdir("compact", "run", "--topic", store.TransactionsTopic, "--force", "--roll").OK()
		compactBothWays(t, node, topic, func(twin *kafka.Node) string {
			return kafka.Diff(twin.Consume(kafka.Uncommitted, topic), node.Consume(kafka.Uncommitted, topic)) +
				kafka.Diff(twin.Consume(kafka.Committed, topic), node.Consume(kafka.Committed, topic))
		})

		kafka.Eventually(t, "the group's offsets", func() error {
			fetched, err := node.Admin().FetchOffsets(node.Context(), "readers")
			if got := fetched.KOffsets(); err != nil || offsets.FreedBytes <= 0 ||
				fmt.Sprint(got) != fmt.Sprint(commits.KOffsets()) {
				return fmt.Errorf("got %v after freeing %d bytes, want %v: %w", got, offsets.FreedBytes, commits.KOffsets(), err)
			}
			return nil
		})
		if next := send(); next.ProducerID != first.ProducerID || next.ProducerEpoch != first.ProducerEpoch {
			t.Fatalf("producer %d/%d had to start again as %d/%d", first.ProducerID, first.ProducerEpoch, next.ProducerID,
				next.ProducerEpoch)
		}
	}
	node.Stop()
	node.CheckLog()
}

// compactCommitOffsets commits several times over, and returns the last commit.
func compactCommitOffsets(t *testing.T, node *kafka.Node, topic string, pass int64) (offsets kadm.Offsets) {
	t.Helper()
	for n := range int64(5) {
		offsets = kadm.Offsets{}
		offsets.AddOffset(topic, 0, 10*pass+n, -1)
		offsets.AddOffset(topic, 1, 20*pass+n, -1)
		kafka.Eventually(t, "a commit", func() error { return node.Admin().CommitAllOffsets(node.Context(), "readers", offsets) })
	}
	return offsets
}

// Kafka 4 would convert these batches to v2. Kafka 3.9 keeps their format, as kdir does.
func TestCompactOldFormats(t *testing.T) {
	t.Parallel()
	const topic = "old"
	old := storetest.Fixture(t, "zk-3.9")
	dir := storetest.Build(
		t,
		storetest.Node{
			Topics: []storetest.Topic{{Name: topic, Partitions: 8, Configs: map[string]string{"cleanup.policy": "compact"}}},
		},
	)
	for p := range 8 {
		for _, kind := range []string{".log", ".index", ".timeindex"} {
			name := "00000000000000000000" + kind
			from, to := fmt.Sprintf("magic%d-%d", p/4, p%4), fmt.Sprintf("%s-%d", topic, p)
			if err := os.Rename(filepath.Join(old, "data", from, name), filepath.Join(dir, "data", to, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	node := kafka.Open(t, kafka.V3, dir)
	node.Kdir("segments", "roll", "--topic", topic).OK()
	// Java must read these: the Go client refuses v0's LZ4 header, even the broker's own.
	records := func(n *kafka.Node) []string {
		files, err := filepath.Glob(filepath.Join(n.LogDir(), topic+"-*", "00000000000000000000.log"))
		dump := kafka.V3.Tool(t, "dump-log", "--print-data-log", "--files", strings.Join(files, ",")).OK().Stdout
		if err != nil || strings.Count(dump, "isValid: true") < 100 || strings.Contains(dump, "alid: false") {
			t.Fatalf("%v: %.2000s", err, dump)
		}
		// The broker numbers the messages in a wrapper afresh, which changes their CRCs.
		dump = regexp.MustCompile(` crc: \d+`).ReplaceAllString(dump, "")
		return slices.DeleteFunc(strings.Split(dump, "\n"), func(line string) bool { return !strings.HasPrefix(line, "|") })
	}
	compactBothWays(t, node, topic, func(twin *kafka.Node) string { return cmp.Diff(records(twin), records(node)) })
}

func TestCompactCrashStatesOnABroker(t *testing.T) {
	t.Parallel()
	const topic = "table"
	want := map[string]string{}
	configs := map[string]string{"cleanup.policy": "compact", "internal.segment.bytes": "1200"}
	disk := storetest.LoadDisk(
		t,
		storetest.Build(
			t,
			storetest.Node{Topics: []storetest.Topic{{Name: topic, Configs: configs, Fill: func(log *storetest.Log) {
				at := record.TimestampOf(time.Now())
				for n := range 18 {
					key, value, commit := fmt.Sprint("key-", n%5), fmt.Sprint("value-", n), n%4 != 1
					if n%7 == 2 {
						value = ""
					}
					log.Append(
						storetest.Batch{
							Records:       []record.Record{storetest.Record(at, key, value)},
							Producer:      1,
							Transactional: true,
						},
					)
					if log.EndTransaction(1, at, commit); commit {
						want[key] = value
					}
					if n%3 == 2 {
						log.Roll()
					}
				}
			}}}},
		),
	)
	crashes := storetest.Sweep{
		Run:      func(disk *storetest.Disk) error { return compactOn(t, disk.Options()) },
		Survived: func(*testing.T, *storetest.Disk) {}, // the broker checks it, below
	}.Over(t, disk)

	// The states that ask most of the broker's loader are those with a .swap file.
	crashes = slices.DeleteFunc(crashes, func(crash storetest.Crash) bool {
		files, _ := crash.List(filepath.Join(crash.Root, "data", topic+"-0"))
		return !kafka.Full && !strings.Contains(fmt.Sprint(files), ".swap")
	})
	stride := len(crashes)/4 + 1
	if kafka.Full {
		stride = 1
	}
	if len(crashes) < 4 {
		t.Fatalf("the sweep left only %d states", len(crashes))
	}
	for i := stride / 2; i < len(crashes); i += stride {
		node := kafka.Open(t, kafka.V4, crashes[i].Export(t))
		node.Start()
		got := map[string]string{}
		for _, r := range node.Consume(kafka.Committed, topic) {
			got[string(r.Key)] = string(r.Value)
		}
		if !maps.Equal(got, want) {
			t.Errorf("%s (-written +served):\n%s", crashes[i].When, cmp.Diff(want, got))
		}
		node.Kill()
	}
}

func compactOn(t *testing.T, options store.Options) (err error) {
	writer, err := store.Lock(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, writer.Close()) }()
	v := view.New(view.Source{Nodes: store.Cluster{writer.Node}})
	plan, err := compact.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), compact.Options{Now: time.Now()})
	if err == nil {
		_, err = plan.Apply(t.Context(), change.Env{Writer: writer})
	}
	return err
}
