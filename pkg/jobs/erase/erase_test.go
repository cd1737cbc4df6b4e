package erase

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
	"kdir/store/storetest/property"
)

func TestOnlyTheMatchingRecordsGo(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		disk := workload{
			Seed:    rapid.Uint64().Draw(rt, "seed"),
			Batches: rapid.IntRange(1, 30).Draw(rt, "batches"),
			OneIn:   rapid.SampledFrom([]int{1, 3, 40}).Draw(rt, "one in"),
			RollAt:  rapid.Int64Range(1, 5000).Draw(rt, "roll"),
			Start:   record.Offset(rapid.IntRange(0, 1).Draw(rt, "start")),
			Killed:  rapid.Bool().Draw(rt, "killed"),
		}.build(t)
		options := containing(secret)
		options.chunkBytes = rapid.SampledFrom([]int{100, 1000, 0}).Draw(rt, "chunk")
		var offsets Ranges
		want := content(openLog(disk, "t"), func(r record.Record) bool {
			if holdsSecret(r) {
				offsets.add(r.Offset, maxRangesOnNode)
			}
			return holdsSecret(r)
		})
		done := storetest.OK(run(t, disk, "t", options))
		if diff := cmp.Diff(want, content(openLog(disk, "t"), none)); diff != "" {
			rt.Fatalf("-want +got:\n%s", diff)
		}
		if left := filesWithSecret(disk, disk.Root); len(left) > 0 {
			rt.Fatalf("the secret is still in %v", left)
		}
		if done.Erased != offsets.records() || done.Erased > 0 && !slices.Equal(done.Partitions[0].Offsets, offsets) {
			rt.Fatalf("it reports %d records, %+v; want %+v", done.Erased, done.Partitions, offsets)
		}
		if writes := disk.Trace(func() { storetest.OK(run(t, disk, "t", options)) }); len(writes) > 0 {
			rt.Fatalf("a second run writes: %v", writes)
		}
	})
}

// Replicas roll at different offsets, and must end up with the same batches.
func TestReplicasStayIdentical(t *testing.T) {
	var replicas []string
	for workers, rollAt := range []int64{500, 3000} {
		disk, options := workload{Seed: 1, Batches: 60, OneIn: 4, RollAt: rollAt}.build(t), containing(secret)
		options.Workers = workers + 1
		storetest.OK(run(t, disk, "t", options))
		var all []byte
		for _, s := range openLog(disk, "t").Segments {
			all = append(all, disk.ReadFile(s.Log.Path())...)
		}
		replicas = append(replicas, string(all))
	}
	if replicas[0] != replicas[1] {
		t.Error("the bytes differ")
	}
}

// The end of each log goes, in every format that brokers have written.
func TestLogsThatBrokersWrote(t *testing.T) {
	for fixture, topics := range map[string][]string{
		"zk-3.9":    {"magic0", "magic1"},
		"kraft-4.4": {"codecs", "ledger", "payments", "audit.log-v2-7", "trimmed"},
	} {
		original := storetest.LoadDisk(t, storetest.Fixture(t, fixture))
		for _, p := range storetest.OK(store.Open(original.Options())).Partitions() {
			if !slices.Contains(topics, p.Topic) {
				continue
			}
			log := storetest.OK(p.Log())
			end := storetest.OK(log.EndOffset())
			for _, options := range []Options{between(2, 4), between(end-3, end), between(1, end)} {
				disk, q := original.Clone(), options.Query
				want := content(log, func(r record.Record) bool { return q.FromOffset <= r.Offset && r.Offset <= q.ToOffset })
				storetest.OK(run(t, disk, p.Topic, options))
				after := storetest.OK(storetest.OK(store.Open(disk.Options())).Partition(p.TopicPartition).Log())
				if diff := cmp.Diff(want, content(after, none)); diff != "" {
					t.Errorf("%s without %d-%d (-want +got):\n%.2000s", p, q.FromOffset, q.ToOffset, diff)
				}
			}
		}
	}
}

const (
	strayName  = "t-0.0123456789abcdef0123456789abcdef-stray"
	deleteName = "t-0.1123456789abcdef0123456789abcdef-delete"
	futureName = "t-1.2123456789abcdef0123456789abcdef-future"
	firstLog   = "00000000000000000000.log"
)

