package compact

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"kdir/pkg/base/spill"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

var allCodecs = []record.Codec{record.None, record.Gzip, record.Snappy, record.LZ4, record.Zstd}

func TestLeavesWhatTheBrokersCleanerLeft(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	disk, brokers := storetest.LoadDisk(t, dir), storetest.LoadDisk(t, storetest.Fixture(t, "kraft-4.4/after-compaction"))
	done := storetest.OK(run(t, disk, Options{Now: storetest.ExpectedNow(t, dir), Workers: 2}, nil))
	compared := 0
	for _, part := range done.Partitions {
		if !part.Due {
			continue
		}
		compared++
		got, want := openLog(disk, part.Topic, part.Partition), openLog(brokers, part.Topic, part.Partition)
		if diff := cmp.Diff(layout(want), layout(got)); diff != "" {
			t.Errorf("%s (-broker +kdir):\n%s", part, diff)
		}
		gotClean, _, _ := got.Checkpoint(store.CleanerOffsets)
		wantClean, _, _ := want.Checkpoint(store.CleanerOffsets)
		if gotTime, wantTime := got.Segments[0].Log.ModTime(), want.Segments[0].Log.ModTime(); gotClean != wantClean ||
			gotTime.Unix() != wantTime.Unix() {
			t.Errorf("%s: clean below %d and modified %s, want %d and %s", part, gotClean, gotTime, wantClean, wantTime)
		}
	}
	if compared != 6 {
		t.Errorf("compacted %d partitions; the broker did 6", compared)
	}
}

func drawWorkload(t *rapid.T) workload {
	return workload{
		Seed: rapid.Uint64().Draw(t, "seed"), Batches: rapid.IntRange(1, 80).Draw(t, "batches"),
		Keys:         rapid.SampledFrom([]int{1, 10, 100, 2000}).Draw(t, "keys"),
		RollAt:       rapid.SampledFrom([]int64{500, 4000, 1 << 20}).Draw(t, "roll"),
		SegmentBytes: rapid.SampledFrom([]int64{1024, 10_000, 1 << 20}).Draw(t, "segment"),
		Codecs:       rapid.SliceOfN(rapid.SampledFrom(allCodecs), 1, 2).Draw(t, "codecs"),
		LeaveOpen:    rapid.Bool().Draw(t, "open"), Killed: rapid.Bool().Draw(t, "killed"),
	}
}

func TestLastCommittedValuesNeverChange(t *testing.T) {
	mostRounds := 0
	property.Check(t, func(rt *rapid.T) {
		w := drawWorkload(rt)
		if w.Keys > 100 {
			w.Batches += 200 // far more keys than the smallest map holds, whatever its hash seed
		}
		disk := w.build(t)
		roomy := disk.Clone()
		want, count := committed(openLog(disk, "t", 0))
		// The first pass leaves a dirty end; the later ones see horizons and producers expire.
		for pass := range 4 {
			options := Options{Now: epoch.Add(time.Duration(pass) * 2 * day), Force: true, Roll: pass > 0}
			storetest.OK(run(t, roomy, options, nil))
			options.Memory = rapid.SampledFrom([]int64{1, 20_000, DefaultMemory}).Draw(rt, "memory")
			options.ScratchDir = rapid.SampledFrom([]string{"", os.TempDir()}).Draw(rt, "scratch")
			options.Workers = rapid.IntRange(1, 5).Draw(rt, "workers")
			options.chunkBytes = rapid.SampledFrom([]int{100, 1500, rewrite.ChunkBytes}).Draw(rt, "chunk")
			if result := storetest.OK(run(t, disk, options, nil)).Partitions[0].Result; result != nil {
				mostRounds = max(mostRounds, result.Rounds)
			}
			log := openLog(disk, "t", 0)
			var got map[string]string
			got, count = committed(log)
			if !maps.Equal(got, want) {
				rt.Fatalf("pass %d (-before +after):\n%s", pass, cmp.Diff(want, got))
			}
			if a, b := layout(openLog(roomy, "t", 0)), layout(log); !slices.Equal(a, b) {
				rt.Fatalf("pass %d depends on memory or workers:\n%s", pass, cmp.Diff(a, b))
			}
		}
		if !w.LeaveOpen && count != len(want) {
			rt.Fatalf("%d records are left for %d keys", count, len(want))
		}
	})
	if mostRounds < 2 {
		t.Errorf("the keys always fitted in memory")
	}
}

