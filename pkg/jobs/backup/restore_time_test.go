package backup_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/jobs/backup"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// watched is a node whose topic t changes between backups.
type watched struct {
	t       *testing.T
	dir, to string
}

func watch(t *testing.T, topic storetest.Topic) *watched {
	topic.Name = "t"
	return &watched{t, build(t, topic), filepath.Join(t.TempDir(), "backup")}
}

// backUpAt gives t the logs that fill writes, and backs it up that many milliseconds after stamp.
func (w *watched) backUpAt(at record.Timestamp, fill func(*storetest.Log), unreadable ...string) (snapshot string) {
	own := filepath.Join(w.dir, "data")
	partitions := storetest.OK(filepath.Glob(filepath.Join(own, "t-*")))
	other := filepath.Join(build(w.t, storetest.Topic{Name: "t", Partitions: len(partitions), Fill: fill}), "data")
	for _, path := range partitions {
		fresh := filepath.Join(other, filepath.Base(path))
		storetest.Must(w.t, os.Rename(filepath.Join(path, "partition.metadata"), filepath.Join(fresh, "partition.metadata")))
		storetest.Must(w.t, os.RemoveAll(path))
		storetest.Must(w.t, os.Rename(fresh, path))
	}
	for _, name := range []store.Checkpoint{store.LogStarts, store.HighWatermarks, store.RecoveryPoints} {
		storetest.Must(w.t, os.Rename(filepath.Join(other, string(name)), filepath.Join(own, string(name))))
	}
	for _, partition := range unreadable {
		storetest.Must(w.t, os.RemoveAll(filepath.Join(own, partition)))
	}
	v := viewOf(storetest.OK(store.Open(storetest.Options(w.dir))))
	v.Now = (stamp + at).Time()
	report, err := backup.Run(w.t.Context(), v, backup.Options{Location: backup.Location{Path: w.to}})
	if report == nil || report.Snapshot == "" { // a run that finds records gone fails, and still makes its snapshot
		w.t.Fatal(err)
	}
	return report.Snapshot
}

// restore returns "offset value" of what a read_committed consumer gets from each partition, one after another.
func (w *watched) restore(selection backup.Selection) (records []string, plan *backup.Restore) {
	w.t.Helper()
	target := storetest.LoadDisk(w.t, build(w.t)).Options()
	selection.Path = w.to
	plan, err := restoreSelection(target, selection)
	storetest.Must(w.t, err)
	for _, p := range storetest.OK(store.Open(target)).Partitions() {
		log := storetest.OK(p.Log())
		if requireSound(w.t, log); storetest.OK(log.LastStableOffset()) != storetest.OK(log.EndOffset()) {
			w.t.Errorf("%s has a transaction open", p)
		}
		for _, line := range visible(w.t, log) {
			words := strings.Fields(line)
			records = append(records, words[0]+" "+words[2])
		}
	}
	return records, plan
}

func (w *watched) restoreTo(at record.Timestamp) []string {
	w.t.Helper()
	records, _ := w.restore(backup.Selection{ToTime: (stamp + at).Time()})
	return records
}

// batchesAt writes one batch for each "time:value" or, within one, each of several that a "+" joins. A "-" is an offset that compaction took.
func batchesAt(start record.Offset, batches ...string) func(*storetest.Log) {
	return func(l *storetest.Log) {
		if l.End = start; start > 0 {
			l.Roll()
			l.Start = start
		}
		for _, batch := range batches {
			var records []record.Record
			for word := range strings.SplitSeq(batch, "+") {
				var at record.Timestamp
				var value string
				if _, err := fmt.Sscanf(word, "%d:%s", &at, &value); err == nil {
					records = append(records, storetest.Record(stamp+at, "k", value))
				}
			}
			if len(records) == 0 {
				l.End++
			} else {
				l.Add(records...)
			}
		}
	}
}

