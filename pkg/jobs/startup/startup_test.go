package startup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func options(disk *storetest.Disk) store.Options {
	return store.Options{ServerProperties: filepath.Join(disk.Root, "server.properties"), FS: disk, KeepUnreadable: true}
}

func open(t *testing.T, disk *storetest.Disk) *store.Node {
	t.Helper()
	node, err := store.Open(options(disk))
	storetest.Must(t, err)
	return node
}

// found returns a check's findings as "kind effect path".
func found(t *testing.T, disk *storetest.Disk, with Options) []string {
	t.Helper()
	report, err := Check(t.Context(), open(t, disk), with)
	storetest.Must(t, err)
	var lines []string
	for _, f := range report.Findings {
		lines = append(lines, fmt.Sprint(f.Kind, " ", f.Effect, " ", strings.TrimPrefix(f.Path, disk.Root+"/")))
	}
	return lines
}

func requireFound(t *testing.T, disk *storetest.Disk, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, found(t, disk, Options{})); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}

func repair(t *testing.T, disk *storetest.Disk, with RepairOptions) error {
	w, err := store.Lock(options(disk))
	if err != nil {
		return err
	}
	plan, err := NewPlan(t.Context(), w.Node,
		removal.New(t.Context(), view.New(view.Source{Nodes: store.Cluster{w.Node}}), removal.Options{}), with)
	if err == nil {
		_, err = plan.Apply(t.Context(), change.Env{Writer: w})
	}
	return errors.Join(err, w.Close())
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	storetest.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	storetest.Must(t, os.RemoveAll(path))
	storetest.Must(t, os.WriteFile(path, []byte(content), 0o644))
}

func remove(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		storetest.Must(t, os.Remove(filepath.Join(dir, name)))
	}
}

// smallNode has two partitions of three segments, each with an aborted transaction and two leader epochs.
func smallNode(t *testing.T, killed bool) string {
	return storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{
		Name: "t", Partitions: 2, Configs: map[string]string{"cleanup.policy": "compact"},
		Fill: func(l *storetest.Log) {
			l.Add(storetest.Record(1000, "a", "1"), storetest.Record(1001, "b", "2"))
			l.Roll()
			l.Epoch, l.Start = 3, 1
			l.Append(
				storetest.Batch{Producer: 7, Transactional: true, Records: []record.Record{storetest.Record(1002, "c", "3")}},
			)
			l.EndTransaction(7, 1003, false)
			l.Roll()
			l.Add(storetest.Record(1004, "d", "4"))
		},
	}}})
}

// batches returns every batch of the topic t.
func batches(t *testing.T, disk *storetest.Disk) []byte {
	t.Helper()
	var all []byte
	for _, p := range open(t, disk).Partitions() {
		log, err := p.Log()
		storetest.Must(t, err)
		for batch, err := range log.Batches(0, store.Checked) {
			if storetest.Must(t, err); p.Topic == "t" {
				all = append(all, batch.Raw...)
			}
		}
	}
	return all
}

func TestIntactFixturesHaveNoFinding(t *testing.T) {
	t.Parallel()
	for _, name := range append(storetest.SingleNodeFixtures(), "kraft-4.4/after-retention", "kraft-4.4/after-compaction",
		"cluster-4.4/node1", "cluster-4.4/node2", "cluster-4.4/node3", "kraft-4.0", "aborted-below-start") {
		t.Run(name, func(t *testing.T) {
			disk := storetest.LoadDisk(t, storetest.Fixture(t, name))
			requireFound(t, disk)
			if writes := disk.Trace(func() { storetest.Must(t, repair(t, disk, RepairOptions{})) }); len(writes) > 0 {
				t.Errorf("repair wrote: %v", writes)
			}
			storetest.Must(t, repair(t, disk, RepairOptions{Recover: true}))
			requireFound(t, disk)
			for _, d := range open(t, disk).Dirs {
				if d.State != store.Stopped {
					t.Errorf("%s is still %s after a recovery", d.Path, d.State)
				}
			}
		})
	}
}

