package storetest

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kdir/store"
	"kdir/store/internal/vfs"
	"kdir/store/record"
)

// DuringCleaning calls read many times on a running node whose cleaner replaces
// three of the five segments of t-0, a compacted log that ends at offset 100.
// The cleaner begins before each of read's disk accesses in turn. It is done at
// once or takes one step per access, and it keeps the old files as .deleted or not.
func DuringCleaning(t *testing.T, read func(*testing.T, *store.Node)) {
	disk, cleaned := cleanerNode(t, false), cleanerNode(t, true)
	for _, mode := range []struct{ gradual, unlinks bool }{{false, false}, {false, true}, {true, false}, {true, true}} {
		for wait, begun := 0, true; begun && !t.Failed(); wait++ {
			busy := &busyDisk{Disk: disk.Clone(), t: t, wait: wait, gradual: mode.gradual}
			busy.plan(cleaned, mode.unlinks)
			options := busy.Options()
			options.FS = busy
			if read(t, OK(store.Open(options))); t.Failed() {
				t.Logf("the cleaner began before access %d: %+v", wait, mode)
			}
			begun = busy.wait < 0
			if !begun && wait == 0 {
				t.Fatal("nothing of t-0 was read")
			}
		}
	}
}

func cleanerNode(t testing.TB, cleaned bool) *Disk {
	fill := func(l *Log) {
		for offset := range record.Offset(100) {
			if offset > 0 && offset%20 == 0 && (!cleaned || offset >= 60) {
				l.Roll()
			}
			l.End = offset
			if !cleaned || offset >= 53 {
				l.Add(Record(1_790_000_000_000+record.Timestamp(offset), fmt.Sprint(offset%7), fmt.Sprint("value ", offset)))
			}
		}
	}
	configs := map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "9000000000000"}
	return LoadDisk(t, Build(t, Node{Topics: []Topic{{Name: "t", Configs: configs, Fill: fill}}}))
}

// busyDisk is a disk on which a broker holds the locks and swaps segments.
type busyDisk struct {
	*Disk
	t       testing.TB
	turn    sync.Mutex
	wait    int // accesses until the cleaner begins
	gradual bool
	steps   []func() error
}

// plan lists the steps of Kafka's LocalLog.replaceSegments.
func (b *busyDisk) plan(cleaned *Disk, unlinks bool) {
	each := func(base int, step func(name string) error) {
		for _, kind := range []store.FileKind{store.LogFile, store.OffsetIndex, store.TimeIndex} {
			b.steps = append(b.steps,
				func() error { return step(filepath.Join("data", "t-0", fmt.Sprintf("%020d%s", base, kind))) })
		}
	}
	rename := func(from, to store.Stage) func(string) error {
		return func(name string) error {
			return b.Rename(filepath.Join(b.Root, name+string(from)), filepath.Join(b.Root, name+string(to)))
		}
	}
	each(0, func(name string) error {
		file, err := b.Create(filepath.Join(b.Root, name+string(store.Cleaned)), OK(b.Disk.Stat(filepath.Join(b.Root, name))))
		if err == nil {
			_, err = file.WriteAt(bytes.Clone(cleaned.ReadFile(filepath.Join(cleaned.Root, name))), 0)
		}
		return err
	})
	each(0, rename(store.Cleaned, store.Swap))
	for _, base := range []int{0, 20, 40} {
		each(base, rename(store.InUse, store.Deleted))
		if unlinks {
			each(base, func(name string) error { return b.Remove(filepath.Join(b.Root, name+string(store.Deleted))) })
		}
	}
	each(0, rename(store.Swap, store.InUse))
}

func (b *busyDisk) access(path string) {
	if !strings.Contains(strings.TrimPrefix(path, b.Root), "/t-0") {
		return
	}
	b.turn.Lock()
	defer b.turn.Unlock()
	for b.wait--; b.wait < 0 && len(b.steps) > 0; {
		if err := b.steps[0](); err != nil {
			b.t.Error(err)
		}
		b.steps = b.steps[1:]
		if b.gradual {
			return
		}
	}
}

func (b *busyDisk) Locked(string) bool { return true }

func (b *busyDisk) List(dir string) ([]vfs.Info, error) {
	b.access(dir)
	return b.Disk.List(dir)
}

func (b *busyDisk) Stat(path string) (vfs.Info, error) {
	b.access(path)
	return b.Disk.Stat(path)
}

func (b *busyDisk) Open(path string) (vfs.Reader, error) {
	b.access(path)
	return b.Disk.Open(path)
}