func TestARehearsalReportsWhatTheRunDoes(t *testing.T) {
	disk := workload{Seed: 1, Batches: 200, Keys: 50, RollAt: 4000, SegmentBytes: 10_000, Codecs: allCodecs}.build(t)
	options := Options{Now: epoch, Roll: true, Workers: 2}
	var rehearsed *Plan
	var progress int64
	writes := disk.Trace(func() {
		plan := storetest.OK(planOn(t, storetest.OK(store.Open(disk.Options())), options, nil))
		rehearsed = storetest.OK(plan.rehearse(t.Context(), func(bytes int64) { progress += bytes }))
	})
	if len(writes) > 0 || progress != rehearsed.Work() {
		t.Errorf("it wrote %v, and counted %d of %d bytes", writes, progress, rehearsed.Work())
	}
	ignored := cmp.Options{
		cmpopts.IgnoreUnexported(Plan{}, Partition{}, Result{}),
		cmpopts.IgnoreFields(Result{}, "Seconds", "MarkSeconds"),
	}
	done := storetest.OK(run(t, disk, options, nil))
	if diff := cmp.Diff(rehearsed, done, ignored); diff != "" ||
		done.Partitions[0].Result.BytesAfter != openLog(disk, "t", 0).Size() {
		t.Errorf("-rehearsed +done:\n%s", diff)
	}
	options.Force = true
	if again := storetest.OK(
		run(t, disk, options, nil),
	); again.Partitions[0].Result.RecordsAfter != done.Partitions[0].Result.RecordsAfter {
		t.Errorf("a second run dropped records")
	}
}

// offsets lists the data records of the topic "t".
func offsets(disk *storetest.Disk) string {
	var found []string
	log := openLog(disk, "t", 0)
	for b, err := range log.Batches(0, store.Checked) {
		for _, r := range storetest.OK(storetest.OK(b, err).Records(log.NewDecoder())) {
			if !b.Control {
				found = append(found, fmt.Sprint(r.Offset))
			}
		}
	}
	return strings.Join(found, " ")
}

func TestATombstoneOutlivesTheCommandThatStampsIt(t *testing.T) {
	at := record.TimestampOf(epoch)
	disk := compactedTopic(t, map[string]string{"delete.retention.ms": "0"}, func(log *storetest.Log) {
		log.Add(storetest.Record(at, "a", "old"), storetest.Record(at, "a", ""), storetest.Record(at, "b", "stays"))
	})
	for _, step := range []struct {
		now  time.Time
		want string
	}{
		{epoch, "1 2"},
		{epoch.Add(day - time.Millisecond), "1 2"}, // the horizon counted from the later clock
		{epoch.Add(day), "2"},
	} {
		storetest.OK(run(t, disk, Options{Now: step.now, Clock: epoch.Add(day), Force: true, Roll: true, Memory: 1}, nil))
		if got := offsets(disk); got != step.want {
			t.Errorf("at %s the offsets are %s, want %s", step.now, got, step.want)
		}
	}
}