// littered builds a node with the secret in every place where Kafka or kdir leaves records.
func littered(t *testing.T, killed bool, dirs ...string) *storetest.Disk {
	w := workload{Seed: 3, Batches: 9, OneIn: 3, RollAt: 700, Start: 3}
	root := storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{Name: "t", Fill: w.fill}}})
	dir := filepath.Join(root, "data", "t-0")
	for _, name := range dirs {
		storetest.Must(t, os.CopyFS(filepath.Join(root, "data", name), os.DirFS(dir)))
	}
	first := storetest.OK(os.ReadFile(filepath.Join(dir, firstLog)))
	for name, data := range map[string][]byte{
		firstLog + ".deleted": first, firstLog + ".cleaned": first, "kdir-cut-0-at-0-of-9.bin": first[20:],
	} {
		storetest.Must(t, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	if logs := storetest.OK(filepath.Glob(filepath.Join(dir, "*.log"))); killed {
		active := logs[len(logs)-1]
		storetest.Must(t, os.WriteFile(active, append(storetest.OK(os.ReadFile(active)), secret...), 0o644))
	}
	return storetest.LoadDisk(t, root)
}

func TestNoDirectoryKeepsTheBytes(t *testing.T) {
	const staging = store.StagingTopic + "-0.3123456789abcdef0123456789abcdef-delete"
	disk := littered(t, true, strayName, deleteName, futureName, staging+"/t-0")
	if found := filesWithSecret(disk, disk.Root); len(found) < 10 {
		t.Fatalf("only %v hold the secret", found)
	}
	want := content(openLog(disk, "t"), holdsSecret)
	done := storetest.OK(run(t, disk, "t", containing(secret)))
	if left := filesWithSecret(disk, disk.Root); len(left) > 0 {
		t.Errorf("the secret is still in %v", left)
	}
	if len(done.Leftovers) != 4 || done.Partitions[0].TornBytes != int64(len(secret)) {
		t.Errorf("it reports %+v and %+v", done.Leftovers, done.Partitions[0])
	}
	for _, dir := range leftoversOf(storetest.OK(store.Open(disk.Options()))) {
		// The last line has the log start, which such a directory does not keep.
		if got := content(storetest.OK(dir.Log()), none); !slices.Equal(got[:len(got)-1], want[:len(want)-1]) {
			t.Errorf("%s has lost other records", dir.Path)
		}
	}
}

func TestACrashAtAnyWriteLosesNothingElse(t *testing.T) {
	for name, disk := range map[string]*storetest.Disk{"stopped": littered(t, false, strayName), "killed": littered(t, true)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want := content(openLog(disk, "t"), holdsSecret)
			survived := func(t *testing.T, disk *storetest.Disk) {
				if diff := cmp.Diff(want, content(openLog(disk, "t"), holdsSecret)); diff != "" {
					t.Fatalf("-before +after:\n%s", diff)
				}
			}
			storetest.Sweep{
				Run:      func(disk *storetest.Disk) error { _, err := run(t, disk, "t", containing(secret)); return err },
				Survived: survived,
				Completed: func(t *testing.T, disk *storetest.Disk) {
					survived(t, disk)
					if left := filesWithSecret(disk, disk.Root); len(left) > 0 || openLog(disk, "t").Unfinished() {
						t.Fatalf("a swap is unfinished, or the secret is still in %v", left)
					}
				},
			}.Over(t, disk)
		})
	}
}

func TestACrashKeepsTheEndOfALegacyLog(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Fixture(t, "zk-3.9"))
	end := storetest.OK(openLog(disk, "magic1").EndOffset())
	goes := func(r record.Record) bool { return r.Offset == end-1 }
	want := content(openLog(disk, "magic1"), goes)
	requires := func(ignored func(record.Record) bool) func(*testing.T, *storetest.Disk) {
		return func(t *testing.T, disk *storetest.Disk) {
			if diff := cmp.Diff(want, content(openLog(disk, "magic1"), ignored)); diff != "" {
				t.Fatalf("-want +got:\n%s", diff)
			}
		}
	}
	storetest.Sweep{
		Run:       func(disk *storetest.Disk) error { _, err := run(t, disk, "magic1", between(end-1, end-1)); return err },
		Survived:  requires(goes),
		Completed: requires(none),
	}.Over(t, disk)
}

