package compact

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestACrashAtAnyWriteLosesNothing(t *testing.T) {
	w := workload{
		Seed:         3,
		Batches:      24,
		Keys:         12,
		RollAt:       900,
		SegmentBytes: 2500,
		Codecs:       []record.Codec{record.None, record.Snappy},
	}
	clean := w.build(t)
	w.Killed = true
	// A second pass: tombstones and markers expire, over a clean part and a dirty one.
	second := clean.Clone()
	storetest.OK(run(t, second, Options{Now: epoch}, nil))
	for name, disk := range map[string]*storetest.Disk{"first pass": clean, "killed node": w.build(t), "second pass": second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := Options{Now: epoch.Add(2 * day), Roll: true, Force: disk == second, Workers: 2}
			original := openLog(disk, "t", 0)
			want, _ := committed(original)
			end := storetest.OK(original.EndOffset())
			survived := func(t *testing.T, disk *storetest.Disk) {
				log := openLog(disk, "t", 0)
				if got, _ := committed(log); !maps.Equal(got, want) || storetest.OK(log.EndOffset()) != end {
					t.Fatalf("the log ends at %d of %d (-before +after):\n%s", storetest.OK(log.EndOffset()), end,
						cmp.Diff(want, got))
				}
			}
			crashes := storetest.Sweep{
				Run:      func(disk *storetest.Disk) error { _, err := run(t, disk, options, nil); return err },
				Survived: survived,
				Completed: func(t *testing.T, disk *storetest.Disk) {
					survived(t, disk)
					log := openLog(disk, "t", 0)
					keys := map[string]bool{}
					for b, err := range log.Batches(0, store.Checked) {
						for _, r := range storetest.OK(storetest.OK(b, err).Records(log.NewDecoder())) {
							if !b.Control && keys[string(r.Key)] {
								t.Fatalf("%s has two records", r.Key)
							}
							keys[string(r.Key)] = true
						}
					}
					if clean, _, _ := log.Checkpoint(store.CleanerOffsets); clean != end || log.Unfinished() {
						t.Fatalf("clean below %d of %d; unfinished: %t", clean, end, log.Unfinished())
					}
				},
			}.Over(t, disk)
			t.Logf("%d states", len(crashes))
		})
	}
}

// refused runs a compaction that must fail with a message and leave the log as it was.
func refused(t *testing.T, disk *storetest.Disk, message string) {
	t.Helper()
	var err error
	writes := disk.Trace(func() { _, err = run(t, disk, Options{Now: epoch, Workers: 2}, nil) })
	if err == nil || !strings.Contains(err.Error(), message) || len(writes) > 0 {
		t.Errorf("got %v after the writes %v, want %q and none", err, writes, message)
	}
}

func TestDamageStopsAPartitionBeforeAnyWrite(t *testing.T) {
	disk := workload{Seed: 5, Batches: 100, Keys: 12, RollAt: 2000, SegmentBytes: 2500, Codecs: allCodecs}.build(t)
	segments := openLog(disk, "t", 0).Segments
	last := segments[len(segments)-3]
	for message, at := range map[string]int64{"but its bytes give": last.Size - 1, "out of place": 2, "position 0: it needs": 9} {
		damaged := disk.Clone()
		file := storetest.OK(damaged.Update(last.Log.Path()))
		storetest.OK(file.WriteAt([]byte{disk.ReadFile(last.Log.Path())[at] ^ 0x40}, at))
		refused(t, damaged, message)
	}
	for _, s := range segments {
		if s.TransactionIndex != nil {
			storetest.OK(0, disk.Remove(s.TransactionIndex.Path()))
		}
	}
	refused(t, disk, "the transaction index disagrees")
}

func TestSpareDiskForOneSegmentIsEnough(t *testing.T) {
	disk := workload{
		Seed:         7,
		Batches:      1500,
		Keys:         20_000,
		RollAt:       30_000,
		SegmentBytes: 40_000,
		Codecs:       []record.Codec{record.None},
	}.build(t)
	want, _ := committed(openLog(disk, "t", 0))
	disk.SetFree(8 << 10)
	refused(t, disk, "of spare disk")

	disk.SetFree(48 << 10)
	result := storetest.OK(run(t, disk, Options{Now: epoch, Workers: 2}, nil)).Partitions[0].Result
	if got, _ := committed(openLog(disk, "t", 0)); !maps.Equal(got, want) || result.BytesAfter < 3*48<<10 {
		t.Errorf("%d of %d keys are left, in %d bytes", len(got), len(want), result.BytesAfter)
	}
}

func TestRunningOutOfDiskLeavesTheLogWhole(t *testing.T) {
	disk := workload{
		Seed:         7,
		Batches:      300,
		Keys:         2000,
		RollAt:       20_000,
		SegmentBytes: 30_000,
		Codecs:       []record.Codec{record.None},
	}.build(t)
	before := layout(openLog(disk, "t", 0))
	writer := storetest.OK(store.Lock(disk.Options()))
	plan := storetest.OK(planOn(t, writer.Node, Options{Now: epoch}, nil))
	var done int64
	_, err := plan.apply(t.Context(), writer, func(bytes int64) {
		done += bytes
		if done > plan.Work()/2 { // something else fills the disk after the check
			disk.SetFree(0)
		}
	})
	_ = writer.Close()
	log := openLog(disk, "t", 0)
	if diff := cmp.Diff(before, layout(log)); err == nil || diff != "" || log.Unfinished() {
		t.Errorf("got %v; unfinished: %t\n%s", err, log.Unfinished(), diff)
	}
}
