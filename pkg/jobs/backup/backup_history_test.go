package backup_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/jobs/backup"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func backUpWith(node store.Options, options backup.Options, topics ...string) (*backup.Report, error) {
	opened, err := store.Open(node)
	if err != nil {
		return nil, err
	}
	return backup.Run(context.Background(), viewOf(opened, topics...), options)
}

func at(path string) backup.Location { return backup.Location{Path: path} }

func snapshotOf(dir string, to backup.Location, topics ...string) (*backup.Report, error) {
	return backUpWith(storetest.Options(dir), backup.Options{Location: to}, topics...)
}

// held returns the records that a snapshot has of a topic, aborted ones too.
func held(from backup.Location, id, topic string) (records []string, _ error) {
	ctx, decoder := context.Background(), record.NewDecoder(record.Limits{})
	r, err := backup.Open(ctx, from)
	if err != nil {
		return nil, err
	}
	s, err := r.Load(ctx, id)
	if err != nil || s.Topic(topic) == nil {
		return nil, err
	}
	for _, p := range s.Topic(topic).Partitions {
		for batch, err := range r.Batches(ctx, &p, p.Start, p.End) {
			if err != nil {
				return nil, err
			}
			records = appendRecords(records, storetest.OK(decoder.Records(batch)), p.Start)
		}
	}
	return records, nil
}

func appendRecords(lines []string, records []record.Record, start record.Offset) []string {
	for _, r := range records {
		if r.Offset >= start {
			lines = append(lines, fmt.Sprintf("%d %q", r.Offset, r.Value))
		}
	}
	return lines
}

// written is held for the log of t-0.
func written(t testing.TB, node store.Options) (records []string) {
	log := logOf(t, node, "t")
	start := storetest.OK(log.StartOffset())
	for batch, err := range log.Batches(start, store.Checked) {
		storetest.Must(t, err)
		records = appendRecords(records, storetest.OK(batch.Records(log.NewDecoder())), start)
	}
	return records
}

func verified(from backup.Location) (*backup.Verified, error) {
	r, err := backup.Open(context.Background(), from)
	if err != nil {
		return nil, err
	}
	return backup.Verify(context.Background(), r, nil)
}

func requireWhole(t testing.TB, from backup.Location) {
	t.Helper()
	if v, err := verified(from); err != nil || len(v.Damaged) > 0 {
		t.Fatalf("verify gave %+v and %v", v, err)
	}
}

func prune(from backup.Location, options backup.PruneOptions) (*backup.Prune, error) {
	ctx := context.Background()
	r, err := backup.Open(ctx, from)
	if err != nil {
		return nil, err
	}
	if options.Until = now.Add(1000 * time.Hour); options.Now.IsZero() {
		options.Now = time.Now()
	}
	plan, err := backup.PlanPrune(ctx, r, options)
	if err == nil {
		_, err = plan.Apply(ctx, change.Env{})
	}
	return plan, err
}

func filesIn(t testing.TB, dir string) map[string][]byte {
	files := map[string][]byte{}
	storetest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(path)
		}
		return err
	}))
	return files
}

// model is a log as a list of batches, from which its files are written anew after each change.
type model struct {
	batches    []modelBatch
	start, end record.Offset
	serial     int
}

type modelBatch struct {
	base         record.Offset
	count, value int
	rolls        bool
}

func (m *model) grow(random *rand.Rand) {
	for range 1 + random.IntN(4) {
		m.serial++
		b := modelBatch{m.end, 1 + random.IntN(3), m.serial, random.IntN(2) == 0}
		m.batches, m.end = append(m.batches, b), m.end+record.Offset(b.count)
	}
}

func (m *model) fill(l *storetest.Log) {
	for _, b := range m.batches {
		if l.End = b.base; b.rolls && l.Size > 0 {
			l.Roll()
		}
		l.Add(slices.Repeat([]record.Record{storetest.Record(stamp, "k", fmt.Sprint("value ", b.value))}, b.count)...)
	}
	l.Start = m.start
}

// change makes one thing happen to the log, and reports whether that loses records by accident.
func (m *model) change(random *rand.Rand) (name string, isLoss bool) {
	first := slices.IndexFunc(m.batches, func(b modelBatch) bool { return b.base >= m.start })
	switch choice := random.IntN(12); {
	case choice == 0 && m.end-m.start > 2:
		m.start += 1 + record.Offset(random.IntN(int(m.end-m.start)/2))
		return "a trim", false
	case choice == 1 && first >= 0 && len(m.batches)-first > 3:
		at := first + 1 + random.IntN(len(m.batches)-first-2)
		m.batches = slices.Delete(m.batches, at, at+1)
		return "a hole", true
	case choice <= 3 && first >= 0 && len(m.batches)-first > 2:
		at := first + 1 + random.IntN(len(m.batches)-first-1)
		m.batches, m.end = m.batches[:at], m.batches[at-1].base+record.Offset(m.batches[at-1].count)
		for range 3 * random.IntN(2) {
			m.grow(random)
		}
		return "a cut", true
	case choice == 4:
		return "nothing", false
	}
	m.grow(random)
	return "growth", false
}

