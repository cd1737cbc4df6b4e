package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/pkg/jobs/erase"
	"kdir/pkg/jobs/records"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func containing(text string) records.Query {
	query := records.Everything()
	query.Contains = [][]byte{[]byte(text)}
	return query
}

func planErase(from backup.Location, text string, keys ...string) (*erase.BackupPlan, error) {
	r, err := backup.Open(context.Background(), from)
	if err != nil {
		return nil, err
	}
	return erase.DecideInBackup(context.Background(), r, erase.BackupOptions{
		Query: containing(text), Filter: filter.Filter{Topics: []string{"t"}},
		Recipients: storetest.OK(backup.ParseEachRecipient(keys)),
	})
}

// eraseFrom erases the records of t that contain a text. It returns a report even if nothing was done.
func eraseFrom(from backup.Location, text string, keys ...string) (*erase.BackupPlan, error) {
	plan, err := planErase(from, text, keys...)
	if err != nil {
		return &erase.BackupPlan{}, err
	}
	defer plan.Close()
	done, err := plan.Apply(context.Background(), change.Env{})
	if done == nil {
		return &erase.BackupPlan{}, err
	}
	return done.(*erase.BackupPlan), err
}

func eraseOnNode(t testing.TB, dir, text string) {
	ctx := context.Background()
	storetest.Must(t, locked(storetest.Options(dir), func(w *store.Writer, _ *view.View) error {
		v := storetest.OK(viewOf(w.Node, "t").WithPolicy(policy.Options{}))
		plan, err := erase.Decide(ctx, v, removal.New(ctx, v, removal.Options{}), erase.Options{Query: containing(text)})
		if err == nil {
			_, err = plan.Apply(ctx, change.Env{Writer: w})
		}
		return err
	}))
}

// everySnapshot returns the records of t by snapshot.
func everySnapshot(t testing.TB, from backup.Location) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for _, s := range storetest.OK(verified(from)).Snapshots {
		all[s.ID] = storetest.OK(held(from, s.ID, "t"))
	}
	return all
}

func without(lines []string, text string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.Contains(line, text) })
}

// requireErased checks that the snapshots are the same as before, but for the records with a text.
func requireErased(t testing.TB, from backup.Location, before map[string][]string, text string) {
	t.Helper()
	requireWhole(t, from)
	after := everySnapshot(t, from)
	for id, lines := range before {
		equal(t, id, after[id], without(lines, text))
	}
	if len(after) != len(before) {
		t.Errorf("there are %d snapshots, and were %d", len(after), len(before))
	}
}

// leaking has three records a batch, and a segment for every two. Each offset that divides by four holds a password.
func leaking(from, to record.Offset) func(*storetest.Log) {
	return func(l *storetest.Log) {
		for l.End = from - from%3; l.End < to; {
			if l.End%6 == 0 && l.Size > 0 {
				l.Roll()
			}
			var batch []record.Record
			for offset := l.End; offset < l.End+3; offset++ {
				value := fmt.Sprint("fine-", offset)
				if offset%4 == 0 {
					value = fmt.Sprint("hunter2-", offset)
				}
				batch = append(batch, storetest.Record(stamp+record.Timestamp(offset), "k", value))
			}
			l.Add(batch...)
		}
		l.Start = from
	}
}

// leaked returns a node, and the places' backups of it at three times. In the last, the log starts inside a batch.
func leaked(t *testing.T, to backup.Location, recipients ...string) (dir string) {
	dir = build(t, storetest.Topic{Name: "t"}, storetest.Topic{Name: "other", Fill: counting(0, 1)})
	for _, log := range [][2]record.Offset{{0, 6}, {0, 12}, {5, 15}} {
		replaceLog(t, dir, leaking(log[0], log[1]))
		storetest.OK(backUpWith(storetest.Options(dir), backup.Options{Location: to, Recipients: recipients}, "t"))
	}
	return dir
}

