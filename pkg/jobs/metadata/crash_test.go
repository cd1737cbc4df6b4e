package metadata

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/storetest"
)

const logStart = 2

// damagedNode has a stray with a log start next to an empty directory of the same partition, and a partition without a topic id.
func damagedNode(t *testing.T) string {
	fill := func(log *storetest.Log) {
		for range 4 {
			log.Add(storetest.Record(1, "key", "value"))
		}
	}
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "orders", Partitions: 2, Fill: fill}}})
	in := func(names ...string) string { return filepath.Join(append([]string{dir, "data"}, names...)...) }
	const stray = "orders-0.0123456789abcdef0123456789abcdef-stray"
	storetest.Must(t, errors.Join(
		os.WriteFile(in("orders-0", "leader-epoch-checkpoint"), []byte("0\n1\n0 2\n"), 0o644),
		os.Rename(in("orders-0"), in(stray)),
		os.Mkdir(in("orders-0"), 0o755),
		os.Rename(in("orders-1", "partition.metadata"), in("orders-0", "partition.metadata")),
		os.WriteFile(filepath.Join(dir, "controller.properties"), []byte(controllerProperties), 0o644)))
	return dir
}

func recoverOnDisk(t *testing.T, disk *storetest.Disk, properties string, from ...string) (err error) {
	opened := store.Options{ServerProperties: filepath.Join(disk.Root, properties), KeepUnreadable: true, FS: disk}
	w, err := store.Lock(opened)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	p, err := NewPlan(t.Context(), w.Node, opened, Options{From: from, Now: now})
	if err != nil {
		return err
	}
	_, err = p.Apply(t.Context(), change.Env{Writer: w})
	return err
}

func surveyOnDisk(t *testing.T, disk *storetest.Disk, properties string) *Survivor {
	opened := store.Options{ServerProperties: filepath.Join(disk.Root, properties), KeepUnreadable: true, FS: disk}
	return storetest.OK(Survey(t.Context(), storetest.OK(store.Open(opened)), opened, now))
}

func TestRecoverySurvivesEveryCrash(t *testing.T) {
	for _, target := range []string{"server.properties", "controller.properties"} {
		t.Run(target, func(t *testing.T) {
			disk := storetest.LoadDisk(t, damagedNode(t))
			oldLog := filepath.Join(disk.Root, "data", logName, "00000000000000000000.log")
			oldRecords, id := disk.ReadFile(oldLog), surveyOnDisk(t, disk, "server.properties").Copy.state.Topics["orders"].ID
			storetest.Sweep{
				Run: func(d *storetest.Disk) error {
					return recoverOnDisk(t, d, target, filepath.Join(d.Root, "server.properties"))
				},
				Survived: func(t *testing.T, d *storetest.Disk) {
					checkBrokerSurvived(t, d, id)
					kept := oldLog
					if _, err := d.Stat(kept); err != nil && target == "server.properties" {
						kept += store.AsideSuffix
					}
					if !bytes.Equal(d.ReadFile(kept), oldRecords) {
						t.Error("the old metadata log has changed")
					}
					if s := surveyOnDisk(t, d, target); s.ClusterID != "" && s.Copy == nil {
						t.Errorf("the controller could start without metadata: %s", s.NoCopy)
					}
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					if s := surveyOnDisk(t, d, target); s.ClusterID == "" || !s.Copy.isSeed() ||
						s.Copy.state.Topics["orders"].ID != id {
						t.Errorf("the controller has %+v", s)
					}
					seed := surveyOnDisk(t, d, target)
					state := d.ReadFile(filepath.Join(seed.Dirs[0].Path, logName, "quorum-state"))
					if !bytes.Contains(state, fmt.Appendf(nil, `"leaderId":-1,"leaderEpoch":%d,`, seed.Copy.End.Epoch)) {
						t.Errorf("quorum-state is %s", state)
					}
					for _, p := range storetest.OK(store.Open(d.Options())).Partitions() {
						if summary := storetest.OK(p.Summary()); summary.End != 4 || summary.TopicID != id {
							t.Errorf("%s is %+v", p, summary)
						}
					}
				},
			}.Over(t, disk)
		})
	}
}

func checkBrokerSurvived(t *testing.T, d *storetest.Disk, id kraft.UUID) {
	s := surveyOnDisk(t, d, "server.properties")
	whole := slices.DeleteFunc(s.Dirs[0].Replicas, func(r Replica) bool { return r.End != 4 })
	if len(whole) != 2 || s.Copy == nil || s.Copy.state.TopicByID(id) == nil {
		t.Fatalf("records or metadata are lost: %+v", s)
	}
	p := storetest.OK(store.Open(d.Options())).Partition(store.TopicPartition{Topic: "orders"})
	if p == nil || storetest.OK(p.Summary()).End == 0 {
		return
	}
	if start := storetest.OK(storetest.OK(p.Log()).StartOffset()); start != logStart || p.State() != store.Killed {
		t.Errorf("the stray has its name back with log start %d, in a dir that is %s", start, p.State())
	}
}

func TestBackupSurvivesEveryCrash(t *testing.T) {
	const owner = 4321 // to whom a sweep gives root's files
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "orders"}}})
	path, old := filepath.Join(dir, "node.kdir"), []byte{}
	storetest.Must(t, os.WriteFile(path, old, 0o600))
	disk := storetest.LoadDisk(t, dir)
	if os.Geteuid() == 0 {
		disk.RunAs(owner, owner)
	}
	isBackup := func(d *storetest.Disk) bool {
		_, err := decode(d.ReadFile(path))
		return err == nil && storetest.OK(d.Stat(path)).Mode == 0o600
	}
	storetest.Sweep{
		Run: func(d *storetest.Disk) error {
			_, err := surveyOnDisk(t, d, "server.properties").Save(storetest.OK(store.Open(d.Options())), path, false)
			return err
		},
		Survived: func(t *testing.T, d *storetest.Disk) {
			if !isBackup(d) && !bytes.Equal(d.ReadFile(path), old) {
				t.Error("the file is neither the old one nor a private backup")
			}
		},
		Completed: func(t *testing.T, d *storetest.Disk) {
			if !isBackup(d) {
				t.Error("the file is no private backup")
			}
		},
	}.Over(t, disk)
}