func TestRebuiltFilesEqualTheBrokers(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4")
	intact := storetest.LoadDisk(t, dir)
	names := []string{"recovery-point-offset-checkpoint", "replication-offset-checkpoint", "trimmed-0/leader-epoch-checkpoint",
		"orders-0/partition.metadata", "__cluster_metadata-0/leader-epoch-checkpoint", "__cluster_metadata-0/partition.metadata"}
	for _, name := range names {
		put(t, dir, "data/"+name, "\x00\x00\x00")
	}
	disk := storetest.LoadDisk(t, dir)
	storetest.Must(t, repair(t, disk, RepairOptions{}))
	for _, name := range names {
		lines := func(disk *storetest.Disk) []string {
			return slices.Sorted(strings.Lines(string(disk.ReadFile(filepath.Join(dir, "data", name)))))
		}
		if diff := cmp.Diff(lines(intact), lines(disk)); diff != "" {
			t.Errorf("%s (-broker +kdir):\n%s", name, diff)
		}
	}
}

func TestRebuiltCheckpointsTakeTheSafeValue(t *testing.T) {
	t.Parallel()
	flipSecondSegment := func(t *testing.T, dir string) {
		data, err := os.ReadFile(filepath.Join(dir, "data/t-0/00000000000000000002.log"))
		storetest.Must(t, err)
		data[record.HeaderSize+3] ^= 1
		put(t, dir, "data/t-0/00000000000000000002.log", string(data))
	}
	joinCluster := func(t *testing.T, dir string) {
		put(t, dir, "server.properties", asBroker)
	}
	for _, c := range []struct {
		name    string
		killed  bool
		prepare func(*testing.T, string)
		file    store.Checkpoint
		broken  string
		want    string
	}{
		{name: "the cleaner starts over", file: store.CleanerOffsets, want: "0\n2\nt 0 1\nt 1 1\n"},
		{name: "the recovery point stops at damage", prepare: flipSecondSegment, file: store.RecoveryPoints, want: "0\n2\nt 0 2\nt 1 5\n"},
		{name: "nothing is verified after a kill", killed: true, file: store.RecoveryPoints, want: "0\n2\nt 0 0\nt 1 0\n"},
		{name: "a sole replica has committed all", file: store.HighWatermarks, want: "0\n2\nt 0 5\nt 1 5\n"},
		{name: "a replica has committed nothing", prepare: joinCluster, file: store.HighWatermarks, want: "0\n2\nt 0 1\nt 1 1\n"},
		{name: "lost log starts", file: store.LogStarts, want: "0\n0\n"},
		{name: "legible log starts within the log", file: store.LogStarts, broken: "0\n3\nt 0 3\r\nt 1 99\ngone 0 1", want: "0\n1\nt 0 3\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := smallNode(t, c.killed)
			if c.prepare != nil {
				c.prepare(t, dir)
			}
			put(t, dir, "data/"+string(c.file), c.broken+"\x00\x00")
			disk := storetest.LoadDisk(t, dir)
			storetest.Must(t, repair(t, disk, RepairOptions{}))
			if got := string(disk.ReadFile(filepath.Join(dir, "data", string(c.file)))); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestLostIdentityComesFromTheMetadata(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4-jbod-killed")
	want, err := open(t, storetest.LoadDisk(t, dir)).Dirs[1].Identity()
	storetest.Must(t, err)
	remove(t, dir, "disk2/meta.properties")
	disk := storetest.LoadDisk(t, dir)
	storetest.Must(t, repair(t, disk, RepairOptions{}))
	if got, err := open(t, disk).Dirs[1].Identity(); got != want {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}

	storetest.Must(t, os.RemoveAll(filepath.Join(dir, "disk2")))
	put(t, dir, "disk2/t-0/partition.metadata", "version: 0\ntopic_id: b3RoZXItb3RoZXItb3RoZQ")
	put(t, dir, "disk2/t-0/00000000000000000000.log", "")
	disk = storetest.LoadDisk(t, dir)
	if err := repair(t, disk, RepairOptions{}); err == nil || disk.ReadFile(filepath.Join(dir, "disk2/meta.properties")) != nil {
		t.Errorf("another cluster's disk was adopted: %v", err)
	}
}

func TestSnapshotIsKeptWhenNothingElseHoldsIt(t *testing.T) {
	t.Parallel()
	const log = "data/__cluster_metadata-0/"
	dir := storetest.Fixture(t, "kraft-4.4")
	put(t, dir, log+"00000000000000000128-0000000001.checkpoint", "")
	remove(t, dir, log+"00000000000000000000.log")
	disk := storetest.LoadDisk(t, dir)
	var err error
	if writes := disk.Trace(func() { err = repair(t, disk, RepairOptions{}) }); err == nil || len(writes) > 0 {
		t.Errorf("repair gave %v and wrote %v", err, writes)
	}
}

func TestOwnersAndModes(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	const segment = "data/t-1/00000000000000000002.log"
	storetest.Must(t, os.Chmod(filepath.Join(dir, segment), 0o444))
	disk := storetest.LoadDisk(t, dir)
	effect := BlocksStart
	if os.Geteuid() == 0 {
		effect = Warning
	}
	requireFound(t, disk, fmt.Sprint("no_access ", effect, " ", segment))
	storetest.Must(t, repair(t, disk, RepairOptions{}))
	requireFound(t, disk)

	stranger := Options{User: &store.Owner{UID: 4321, GID: 4321}}
	if got := found(t, disk, stranger); len(got) != 4 || got[0] != "no_access blocks_start data" {
		t.Errorf("for another user: %q", got)
	}
	if err := repair(t, disk, RepairOptions{Options: stranger}); (err == nil) != (os.Geteuid() == 0) {
		t.Errorf("as user %d, changing owners gave %v", os.Geteuid(), err)
	} else if err == nil {
		requireFound(t, disk)
	}
}

func TestFreeSpace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		killed bool
		free   int64
		want   Effect
	}{{false, 0, BlocksStart}, {false, 4096, Warning}, {true, 4096, BlocksStart}, {true, 8192, Warning}} {
		disk := storetest.LoadDisk(t, smallNode(t, c.killed))
		disk.SetFree(c.free)
		requireFound(t, disk, fmt.Sprint("no_space ", c.want, " data"))
	}
}

func TestRecoveryLeavesADamagedLogAndItsDirUnmarked(t *testing.T) {
	t.Parallel()
	const segment = "data/t-0/00000000000000000000.log"
	dir := smallNode(t, true)
	put(t, dir, segment, strings.Repeat("garbage ", 20))
	disk := storetest.LoadDisk(t, dir)
	if got := found(t, disk, Options{Quick: true}); len(got) > 0 {
		t.Errorf("a quick check read the segment: %q", got)
	}
	for _, quick := range []bool{true, false} {
		writes := disk.Trace(func() {
			if repair(t, disk, RepairOptions{Recover: true, Options: Options{Quick: quick}}) == nil {
				t.Error("repair succeeded")
			}
		})
		if all := strings.Join(writes, "\n"); strings.Contains(all, "t-0") || strings.Contains(all, "cleanshutdown") ||
			!strings.Contains(all, "t-1") {
			t.Errorf("repair wrote:\n%s", all)
		}
	}
	requireFound(t, disk, "damaged_log loses_records "+segment)
}

func TestRepairSurvivesACrash(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	want := batches(t, storetest.LoadDisk(t, dir))
	for _, name := range []string{"recovery-point-offset-checkpoint", "replication-offset-checkpoint", "log-start-offset-checkpoint",
		"cleaner-offset-checkpoint", "meta.properties", "t-0/leader-epoch-checkpoint", "t-0/partition.metadata", "t-0/old.log",
		"t-0/00000000000000000000.log.cleaned", "__cluster_metadata-0/quorum-state"} {
		put(t, dir, "data/"+name, "\x00\x00")
	}
	remove(t, dir, "data/t-1/partition.metadata", "data/t-1/00000000000000000002.index")
	storetest.Must(t, os.Mkdir(filepath.Join(dir, "data/lost+found"), 0o700))
	disk := storetest.LoadDisk(t, dir)
	before := found(t, disk, Options{})
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			return repair(t, disk, RepairOptions{Options: Options{ClusterID: "b3RoZXItb3RoZXItb3RoZQ"}})
		},
		Survived: func(t *testing.T, disk *storetest.Disk) {
			for _, f := range found(t, disk, Options{}) {
				if !slices.Contains(before, f) && !strings.HasPrefix(f, "unfinished_swap warning") {
					t.Errorf("a new fault: %s", f)
				}
			}
			if !bytes.Equal(batches(t, disk), want) {
				t.Error("the batches have changed")
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) { requireFound(t, disk) },
	}.Over(t, disk)
}