func TestEverySnapshotKeepsWhatItHeldUntilItIsPruned(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, dir, m := rand.New(rand.NewPCG(seed, 1)), build(t, storetest.Topic{Name: "t"}), &model{}
			to, snapshots, files := at(filepath.Join(dir, "backup")), map[string][]string{}, map[string][]byte{}
			for step := range 40 {
				before := m.start
				name, isLoss := m.change(random)
				replaceLog(t, dir, m.fill)
				report, err := snapshotOf(dir, to)
				if report == nil {
					t.Fatalf("step %d, after %s: %v", step, name, err)
				}
				// A hole in the extent that the log start lies in goes unnoticed, and the snapshot keeps those records.
				mayKeep := before > 0 && slices.ContainsFunc(m.batches, func(b modelBatch) bool { return b.base < before })
				if (err != nil) != isLoss && (name != "a hole" || !mayKeep) {
					t.Fatalf("step %d, after %s: %v", step, name, err)
				}
				got, want := storetest.OK(held(to, report.Snapshot, "t")), written(t, storetest.Options(dir))
				if slices.ContainsFunc(want, func(r string) bool { return !slices.Contains(got, r) }) ||
					!mayKeep && !slices.Equal(got, want) {
					t.Fatalf("step %d, after %s:\n got %q\nwant %q", step, name, got, want)
				}
				if (name == "nothing" || name == "a trim") && report.NewBytes != 0 {
					t.Errorf("step %d stored %d bytes after %s", step, report.NewBytes, name)
				}
				equal(t, "read as a log dir", written(t, store.Options{LogDirs: []string{to.Path}}), got)
				snapshots[report.Snapshot] = got
				current := filesIn(t, to.Path)
				for path, content := range files {
					if later, exists := current[path]; !exists || !bytes.Equal(later, content) {
						t.Fatalf("step %d changed %s", step, path)
					}
				}
				if files = current; step%13 == 12 {
					for _, s := range storetest.OK(prune(to, backup.PruneOptions{KeepLast: 5})).Pruned {
						delete(snapshots, s.ID)
					}
					files = filesIn(t, to.Path)
					for id, want := range snapshots {
						equal(t, id, storetest.OK(held(to, id, "t")), want)
					}
				}
			}
			if requireWhole(t, to); len(snapshots) != 6 {
				t.Errorf("%d snapshots are left", len(snapshots))
			}
		})
	}
}

// counting writes records from one offset up to another, each in a segment of its own.
func counting(from, to record.Offset) func(*storetest.Log) {
	return func(l *storetest.Log) {
		for l.End = from; l.End < to; {
			if l.Size > 0 {
				l.Roll()
			}
			l.Add(storetest.Record(stamp, "k", fmt.Sprintf("secret-%03d", l.End)))
		}
		l.Start = from
	}
}

func contains(t testing.TB, dir, text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(filesIn(t, dir))),
		func(content []byte) bool { return bytes.Contains(content, []byte(text)) })
}

func TestAPruneFreesWhatHasLeftTheLog(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t"})
	to := at(filepath.Join(dir, "backup"))
	// The first 70 extents fill pages of two levels, within which the log then starts.
	for _, log := range [][2]record.Offset{{0, 30}, {0, 70}, {35, 72}} {
		replaceLog(t, dir, counting(log[0], log[1]))
		storetest.OK(snapshotOf(dir, to))
	}
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
	equal(t, "kept", storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
	if requireWhole(t, to); contains(t, to.Path, "secret-029") {
		t.Error("the first run's records are still there")
	}
}

func TestRecordsBelowTheLogStartAreLeftOut(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		l.Add(storetest.Record(stamp, "", "leaked-1"))
		l.Add(storetest.Record(stamp, "", "leaked-2"), storetest.Record(stamp, "", "fine"))
		l.Start = 2
	}})
	to := at(filepath.Join(dir, "backup"))
	for range 2 {
		storetest.OK(snapshotOf(dir, to))
		if equal(t, "held", storetest.OK(held(to, "", "t")), []string{`2 "fine"`}); contains(t, to.Path, "leaked") {
			t.Fatal("a deleted record is in the backup")
		}
	}
}

