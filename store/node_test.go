package store_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func logNamed(node *store.Node, topic string, partition int32) *store.Log {
	return storetest.OK(node.Partition(store.TopicPartition{Topic: topic, Partition: partition}).Log())
}

func TestOffsetsEqualTheAdminClients(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		node := storetest.OK(store.Open(storetest.Options(dir)))
		for _, want := range storetest.ExpectedState(t, dir).Partitions {
			log := logNamed(node, want.Topic, want.Partition)
			start, end := storetest.OK(log.StartOffset()), storetest.OK(log.EndOffset())
			if int64(start) != want.LogStartOffset ||
				int64(end) != want.LogEndOffset {
				t.Errorf("%s %s: offsets %d to %d, want %+v", name, log, start, end, want)
			}
		}
	}
}

func TestNodeKinds(t *testing.T) {
	for name, want := range map[string]struct {
		state       store.State
		standalone  bool
		metadataErr error
	}{
		"kraft-4.4":             {store.Stopped, true, nil},
		"kraft-4.4-jbod-killed": {store.Killed, true, nil},
		"zk-3.9":                {store.Stopped, false, store.ErrZooKeeper},
		"cluster-4.4/node2":     {store.Killed, false, nil},
	} {
		node := storetest.OK(store.Open(storetest.Options(storetest.Fixture(t, name))))
		if _, err := node.Metadata(); node.Dirs[0].State != want.state || node.Standalone() != want.standalone ||
			!errors.Is(err, want.metadataErr) {
			t.Errorf("%s: %s, standalone %v, metadata: %v", name, node.Dirs[0].State, node.Standalone(), err)
		}
	}
}

func TestOffsetAtFindsTheFirstRecordAtOrAfter(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(log *storetest.Log) {
		for i := range 3000 {
			// Every tenth is early, as a late producer's would be.
			at := record.Timestamp(10*i + 100 - 95*max(0, i%10-8))
			if log.Add(storetest.Record(at, "", strings.Repeat("x", 100))); i%1000 == 999 {
				log.Roll()
			}
		}
	}}}})
	log := logNamed(storetest.OK(store.Open(storetest.Options(dir))), "t", 0)
	var stamps []record.Timestamp
	for batch, err := range log.Batches(0, store.HeadersOnly) {
		storetest.Must(t, err)
		stamps = append(stamps, batch.MaxTimestamp)
	}
	for at := record.Timestamp(0); at < 30200; at += 97 {
		want := 0
		for want < len(stamps) && stamps[want] < at {
			want++
		}
		if got := storetest.OK(log.OffsetAt(at)); int(got) != want {
			t.Fatalf("at %d: offset %d, want %d", at, got, want)
		}
	}
}

func TestWrongDirectoriesAreNamed(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	for path, want := range map[string]string{
		"missing":           "does not exist",
		".":                 "data is one",
		"data/orders-0":     "pass its parent",
		"expected":          "not a Kafka log directory",
		"server.properties": "not a directory",
	} {
		_, err := store.Open(store.Options{LogDirs: []string{filepath.Join(dir, path)}})
		wantError(t, err, want)
	}
	if _, err := store.Open(store.Options{LogDirs: []string{t.TempDir()}}); !errors.Is(err, store.ErrNotFormatted) {
		t.Errorf("an empty directory: %v", err)
	}
}

func TestRelativeDirWithTwoHitsIsAnError(t *testing.T) {
	one, other := storetest.Build(t, storetest.Node{}), storetest.Build(t, storetest.Node{})
	t.Chdir(one)
	storetest.OK(store.Open(storetest.Options(one)))
	_, err := store.Open(storetest.Options(other))
	wantError(t, err, "which could be")
}

func TestAnotherNodesFilesAreRefused(t *testing.T) {
	dir := storetest.Fixture(t, "cluster-4.4")
	data := func(node string) string { return filepath.Join(dir, node, "data") }
	_, err := storetest.OK(store.Open(store.Options{LogDirs: []string{data("node1"), data("node2")}})).Identity()
	wantError(t, err, "directories of one node")
	options := storetest.Options(filepath.Join(dir, "node1"))
	options.LogDirs = []string{data("node2")}
	_, err = storetest.OK(store.Open(options)).Identity()
	wantError(t, err, "is for node 1")
}

func TestAPipeUnderASegmentsNameDoesNotHang(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	storetest.Must(t, syscall.Mkfifo(filepath.Join(dir, "data/orders-0/00000000000000009999.log"), 0o600))
	_, err := logNamed(storetest.OK(store.Open(storetest.Options(dir))), "orders", 0).EndOffset()
	wantError(t, err, "not a regular file")
}

func TestLockExcludesAndLeavesNoTrace(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4")
	writer := storetest.OK(store.Lock(storetest.Options(dir)))
	if _, err := store.Lock(storetest.Options(dir)); runtime.GOOS == "linux" &&
		!errors.Is(err, store.ErrInUse) { // elsewhere a process shares its locks
		t.Errorf("a second lock: %v", err)
	}
	storetest.Must(t, writer.Close())
	if _, err := os.Stat(filepath.Join(dir, "data/.lock")); !os.IsNotExist(err) {
		t.Errorf("the lock file of a cleanly stopped node stays: %v", err)
	}
}

func TestAControllerOutsideTheLockCountsAsInUse(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows other processes' files")
	}
	dir := storetest.Fixture(t, "kraft-4.4")
	for flag, wantInUse := range map[int]bool{os.O_RDONLY: false, os.O_RDWR: true} {
		file := storetest.OK(os.OpenFile(filepath.Join(dir, "data/__cluster_metadata-0/00000000000000000000.log"), flag, 0))
		holder := exec.Command("sleep", "60")
		holder.ExtraFiles = []*os.File{file}
		storetest.Must(t, errors.Join(holder.Start(), file.Close()))
		writer, err := store.Lock(storetest.Options(dir))
		if err == nil {
			storetest.Must(t, writer.Close())
		}
		storetest.Must(t, holder.Process.Kill())
		_ = holder.Wait()
		if errors.Is(err, store.ErrInUse) != wantInUse {
			t.Errorf("open flag %d: %v", flag, err)
		}
	}
}