func TestAnEraseReachesEverySnapshotAndBranch(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, dir, m := rand.New(rand.NewPCG(seed, 2)), build(t, storetest.Topic{Name: "t"}), &model{}
			to := at(filepath.Join(dir, "backup"))
			for round, text := range []string{"value 1", "value 4"} {
				for range 14 {
					m.change(random)
					replaceLog(t, dir, m.fill)
					if report, err := snapshotOf(dir, to); report == nil {
						t.Fatal(err)
					}
				}
				if round == 1 { // leaves files of which the snapshots need only a part
					storetest.OK(prune(to, backup.PruneOptions{KeepLast: 9}))
				}
				before, files := everySnapshot(t, to), filesIn(t, to.Path)
				plan := storetest.OK(planErase(to, text))
				storetest.Must(t, plan.Close())
				if len(filesIn(t, to.Path)) != len(files) || plan.Erased == 0 {
					t.Fatalf("the plan wrote, or found nothing: %+v", plan)
				}
				done := storetest.OK(eraseFrom(to, text))
				if requireErased(t, to, before, text); contains(t, to.Path, text) || done.Erased != plan.Erased {
					t.Fatalf("a file still has %q, or %d records went of %d", text, done.Erased, plan.Erased)
				}
				if again := storetest.OK(eraseFrom(to, text)); len(again.Changes()) > 0 {
					t.Errorf("a second run did %+v", again.Changes())
				}
			}
		})
	}
}

func TestAnEraseTakesWhatNoSnapshotShows(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	dir := leaked(t, to)
	// Offset 4 is now below the log start, and offset 0 in a part of a file that no snapshot needs.
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
	for _, name := range []string{"data/000007-deadbeef.1.log", "data/000007-deadbeef.2.log.tmp"} {
		storetest.Must(t, os.WriteFile(filepath.Join(to.Path, name), []byte("hunter2"), 0o644))
	}
	want := without(written(t, storetest.Options(dir)), "hunter2")
	done := storetest.OK(eraseFrom(to, "hunter2"))
	if requireWhole(t, to); contains(t, to.Path, "hunter2") || done.Partitions[0].Offsets.String() != "0, 4, 8, 12" {
		t.Errorf("a file still has the text, or it erased %v", done.Partitions[0].Offsets)
	}
	equal(t, "read as a log dir", written(t, store.Options{LogDirs: []string{to.Path}}), want)
	target := storetest.Options(build(t))
	storetest.Must(t, restore(target, to.Path, ""))
	equal(t, "restored", written(t, target), want)
}

func TestAnEraseDropsThePartsOfAFileThatNoSnapshotNeeds(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t"})
	to := at(filepath.Join(dir, "backup"))
	for _, start := range []record.Offset{0, 35} { // with pages of two levels
		replaceLog(t, dir, counting(start, 80))
		storetest.OK(snapshotOf(dir, to))
	}
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
	before := everySnapshot(t, to)
	if !contains(t, to.Path, "secret-007") {
		t.Fatal("the prune has freed it already")
	}
	storetest.OK(eraseFrom(to, "secret-007"))
	if requireErased(t, to, before, "secret-007"); contains(t, to.Path, "secret-007") {
		t.Error("a file still has the record")
	}
}

func TestAnEraseKeepsEachFilesKeys(t *testing.T) {
	t.Parallel()
	first, firstKey := newKey(t)
	second, secondKey := newKey(t)
	to := at(filepath.Join(t.TempDir(), "backup"))
	dir := leaked(t, to) // in plain
	for _, recipients := range [][]string{{first}, {first, second}} {
		storetest.OK(backUpWith(storetest.Options(dir), backup.Options{Location: to, Recipients: recipients}, "t"))
	}
	with := func(key string) backup.Location { l := to; l.Identities = []string{key}; return l }
	before, files := everySnapshot(t, with(firstKey)), filesIn(t, to.Path)
	if _, err := eraseFrom(to, "hunter2", first, second); !errors.Is(err, repository.ErrNeedsIdentity) {
		t.Errorf("without an identity: %v", err)
	}
	if _, err := eraseFrom(with(firstKey), "hunter2"); err == nil || !strings.Contains(err.Error(), second) {
		t.Errorf("without the second recipient: %v", err)
	}
	if len(filesIn(t, to.Path)) != len(files) {
		t.Fatal("a refusal wrote files")
	}
	storetest.OK(eraseFrom(with(firstKey), "hunter2", second))
	requireErased(t, with(firstKey), before, "hunter2")
	storetest.OK(held(to, "3", "t"))
	storetest.OK(held(with(secondKey), "5", "t"))
	if _, err := held(with(secondKey), "4", "t"); !errors.Is(err, repository.ErrNeedsIdentity) {
		t.Errorf("the second key gives %v for the first key's snapshot", err)
	}
	for path, content := range filesIn(t, to.Path) {
		if bytes.Contains(content, []byte("hunter2")) ||
			strings.HasSuffix(path, ".age") && bytes.Contains(content, []byte("fine")) {
			t.Errorf("%s shows a record", path)
		}
	}
}

