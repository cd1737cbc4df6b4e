//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/trim"
	"kdir/store/storetest"
)

type liveRetentionReport struct {
	Segments   int `json:"deleted_segments"`
	Partitions []struct {
		Start int64 `json:"log_start_offset"`
	}
	Through struct {
		Released int64 `json:"released_bytes"`
		Leaving  int64 `json:"leaving_bytes"`
	} `json:"through_cluster"`
	Volumes []struct {
		Free int64 `json:"free_bytes_before"`
	}
}

func TestLiveRetentionBesideTheBroker(t *testing.T) {
	t.Parallel()
	kafka.EachVersion(t, func(t *testing.T, v kafka.Version) {
		node := kafka.Start(t, v, "log.retention.hours=1000")
		run := func(args ...string) kafka.Result {
			return node.Kdir(
				slices.Concat(
					[]string{"retention", "run", "--bootstrap-server", node.Addr, "--timeout", "2m", "-o", "json"},
					args,
				)...)
		}
		node.CreateTopic("aged", 1, v.SegmentBytes(2048), "retention.ms=7200000")
		records := node.Produce(kafka.Workload{Topic: "aged", From: time.Now().Add(-4 * time.Hour), To: time.Now()})
		// The protocol hides where this topic's 1000 hours come from, and Kafka's default would delete it all.
		node.CreateTopic("inherits", 1)
		node.Produce(
			kafka.Workload{
				Topic:   "inherits",
				Batches: 3,
				From:    time.Now().Add(-900 * time.Hour),
				To:      time.Now().Add(-800 * time.Hour),
			},
		)
		liveKdir(t, node.Addr, "", "assert", "--topic", "inherits", "retention.ms == 1000h").OK()
		segments := func() []string {
			paths, err := filepath.Glob(filepath.Join(node.LogDir(), "aged-0", "*.log"))
			must(t, err)
			return paths
		}
		before := segments()

		liveKdir(t, node.Addr, "", "groups", "reset-offsets", "--group", "slow", "--topic", "aged", "--to-earliest").OK()
		var spared, first, second liveRetentionReport
		run("--keep-unread").OK().JSON(&spared)
		run("--dry-run").OK()
		if start := node.Offsets("aged")[0].Start; spared.Segments != 0 || start != 0 {
			t.Errorf("a dry run and --keep-unread moved the start to %d", start)
		}
		run().OK().JSON(&first)
		run().OK().JSON(&second)
		start := node.Offsets("aged")[0].Start
		if first.Segments == 0 || len(first.Partitions) != 1 || first.Partitions[0].Start != start || second.Segments != 0 ||
			!slices.Equal(before, segments()) {
			t.Fatalf("the log starts at %d after %+v, then %+v, and the files went from %d to %d", start, first, second,
				len(before), len(segments()))
		}
		if diff := kafka.Diff(records[start:], node.Consume(kafka.Uncommitted, "aged")); diff != "" {
			t.Error(diff)
		}

		other := filepath.Join(storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "aged"}}}), "data")
		liveWant(t, liveKdir(t, node.Addr, "", "retention", "run", "--log-dir", other).Exits(1).Stderr, "belongs to the cluster")
		id := filepath.Join(node.LogDir(), "aged-0", "partition.metadata")
		own, err := os.ReadFile(id)
		must(t, err)
		must(t, os.WriteFile(id, []byte("version: 0\ntopic_id: AAAAAAAAAAAAAAAAAAAAAg"), 0o644))
		liveWant(t, run("--topic", "aged", "--config", "retention.bytes=1").Exits(1).Stderr, "left from an earlier topic")
		must(t, os.WriteFile(id, own, 0o644))

		node.SetConfigs("aged", "retention.ms=-1")
		node.Restart(kafka.RunRetention)
		kafka.Eventually(t, "the broker to remove the files", func() error {
			if left := segments(); !slices.Equal(left, before[first.Segments:]) {
				return fmt.Errorf("%d of %d segments are left", len(left), len(before))
			}
			return nil
		})
	})
}

func TestLiveUntilFreeDoesNotTrimTwice(t *testing.T) {
	t.Parallel()
	const megabyte = 1 << 20
	// Free space must hold still, so without a volume of its own it takes one that no other test uses.
	volume, err := kafka.SmallVolume(t, 96*megabyte)
	if err != nil {
		volume, err = os.MkdirTemp("/dev/shm", "kdir-")
		must(t, err)
		t.Cleanup(func() { must(t, os.RemoveAll(volume)) })
	}
	node := kafka.Start(t, kafka.V4, "log.dirs="+volume, "metadata.log.dir=metadata")
	node.CreateTopic("bulk", 1, "segment.bytes=1048576")
	node.Produce(kafka.Workload{Topic: "bulk", Batches: 200, BatchRecords: 10, ValueBytes: 30_000})
	run := func(target int64, args ...string) (report liveRetentionReport) {
		args = append(args, "retention", "run", "--log-dir", volume, "--topic", "bulk",
			"--until-free", fmt.Sprint(target, "B"), "-o", "json")
		liveKdir(t, node.Addr, "", args...).OK().JSON(&report)
		return report
	}
	target := run(1).Volumes[0].Free + 4*megabyte + megabyte/4
	liveKdir(t, node.Addr, "", "retention", "run", "--log-dir", volume, "--topic", "bulk",
		"--until-free", fmt.Sprint(target, "B")).Exits(1)
	first := run(target, "--yes")
	start := node.Offsets("bulk")[0].Start
	second := run(target, "--yes")
	if first.Segments != 5 || start != first.Partitions[0].Start || second.Segments != 0 ||
		second.Through.Leaving != first.Through.Released {
		t.Errorf("the first run gave %+v and the start %d; the second %+v", first, start, second)
	}
	if third := run(target+megabyte, "--yes"); third.Segments != 1 || node.Offsets("bulk")[0].Start <= start {
		t.Errorf("a target one segment higher gave %+v", third)
	}
}

// A prompt can wait for as long as it takes someone else to make the topic anew.
func TestLiveDeletionSparesANewTopicOfTheSameName(t *testing.T) {
	t.Parallel()
	node := kafka.Start(t, kafka.V4)
	fill := func() {
		node.CreateTopic("orders", 1)
		node.Produce(kafka.Workload{Topic: "orders", Batches: 2, BatchRecords: 5})
	}
	fill()
	client, err := live.Connect(t.Context(), live.Options{Servers: node.Addr, Timeout: time.Minute})
	must(t, err)
	defer client.Close()
	v := view.New(view.Source{Client: client, Filter: filter.Filter{Topics: []string{"orders"}}})
	guard := removal.New(t.Context(), v, removal.Options{Client: client})
	plan, err := trim.Decide(t.Context(), v, guard, trim.Bound{Time: time.Now().Add(time.Hour)})
	must(t, err)
	editor := admin.NewEditor(v, guard, time.Now)
	deletion, err := admin.PlanDelete(t.Context(), editor, []string{"orders"}, false)
	must(t, err)
	_, err = node.Admin().DeleteTopic(node.Context(), "orders")
	must(t, err)
	fill()
	if _, err := deletion.Apply(t.Context(), change.Env{}); err == nil {
		t.Fatal("the new topic was deleted")
	}
	done, err := plan.Apply(t.Context(), change.Env{})
	if start := node.Offsets("orders")[0].Start; len(plan.Partitions) != 1 || err == nil || len(done.Changes()) != 0 ||
		start != 0 {
		t.Errorf("the plan %+v gave %+v and %v, and the log start %d", plan, done, err, start)
	}
}