func TestWhatHoldsCleaningBack(t *testing.T) {
	// One key in three closed segments, an hour apart, and the active one.
	fill := func(openAt int) func(*storetest.Log) {
		return func(log *storetest.Log) {
			for i := range 4 {
				if i > 0 {
					log.Roll()
				}
				batch := storetest.Batch{
					Records: []record.Record{
						storetest.Record(record.TimestampOf(epoch.Add(time.Duration(i)*time.Hour)), "k", "v"),
					},
				}
				if i == openAt {
					batch.Producer, batch.Transactional = 9, true
				}
				log.Append(batch)
			}
		}
	}
	type configs = map[string]string
	for name, test := range map[string]struct {
		configs configs
		openAt  int
		options Options
		blocker BlockerKind
		want    string
	}{
		"active segment":    {nil, -1, Options{}, ActiveSegment, "2 3"},
		"ratio":             {configs{"min.cleanable.dirty.ratio": "1"}, -1, Options{Roll: true}, LowRatio, "0 1 2 3"},
		"forced":            {configs{"min.cleanable.dirty.ratio": "1"}, -1, Options{Force: true}, ActiveSegment, "2 3"},
		"max lag, not yet":  {configs{"min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "10800000"}, -1, Options{}, LowRatio, "0 1 2 3"},
		"max lag":           {configs{"min.cleanable.dirty.ratio": "1", "max.compaction.lag.ms": "10799999"}, -1, Options{}, ActiveSegment, "2 3"},
		"min lag, just met": {configs{"min.compaction.lag.ms": "3600000"}, -1, Options{Roll: true}, MinLag, "2 3"},
		"min lag":           {configs{"min.compaction.lag.ms": "3600001"}, -1, Options{Force: true, Roll: true}, MinLag, "1 2 3"},
		"open transaction":  {nil, 2, Options{Force: true, Roll: true}, OpenTransaction, "1 2 3"},
	} {
		disk := compactedTopic(t, test.configs, fill(test.openAt))
		test.options.Now = epoch.Add(3 * time.Hour)
		part := storetest.OK(run(t, disk, test.options, nil)).Partitions[0]
		if got := offsets(disk); got != test.want || part.Blockers[0].Kind != test.blocker || part.Rolls {
			t.Errorf("%s: offsets %s and blockers %+v, want %s and %s", name, got, part.Blockers, test.want, test.blocker)
		}
	}
}

func TestOldFormatsKeepTheirFormat(t *testing.T) {
	dir := storetest.Fixture(t, "zk-3.9")
	disk := storetest.LoadDisk(t, dir)
	before := disk.Clone()
	options := Options{
		Now:     storetest.ExpectedNow(t, dir),
		Roll:    true,
		Workers: 2,
		Filter:  filter.Filter{Topics: []string{"magic*"}},
	}
	done := storetest.OK(run(t, disk, options, map[string]string{"cleanup.policy": "compact"}))
	for _, part := range done.Partitions {
		log := openLog(disk, part.Topic, part.Partition)
		want, _ := committed(openLog(before, part.Topic, part.Partition))
		if got, count := committed(log); !maps.Equal(got, want) || int64(count) != part.Result.DirtyKeys {
			t.Errorf("%s: %d records for %d keys\n%s", part, count, part.Result.DirtyKeys, cmp.Diff(want, got))
		}
		for b, err := range log.Batches(0, store.Checked) {
			if fmt.Sprint("magic", storetest.OK(b, err).Magic) != part.Topic {
				t.Errorf("%s has a batch of v%d", part, b.Magic)
			}
		}
	}
	if len(done.Partitions) != 8 {
		t.Errorf("compacted %d partitions", len(done.Partitions))
	}
}

func TestTheKeyMapStaysWithinItsMemory(t *testing.T) {
	const memory, keys = 100_000, 20_000
	m, last := newKeyMap(memory, true, nil), map[location]uint32{}
	defer m.close()
	for more := true; more; more = m.nextRound() {
		var seen sightings
		for i := range 2 * keys {
			seen.add(m.hash(fmt.Append(nil, i%keys)), locate(0, i))
		}
		m.putAll(&seen)
		m.each(func(at location, count uint32) { last[at] += count })
		used := 0
		for i := range m.shards {
			used += cap(m.shards[i].slots)*slotBytes + cap(m.shards[i].counts)*countBytes
		}
		if used > memory {
			t.Fatalf("the map takes %d bytes", used)
		}
	}
	for i := keys; i < 2*keys; i++ {
		if count := last[locate(0, i)]; count != 2 || len(last) != keys {
			t.Fatalf("the key at %d was counted %d times, among %d", i, count, len(last))
		}
	}
	if newKeyMap(memory, false, nil).hash([]byte("key")) == m.hash([]byte("key")) {
		t.Error("two maps share a seed")
	}
}

func TestKeysSpillWhereThereIsRoom(t *testing.T) {
	const keys = 300_000 // more than the bins' buffers hold
	disk := storetest.LoadDisk(
		t,
		storetest.Build(
			t,
			storetest.Node{
				Topics: []storetest.Topic{
					{Name: "t", Configs: map[string]string{"cleanup.policy": "compact"}, Fill: func(l *storetest.Log) {
						for first := 0; first < 2*keys; first += 1000 {
							batch := make([]record.Record, 1000)
							for i := range batch {
								batch[i] = storetest.Record(record.TimestampOf(epoch), strconv.Itoa((first+i)%keys), "v")
							}
							l.Add(batch...)
						}
					}},
				},
			},
		),
	)
	for _, dir := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		compacted := disk.Clone()
		probe, unusable := spill.NewFile(dir, spill.Optional)
		probe.Close()
		result := storetest.OK(run(t, compacted, Options{Now: epoch, Roll: true, Workers: 2, Memory: 2 << 20, ScratchDir: dir}, nil)).Partitions[0].Result
		if _, count := committed(
			openLog(compacted, "t", 0),
		); count != keys || result.DirtyKeys != keys || (result.Rounds == 1) != (unusable == nil) ||
			(result.noScratch == nil) != (unusable == nil) {
			t.Errorf("%s: %d records are left, after %+v", dir, count, result)
		}
	}
}
