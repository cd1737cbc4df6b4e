package backup_test

import (
	"errors"
	"io/fs"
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

func TestRestoredProducersStayApartFromNewOnes(t *testing.T) {
	t.Parallel()
	source := storetest.Options(build(t, storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		add(l, storetest.Batch{Producer: 1<<62 + 7}, 1) // from an earlier restore
		add(l, storetest.Batch{Producer: 7}, 1)
	}}))
	to := filepath.Join(t.TempDir(), "backup")
	storetest.OK(backUp(source, to))
	storetest.Must(t, restore(source, to, "copy"))
	if producers := storetest.OK(logOf(t, source, "copy").Producers()); len(producers) != 2 || producers[0].ID < 1<<62 {
		t.Errorf("the producers are %+v", producers)
	}
}

func TestAChangedBackupIsNeverRestored(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history}, committed)
	from, want := filepath.Join(t.TempDir(), "backup"), visible(t, logOf(t, storetest.Options(dir), "t"))
	storetest.OK(backUp(storetest.Options(dir), from))
	version1 := filepath.Join(t.TempDir(), "version1")
	storetest.Must(t, os.CopyFS(version1, os.DirFS("testdata/version1")))
	for from, want := range map[string][]string{from: want, version1: version1Records} {
		refused, blank := 0, build(t)
		forEachChange(t, from, func(what string) {
			target := storetest.LoadDisk(t, blank)
			_, err := restoreSelection(target.Options(), backup.Selection{Location: backup.Location{Path: from}})
			switch log := logOf(t, target.Options(), "t"); {
			case err == nil: // a file that a restore has no use for
				equal(t, what, visible(t, log), want)
			case log != nil || len(storetest.OK(storetest.OK(store.Open(target.Options())).Metadata()).Topics) > 0:
				t.Errorf("%s: a topic is left after %v", what, err)
			default:
				refused++
			}
		})
		if refused < 20 {
			t.Errorf("only %d changes to %s were refused", refused, from)
		}
	}
}

// forEachChange removes each file, cuts it, and flips bits all over it, one change at a time.
func forEachChange(t *testing.T, dir string, try func(what string)) {
	storetest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		good := storetest.OK(os.ReadFile(path))
		storetest.Must(t, os.Remove(path))
		try(path + " removed")
		for at := 0; at < len(good); at += 1 + len(good)/16 {
			flipped := slices.Clone(good)
			flipped[at] ^= 1
			for what, content := range map[string][]byte{" flipped": flipped, " cut": good[:at]} {
				storetest.Must(t, os.WriteFile(path, content, 0o600))
				try(path + what)
			}
		}
		return os.WriteFile(path, good, 0o600)
	}))
}

func TestDamageIsNotCalledPresent(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history})
	from, segment := filepath.Join(dir, "backup"), filepath.Join(dir, "data", "t-0", "00000000000000000000.log")
	storetest.OK(backUp(storetest.Options(dir), from))
	storetest.Must(t, restore(storetest.Options(dir), from, ""))
	content := storetest.OK(os.ReadFile(segment))
	content[record.HeaderSize+5] ^= 1
	storetest.Must(t, os.WriteFile(segment, content, 0o644))
	if err := restore(storetest.Options(dir), from, ""); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("the restore gave %v", err)
	}
}

func TestRecordsBelowTheLogStartAreNotWritten(t *testing.T) {
	t.Parallel()
	target := storetest.Options(build(t))
	storetest.Must(t, restore(target, "testdata/version1", ""))
	first := logOf(t, target, "t").Segments[0]
	if content := storetest.OK(os.ReadFile(first.Log.Path())); first.Base != 1 || strings.Contains(string(content), "v0") ||
		!strings.Contains(string(content), "v1") {
		t.Errorf("the segment at %d holds %q", first.Base, content)
	}
}

func TestAFullDiskLeavesNoPartOfALog(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history}, storetest.Topic{Name: "copy"})
	from := filepath.Join(dir, "backup")
	storetest.OK(backUp(storetest.Options(dir), from, "t"))
	disk := storetest.LoadDisk(t, dir)
	disk.SetFree(3 * 4096)
	if err := restore(disk.Options(), from, "copy"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the restore gave %v", err)
	}
	if log := logOf(t, disk.Options(), "copy"); log.Size() > 0 || log.Unfinished() {
		t.Errorf("%d files are left", len(log.Files))
	}
}

var version1Records = []string{
	"1 1798178400000 v1",
	"2 1798178400000 v2",
	"4 1798178400000 v4",
	"7 1798178400000 v7",
	"8 1798178400000 v8",
	"9 1798178400000 v9",
}

// Every later version must restore testdata/version1, which is never written anew.
func TestVersion1StillRestores(t *testing.T) {
	t.Parallel()
	target := storetest.Options(build(t))
	storetest.Must(t, restore(target, "testdata/version1", ""))
	equal(t, "restored", visible(t, logOf(t, target, "t")), version1Records)
	configs := storetest.OK(storetest.OK(store.Open(target)).Metadata()).TopicConfigs["t"]
	if got := commitOf(t, target, "t"); got != 2 || configs["max.message.bytes"] != "2000000" {
		t.Errorf("the group is at %d, and the configs are %v", got, configs)
	}
}

// The same holds for testdata/removed1, which --backup-dir saved before it wrote the topic's id.
func TestVersion1OfRemovedSegmentsStillRestores(t *testing.T) {
	t.Parallel()
	target := storetest.Options(build(t))
	storetest.Must(t, restore(target, "testdata/removed1", ""))
	equal(t, "restored", visible(t, logOf(t, target, "t")), []string{"0 1798178400000 a", "1 1798178400000 b"})
}

func TestInheritedLimitsComeAlongWhateverTheTargetInherits(t *testing.T) {
	t.Parallel()
	withSettings := func(dir, settings string) store.Options {
		options := storetest.Options(dir)
		storetest.Must(
			t,
			os.WriteFile(options.ServerProperties, append(storetest.OK(os.ReadFile(options.ServerProperties)), settings...),
				0o644),
		)
		return options
	}
	from := filepath.Join(t.TempDir(), "backup")
	source := withSettings(build(t, storetest.Topic{Name: "t", Fill: history}),
		"\nlog.cleanup.policy=compact,delete\nlog.cleaner.min.compaction.lag.ms=5000\nlog.roll.ms=60000\n")
	storetest.OK(backUp(source, from))
	// The second target's server.properties is not shown.
	shown := withSettings(build(t), "\nlog.retention.hours=1\nlog.cleaner.delete.retention.ms=1\n")
	hidden := store.Options{LogDirs: []string{filepath.Join(build(t), "data")}}
	for _, target := range []store.Options{shown, hidden} {
		storetest.Must(t, restore(target, from, ""))
		configs := storetest.OK(storetest.OK(store.Open(target)).Metadata()).TopicConfigs["t"]
		for key, want := range map[string]string{
			"cleanup.policy": "compact,delete", "retention.ms": "604800000", "retention.bytes": "-1",
			"delete.retention.ms": "86400000", "min.compaction.lag.ms": "5000", "segment.ms": "60000",
		} {
			if configs[key] != want {
				t.Errorf("%s is %q, want %s", key, configs[key], want)
			}
		}
	}
}
