package retention_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/jobs/retention"
	"kdir/store"
	"kdir/store/storetest"
)

// fullNode has no byte free. On day 10, policy allows only the first segment of "expired" to go.
func fullNode(t *testing.T, killed bool) *storetest.Disk {
	topic := func(name, key, value string, ages ...int) storetest.Topic {
		return storetest.Topic{Name: name, Configs: map[string]string{key: value}, Fill: segmentsAt(days(ages...))}
	}
	const month = "2592000000"
	disk := storetest.LoadDisk(
		t,
		storetest.Build(t, storetest.Node{Killed: killed, Properties: "log.retention.ms=" + month, Topics: []storetest.Topic{
			topic("expired", "retention.ms", "86400000", 8, 10),
			topic("logs-a", "retention.ms", month, 3, 5, 7, 10),
			topic("logs-b", "retention.ms", month, 4, 6, 10),
			topic("logs-compact", "cleanup.policy", "compact", 1, 2, 10),
			topic("logs-forever", "retention.ms", "-1", 1, 2, 10),
			topic(store.ShareStateTopic, "retention.ms", month, 1, 2, 10),
		}}),
	)
	disk.SetFree(0)
	return disk
}

// segmentBytes is what deleting one of fullNode's segments frees.
func segmentBytes(disk *storetest.Disk) int64 {
	return store.DiskBytes(
		storetest.OK(
			storetest.OK(store.Open(disk.Options())).Partition(store.TopicPartition{Topic: "logs-a"}).Log(),
		).FilesOfOldest(1),
	)
}

func runUntilFree(disk *storetest.Disk, target retention.FreeTarget) (*retention.Plan, error) {
	writer, err := store.Lock(disk.Options())
	if err != nil {
		return nil, err
	}
	plan := decide(viewOf(writer.Node, days(10)[0], policy.Options{Filter: target.PastPolicy}), &target)
	done, err := plan.Apply(context.Background(), change.Env{Writer: writer})
	return done.(*retention.Plan), errors.Join(err, writer.Close())
}

