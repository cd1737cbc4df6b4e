package backup_test

import (
	"path/filepath"
	"slices"
	"testing"

	"kdir/store"
	"kdir/store/storetest"
)

func equal(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func TestBackupSurvivesCrashes(t *testing.T) {
	t.Parallel()
	// Since the first backup, the log has lost a segment, had one compacted, and grown.
	later := func(l *storetest.Log) {
		l.End, l.Epoch = 5, 4
		l.Roll()
		l.End++
		l.EndTransaction(3, stamp, true)
		l.Roll()
		add(l, storetest.Batch{}, 2)
		add(l, storetest.Batch{}, 2)
		l.Roll()
		add(l, storetest.Batch{}, 1)
		l.Start = 5
	}
	for name, incremental := range map[string]bool{"first": false, "incremental": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := build(t, storetest.Topic{Name: "t", Fill: history})
			to, old := filepath.Join(dir, "backup"), visible(t, logOf(t, storetest.Options(dir), "t"))
			if incremental {
				storetest.OK(backUp(storetest.Options(dir), to))
				replaceLog(t, dir, later)
			}
			current := visible(t, logOf(t, storetest.Options(dir), "t"))
			restored := func(d *storetest.Disk) ([]string, error) {
				err := restore(d.Options(), to, "copy")
				return visible(t, logOf(t, d.Options(), "copy")), err
			}
			storetest.Sweep{
				Run: func(d *storetest.Disk) error {
					_, err := backUp(d.Options(), to)
					return err
				},
				Survived: func(t *testing.T, d *storetest.Disk) {
					got, err := restored(d)
					if whole := slices.Equal(got, old) || slices.Equal(got, current); incremental && err != nil || err == nil && !whole {
						t.Errorf("the restore gave %q and %v", got, err)
					}
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					equal(t, "read as a log dir", visible(t, logOf(t, store.Options{LogDirs: []string{to}, FS: d}, "t")), current)
					got, err := restored(d.Clone())
					storetest.Must(t, err)
					equal(t, "restored", got, current)
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}
