package backup_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/store"
	"kdir/store/repository"
	"kdir/store/storetest"
)

func says(sentences []string, text string) bool {
	return slices.ContainsFunc(sentences, func(s string) bool { return strings.Contains(s, text) })
}

func TestAPruneKeepsTheStateFromBeforeAPause(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	to, ids := at(filepath.Join(dir, "backup")), []string{}
	for _, age := range []time.Duration{41 * day, 40 * day, 0} {
		v := view.New(view.Source{Nodes: store.Cluster{storetest.OK(store.Open(storetest.Options(dir)))}, Now: now.Add(-age)})
		ids = append(ids, storetest.OK(backup.Run(t.Context(), v, backup.Options{Location: to})).Snapshot)
	}
	if pruned := storetest.OK(prune(to, backup.PruneOptions{KeepWithin: 30 * day})).Pruned; len(pruned) != 1 ||
		pruned[0].ID != ids[0] {
		t.Errorf("of %q it pruned %+v", ids, pruned)
	}
}

func TestAPruneKeepsTheLastSnapshotThatLacksNoFile(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"data/000003*", "index/000003*"} {
		dir := build(t, storetest.Topic{Name: "t"})
		to := at(filepath.Join(dir, "backup"))
		for _, fill := range []func(*storetest.Log){counting(0, 1), counting(1, 2), counting(2, 3)} {
			replaceLog(t, dir, fill)
			storetest.OK(snapshotOf(dir, to))
		}
		for _, path := range storetest.OK(filepath.Glob(filepath.Join(to.Path, lost))) {
			storetest.Must(t, os.Remove(path))
		}
		if plan, err := prune(to, backup.PruneOptions{KeepLast: 1}); err == nil || len(plan.Pruned) != 1 {
			t.Errorf("without %s it gave %+v and %v", lost, plan, err)
		}
		equal(t, "without "+lost, storetest.OK(held(to, "2", "t")), []string{`1 "secret-001"`})
	}
}

func TestALossSinceTheLastRunIsToldOnce(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	to := at(filepath.Join(dir, "backup"))
	storetest.OK(snapshotOf(dir, to))
	replaceLog(t, dir, counting(0, 6))
	for _, path := range storetest.OK(filepath.Glob(filepath.Join(dir, "data", "t-0", "*0003.*"))) {
		storetest.Must(t, os.Remove(path))
	}
	if report, err := snapshotOf(dir, to); err == nil || !says(report.Shortfalls, "t-0 within offsets 3 to 3") {
		t.Errorf("it told %q", report.Shortfalls)
	}
	storetest.OK(snapshotOf(dir, to))
}

func TestAnEncryptedRunNamesWhatItCarriesOverUnencrypted(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)}, storetest.Topic{Name: "u", Fill: counting(0, 2)})
	to, node := at(filepath.Join(dir, "backup")), storetest.Options(dir)
	first, _ := newKey(t)
	second, _ := newKey(t)
	storetest.OK(snapshotOf(dir, to))
	if report, err := backUpWith(node, backup.Options{Location: to, Recipients: []string{first}}, "t"); err == nil ||
		!says(report.Shortfalls, "not encrypted, since this run did not copy them: u-0") {
		t.Errorf("it told %q", report.Shortfalls)
	}
	storetest.OK(backUpWith(node, backup.Options{Location: to, Recipients: []string{first}}))
	if report := storetest.OK(
		backUpWith(node, backup.Options{Location: to, Recipients: []string{second}}, "t"),
	); !says(report.Notes, "u-0. Keep their keys") {
		t.Errorf("it told %q", report.Notes)
	}
	storetest.Must(t, os.RemoveAll(filepath.Join(to.Path, "snapshots")))
	if _, err := snapshotOf(dir, to); !errors.Is(err, repository.ErrNeedsRecipient) {
		t.Errorf("without its snapshots, a plain run gave %v", err)
	}
}

func TestAWriterOfVersion1CannotLockAnUpgradedBackup(t *testing.T) {
	t.Parallel()
	dir, to, _ := upgradable(t)
	lock := filepath.Join(to, ".lock")
	storetest.Must(t, os.WriteFile(lock, nil, 0o644))
	for range 2 {
		storetest.OK(snapshotOf(dir, at(to)))
		if file, err := os.OpenFile(lock, os.O_RDWR|os.O_CREATE, 0o644); err == nil {
			t.Error("the lock file can be opened", file.Close())
		}
	}
}

func TestARestoreNamesTheSnapshotWithTheEarlierTopic(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	dir := build(t, storetest.Topic{Name: "t", Fill: counting(0, 2)})
	first := storetest.OK(snapshotOf(dir, to)).Snapshot
	storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data")))
	storetest.Must(t, os.Rename(filepath.Join(build(t, storetest.Topic{Name: "t"}), "data"), filepath.Join(dir, "data")))
	if _, err := snapshotOf(dir, to); err == nil {
		t.Error("the backup did not notice the new topic")
	}
	storetest.OK(snapshotOf(dir, to))
	risks := func() []string {
		return storetest.OK(restoreSelection(storetest.Options(build(t)), backup.Selection{Location: to})).Loss().Risks
	}
	if got := risks(); !says(got, "--snapshot "+first) {
		t.Errorf("the risks are %q", got)
	}
	storetest.OK(prune(to, backup.PruneOptions{KeepLast: 1}))
	equal(t, "once that is pruned", risks(), nil)
}

func TestARestoreRefusesHalfOfALaterTopicUnlessItIsNamed(t *testing.T) {
	t.Parallel()
	to := at(filepath.Join(t.TempDir(), "backup"))
	topic := storetest.Topic{Name: "t", Partitions: 2, Fill: counting(0, 2)}
	first, later := storetest.OK(snapshotOf(build(t, topic), to)).Snapshot, build(t, topic)
	storetest.Must(t, os.RemoveAll(filepath.Join(later, "data", "t-1")))
	report, _ := snapshotOf(later, to) // it falls short
	if _, err := backup.OpenSource(t.Context(), backup.Selection{Location: to}); err == nil ||
		!strings.Contains(err.Error(), "--snapshot "+first) {
		t.Errorf("it gave %v", err)
	}
	storetest.OK(backup.OpenSource(t.Context(), backup.Selection{Location: to, Snapshot: report.Snapshot}))
}