func TestUntilFree(t *testing.T) {
	full := fullNode(t, false)
	before, unit := basesByPartition(full.Options()), segmentBytes(full)
	type lost = map[string]int
	for name, c := range map[string]struct {
		segments  int64 // the target
		topics    string
		maxDelete int64
		minAge    int
		want      lost
		failure   string
	}{
		"already met":         {0, "*", -1, 0, lost{}, ""},
		"policy comes first":  {1, "logs-*", -1, 0, lost{"expired-0": 1}, ""},
		"then the oldest":     {4, "*", -1, 0, lost{"expired-0": 1, "logs-a-0": 2, "logs-b-0": 1}, ""},
		"only those selected": {3, "logs-b", -1, 0, lost{"expired-0": 1, "logs-b-0": 2}, ""},
		"no topic":            {2, "", -1, 0, lost{"expired-0": 1}, "cannot be met"},
		"out of reach":        {20, "*", -1, 0, lost{"expired-0": 1}, "cannot be met"},
		"forever, by name":    {2, "logs-forever logs-a", -1, 0, lost{"expired-0": 1, "logs-forever-0": 1}, ""},
		"compact, by name":    {2, "logs-compact", -1, 0, lost{"expired-0": 1}, "lacks delete"},
		"internal, by name":   {2, store.ShareStateTopic, -1, 0, lost{"expired-0": 1}, "Kafka's own"},
		"within max-delete":   {3, "logs-*", 200, 0, lost{"expired-0": 1, "logs-a-0": 1, "logs-b-0": 1}, ""},
		"over max-delete":     {3, "logs-*", 199, 0, lost{"expired-0": 1}, "cannot be met"},
		"old enough":          {3, "logs-*", -1, 6, lost{"expired-0": 1, "logs-a-0": 1, "logs-b-0": 1}, ""},
		"too young":           {4, "logs-*", -1, 6, lost{"expired-0": 1}, "cannot be met"},
	} {
		t.Run(name, func(t *testing.T) {
			disk := full.Clone()
			_, err := runUntilFree(disk, retention.FreeTarget{
				Free: units.Space{Bytes: c.segments * unit}, PastPolicy: filter.Filter{Topics: strings.Fields(c.topics)},
				MaxDelete: c.maxDelete, MinAge: days(c.minAge + 1)[0].Sub(dayOne),
			})
			if (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("ended with %v, want %q", err, c.failure)
			}
			want := maps.Clone(before)
			for partition, count := range c.want {
				want[partition] = want[partition][count:]
			}
			if diff := cmp.Diff(want, basesByPartition(disk.Options())); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestUntilFreeLeavesRoomForRecovery(t *testing.T) {
	full := storetest.LoadDisk(t, storetest.Fixture(t, "kraft-4.4-jbod-killed"))
	full.SetFree(0)
	for _, target := range []int64{40_000, 120_000, 250_000} {
		disk := full.Clone()
		storetest.OK(
			runUntilFree(
				disk,
				retention.FreeTarget{
					Free:       units.Space{Bytes: target},
					PastPolicy: filter.Filter{Topics: []string{"*"}},
					MaxDelete:  -1,
				},
			),
		)
		if free := storetest.OK(disk.Space(disk.Root)).Free; free < target || free > target+40_000 {
			t.Errorf("%d bytes are free for a target of %d", free, target)
		}
	}
}

func TestUntilFreeGoesByWhatItMeasures(t *testing.T) {
	disk := fullNode(t, false)
	disk.SetFree(1 << 20)
	target := retention.FreeTarget{Free: units.Space{Bytes: 1<<20 + segmentBytes(disk)}}
	writer := storetest.OK(store.Lock(disk.Options()))
	defer writer.Close()
	plan := decide(viewOf(writer.Node, days(10)[0], policy.Options{}), &target)
	if err := plan.Verdict(); err != nil {
		t.Fatal(err)
	}
	disk.SetFree(1 << 19) // as another program might
	report, err := plan.Apply(t.Context(), change.Env{Writer: writer})
	done := report.(*retention.Plan)
	if done.Volumes[0].Met || err == nil || !strings.Contains(err.Error(), "short of the target") {
		t.Errorf("it ended with %v, and the volume %+v", err, done.Volumes[0])
	}
}

func TestUntilFreeKeepsConfigToItsTopic(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{
		{Name: "named", Partitions: 2, Fill: segmentsAt(days(5, 10))},
		{Name: "other", Fill: segmentsAt(days(1, 10))},
	}})
	// Without server.properties every topic's policy is unknown, so --config could fill in all of them.
	node := storetest.OK(
		store.Open(store.Options{LogDirs: []string{storetest.OK(store.Open(storetest.Options(dir))).Dirs[0].Path}}),
	)
	selected := filter.Filter{Topics: []string{"named"}, Partitions: []int32{1}}
	v := viewOf(node, days(10)[0],
		policy.Options{Filter: selected, Overrides: map[string]string{"cleanup.policy": "delete", "retention.ms": "1000"}})
	target := retention.FreeTarget{Free: units.Space{Percent: 100}, PastPolicy: selected}
	plan := decide(v, &target)
	if len(plan.Partitions) != 1 || plan.Partitions[0].String() != "named-1" {
		t.Errorf("it would trim %v", plan.Partitions)
	}
}

func TestUntilFreeSurvivesEveryCrash(t *testing.T) {
	for _, killed := range []bool{false, true} {
		full := fullNode(t, killed)
		before, unit := basesByPartition(full.Options()), segmentBytes(full)
		target := retention.FreeTarget{
			Free:       units.Space{Bytes: 2*unit + unit/2},
			PastPolicy: filter.Filter{Topics: []string{"logs-a"}},
			MaxDelete:  -1,
		}
		storetest.Sweep{
			Run: func(disk *storetest.Disk) error {
				_, err := runUntilFree(disk, target)
				return err
			},
			Survived: func(t *testing.T, disk *storetest.Disk) {
				for partition, bases := range basesByPartition(disk.Options()) {
					mayLose := map[string]int{"expired-0": 1, "logs-a-0": 3}[partition]
					if lost := len(before[partition]) - len(bases); lost > mayLose ||
						!slices.Equal(bases, before[partition][lost:]) {
						t.Errorf("%s went from %v to %v", partition, before[partition], bases)
					}
				}
			},
			Completed: func(t *testing.T, disk *storetest.Disk) {
				if free := storetest.OK(disk.Space(disk.Root)).Free; free < unit {
					t.Errorf("only %d bytes are free", free)
				}
			},
		}.Over(t, full)
	}
}

func TestBackupKeepsAnEarlierSegmentOfTheSameName(t *testing.T) {
	backup := t.TempDir()
	for _, batches := range []int{1, 2} { // of other days, since a copy that the new one includes is not kept
		dir := oneTopic(t, "retention.ms=1000", segmentsAt(days(batches, 10), batches))
		if id := filepath.Join(dir, "data", "t-0",
			"partition.metadata"); batches == 2 { // or it would be saved apart, as another topic
			storetest.Must(t, os.WriteFile(filepath.Join(backup, "t-0", filepath.Base(id)), storetest.OK(os.ReadFile(id)), 0o644))
		}
		writer := storetest.OK(store.Lock(storetest.Options(dir)))
		writer.BackupDir = backup
		plan := decide(viewOf(writer.Node, days(10)[0], policy.Options{}), nil)
		storetest.OK(plan.Apply(t.Context(), change.Env{Writer: writer}))
		if err := writer.Close(); err != nil {
			t.Fatal(err)
		}
	}
	for suffix, want := range map[string]int64{".~1~": 100, "": 200} {
		if got := storetest.OK(
			store.OpenFile(filepath.Join(backup, "t-0", "00000000000000000000.log"+suffix), store.Options{}),
		).Size(); got != want {
			t.Errorf("the backup with suffix %q has %d bytes, want %d", suffix, got, want)
		}
	}
}
