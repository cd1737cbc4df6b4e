package startup

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

const strayEnding = ".0123456789abcdef0123456789abcdef-stray"

func check(t *testing.T, dir string) *Report {
	t.Helper()
	report, err := Check(t.Context(), open(t, storetest.LoadDisk(t, dir)), Options{})
	storetest.Must(t, err)
	return report
}

func only(t *testing.T, report *Report, kind Kind) *Finding {
	t.Helper()
	at := slices.IndexFunc(report.Findings, func(f *Finding) bool { return f.Kind == kind })
	if at < 0 {
		t.Fatalf("no finding is a %s", kind)
	}
	return report.Findings[at]
}

func read(t *testing.T, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	storetest.Must(t, err)
	return string(data)
}

func rename(t *testing.T, dir, from, to string) {
	t.Helper()
	storetest.Must(t, os.Rename(filepath.Join(dir, from), filepath.Join(dir, to)))
}

// writeMetadata writes records to the metadata log of a node that is a whole cluster.
func writeMetadata(t *testing.T, dir string, records func(*store.Metadata) []kraft.Encodable) {
	t.Helper()
	w, err := store.Lock(store.Options{ServerProperties: filepath.Join(dir, "server.properties")})
	storetest.Must(t, err)
	m, err := w.Metadata()
	storetest.Must(t, err)
	storetest.Must(t, w.AppendMetadata(m.Time.Time(), records(m)))
	storetest.Must(t, w.Close())
}

func TestFormattingIsAdvisedOnlyForADirWithoutMetadata(t *testing.T) {
	t.Parallel()
	controller := t.TempDir()
	put(t, controller, "server.properties", "process.roles=controller\nnode.id=9\nlog.dirs=meta\n")
	for _, c := range []struct {
		dir, lost string
		format    bool
	}{
		{controller, "meta", false},
		{storetest.Fixture(t, "kraft-4.4"), "data", false},
		{storetest.Fixture(t, "kraft-4.4-jbod-killed"), "meta", false},
		{storetest.Fixture(t, "kraft-4.4-jbod-killed"), "disk2", true},
	} {
		storetest.Must(t, os.RemoveAll(filepath.Join(c.dir, c.lost)))
		for range 2 { // absent, then empty
			advice := only(t, check(t, c.dir), MissingIdentity).Advice
			if strings.Contains(advice, "kafka-storage format") != c.format ||
				strings.Contains(advice, saveMetadata) == c.format {
				t.Errorf("without %s: %s", c.lost, advice)
			}
			storetest.Must(t, os.MkdirAll(filepath.Join(c.dir, c.lost), 0o755))
		}
	}
}

func TestNoDeletionIsAdvisedAfterTheMetadataIsLost(t *testing.T) {
	t.Parallel()
	dir, fresh := smallNode(t, false), storetest.Build(t, storetest.Node{})
	storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data", metadataLogName)))
	rename(t, dir, "data/t-1", "data/t-1"+strayEnding)
	for _, want := range []int{1, 2} { // without a log, then with a new one
		findings := check(t, dir).Findings
		if got := count(findings, func(f *Finding) bool { return f.Kind == Stray }); got != want {
			t.Errorf("got %d strays, want %d", got, want)
		}
		for _, f := range findings {
			if want == 2 && f.Effect != LosesRecords || f.Command != "" || !strings.Contains(f.Advice, saveMetadata) {
				t.Errorf("%s: %s %s", f.Path, f.Advice, f.Command)
			}
		}
		if want == 1 {
			storetest.Must(t,
				os.Rename(filepath.Join(fresh, "data", metadataLogName), filepath.Join(dir, "data", metadataLogName)))
		}
	}
}

func TestADeletedTopicsStrayMayGo(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	writeMetadata(t, dir, func(m *store.Metadata) []kraft.Encodable {
		return []kraft.Encodable{&kraft.RemoveTopicRecord{ID: m.Topics["t"].ID}}
	})
	if f := only(t, check(t, dir), Stray); !strings.Contains(f.Command, "--delete-stray") {
		t.Errorf("got %+v", f)
	}
}

func TestOnlyAnEmptyTwinMayGo(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4-jbod-killed")
	rename(t, dir, "disk1/orders-0", "disk2/orders-0") // so the metadata names the dir of the new one
	put(t, dir, "disk1/orders-0/partition.metadata", read(t, dir, "disk2/orders-0/partition.metadata"))
	const segment = "orders-0/00000000000000000000.log"
	put(t, dir, "disk1/"+segment, "")
	if f := only(t, check(t, dir), DuplicatePartition); !strings.Contains(f.Command, "disk1/orders-0") {
		t.Errorf("got %+v", f)
	}
	put(t, dir, "disk1/"+segment, read(t, dir, "disk2/"+segment))
	if f := only(t, check(t, dir), DuplicatePartition); f.Command != "" {
		t.Errorf("got %+v", f)
	}
}

func TestALostReplicaIsAWarningOnlyIfAnotherIsInSync(t *testing.T) {
	t.Parallel()
	for want, isr := range map[Effect][]int32{Warning: {1, 2}, LosesRecords: {1}} {
		dir := smallNode(t, false)
		writeMetadata(t, dir, func(m *store.Metadata) []kraft.Encodable {
			return []kraft.Encodable{&kraft.PartitionRecord{TopicID: m.Topics["t"].ID, Partition: kraft.Partition{
				Replicas: []int32{1, 2}, ISR: isr, Leader: 1, Directories: make([]kraft.UUID, 2)}}}
		})
		storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data/t-0")))
		if got := only(t, check(t, dir), MissingPartition).Effect; got != want {
			t.Errorf("with the ISR %v: got %s, want %s", isr, got, want)
		}
	}
}

