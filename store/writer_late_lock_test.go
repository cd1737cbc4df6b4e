package store_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"kdir/store"
	"kdir/store/internal/vfs"
	"kdir/store/record"
	"kdir/store/storetest"
)

// nodeWithInodes has a topic "one" of one segment and a topic "three" of three. Each segment holds one record.
func nodeWithInodes(t *testing.T, free int, killed bool) *storetest.Disk {
	segments := func(count int) func(*storetest.Log) {
		return func(l *storetest.Log) {
			for i := range count {
				if i > 0 {
					l.Roll()
				}
				l.Append(storetest.Batch{Records: []record.Record{{Timestamp: 1000, Value: []byte("v")}}})
			}
		}
	}
	disk := storetest.LoadDisk(t, storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{
		{Name: "one", Fill: segments(1)}, {Name: "three", Fill: segments(3)},
	}}))
	disk.SetFreeInodes(free)
	return disk
}

// deleteBelow deletes each log's segments below its offset, and only then does what needs space.
func deleteBelow(w *store.Writer, offsets map[string]record.Offset) error {
	var editors []*store.Editor
	for _, p := range w.Partitions() {
		log := storetest.OK(p.Log())
		editor, err := w.Edit(log, defaultLogConfig)
		if err != nil {
			return err
		}
		marked, err := editor.MarkOldest(storetest.OK(log.SegmentsBelow(offsets[p.Topic])))
		if err != nil {
			return err
		}
		if err := editor.Unlink(slices.Concat(log.Debris, marked)); err != nil {
			return err
		}
		editors = append(editors, editor)
	}
	for _, editor := range editors {
		if err := editor.Close(); err != nil {
			return err
		}
	}
	return nil
}

func TestDeletingNeedsNoInode(t *testing.T) {
	ends := map[string]record.Offset{"one": 1, "three": 3}
	for free := range 5 {
		t.Run(fmt.Sprint(free, " free"), func(t *testing.T) {
			storetest.Sweep{
				Run: func(disk *storetest.Disk) error {
					w, err := store.Lock(disk.Options())
					if err != nil {
						return err
					}
					return errors.Join(deleteBelow(w, ends), w.Close())
				},
				Survived: func(t *testing.T, disk *storetest.Disk) {
					for topic, end := range ends {
						log := logNamed(storetest.OK(store.Open(disk.Options())), topic, 0)
						if got := storetest.OK(log.EndOffset()); got != end || log.Active() == nil {
							t.Errorf("%s ends at %d", topic, got)
						}
					}
				},
				Completed: func(t *testing.T, disk *storetest.Disk) {
					for topic := range ends {
						log := logNamed(storetest.OK(store.Open(disk.Options())), topic, 0)
						if log.Size() > 0 || len(log.Debris) > 0 || log.Active().OffsetIndex == nil ||
							log.Active().TimeIndex == nil {
							t.Errorf("%s has %d bytes, the debris %v and the files %v", topic, log.Size(), log.Debris,
								log.Active().Files())
						}
					}
				},
			}.Over(t, nodeWithInodes(t, free, free%2 == 1))
		})
	}
}

func TestDeletingAPartitionNeedsNoInode(t *testing.T) {
	for name, remove := range map[string]func(*store.Writer) error{
		"Discard":          func(w *store.Writer) error { return w.Discard(w.Partitions()[0]) },
		"RemovePartitions": func(w *store.Writer) error { return w.RemovePartitions(w.Partitions()[:1]) },
	} {
		disk := nodeWithInodes(t, 0, false)
		w := storetest.OK(store.Lock(disk.Options()))
		err := errors.Join(remove(w), w.Close())
		if d := storetest.OK(store.Open(disk.Options())).Dirs[0]; err != nil || len(d.Partitions) != 1 || len(d.Leftovers) > 0 {
			t.Errorf("%s left %v and %v: %v", name, d.Partitions, d.Leftovers, err)
		}
	}
}

func TestTheLockTakesTheFirstFreeInode(t *testing.T) {
	disk := nodeWithInodes(t, 0, false)
	lock := filepath.Join(disk.Root, "data/.lock")
	w := storetest.OK(store.Lock(disk.Options()))
	if _, err := disk.Lock(lock, vfs.Info{}); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("a broker's lock: %v", err)
	}
	if _, err := store.Lock(disk.Options()); !errors.Is(err, store.ErrInUse) {
		t.Errorf("a second writer: %v", err)
	}
	editor := storetest.OK(w.Edit(logNamed(w.Node, "three", 0), defaultLogConfig))
	storetest.Must(t, editor.Unlink(storetest.OK(editor.MarkOldest(1))[:1]))
	if _, err := disk.Lock(lock, vfs.Info{}); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("a broker's lock, after one file went: %v", err)
	}
	storetest.Must(t, w.Close())
	if _, err := disk.Stat(lock); err == nil {
		t.Error("the lock file stays")
	}
}

func TestABrokerThatGetsTheLockFirstStopsTheWriter(t *testing.T) {
	for _, when := range []string{"before the first change", "and has stopped again", "between two changes"} {
		disk := nodeWithInodes(t, 0, false)
		w := storetest.OK(store.Lock(disk.Options()))
		if when == "between two changes" {
			storetest.OK(storetest.OK(w.Edit(logNamed(w.Node, "three", 0), defaultLogConfig)).MarkOldest(1))
		}
		disk.SetFreeInodes(10)
		broker := storetest.OK(disk.Lock(filepath.Join(disk.Root, "data/.lock"), vfs.Info{}))
		if when == "and has stopped again" {
			storetest.Must(t, broker.Close())
		}
		var err error
		writes := disk.Trace(
			func() { err = errors.Join(deleteBelow(w, map[string]record.Offset{"one": 1, "three": 3}), w.Close()) },
		)
		if len(writes) > 0 || !errors.Is(err, store.ErrInUse) {
			t.Errorf("%s: it wrote %v and ended with %v", when, writes, err)
		}
	}
}
