package backup_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/jobs/backup"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/repository"
	"kdir/store/storetest"
)

const version1 = "000000-version1"

func on(d *storetest.Disk, path string) backup.Location {
	return backup.Location{Path: path, Disk: d.Options()}
}

// upgradable returns a node under ZooKeeper whose log is that of the backup of version 1 beside it.
func upgradable(t *testing.T) (dir, to string, old []string) {
	dir = t.TempDir()
	to, data := filepath.Join(dir, "backup"), filepath.Join(dir, "data")
	storetest.Must(t, errors.Join(
		os.CopyFS(to, os.DirFS("testdata/version1")),
		os.CopyFS(data, os.DirFS("testdata/version1")),
		os.Remove(filepath.Join(data, "kdir-backup.json")),
		os.Mkdir(filepath.Join(data, store.OffsetsTopic+"-0"), 0o755),
		os.WriteFile(filepath.Join(dir, "server.properties"), []byte("offsets.topic.num.partitions=1\nlog.dirs="+data+"\n"),
			0o644),
	))
	return dir, to, storetest.OK(held(at(to), "", "t"))
}

func TestVersion1BecomesTheFirstSnapshot(t *testing.T) {
	t.Parallel()
	dir, to, old := upgradable(t)
	equal(t, "version 1", old, written(t, storetest.Options(dir)))
	before := filesIn(t, to)
	if report := storetest.OK(snapshotOf(dir, at(to))); report.NewBytes != 0 {
		t.Errorf("it stored %d bytes again", report.NewBytes)
	}
	for path, content := range before {
		if !slices.Equal(storetest.OK(os.ReadFile(path)), content) {
			t.Errorf("%s has changed", path)
		}
	}
	requireWhole(t, at(to))
	equal(t, "the first snapshot", storetest.OK(held(at(to), version1, "t")), old)
	// Its segments stay for as long as a snapshot needs them, and what it did not write stays for good.
	foreign := filepath.Join(to, "t-0", "00000000000000000099.log")
	storetest.Must(t, os.WriteFile(foreign, nil, 0o644))
	storetest.OK(prune(at(to), backup.PruneOptions{KeepLast: 1}))
	requireWhole(t, at(to))
	equal(t, "read as a log dir", written(t, store.Options{LogDirs: []string{to}}), old)
	replaceLog(t, dir, counting(20, 21))
	storetest.OK(snapshotOf(dir, at(to)))
	storetest.OK(prune(at(to), backup.PruneOptions{KeepLast: 1}))
	requireWhole(t, at(to))
	equal(t, "left", storetest.OK(filepath.Glob(filepath.Join(to, "*[t0]*", "0*.log")))[1:], []string{foreign})
}

func TestVerifyFindsDamageInVersion1(t *testing.T) {
	t.Parallel()
	_, to, _ := upgradable(t)
	for path, good := range filesIn(t, to) {
		if len(good) > 0 && (strings.Contains(path, "/t-0/") || strings.HasSuffix(path, ".json")) {
			flipped := slices.Clone(good)
			flipped[len(good)/2] ^= 4
			storetest.Must(t, os.WriteFile(path, flipped, 0o644))
			if v := storetest.OK(verified(at(to))); len(v.Damaged) != 1 {
				t.Errorf("with %s changed, verify found %v", path, v.Damaged)
			}
			storetest.Must(t, os.WriteFile(path, good, 0o644))
		}
	}
}

// Every later version must read testdata/version2, which is never written anew. Its second snapshot is encrypted.
func TestVersion2StillOpens(t *testing.T) {
	t.Parallel()
	from := backup.Location{Path: "testdata/version2", Identities: []string{"testdata/version2.key"}}
	requireWhole(t, from)
	want := written(t, storetest.Options(build(t, storetest.Topic{Name: "t", Fill: counting(1, 12)})))
	equal(t, "plain", storetest.OK(held(from, "1", "t")), want[:10])
	equal(t, "encrypted", storetest.OK(held(from, "2", "t")), want)
	topic := storetest.OK(storetest.OK(backup.Open(t.Context(), from)).Load(t.Context(), "")).Topic("t")
	if !slices.Equal(topic.Commits, []repository.Commit{{Group: "g", Offset: 2}}) || topic.Configs["retention.ms"] != "-1" ||
		topic.InForce["cleanup.policy"] != "delete" {
		t.Errorf("the topic is %+v", topic)
	}
}