func TestAPointInTimeHasTheGoodValuesAndNotTheGarbage(t *testing.T) {
	t.Parallel()
	w := watch(t, storetest.Topic{Configs: map[string]string{"cleanup.policy": "compact"}})
	first := w.backUpAt(1000, batchesAt(0, "100:a", "200:b+300:c"))
	w.backUpAt(2000, batchesAt(0, "-", "-", "-", "1100:d", "1500:garbage"))
	for at, want := range map[record.Timestamp][]string{
		250:  {"0 a", "1 b"},
		1050: {"0 a", "1 b", "2 c"},
		1500: {"0 a", "1 b", "2 c", "3 d"},
	} {
		equal(t, fmt.Sprint("at ", at), w.restoreTo(at), want)
	}
	records, _ := w.restore(backup.Selection{Snapshot: first})
	equal(t, "the first snapshot", records, []string{"0 a", "1 b", "2 c"})
	records, _ = w.restore(backup.Selection{Snapshot: first, ToTime: (stamp + 150).Time()})
	equal(t, "a part of the first snapshot", records, []string{"0 a"})

	tooEarly := backup.Selection{Location: backup.Location{Path: w.to}, ToTime: (stamp + 50).Time()}
	if _, err := restoreSelection(storetest.Options(build(t)), tooEarly); err == nil ||
		!strings.Contains(err.Error(), "holds no record") {
		t.Errorf("before the first record: %v", err)
	}
	// It must not say "already there" of a topic that still has the garbage.
	if _, err := restoreSelection(storetest.Options(w.dir),
		backup.Selection{Location: tooEarly.Location, ToTime: (stamp + 1500).Time()}); err == nil {
		t.Error("the topic itself passes for what it was")
	}
}

func TestASnapshotThatWasReadLateIsCutToo(t *testing.T) {
	t.Parallel()
	w := watch(t, storetest.Topic{Configs: map[string]string{"cleanup.policy": "compact"}})
	w.backUpAt(1000, batchesAt(0, "100:a", "999999999:ahead"))
	w.backUpAt(2000, batchesAt(0, "100:a", "999999999:ahead", "1500:b", "2300:garbage"))
	w.backUpAt(3000, batchesAt(0, "-", "-", "-", "2300:garbage"))
	equal(t, "restored", w.restoreTo(2200), []string{"0 a", "1 ahead", "2 b"})
}

func TestAPointInTimeTakesTheLogThatWasTrueThen(t *testing.T) {
	t.Parallel()
	old := batchesAt(0, "100:a", "200:b", "300:c")
	for name, c := range map[string]struct {
		later         func(*storetest.Log)
		before, after []string
	}{
		"began again":  {batchesAt(0, "1500:x"), []string{"0 a", "1 b", "2 c"}, []string{"0 x"}},
		"was cut back": {batchesAt(0, "100:a", "1500:x", "1501:y", "1900:z"), []string{"0 a", "1 b", "2 c"}, []string{"0 a", "1 x", "2 y"}},
	} {
		w := watch(t, storetest.Topic{})
		w.backUpAt(1000, old)
		w.backUpAt(2000, c.later)
		equal(t, name+", before", w.restoreTo(1200), c.before)
		equal(t, name+", after", w.restoreTo(1700), c.after)
	}

	w := watch(t, storetest.Topic{Configs: map[string]string{"retention.ms": "-1"}})
	w.backUpAt(1000, old)
	w.dir = build(t, storetest.Topic{Name: "t", Partitions: 2, Configs: map[string]string{"retention.ms": "12345678"}})
	w.backUpAt(2000, batchesAt(0, "1500:x", "1900:y"))
	records, plan := w.restore(backup.Selection{ToTime: (stamp + 1200).Time()})
	equal(t, "before the name was used again", append(records, plan.Created[0].Configs["retention.ms"]),
		[]string{"0 a", "1 b", "2 c", "-1"})
	records, plan = w.restore(backup.Selection{ToTime: (stamp + 1700).Time()})
	equal(t, "afterwards", append(records, plan.Created[0].Configs["retention.ms"]), []string{"0 x", "0 x", "12345678"})
}

// step is a record of a transfer, or its marker, on one partition.
type step struct {
	at                  record.Timestamp
	partition           int32
	producer            int64
	transfer            string
	isMarker, committed bool
}