func TestRecoverySurvivesACrash(t *testing.T) {
	t.Parallel()
	const active = "data/t-0/00000000000000000004"
	dir := smallNode(t, true)
	want := batches(t, storetest.LoadDisk(t, dir))
	data, err := os.ReadFile(filepath.Join(dir, active+".log"))
	storetest.Must(t, err)
	put(t, dir, active+".log", string(data)+string(data[:30]))
	put(t, dir, active+".timeindex", strings.Repeat("\x00", 1200))
	remove(t, dir, "data/t-0/00000000000000000002.txnindex")
	sealed := func(t *testing.T, disk *storetest.Disk) {
		for name, size := range map[string]int{active + ".log": len(data), active + ".timeindex": 12, "data/t-0/00000000000000000002.txnindex": 34} {
			if got := len(disk.ReadFile(filepath.Join(dir, name))); got != size {
				t.Errorf("%s has %d bytes, want %d", name, got, size)
			}
		}
	}
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return repair(t, disk, RepairOptions{Recover: true}) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if !bytes.Equal(batches(t, disk), want) {
				t.Error("the batches have changed")
			}
			if open(t, disk).Dirs[0].State == store.Stopped {
				sealed(t, disk)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			requireFound(t, disk)
			if sealed(t, disk); open(t, disk).Dirs[0].State != store.Stopped {
				t.Error("the dir is not marked")
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func TestDeletingAStraySurvivesACrash(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	const stray = "data/t-0.0123456789abcdef0123456789abcdef-stray"
	storetest.Must(t, os.CopyFS(filepath.Join(dir, stray), os.DirFS(filepath.Join(dir, "data/t-0"))))
	disk := storetest.LoadDisk(t, dir)
	want := batches(t, disk)
	storetest.Must(t, repair(t, disk, RepairOptions{}))
	requireFound(t, disk, "stray warning "+stray)
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			if len(open(t, disk).Dirs[0].Leftovers) == 0 {
				return nil
			}
			return repair(t, disk, RepairOptions{DeleteStrays: []string{filepath.Base(stray)}})
		},
		Survived: func(t *testing.T, disk *storetest.Disk) {
			start, _, _ := open(t, disk).Partitions()[0].Checkpoint(store.LogStarts)
			if !bytes.Equal(batches(t, disk), want) || start != 1 {
				t.Errorf("the current directory of the stray's partition has changed; it starts at %d", start)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			if left := open(t, disk).Dirs[0].Leftovers; len(left) > 0 {
				t.Errorf("%s is left", left[0].Path)
			}
		},
	}.Over(t, disk)
}

func TestWorkInProgressIsNoFaultBesideABroker(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, true)
	put(t, dir, "data/t-0/partition.metadata", "")
	put(t, dir, "data/t-1/00000000000000000000.log.cleaned", "")
	disk := storetest.LoadDisk(t, dir)
	broker, err := store.Lock(options(disk))
	storetest.Must(t, err)
	requireFound(t, disk)
	storetest.Must(t, broker.Close())
	requireFound(t, disk, "malformed_topic_id blocks_start data/t-0/partition.metadata", "unfinished_swap warning data/t-1")
}

func TestARecoveryBacksUpTheTornTailThatItCuts(t *testing.T) {
	t.Parallel()
	dir, saved := smallNode(t, true), t.TempDir()
	segments := storetest.OK(filepath.Glob(filepath.Join(dir, "data/t-0/*.log")))
	active := strings.TrimPrefix(segments[len(segments)-1], dir)
	whole := read(t, dir, active)
	torn := whole[:len(whole)-3]
	put(t, dir, active, torn)
	w := storetest.OK(store.Lock(store.Options{ServerProperties: filepath.Join(dir, "server.properties")}))
	guard := removal.New(t.Context(), view.New(view.Source{Nodes: store.Cluster{w.Node}}), removal.Options{BackupDir: saved})
	plan := storetest.OK(NewPlan(t.Context(), w.Node, guard, RepairOptions{Recover: true}))
	storetest.OK(plan.Apply(t.Context(), change.Env{Writer: w}))
	storetest.Must(t, w.Close())
	copies := storetest.OK(filepath.Glob(filepath.Join(saved, "*/kdir-cut-*")))
	if !plan.Loss().IsZero() || read(t, dir, active) != "" || len(copies) != 1 || read(t, "", copies[0]) != torn {
		t.Errorf("the loss is %v, and the backup %v", plan.Loss(), copies)
	}
}
