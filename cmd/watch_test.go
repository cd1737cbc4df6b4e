package cmd

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/storetest"
)

// transcript delivers each write of a running command.
type transcript chan string

func (t transcript) Write(p []byte) (int, error) {
	t <- string(p)
	return len(p), nil
}

// startWatching runs kdir in the background. await returns once it has printed
// some text; stop interrupts it and requires exit code 0.
func startWatching(t *testing.T, args ...string) (await func(text string), stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	printed, exited := make(transcript, 100_000), make(chan int, 1)
	go func() {
		exited <- newApp(ui.Streams{Out: printed, Err: printed}, func(string) string { return "" }, time.Now).execute(ctx, args)
	}()
	await = func(text string) {
		t.Helper()
		for deadline := time.After(time.Minute); ; {
			select {
			case output := <-printed:
				if strings.Contains(output, text) {
					return
				}
			case <-deadline:
				t.Fatalf("kdir never printed %q", text)
			}
		}
	}
	return await, func() {
		t.Helper()
		cancel()
		if code := <-exited; code != exitDone {
			t.Errorf("exit code %d after a signal", code)
		}
	}
}

func expiredNode(t *testing.T, properties string) (serverProperties string, files func(pattern string) int) {
	dir := storetest.Build(
		t,
		storetest.Node{Properties: properties, Topics: []storetest.Topic{{Name: "old", Fill: func(log *storetest.Log) {
			log.Add(storetest.Record(1_600_000_000_000, "key", "value"))
		}}}},
	)
	return filepath.Join(dir, "server.properties"), func(pattern string) int {
		matches, _ := filepath.Glob(filepath.Join(dir, "*", "old-0", pattern))
		return len(matches)
	}
}

func TestWatchUnlinksAfterTheDelayAndHoldsNoLock(t *testing.T) {
	properties, files := expiredNode(t, "log.segment.delete.delay.ms=200\nlog.retention.check.interval.ms=86400000")
	await, stop := startWatching(t, "retention", "run", "--watch", "--server-properties", properties)
	defer stop()
	await("marked .deleted")
	await("left over from earlier deletions")
	// The next pass is a day away.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		node, err := store.Open(store.Options{ServerProperties: properties})
		if err == nil && !node.Running() && files("*.deleted") == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still locked, or %d marked files are left: %v", files("*.deleted"), err)
		}
	}
}

func TestWatchSkipsPassesWhileTheDirectoryIsInUse(t *testing.T) {
	properties, files := expiredNode(t, "log.retention.check.interval.ms=20")
	broker, err := store.Lock(store.Options{ServerProperties: properties})
	if err != nil {
		t.Fatal(err)
	}
	await, stop := startWatching(t, "retention", "run", "--watch", "--server-properties", properties)
	defer stop()
	await("Skipping passes")
	if files("00000000000000000000.log") != 1 {
		t.Error("a segment went while the directory was in use")
	}
	if err := broker.Close(); err != nil {
		t.Fatal(err)
	}
	await("Deleted 1 segment")
}

func TestDescribeWatchRefreshes(t *testing.T) {
	properties, _ := expiredNode(t, "")
	await, stop := startWatching(t, "log-dirs", "describe", "--watch", "--interval", "10ms", "--server-properties", properties)
	defer stop()
	await("stopped")
	broker, err := store.Lock(store.Options{ServerProperties: properties})
	if err != nil {
		t.Fatal(err)
	}
	defer broker.Close()
	await("running")
}