// transfers has two producers move money between three partitions, in rounds of a second. Markers come up to 30 ms apart.
// A hasty producer stamps its next records before the last markers are written, as a client in a tight loop does.
func transfers(seed uint64, rounds record.Timestamp, hasty bool) (steps []step) {
	random := rand.New(rand.NewPCG(seed, 0))
	for producer := int64(1); producer <= 2; producer++ {
		for at := record.Timestamp(0); at < rounds*1000; {
			if at%1000 > 850 {
				at += 1000 - at%1000 + 1
				continue
			}
			from, committed, name := random.Int32N(3), random.IntN(5) > 0, fmt.Sprint(producer, "@", at)
			for _, partition := range []int32{from, (from + 1 + random.Int32N(2)) % 3} {
				written, marked := at+record.Timestamp(random.IntN(10)), at+20+record.Timestamp(random.IntN(30))
				steps = append(steps, step{written, partition, producer, name, false, committed},
					step{marked, partition, producer, name, true, committed})
			}
			at += 60
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return int(a.at - b.at) })
	for i := range steps {
		if hasty && !steps[i].isMarker {
			steps[i].at -= 45
		}
	}
	return steps
}

func stepsBefore(end record.Timestamp, steps []step) func(*storetest.Log) {
	return func(l *storetest.Log) {
		for _, s := range steps {
			switch {
			case s.partition != l.Partition || s.at >= end:
			case s.isMarker:
				l.EndTransaction(s.producer, stamp+s.at, s.committed)
			default:
				l.Append(
					storetest.Batch{
						Producer:      s.producer,
						Transactional: true,
						Records:       []record.Record{storetest.Record(stamp+s.at, "k", s.transfer)},
					},
				)
			}
		}
	}
}

func TestAPointInTimeKeepsTransactionsWhole(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		steps, w := transfers(seed, 3, seed%2 == 1), watch(t, storetest.Topic{Partitions: 3})
		for _, end := range []record.Timestamp{950, 1950, 2950} {
			w.backUpAt(end, stepsBefore(end, steps))
		}
		for at := record.Timestamp(500); at < 2900; at += 97 {
			legs := map[string]int{}
			for _, r := range w.restoreTo(at) {
				legs[strings.Fields(r)[1]]++
			}
			for _, s := range steps {
				switch got := legs[s.transfer]; {
				case got != 0 && (got != 2 || !s.committed || s.at >= at):
					t.Fatalf("seed %d, at %d: %d records are restored of %+v", seed, at, got, s)
				case got == 0 && s.committed && s.at < at-450:
					t.Fatalf("seed %d, at %d: %+v is missing", seed, at, s)
				}
			}
		}
	}
}

func TestAPartitionThatARunMissedCutsNoTransactionUnasked(t *testing.T) {
	t.Parallel()
	for _, sequel := range []string{"nothing", "made again", "missed again"} {
		steps, w := transfers(1, 3, false), watch(t, storetest.Topic{Partitions: 3})
		first := w.backUpAt(950, stepsBefore(950, steps))
		want, _ := w.restore(backup.Selection{})
		w.backUpAt(1950, stepsBefore(1950, steps), "t-2")
		_, plan := w.restore(backup.Selection{})
		if risks := plan.Loss().Risks; !says(risks, "t-2 is older") || !says(risks, "--snapshot "+first) {
			t.Errorf("the risks of the last snapshot are %q", risks)
		}
		switch sequel {
		case "made again":
			w.dir = build(t, storetest.Topic{Name: "t", Partitions: 3})
			w.backUpAt(2950, batchesAt(0, "2500:x"))
		case "missed again":
			w.backUpAt(2950, stepsBefore(2950, steps))
		}
		equal(t, "a time after that run, with "+sequel, w.restoreTo(1990), want)
	}
}

func TestAPartitionThatWasMissedForLongIsTheUsersChoice(t *testing.T) {
	t.Parallel()
	const twoHours = 7_200_000
	steps, w := transfers(1, 3, false), watch(t, storetest.Topic{Partitions: 3})
	first := w.backUpAt(950, stepsBefore(950, steps))
	w.backUpAt(twoHours, stepsBefore(twoHours, steps), "t-2")
	want, _ := w.restore(backup.Selection{})
	got, plan := w.restore(backup.Selection{ToTime: (stamp + twoHours + 1).Time()})
	if equal(t, "the records", got, want); !says(plan.Loss().Risks, "--snapshot "+first) {
		t.Errorf("the risks are %q", plan.Loss().Risks)
	}
}