func TestASnapshotFollowsCompactionQuietly(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Configs: map[string]string{"cleanup.policy": "compact"}, Fill: counting(0, 6)})
	to := at(filepath.Join(dir, "backup"))
	first, before := storetest.OK(snapshotOf(dir, to)), written(t, storetest.Options(dir))
	storetest.Must(t, os.Truncate(filepath.Join(dir, "data", "t-0", "00000000000000000002.log"), 0))
	if second := storetest.OK(snapshotOf(dir, to)); second.NewBytes != 0 {
		t.Errorf("it stored %d bytes again", second.NewBytes)
	}
	equal(t, "compacted", storetest.OK(held(to, "", "t")), slices.Delete(slices.Clone(before), 2, 3))
	equal(t, "earlier", storetest.OK(held(to, first.Snapshot, "t")), before)
}

func TestALossIsToldOnce(t *testing.T) {
	t.Parallel()
	remove := func(bases ...int) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			for _, base := range bases {
				for _, path := range storetest.OK(filepath.Glob(fmt.Sprintf("%s/data/t-0/%020d.*", dir, base))) {
					storetest.Must(t, os.Remove(path))
				}
			}
		}
	}
	for told, accident := range map[string]func(*testing.T, string){
		"t-0 within offsets 0 to 0": remove(0),
		"t-0 within offsets 2 to 3": remove(2, 3),
		"t-0 within offsets 5 to 5": remove(5),
		"t-0 within offsets 0 to 5": func(t *testing.T, dir string) {
			replaceLog(t, dir, func(l *storetest.Log) { add(l, storetest.Batch{}, 9) })
		},
		"Deleted and made again: t": func(t *testing.T, dir string) {
			storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data")))
			storetest.Must(t, os.Rename(filepath.Join(build(t, storetest.Topic{Name: "t", Fill: counting(0, 7)}), "data"), filepath.Join(dir, "data")))
		},
	} {
		t.Run(told, func(t *testing.T) {
			t.Parallel()
			dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 6)})
			to := at(filepath.Join(dir, "backup"))
			first, before := storetest.OK(snapshotOf(dir, to)), written(t, storetest.Options(dir))
			accident(t, dir)
			if report, _ := snapshotOf(dir, to); !strings.Contains(strings.Join(report.Shortfalls, " "), told) {
				t.Errorf("it told %q", report.Shortfalls)
			}
			storetest.OK(snapshotOf(dir, to))
			equal(t, "before", storetest.OK(held(to, first.Snapshot, "t")), before)
			equal(t, "after", storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
		})
	}
}

func TestADeletedTopicStaysUntilItsLastSnapshotIsPruned(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history}, storetest.Topic{Name: "other"})
	to, want := at(filepath.Join(dir, "backup")), written(t, storetest.Options(dir))
	storetest.OK(snapshotOf(dir, to))
	deleteAsBroker(t, dir)
	if report := storetest.OK(snapshotOf(dir, to)); !report.Warns() {
		t.Error("it does not tell of the deletion")
	}
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
	equal(t, "carried over", storetest.OK(held(to, "", "t")), want)
	storetest.OK(snapshotOf(dir, to))
	equal(t, "dropped", storetest.OK(held(to, "", "t")), nil)
}

func TestALeftoverLogIsReadAfterItsFilesHaveGone(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history})
	want, options := written(t, storetest.Options(dir)), storetest.Options(dir)
	deleteAsBroker(t, dir)
	to := at(filepath.Join(dir, "backup"))
	options.Pace = func(int64) {
		if copying, _ := filepath.Glob(filepath.Join(to.Path, "runs", "*")); len(copying) > 0 {
			for _, doomed := range storetest.OK(filepath.Glob(filepath.Join(dir, "data", "t-0*"))) {
				storetest.Must(t, os.RemoveAll(doomed))
			}
		}
	}
	storetest.OK(backUpWith(options, backup.Options{Location: to, Deleted: true}))
	equal(t, "rescued", storetest.OK(held(to, "", "t")), want)
	if left, _ := filepath.Glob(filepath.Join(dir, "data", "t-0*")); len(left) > 0 {
		t.Error("the files were never removed")
	}
}

