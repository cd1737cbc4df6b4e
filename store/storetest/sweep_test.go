package storetest

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"
)

// A sweep that could not expose a missing sync would pass everything.
func TestSweepExposesAMissingSync(t *testing.T) {
	for _, synced := range []bool{true, false} {
		disk := LoadDisk(t, t.TempDir())
		path := filepath.Join(disk.Root, "file")
		crashes := Sweep{
			Run: func(d *Disk) error {
				like := OK(d.Stat(d.Root))
				like.Mode = like.Mode.Perm() &^ 0o111
				file, err := d.Create(path+".tmp", like)
				if err != nil {
					return err
				}
				_, err = file.WriteAt([]byte("content"), 0)
				if err == nil && synced {
					err = file.Sync()
				}
				if err != nil {
					return err
				}
				return errors.Join(d.Rename(path+".tmp", path), d.SyncDir(d.Root), d.SyncDir(d.Root))
			},
			Survived: func(*testing.T, *Disk) {},
		}.Over(t, disk)
		torn := slices.ContainsFunc(crashes,
			func(c Crash) bool { return c.ReadFile(path) != nil && string(c.ReadFile(path)) != "content" })
		if torn == synced {
			t.Errorf("synced: %v, but a torn file was seen: %v", synced, torn)
		}
	}
}