// The records of testdata/version1 are v0 to v9.
func TestAnEraseSurvivesCrashesAtEveryWrite(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) (dir, to, text string){
		"version 2": func(t *testing.T) (string, string, string) {
			dir := build(t, storetest.Topic{Name: "t"})
			for _, start := range []record.Offset{0, 5} {
				replaceLog(t, dir, leaking(start, start+4))
				storetest.OK(snapshotOf(dir, at(filepath.Join(dir, "backup"))))
			}
			return dir, filepath.Join(dir, "backup"), "hunter2-4"
		},
		"version 1": func(t *testing.T) (string, string, string) {
			dir, to, _ := upgradable(t)
			storetest.Must(t, os.WriteFile(filepath.Join(to, "t-0", "00000000000000000007.log.9.tmp"), []byte("v7"), 0o644))
			return dir, to, "v7"
		},
		"both": func(t *testing.T) (string, string, string) {
			dir, to, _ := upgradable(t)
			storetest.OK(snapshotOf(dir, at(to)))
			return dir, to, "v7"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, to, text := prepare(t)
			before := everySnapshot(t, at(to))
			storetest.Sweep{
				Run: func(d *storetest.Disk) error {
					_, err := eraseFrom(on(d, to), text)
					return err
				},
				Survived: func(t *testing.T, d *storetest.Disk) {
					requireWhole(t, on(d, to))
					after := everySnapshot(t, on(d, to))
					for id, lines := range before {
						if !slices.Equal(after[id], lines) {
							equal(t, id, after[id], without(lines, text))
						}
					}
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					requireErased(t, on(d, to), before, text)
					for _, sub := range []string{"data", "t-0"} {
						entries, _ := d.List(filepath.Join(to, sub))
						for _, entry := range entries {
							content, file := make([]byte, entry.Size), storetest.OK(d.Open(filepath.Join(to, sub, entry.Name)))
							// A record's value is followed by its count of headers.
							if _, _ = file.ReadAt(content, 0); bytes.Contains(content, []byte(text+"\x00")) ||
								string(content) == text {
								t.Errorf("%s/%s has the record", sub, entry.Name)
							}
						}
					}
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func TestAnEraseNamesWhatItCannotSearch(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	leaked(t, to)
	damaged := storetest.OK(filepath.Glob(filepath.Join(to.Path, "data", "000001*")))[0]
	storetest.Must(t,
		os.WriteFile(damaged, bytes.Replace(filesIn(t, to.Path)[damaged], []byte("fine"), []byte("FINE"), 1), 0o644))
	done, err := eraseFrom(to, "hunter2")
	if err == nil || done.Erased != 2 || len(done.Remaining) != 1 ||
		!strings.Contains(done.Remaining[0], filepath.Base(damaged)) {
		t.Errorf("with a damaged file: %+v, %v", done, err)
	}
	storetest.Must(t, os.Remove(damaged))
	if storetest.OK(eraseFrom(to, "hunter2")); contains(t, to.Path, "hunter2") {
		t.Error("a file still has the text")
	}
	storetest.Must(t, os.WriteFile(storetest.OK(filepath.Glob(filepath.Join(to.Path, "snapshots", "*")))[0], nil, 0o644))
	if _, err := eraseFrom(to, "fine"); !errors.Is(err, repository.ErrUnknownFiles) {
		t.Errorf("with a damaged snapshot: %v", err)
	}

	_, old, _ := upgradable(t)
	storetest.Must(t, os.WriteFile(filepath.Join(old, "t-0", "00000000000000000099.log"), []byte("v7"), 0o644))
	if done, err := eraseFrom(at(old), "v7"); err == nil || done.Erased != 1 || !strings.Contains(done.Remaining[0], "99.log") {
		t.Errorf("with a foreign segment: %+v, %v", done, err)
	}
}

func requireNote(t *testing.T, report *backup.Report, want string) {
	t.Helper()
	got := slices.DeleteFunc(slices.Clone(report.Notes), func(note string) bool { return !strings.Contains(note, "erased") })
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want) || !report.Warns()) {
		t.Errorf("the notes are %q, want %q", report.Notes, want)
	}
}

func TestABackupAfterTheLogWasErased(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy, text string
		start        record.Offset
	}{
		"some of several batches":     {"delete", "hunter2", 0},
		"the last record":             {"delete", "fine-14", 0},
		"a compacted topic":           {"compact", "hunter2", 0},
		"the extent of the log start": {"delete", "hunter2-4", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := build(t,
				storetest.Topic{Name: "t", Configs: map[string]string{"cleanup.policy": c.policy}, Fill: leaking(0, 15)})
			to := at(filepath.Join(dir, "backup"))
			storetest.OK(snapshotOf(dir, to))
			replaceLog(t, dir, leaking(c.start, 15))
			eraseOnNode(t, dir, c.text)
			requireNote(t, storetest.OK(snapshotOf(dir, to)), "Earlier snapshots still hold")
			equal(t, "the new snapshot", storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
			storetest.OK(eraseFrom(to, c.text))
			report := storetest.OK(snapshotOf(dir, to))
			if requireNote(t, report, ""); report.NewBytes > 0 || contains(t, to.Path, c.text) {
				t.Errorf("with both erased, a run stored %d bytes, or the text is there", report.NewBytes)
			}
		})
	}
}

func TestABackupDoesNotBringErasedRecordsBack(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	dir := leaked(t, to)
	storetest.OK(eraseFrom(to, "hunter2"))
	want := without(written(t, storetest.Options(dir)), "hunter2")
	report := storetest.OK(snapshotOf(dir, to, "t"))
	if requireNote(t, report, "The log still holds"); report.NewBytes > 0 || contains(t, to.Path, "hunter2") {
		t.Errorf("it stored %d bytes, or the text is back", report.NewBytes)
	}
	// With a new key, a run copies all of the log again.
	recipient, key := newKey(t)
	encrypted := backup.Options{Location: to, Recipients: []string{recipient}}
	requireNote(t, storetest.OK(backUpWith(storetest.Options(dir), encrypted, "t")), "The log still holds")
	to.Identities = []string{key}
	equal(t, "copied again", storetest.OK(held(to, "", "t")), want)

	eraseOnNode(t, dir, "hunter2")
	requireNote(t, storetest.OK(backUpWith(storetest.Options(dir), encrypted, "t")), "")
	// Other records take the erased offsets.
	replaceLog(t, dir, counting(5, 15))
	if report, err := backUpWith(storetest.Options(dir), encrypted, "t"); report == nil {
		t.Fatal(err)
	}
	equal(t, "after a truncation", storetest.OK(held(to, "", "t")), written(t, storetest.Options(dir)))
}

func TestARestoreIntoTheLogBringsNoErasedRecordBack(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: leaking(0, 21)})
	to, node := at(filepath.Join(dir, "backup")), storetest.Options(dir)
	storetest.OK(snapshotOf(dir, to))
	eraseOnNode(t, dir, "hunter2")
	want := written(t, node)
	for _, path := range storetest.OK(filepath.Glob(filepath.Join(dir, "data", "t-0", "00000000000000000006.*"))) {
		storetest.Must(t, os.Remove(path))
	}
	storetest.Must(t, restore(node, to.Path, ""))
	if equal(t, "put back", written(t, node), want); contains(t, filepath.Join(dir, "data"), "hunter2") {
		t.Error("a file has the text again")
	}
}

// Every later version must read testdata/erased2, which is never written anew. An erase of hunter2-4 was stopped before it deleted.
func TestAnUnfinishedEraseOfVersion2StillOpens(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	storetest.Must(t, os.CopyFS(to.Path, os.DirFS("testdata/erased2")))
	want := []string{`0 "hunter2-0"`, `1 "fine-1"`, `2 "fine-2"`, `3 "fine-3"`, `5 "fine-5"`}
	requireWhole(t, to)
	equal(t, "the later revision", storetest.OK(held(to, "1", "t")), want)
	r := storetest.OK(backup.Open(t.Context(), to))
	run, topic := storetest.OK(r.Begin(t.Context(), repository.RunOptions{})), storetest.OK(r.Load(t.Context(), "")).Topic("t")
	if erased := run.Erased(repository.LogID{Topic: "t", TopicID: topic.ID}); len(erased) != 1 || !erased.Reach(0, 4, 5) {
		t.Errorf("the erased offsets are %v", erased)
	}
	storetest.Must(t, run.Close())
	if storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1})); contains(t, to.Path, "hunter2-4") {
		t.Error("a prune leaves the old files")
	}
	equal(t, "after a prune", storetest.OK(held(to, "1", "t")), want)
}