func TestRefusalsComeBeforeAnyWrite(t *testing.T) {
	sound := workload{Seed: 5, Batches: 30, OneIn: 3, RollAt: 1000}.build(t)
	log := openLog(sound, "t")
	flip := func(at int64) func(*storetest.Disk) {
		return func(disk *storetest.Disk) {
			path := log.Segments[2].Log.Path()
			storetest.OK(storetest.OK(disk.Update(path)).WriteAt([]byte{disk.ReadFile(path)[at] ^ 0x40}, at))
		}
	}
	for message, spoil := range map[string]func(*storetest.Disk){
		"but its bytes give": flip(log.Segments[2].Size - 1),
		"out of place":       flip(2),
		"of spare disk":      func(disk *storetest.Disk) { disk.SetFree(8 << 10) },
		"append to the topic was interrupted": func(disk *storetest.Disk) {
			path := filepath.Join(log.Dir.Path, "kdir-append-"+storetest.OK(log.TopicID()).String()+".json")
			file := storetest.OK(disk.Create(path, storetest.OK(disk.Stat(log.Active().Log.Path()))))
			storetest.OK(file.WriteAt([]byte(`{"version":1,"input":"1","partitions":{"0":{"offset":9}}}`), 0))
		},
	} {
		disk := sound.Clone()
		spoil(disk)
		var err error
		writes := disk.Trace(func() { _, err = run(t, disk, "t", containing(secret)) })
		if err == nil || !strings.Contains(err.Error(), message) || len(writes) > 0 {
			t.Errorf("got %v after the writes %v, want %q and none", err, writes, message)
		}
	}
}

func TestUncoveringAnOlderValue(t *testing.T) {
	fill := func(log *storetest.Log) {
		add := func(key, value string) { log.Add(storetest.Record(1, key, value)) }
		add("hidden", "below the log start")
		log.Start = 1
		for _, key := range []string{"value", "tombstone", "newer", "deleted", "aborted"} {
			add(key, "old") // 1 to 5
		}
		add("deleted", "")
		log.Append(
			storetest.Batch{Records: []record.Record{storetest.Record(1, "void", "old")}, Producer: 1, Transactional: true},
		)
		log.EndTransaction(1, 1, false)
		add("value", "new") // 9
		add("tombstone", "")
		for _, key := range []string{"newer", "deleted", "hidden", "void", "lone", ""} {
			add(key, "new")
		}
		log.Append(
			storetest.Batch{Records: []record.Record{storetest.Record(1, "aborted", "new")}, Producer: 1, Transactional: true},
		)
		log.EndTransaction(1, 1, false)
		add("newer", "newest") // 19
	}
	byKey := records.Everything()
	byKey.Keys = [][]byte{[]byte("value")}
	for _, c := range []struct {
		policy  string
		options Options
		want    *Uncovered
	}{
		{"compact", between(9, 18), &Uncovered{Keys: 2, Example: &Uncovering{Erased: 9, Older: 1}}},
		{"compact,delete", between(10, 10), &Uncovered{Keys: 1, Example: &Uncovering{Erased: 10, Older: 2}}},
		{"compact", between(11, 18), nil},
		{"compact", Options{Query: byKey}, nil},
		{"delete", between(9, 18), nil},
	} {
		plan := storetest.OK(planOn(t, storetest.OK(store.Open(topicOf(t, c.policy, fill).Options())), "t", c.options))
		if diff := cmp.Diff(c.want, plan.Partitions[0].Uncovered); diff != "" {
			t.Errorf("%s, from offset %d (-want +got):\n%s", c.policy, c.options.Query.FromOffset, diff)
		}
		if asks := strings.Contains(fmt.Sprint(plan.Loss().Risks), "uncovers"); asks != (c.want != nil) {
			t.Errorf("the risks are %q", plan.Loss().Risks)
		}
	}
}

func TestThePlanStaysSmallHoweverManyRecordsMatch(t *testing.T) {
	const count = 3 * maxRangesOnNode
	disk := topicOf(t, "delete", func(log *storetest.Log) {
		for range count / 100 {
			log.Add(slices.Repeat([]record.Record{storetest.Record(1, "", secret), storetest.Record(1, "", "v")}, 100)...)
		}
	})
	done := storetest.OK(run(t, disk, "t", containing(secret)))
	offsets, lost := done.Partitions[0].Offsets, done.Loss().Records
	if done.Erased != count || len(offsets) > maxRangesOnNode || offsets[len(offsets)-1].Last != 2*count-2 ||
		lost[0].AtMost || !lost[len(lost)-1].AtMost || len(filesWithSecret(disk, disk.Root)) > 0 {
		t.Errorf("%d records in %d ranges, the last %+v", done.Erased, len(offsets), lost[len(lost)-1])
	}
}

func TestWhatAStoppedReplicaWillFetch(t *testing.T) {
	lacks := lackedBy(openLog(topicOf(t, "delete", func(log *storetest.Log) {
		log.Add(storetest.Record(1, "", "a"))
		log.Epoch = 2
		log.Add(storetest.Record(1, "", "b"))
	}), "t").Partition)
	got := []bool{lacks(0, 0), lacks(1, 2), lacks(1, 3), lacks(2, 2), lackedBy(nil)(0, 0)}
	if want := []bool{false, false, true, true, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
