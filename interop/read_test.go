//go:build interop

package interop

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
	"kdir/store/storetest"
)

func TestInspectPrintsWhatDumpLogDoes(t *testing.T) {
	t.Parallel()
	var files []string
	for fixture, patterns := range map[string][]string{
		"kraft-4.4/after-compaction": {"ledger-0/0*", "payments-0/0*", "empty-0/0*", "codecs-*/0*", "audit*/0*"},
		"zk-3.9":                     {"magic*/0*"},
	} {
		dir := storetest.Fixture(t, fixture)
		for _, pattern := range patterns {
			found, err := filepath.Glob(filepath.Join(dir, "data", pattern))
			if err != nil || len(found) == 0 {
				t.Fatalf("nothing matches %s: %v", pattern, err)
			}
			files = append(files, found...)
		}
	}
	args := []string{"--print-data-log", "--files", strings.Join(files, ",")}
	dumpLog := kafka.V4.Command(t, "dump-log", args...)
	dumpLog.Env = append(dumpLog.Environ(), "JAVA_TOOL_OPTIONS=-Dstdout.encoding=UTF-8 -Dfile.encoding=UTF-8")
	// Java and Unicode disagree on how many replacement characters a broken surrogate is worth.
	lines := func(r kafka.Result) []string {
		return strings.Split(strings.ReplaceAll(r.OK().Stdout, "\ufffd", ""), "\n")
	}
	want := lines(kafka.Run(t, dumpLog))
	got := lines(kafka.Kdir(t, append([]string{"segments", "inspect", "-o", "kafka"}, args...)...))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-kafka-dump-log +kdir:\n%.3000s", diff)
	}
}

func TestReadBesideARunningBroker(t *testing.T) {
	t.Parallel()
	node := kafka.Format(t, kafka.V4)
	node.Start(kafka.RunRetention)
	node.CreateTopic("settled", 1)
	node.CreateTopic("busy", 1, kafka.V4.SegmentBytes(4096), "retention.bytes=16384", "file.delete.delay.ms=0",
		"preallocate=true")
	node.Produce(
		kafka.Workload{
			Topic:      "settled",
			Seed:       1,
			Keys:       20,
			Tombstones: 0.1,
			Codecs:     kafka.AllCodecs(),
			Producer:   kafka.Transactional,
			Aborts:     0.3,
			LeaveOpen:  true,
		},
	)

	read := func(args ...string) kafka.Result {
		return node.Kdir(append([]string{"records", "read"}, args...)...).OK()
	}
	records := func(args ...string) []kafka.Record {
		return storetest.JSONLines[kafka.Record](t, []byte(read(append(args, "-o", "json", "--encoding", "base64")...).Stdout))
	}
	for level, isolation := range map[string]kafka.Isolation{"read_uncommitted": kafka.Uncommitted, "read_committed": kafka.Committed} {
		if diff := kafka.Diff(node.Consume(isolation, "settled"),
			records("--topic", "settled", "--isolation-level", level)); diff != "" {
			t.Errorf("%s: %s", level, diff)
		}
	}

	args := []string{"--topic", "settled", "--max-messages", "100"}
	for _, field := range []string{"timestamp", "partition", "offset", "headers", "key"} {
		args = append(args, "--property", "print."+field+"=true")
	}
	want := kafka.V4.Tool(
		t,
		"console-consumer",
		slices.Concat(args, []string{"--bootstrap-server", node.Addr, "--partition", "0", "--offset", "earliest"})...).OK().Stdout
	if got := read(append(args, "-o", "kafka")...).Stdout; strings.Count(got, "\n") < 100 || !strings.HasSuffix(want, got) {
		t.Errorf("-console consumer +kdir:\n%.2000s", cmp.Diff(want, got))
	}

	// Segments now come and go under the reader.
	ctx, stop := context.WithCancel(t.Context())
	var producer sync.WaitGroup
	defer producer.Wait()
	defer stop()
	client := node.Client()
	producer.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			client.ProduceSync(ctx, &kgo.Record{Topic: "busy", Key: []byte(strconv.Itoa(n)), Value: make([]byte, 300)})
		}
	})
	for starts := map[int64]bool{}; len(starts) < 5 && !t.Failed(); {
		seen := records("--topic", "busy")
		for i, r := range seen {
			if string(r.Key) != strconv.FormatInt(r.Offset, 10) || i > 0 && r.Offset <= seen[i-1].Offset {
				t.Fatalf("record %d has offset %d and key %s", i, r.Offset, r.Key)
			}
		}
		if len(seen) > 0 {
			starts[seen[0].Offset] = true
		}
		node.Kdir("segments", "list").OK()
		node.Kdir("segments", "inspect", "--topic", "busy").OK()
	}
}
