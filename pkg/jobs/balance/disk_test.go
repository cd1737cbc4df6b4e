package balance

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

// Several partitions share a batch, and the second run has to plan around what the first one left.
func TestDrainOnDiskSurvivesACrash(t *testing.T) {
	t.Parallel()
	for name, properties := range map[string]string{"alone": "", "in a cluster": "controller.quorum.voters=1@127.0.0.1:1,2@127.0.0.1:2,3@127.0.0.1:3\n"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fill := func(l *storetest.Log) {
				l.Add(storetest.Record(1000, "a", "1"), storetest.Record(1001, "b", "2"))
				l.Start = 1
			}
			dir := storetest.Build(
				t,
				storetest.Node{
					Properties: properties + "log.dirs=data,second\n",
					Topics:     []storetest.Topic{{Name: "s", Fill: fill}, {Name: "t", Fill: fill}},
				},
			)
			id := storetest.OK(storetest.OK(store.Open(store.Options{LogDirs: []string{filepath.Join(dir, "data")}})).Identity())
			storetest.Must(t, os.Mkdir(filepath.Join(dir, "second"), 0o755))
			identity := fmt.Appendf(nil, "version=1\nnode.id=1\ncluster.id=%s\ndirectory.id=%s\n", id.ClusterID, kraft.NewUUID())
			storetest.Must(t, os.WriteFile(filepath.Join(dir, "second", "meta.properties"), identity, 0o644))

			survived := func(t *testing.T, disk *storetest.Disk) {
				whole := map[string]bool{}
				for _, d := range storetest.OK(store.Open(disk.Options())).Dirs {
					for _, p := range d.LoadedLogs() {
						log := storetest.OK(p.Log())
						if start, end := storetest.OK(log.StartOffset()), storetest.OK(log.EndOffset()); start != 1 || end != 2 {
							t.Errorf("%s holds %d up to %d", p.Path, start, end)
						}
						whole[p.Topic] = true
					}
				}
				if len(whole) != 2 {
					t.Errorf("only %v are left", whole)
				}
			}
			storetest.Sweep{
				Run:      func(disk *storetest.Disk) error { return drainFirstDir(t, disk) },
				Survived: survived,
				Completed: func(t *testing.T, disk *storetest.Disk) {
					survived(t, disk)
					dirs := storetest.OK(store.Open(disk.Options())).Dirs
					if len(dirs[0].Partitions)+len(dirs[0].Leftovers)+len(dirs[1].Leftovers) > 0 || len(dirs[1].Partitions) != 2 {
						t.Errorf("the source has %v and %v, the target %v and %v", dirs[0].Partitions, dirs[0].Leftovers,
							dirs[1].Partitions, dirs[1].Leftovers)
					}
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func drainFirstDir(t *testing.T, disk *storetest.Disk) error {
	w, err := store.Lock(disk.Options())
	if err != nil {
		return err
	}
	options := DefaultOptions()
	options.KeepFree, options.Filter.Topics = units.Space{}, []string{"*"} // the metadata log stays
	p, err := PlanOnDisk(w.Node, []string{w.Dirs[0].Path}, options)
	if err == nil {
		_, err = p.Apply(t.Context(), change.Env{Writer: w, Now: time.Now()})
	}
	return errors.Join(err, w.Close())
}
