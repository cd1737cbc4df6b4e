//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"kdir/interop/internal/kafka"
)

// capacityDiskUse returns the blocks of a directory in which a broker is renaming and deleting files.
func capacityDiskUse(dir string) (bytes int64) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
	}
	return bytes
}

func TestCapacityPeakHoldsUnderSteadyLoad(t *testing.T) {
	t.Parallel()
	const checkEvery = "log.retention.check.interval.ms=2000"
	node := kafka.Format(t, kafka.V4, checkEvery)
	node.Start("log.initial.task.delay.ms=500", checkEvery)
	node.CreateTopic("steady", 1, "retention.bytes=4000000", "segment.bytes=1048576", "segment.index.bytes=1048576",
		"file.delete.delay.ms=2000")

	// At most 1 MB a second: a late tick is dropped, never made up for.
	const valueBytes, tick, bytesPerDay = 20_000, 20 * time.Millisecond, 86_400e6
	client, ticker := node.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0)), time.NewTicker(tick)
	defer ticker.Stop()
	var highest int64
	for range 600 {
		<-ticker.C
		if err := client.ProduceSync(node.Context(),
			&kgo.Record{Topic: "steady", Value: make([]byte, valueBytes)}).FirstErr(); err != nil {
			t.Fatal(err)
		}
		highest = max(highest, capacityDiskUse(filepath.Join(node.LogDir(), "steady-0")))
	}

	var plan, measured struct {
		SizeBound int64 `json:"size_bound_bytes"`
		Required  int64 `json:"required_bytes"`
		Peak      int64 `json:"peak_bytes"`
		Topics    []struct {
			DailyIngest float64 `json:"daily_ingest_bytes"`
		}
	}
	node.Kdir("capacity", "plan", "--topic", "steady", "-o", "json").OK().JSON(&measured)
	node.Kdir("capacity", "plan", "--topic", "steady", "--daily-ingest", "86.4GB", "-o", "json").OK().JSON(&plan)
	t.Logf("size bound %d, required %d, highest seen %d, peak %d (%d by the measured ingest of %.1f GB a day)",
		plan.SizeBound, plan.Required, highest, plan.Peak, measured.Peak, measured.Topics[0].DailyIngest/1e9)
	if plan.SizeBound != 4_000_000 || highest <= plan.Required || highest > plan.Peak {
		t.Error("the broker should pass the plain bound and stay under the peak")
	}
	if share := measured.Topics[0].DailyIngest / bytesPerDay; share < 0.05 || share > 1.1 {
		t.Errorf("the measured ingest is %.2f of the pace that was set", share)
	}
}

func capacityValue(offset int64) []byte {
	return fmt.Appendf(nil, "%020d%s", offset, strings.Repeat("x", 50_000))
}

// capacityFill produces until the broker dies, and returns how many records it acknowledged.
func capacityFill(t *testing.T, node *kafka.Node) (acknowledged int64) {
	ctx, cancel := context.WithCancel(t.Context())
	client := node.Client(kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableIdempotentWrite(),
		kgo.ProducerLinger(0), kgo.RecordRetries(1))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for client.ProduceSync(ctx, &kgo.Record{Topic: "flood", Value: capacityValue(acknowledged)}).FirstErr() == nil {
			acknowledged++
		}
	}()
	node.WaitForExit()
	cancel()
	client.Close()
	<-stopped
	return acknowledged
}

func TestCapacityUntilFreeRevivesAFullBroker(t *testing.T) {
	t.Parallel()
	volume, err := kafka.SmallVolume(t, 16<<20)
	if err != nil {
		t.Skipf("no small volume can be mounted here; pkg/retention tests the same on a disk in memory: %v", err)
	}
	node := kafka.Start(t, kafka.V4, "log.dirs="+filepath.Join(volume, "data"))
	node.CreateTopic("flood", 1, "segment.bytes=1048576")
	node.CreateTopic("precious", 1, "retention.ms=-1", kafka.V4.SegmentBytes(4096))
	precious := node.Produce(kafka.Workload{Topic: "precious"})
	acknowledged := capacityFill(t, node)
	if !strings.Contains(node.Log(), "No space left on device") && !strings.Contains(node.Log(), "unsafe memory access") {
		t.Fatalf("the broker died of something else: %v", node.Complaints())
	}
	node.Kdir("capacity", "check").Exits(3)

	backup := t.TempDir()
	free := []string{"retention", "run", "--until-free", "40%", "--topic", "*", "--backup-dir", backup, "-o", "json"}
	node.Kdir(free...).Exits(1)
	var report struct {
		Partitions []struct {
			Topic    string
			Start    int64 `json:"log_start_offset"`
			Segments []struct {
				Base int64 `json:"base_offset"`
				Last int64 `json:"last_offset"`
			}
		}
		Volumes []struct {
			Target int64 `json:"target_free_bytes"`
			Free   int64 `json:"free_bytes_after"`
		}
	}
	node.Kdir(append(free, "--yes")...).OK().JSON(&report)
	t.Logf("%d records acknowledged; %+v", acknowledged, report)
	if len(report.Partitions) != 1 || report.Partitions[0].Topic != "flood" {
		t.Fatal("only flood should be trimmed")
	}
	if spare := report.Volumes[0].Free - report.Volumes[0].Target; spare < 0 || spare > 1<<20+16<<10 {
		t.Errorf("%d bytes beyond the target: it should be met, by less than a segment", spare)
	}
	node.Kdir("capacity", "check").OK()

	serves := func(from int64) {
		t.Helper()
		node.Start()
		records := node.Consume(kafka.Uncommitted, "flood")
		if int64(len(records)) < acknowledged-from {
			t.Fatalf("%d records are served, want offsets %d to %d", len(records), from, acknowledged-1)
		}
		for i, r := range records[:acknowledged-from] {
			if want := from + int64(i); r.Offset != want || !slices.Equal(r.Value, capacityValue(want)) {
				t.Fatalf("got offset %d, %.20s; want %d", r.Offset, r.Value, want)
			}
		}
		if diff := kafka.Diff(precious, node.Consume(kafka.Uncommitted, "precious")); diff != "" {
			t.Error(diff)
		}
		node.CheckWritable("flood")
		node.Stop()
		node.CheckLog()
	}
	gone := report.Partitions[0].Segments
	if gone[0].Base != 0 || gone[len(gone)-1].Last+1 != report.Partitions[0].Start {
		t.Error("the segments reported are not the offsets reported")
	}
	serves(report.Partitions[0].Start)

	// Put the last two segments back, as the runbook does.
	for _, segment := range gone[len(gone)-2:] {
		files, _ := filepath.Glob(filepath.Join(backup, "flood-0", fmt.Sprintf("%020d.*", segment.Base)))
		kafka.Run(
			t,
			exec.CommandContext(
				t.Context(),
				"cp",
				slices.Concat([]string{"-p"}, files, []string{filepath.Join(node.LogDir(), "flood-0")})...),
		).OK()
	}
	serves(gone[len(gone)-2].Base)
}