func TestOverlappingRunsEndInOneSnapshotWithAll(t *testing.T) {
	t.Parallel()
	var topics []storetest.Topic
	for i := range 4 {
		topics = append(topics, storetest.Topic{Name: fmt.Sprint("t", i), Fill: counting(0, 2)})
	}
	dir := build(t, topics...)
	for range 5 {
		to := at(filepath.Join(t.TempDir(), "backup"))
		var runs sync.WaitGroup
		for _, topic := range topics {
			runs.Go(func() {
				if _, err := snapshotOf(dir, to, topic.Name); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		for _, topic := range topics {
			equal(t, topic.Name, storetest.OK(held(to, "", topic.Name)), []string{`0 "secret-000"`, `1 "secret-001"`})
		}
	}
}

func TestVerifyFindsEveryFlippedBitAndNoReaderGetsIt(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	to, want := at(filepath.Join(dir, "backup")), map[string][]string{}
	for end := range record.Offset(2) {
		replaceLog(t, dir, counting(0, 2+end))
		want[storetest.OK(snapshotOf(dir, to)).Snapshot] = written(t, storetest.Options(dir))
	}
	for path, good := range filesIn(t, to.Path) {
		if len(good) == 0 {
			continue
		}
		bad := [][]byte{nil, {}, good[:len(good)-1], append(slices.Clone(good), 0)}
		for i := 0; i < len(good); i += 1 + len(good)/60 {
			flipped := slices.Clone(good)
			flipped[len(good)-1-i] ^= 1 << (i % 8)
			bad = append(bad, flipped)
		}
		name := strings.TrimPrefix(path, to.Path+"/")
		for _, content := range bad {
			if content == nil && strings.HasPrefix(name, "snapshots/") {
				continue // as after a prune
			} else if content == nil {
				storetest.Must(t, os.Remove(path))
			} else {
				storetest.Must(t, os.WriteFile(path, content, 0o644))
			}
			v := storetest.OK(verified(to))
			if len(v.Damaged) != 1 || v.Damaged[0].File != name {
				t.Fatalf("with %s as %q, verify found %v", name, content, v.Damaged)
			}
			for _, s := range v.Snapshots {
				got, err := held(to, s.ID, "t")
				if s.Whole != (err == nil) || err == nil && !slices.Equal(got, want[s.ID]) ||
					err != nil && !repository.IsDamage(err) {
					t.Fatalf("with %s as %q, verify says %+v, and reading gives %q and %v", name, content, s, got, err)
				}
				// Only the records themselves are shared, and stored once.
				if !s.Whole && !strings.Contains(name, s.ID) && !strings.HasPrefix(name, "data/") {
					t.Fatalf("%s costs snapshot %s", name, s.ID)
				}
			}
		}
		storetest.Must(t, os.WriteFile(path, good, 0o644))
	}
}

func TestTheNextRunDoesWithoutAMissingFile(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"data/000001*", "index/*", "index/*.copy", "snapshots/000002*", repository.FormatName} {
		dir := build(t, storetest.Topic{Name: "t"})
		to := at(filepath.Join(dir, "backup"))
		for _, end := range []record.Offset{9, 11} {
			replaceLog(t, dir, counting(0, end))
			storetest.OK(snapshotOf(dir, to))
		}
		for _, path := range storetest.OK(filepath.Glob(filepath.Join(to.Path, pattern))) {
			storetest.Must(t, os.Remove(path))
		}
		storetest.OK(snapshotOf(dir, to))
		storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
		requireWhole(t, to)
		equal(t, "without "+pattern, storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
	}
}

func TestALargeRepositoryIsListedOnRequest(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	to := at(filepath.Join(dir, "backup"))
	storetest.OK(snapshotOf(dir, to))
	for i := range 3000 {
		storetest.Must(t, os.WriteFile(fmt.Sprintf("%s/data/000001-stranger.%d.log", to.Path, i), nil, 0o644))
	}
	storetest.OK(snapshotOf(dir, to))
	replaceLog(t, dir, counting(0, 3))
	unlisted := storetest.OK(snapshotOf(dir, to))
	storetest.Must(t, os.Remove(storetest.OK(filepath.Glob(filepath.Join(to.Path, "data", unlisted.Snapshot+".*")))[0]))
	if storetest.OK(snapshotOf(dir, to)).Warns() {
		t.Error("it lists the files at every run")
	}
	if report := storetest.OK(backUpWith(storetest.Options(dir), backup.Options{Location: to, Recheck: true})); !report.Warns() {
		t.Error("it does not tell of the missing file")
	}
	equal(t, "repaired", storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
}

func TestABackupIsNoMoreReadableThanItsSource(t *testing.T) {
	t.Parallel()
	for _, closed := range []string{"", "data", "data/t-0", "data/t-0/00000000000000000001.log"} {
		dir := build(t, storetest.Topic{Name: "a"}, storetest.Topic{Name: "t", Fill: counting(0, 2)})
		storetest.Must(t, os.Chmod(filepath.Join(dir, closed), 0o700))
		to := at(filepath.Join(t.TempDir(), "backup"))
		storetest.OK(snapshotOf(dir, to))
		for path := range filesIn(t, to.Path) {
			if mode := storetest.OK(os.Stat(path)).Mode(); mode&0o077 != 0 {
				t.Errorf("with %q closed, %s has the mode %v", closed, path, mode)
			}
		}
	}
}