func TestPartitionsOfADirThatLeftTheSettingsAreLost(t *testing.T) {
	t.Parallel()
	dir := storetest.Fixture(t, "kraft-4.4-jbod-killed")
	put(t, dir, "server.properties", read(t, dir, "server.properties")+"\nlog.dirs=disk1\n")
	if f := only(t, check(t, dir), MissingPartition); f.Effect != LosesRecords {
		t.Errorf("got %+v", f)
	}
}

func TestPaddedTimeIndexesAreRebuilt(t *testing.T) {
	t.Parallel()
	for _, killed := range []bool{false, true} {
		dir := smallNode(t, killed)
		const stray = "data/t-0" + strayEnding
		storetest.Must(t, os.CopyFS(filepath.Join(dir, stray), os.DirFS(filepath.Join(dir, "data/t-0"))))
		put(t, dir, "data/recovery-point-offset-checkpoint", "0\n2\nt 0 5\nt 1 5\n")
		padded := []string{"data/t-1/00000000000000000002.timeindex"}
		want := []string{"bad_time_index loses_records data/t-1", "stray warning " + stray}
		if !killed { // after a kill the broker recovers all of a stray
			padded, want = append(padded, stray+"/00000000000000000004.timeindex"), append(want, "bad_time_index warning "+stray)
		}
		intact := storetest.LoadDisk(t, dir)
		for _, name := range padded {
			put(t, dir, name, read(t, dir, name)+strings.Repeat("\x00", 1200))
		}
		disk := storetest.LoadDisk(t, dir)
		requireFound(t, disk, want...)
		storetest.Sweep{
			Run: func(disk *storetest.Disk) error { return repair(t, disk, RepairOptions{}) },
			Survived: func(t *testing.T, disk *storetest.Disk) {
				if !bytes.Equal(batches(t, disk), batches(t, intact)) {
					t.Error("the batches have changed")
				}
			},
			Completed: func(t *testing.T, disk *storetest.Disk) {
				for _, name := range padded {
					if path := filepath.Join(dir, name); !bytes.Equal(disk.ReadFile(path), intact.ReadFile(path)) {
						t.Errorf("%s is %x", name, disk.ReadFile(path))
					}
				}
			},
		}.Over(t, disk)
	}
}

func TestATimeIndexThatEndsEarlyIsALoss(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	put(t, dir, "data/t-0/00000000000000000000.timeindex", strings.Repeat("\x00", 12))
	requireFound(t, storetest.LoadDisk(t, dir), "bad_time_index loses_records data/t-0")
}

func TestOneRepairRecoversAfterAFalseCleanStop(t *testing.T) {
	t.Parallel()
	const index = "data/t-0/00000000000000000004.timeindex"
	dir := smallNode(t, false)
	put(t, dir, index, strings.Repeat("\x00", 1200))
	sealed := func(disk *storetest.Disk) bool { return len(disk.ReadFile(filepath.Join(dir, index))) == 12 }
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return repair(t, disk, RepairOptions{Recover: true}) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if open(t, disk).Dirs[0].State == store.Stopped && !sealed(disk) {
				requireFound(t, disk, "false_clean_stop loses_records data")
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			if requireFound(t, disk); !sealed(disk) || open(t, disk).Dirs[0].State != store.Stopped {
				t.Error("the dir is not recovered")
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func TestEpochsAboveThePartitions(t *testing.T) {
	t.Parallel()
	dir := smallNode(t, false)
	writeMetadata(t, dir, func(m *store.Metadata) []kraft.Encodable {
		lowered := &kraft.PartitionRecord{TopicID: m.Topics["t"].ID, Partition: *m.Topics["t"].Partitions[0]}
		lowered.LeaderEpoch = 0
		return []kraft.Encodable{lowered}
	})
	put(t, dir, "data/t-0/leader-epoch-checkpoint", "0\n1\n0 0\n") // only the batches tell
	put(t, dir, "data/t-1/leader-epoch-checkpoint", "0\n3\n0 1\n3 2\n7 5\n")
	disk := storetest.LoadDisk(t, dir)
	want := batches(t, disk)
	requireFound(t, disk, "epoch_ahead loses_records data/t-0", "epoch_ahead loses_records data/t-1")
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error { return repair(t, disk, RepairOptions{}) },
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if _, err := open(t, disk).Metadata(); err != nil || !bytes.Equal(batches(t, disk), want) {
				t.Errorf("the batches have changed, or the metadata: %v", err)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) { requireFound(t, disk) },
	}.Over(t, disk)

	put(t, dir, "server.properties", asBroker)
	disk = storetest.LoadDisk(t, dir)
	requireFound(t, disk, "epoch_ahead warning data/t-0", "epoch_ahead warning data/t-1")
	if writes := disk.Trace(func() { storetest.Must(t, repair(t, disk, RepairOptions{})) }); len(writes) > 0 {
		t.Errorf("repair wrote to one copy of the metadata: %v", writes)
	}
}

func TestNotEvenAnEmptyPartitionMayGoAfterTheMetadataIsLost(t *testing.T) {
	t.Parallel()
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Partitions: 1}}})
	fresh := storetest.Build(t, storetest.Node{})
	storetest.Must(t, os.RemoveAll(filepath.Join(dir, "data", metadataLogName)))
	storetest.Must(t, os.Rename(filepath.Join(fresh, "data", metadataLogName), filepath.Join(dir, "data", metadataLogName)))
	if f := only(t, check(t, dir), Stray); f.Command != "" || !strings.Contains(f.Advice, saveMetadata) {
		t.Errorf("got %+v", f)
	}
}