func TestABackupSurvivesCrashesAtEveryWrite(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) (dir, to string, old []string){
		"first": func(t *testing.T) (string, string, []string) {
			dir := build(t, storetest.Topic{Name: "t", Fill: history})
			return dir, filepath.Join(dir, "backup"), nil
		},
		"later": func(t *testing.T) (string, string, []string) {
			dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 3)})
			to, old := filepath.Join(dir, "backup"), written(t, storetest.Options(dir))
			storetest.OK(snapshotOf(dir, at(to)))
			replaceLog(t, dir, counting(1, 5))
			return dir, to, old
		},
		"upgrade": func(t *testing.T) (string, string, []string) {
			dir, to, old := upgradable(t)
			replaceLog(t, dir, counting(10, 12))
			return dir, to, old
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, to, old := prepare(t)
			current := written(t, storetest.Options(dir))
			storetest.Sweep{
				Run: func(d *storetest.Disk) error {
					_, err := backUpWith(d.Options(), backup.Options{Location: on(d, to)})
					return err
				},
				Survived: func(t *testing.T, d *storetest.Disk) {
					got, err := held(on(d, to), "", "t")
					if old == nil && (errors.Is(err, repository.ErrNotRepository) || errors.Is(err, repository.ErrNoSnapshot)) {
						return
					}
					if requireWhole(t, on(d, to)); err != nil || !slices.Equal(got, old) && !slices.Equal(got, current) {
						t.Errorf("the newest snapshot gives %q and %v", got, err)
					}
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					requireWhole(t, on(d, to))
					equal(t, "read as a log dir", written(t, store.Options{LogDirs: []string{to}, FS: d}), current)
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func TestAPruneSurvivesCrashesAtEveryWrite(t *testing.T) {
	t.Parallel()
	dir, to, old := upgradable(t)
	want := map[string][]string{version1: old}
	var newest string
	for _, start := range []record.Offset{10, 12, 13} {
		replaceLog(t, dir, counting(start, start+2))
		newest = storetest.OK(snapshotOf(dir, at(to))).Snapshot
		want[newest] = written(t, storetest.Options(dir))
	}
	storetest.Sweep{
		Run: func(d *storetest.Disk) error {
			_, err := prune(on(d, to), backup.PruneOptions{KeepLast: 1})
			return err
		},
		Survived: func(t *testing.T, d *storetest.Disk) {
			requireWhole(t, on(d, to))
			for _, s := range storetest.OK(verified(on(d, to))).Snapshots {
				equal(t, s.ID, storetest.OK(held(on(d, to), s.ID, "t")), want[s.ID])
			}
			equal(t, "the newest", storetest.OK(held(on(d, to), "", "t")), want[newest])
		},
		Completed: func(t *testing.T, d *storetest.Disk) {
			count := func(dir string) int { return len(storetest.OK(d.List(filepath.Join(to, dir)))) }
			if got := []int{
				count(""),
				count("snapshots"),
				count("data"),
				count("index"),
				count("runs"),
			}; !slices.Equal(got, []int{6, 1, 2, 2, 0}) {
				t.Errorf("the directories have %v entries", got)
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func TestAPruneSparesAKilledRunForAnHour(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	to := at(filepath.Join(dir, "backup"))
	first := storetest.OK(snapshotOf(dir, to))
	for _, name := range []string{"runs/000002-deadbeef.begun", "data/000002-deadbeef.1.log.tmp"} {
		storetest.Must(t, os.WriteFile(filepath.Join(to.Path, name), nil, 0o644))
	}
	storetest.OK(snapshotOf(dir, to))
	left := func() int { return len(storetest.OK(filepath.Glob(filepath.Join(to.Path, "*", "*deadbeef*")))) }
	if plan := storetest.OK(
		prune(to, backup.PruneOptions{KeepLast: 1}),
	); !slices.Equal(plan.InUse, []string{first.Snapshot}) ||
		left() != 2 {
		t.Errorf("at once, it spared %v and %d files", plan.InUse, left())
	}
	if plan := storetest.OK(
		prune(to, backup.PruneOptions{KeepLast: 1, Now: time.Now().Add(2 * time.Hour)}),
	); len(plan.Pruned) != 1 ||
		left() != 0 {
		t.Errorf("later, it pruned %v and left %d files", plan.Pruned, left())
	}
}
