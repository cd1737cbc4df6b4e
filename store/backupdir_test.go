package store_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/store"
	"kdir/store/internal/vfs"
	"kdir/store/record"
	"kdir/store/storetest"
)

// nodeWithRecords has a topic t with that many partitions, whose records all have the value.
func nodeWithRecords(t *testing.T, partitions int, value string) string {
	return storetest.Build(
		t,
		storetest.Node{Topics: []storetest.Topic{{Name: "t", Partitions: partitions, Fill: func(l *storetest.Log) {
			l.Add(storetest.Record(1, "k", value))
			l.Roll()
			l.Add(storetest.Record(2, "k", value))
		}}}},
	)
}

// removeOldest takes the first segment from each partition.
func removeOldest(options store.Options, backupDir string) error {
	w, err := store.Lock(options)
	if err != nil {
		return err
	}
	defer w.Close()
	w.BackupDir = backupDir
	for _, p := range w.Partitions() {
		editor := storetest.OK(w.Edit(storetest.OK(p.Log()), store.LogConfig{IndexIntervalBytes: 4096}))
		if _, err := editor.MarkOldest(1); err != nil {
			return err
		}
	}
	return nil
}

// lyingDisk stores a flipped bit in each log file below a directory.
type lyingDisk struct {
	vfs.FS
	below string
}

type lyingFile struct{ vfs.Writer }

func (d lyingDisk) Create(path string, like vfs.Info) (vfs.Writer, error) {
	file, err := d.FS.Create(path, like)
	if err == nil && strings.HasPrefix(path, d.below) && strings.Contains(filepath.Base(path), ".log") {
		file = lyingFile{file}
	}
	return file, err
}

func (f lyingFile) WriteAt(p []byte, at int64) (int, error) {
	p = slices.Clone(p)
	p[len(p)-1] ^= 1
	return f.Writer.WriteAt(p, at)
}

func TestASegmentStaysIfItsCopyReadsBackDifferently(t *testing.T) {
	t.Parallel()
	dir := nodeWithRecords(t, 1, "only copy")
	options, saved := storetest.Options(dir), filepath.Join(dir, "saved")
	options.FS = lyingDisk{storetest.LoadDisk(t, dir), saved}
	if err := removeOldest(options, saved); err == nil || !strings.Contains(err.Error(), "reads back differently") {
		t.Errorf("the removal gave %v", err)
	}
	if log := storetest.OK(storetest.OK(store.Open(options)).Partitions()[0].Log()); len(log.Segments) != 2 {
		t.Errorf("%d segments are left", len(log.Segments))
	}
}

func TestTopicsOfOneNameAreSavedApart(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved")
	for i, value := range []string{"version 1", "first", "second"} {
		storetest.Must(t, removeOldest(storetest.Options(nodeWithRecords(t, 3-i, value)), saved))
		if i == 0 {
			for _, path := range storetest.OK(filepath.Glob(filepath.Join(saved, "*", "partition.metadata"))) {
				storetest.Must(t, os.Remove(path))
			}
		}
	}
	partitionsOf := map[string]int{}
	for _, level := range append(storetest.OK(store.OpenRemovedSegments(saved, store.Options{})).Earlier, saved) {
		var values []string
		for _, p := range storetest.OK(store.OpenRemovedSegments(level, store.Options{})).Partitions {
			log := storetest.OK(p.Scan(t.Context()))
			for batch, err := range log.Batches(t.Context(), log.Start, log.End) {
				storetest.Must(t, err)
				values = append(values, string(storetest.OK(record.NewDecoder(record.Limits{}).Records(batch))[0].Value))
			}
		}
		if partitionsOf[values[0]] = len(values); len(slices.Compact(values)) != 1 || level == saved && values[0] != "second" {
			t.Errorf("%s holds %q", level, values)
		}
	}
	if partitionsOf["version 1"] != 3 || partitionsOf["first"] != 2 || partitionsOf["second"] != 1 {
		t.Errorf("the partitions are %v", partitionsOf)
	}
}

func TestSavedSegmentsAreNoMoreReadableThanTheLogDir(t *testing.T) {
	t.Parallel()
	for logDir, denied := range map[fs.FileMode]fs.FileMode{0o700: 0o077, 0o750: 0o007, 0o755: 0} {
		dir := nodeWithRecords(t, 1, "secret")
		saved := filepath.Join(dir, "saved")
		storetest.Must(t, os.Chmod(filepath.Join(dir, "data"), logDir))
		source := storetest.OK(os.Stat(filepath.Join(dir, "data", "t-0", "00000000000000000000.log")))
		storetest.Must(t, removeOldest(storetest.Options(dir), saved))
		if got := storetest.OK(os.Stat(filepath.Join(saved, "t-0", source.Name()))).Mode(); got != source.Mode()&^denied {
			t.Errorf("from a log dir with mode %v, a file with %v is saved with %v", logDir, source.Mode(), got)
		}
	}
}

// Topics without ids cannot be told apart, so only their records show that two saved segments are of different logs.
func TestSavedSegmentsWithOtherRecordsAreNotMerged(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved")
	for _, value := range []string{"earlier", "later"} {
		dir := nodeWithRecords(t, 1, value)
		storetest.Must(t, os.Remove(filepath.Join(dir, "data", "t-0", "partition.metadata")))
		storetest.Must(t, removeOldest(storetest.Options(dir), saved))
	}
	log := storetest.OK(storetest.OK(store.OpenRemovedSegments(saved, store.Options{})).Partitions[0].Scan(t.Context()))
	var values []string
	for batch, err := range log.Batches(t.Context(), log.Start, log.End) {
		storetest.Must(t, err)
		values = append(values, string(storetest.OK(record.NewDecoder(record.Limits{}).Records(batch))[0].Value))
	}
	if !slices.Equal(values, []string{"later"}) || len(log.LeftOut) != 1 {
		t.Errorf("it restores %q, and leaves out %q", values, log.LeftOut)
	}
}
