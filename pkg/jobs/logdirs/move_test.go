package logdirs

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/jobs/startup"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

var moved = store.TopicPartition{Topic: "t"}

// twoDirs builds a node with the partition t-0 in data/, and a cleanly stopped second/.
func twoDirs(t *testing.T, node storetest.Node) string {
	node.Properties += "log.dirs=data,second\n"
	node.Topics = append(node.Topics, storetest.Topic{Name: "t", Fill: func(l *storetest.Log) {
		l.Add(storetest.Record(1000, "a", "1"), storetest.Record(1001, "b", "2"))
		l.Roll()
		l.Append(storetest.Batch{Producer: 7, Transactional: true, Records: []record.Record{storetest.Record(1002, "c", "3")}})
		l.EndTransaction(7, 1003, false)
		l.Start = 1
	}})
	dir := storetest.Build(t, node)
	first, err := store.Open(store.Options{LogDirs: []string{filepath.Join(dir, "data")}})
	storetest.Must(t, err)
	id, err := first.Identity()
	storetest.Must(t, err)
	storetest.Must(t, os.Mkdir(filepath.Join(dir, "second"), 0o755))
	for name, content := range map[string]string{
		"second/meta.properties":         fmt.Sprintf("version=1\nnode.id=1\ncluster.id=%s\ndirectory.id=%s\n", id.ClusterID, kraft.NewUUID()),
		"second/.kafka_cleanshutdown":    "",
		"data/cleaner-offset-checkpoint": "0\n1\nt 0 2\n",
	} {
		storetest.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	storetest.Must(t, os.Chtimes(filepath.Join(dir, "data/t-0/00000000000000000000.log"), time.Time{}, time.Unix(1000, 0)))
	return dir
}

const inACluster = "controller.quorum.voters=1@127.0.0.1:1,2@127.0.0.1:2,3@127.0.0.1:3\n"

func open(t *testing.T, disk *storetest.Disk) *store.Node {
	t.Helper()
	node, err := store.Open(disk.Options())
	storetest.Must(t, err)
	return node
}

func run(t *testing.T, opts store.Options, topic string) error {
	w, err := store.Lock(opts)
	if err != nil {
		return err
	}
	plan, err := PlanMove(w.Node, filter.Filter{Topics: []string{topic}}, w.Dirs[1].Path)
	if err == nil {
		plan, err = plan.Run(t.Context(), change.Env{Writer: w, Now: time.Now()}, nil)
		if len(plan.Skipped) > 0 {
			err = errors.New(plan.Skipped[0].Reason)
		}
	}
	return errors.Join(err, w.Close())
}

// describe returns all that a move must keep of a partition.
func describe(t *testing.T, p *store.Partition) (facts []string) {
	t.Helper()
	log, err := p.Log()
	storetest.Must(t, err)
	for batch, err := range log.Batches(0, store.Checked) {
		storetest.Must(t, err)
		facts = append(facts,
			fmt.Sprint(batch.Segment.Log.Name(), batch.Segment.Log.ModTime().Unix(), crc32.ChecksumIEEE(batch.Raw)))
	}
	for _, name := range []store.Checkpoint{store.LogStarts, store.HighWatermarks, store.CleanerOffsets} {
		facts = append(facts, fmt.Sprint(p.Checkpoint(name)))
	}
	return append(facts, fmt.Sprint(p.TopicID()), fmt.Sprint(log.Aborts()), fmt.Sprint(p.LeaderEpochs()))
}

// served returns the directories that a starting broker would put to use.
func served(t *testing.T, node *store.Node) []*store.Partition {
	metadata, err := node.Metadata()
	storetest.Must(t, err)
	for _, p := range node.Dirs[1].Leftovers {
		if p.Role == store.Future && metadata.Topics["t"].Partitions[0].Directory(1) == p.Dir.ID() {
			return []*store.Partition{p}
		}
	}
	return node.Partitions()
}

func TestMoveSurvivesACrash(t *testing.T) {
	t.Parallel()
	for name, node := range map[string]storetest.Node{"alone": {}, "killed": {Killed: true}, "in a cluster": {Properties: inACluster}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := twoDirs(t, node)
			if node.Killed {
				storetest.Must(t, os.Remove(filepath.Join(dir, "data/t-0/00000000000000000002.txnindex")))
			}
			disk := storetest.LoadDisk(t, dir)
			want, alone := describe(t, open(t, disk).Partition(moved)), node.Properties == ""
			survived := func(t *testing.T, disk *storetest.Disk) {
				copies := served(t, open(t, disk))
				if len(copies) == 0 || len(copies) > 1 && alone {
					t.Fatalf("the broker would find %d copies", len(copies))
				}
				for _, p := range copies {
					if diff := cmp.Diff(want, describe(t, p)); diff != "" {
						t.Errorf("%s (-want +got):\n%s", p.Path, diff)
					}
				}
				report, err := startup.Check(t.Context(), open(t, disk), startup.Options{})
				if storetest.Must(t, err); report.WillStart != (len(copies) == 1) {
					t.Errorf("with %d copies, check finds %+v", len(copies), report.Findings)
				}
			}
			storetest.Sweep{
				Run:      func(disk *storetest.Disk) error { return run(t, disk.Options(), "t") },
				Survived: survived,
				Completed: func(t *testing.T, disk *storetest.Disk) {
					survived(t, disk)
					requireArrived(t, open(t, disk), alone)
				},
			}.Over(t, disk)
		})
	}
}

func requireArrived(t *testing.T, node *store.Node, assigned bool) {
	t.Helper()
	source, target := node.Dirs[0], node.Dirs[1]
	if len(source.Partitions)+len(source.Leftovers)+len(target.Leftovers) > 0 || len(target.Partitions) != 1 {
		t.Errorf("the source has %v and %v, the target %v and %v", source.Partitions, source.Leftovers, target.Partitions,
			target.Leftovers)
	}
	for _, name := range store.Checkpoints() {
		if _, listed, _ := source.Checkpoint(name, moved); listed {
			t.Errorf("the source's %s still lists the partition", name)
		}
	}
	metadata, err := node.Metadata()
	storetest.Must(t, err)
	if got := metadata.Topics["t"].Partitions[0].Directory(1); (got == target.ID()) != assigned {
		t.Errorf("the metadata puts the partition in %s, and the target is %s", got, target.ID())
	}
}

func TestMoveRefusesWhatDoesNotFit(t *testing.T) {
	t.Parallel()
	disk := storetest.LoadDisk(t, twoDirs(t, storetest.Node{}))
	disk.SetFree(headroom + 100)
	var err error
	writes := disk.Trace(func() { err = run(t, disk.Options(), "t") })
	if err == nil || !strings.Contains(err.Error(), "to spare") || len(writes) > 0 {
		t.Errorf("got %v after %v", err, writes)
	}
}

func TestMoveKeepsTheSourceOfACopyThatReadsBackWrong(t *testing.T) {
	t.Parallel()
	disk := storetest.LoadDisk(t, twoDirs(t, storetest.Node{}))
	want, opts := describe(t, open(t, disk).Partition(moved)), disk.Options()
	opts.FS = rottenDisk{disk}
	if err := run(t, opts, "t"); err == nil || !strings.Contains(err.Error(), "reads back differently") {
		t.Errorf("got %v", err)
	}
	node := open(t, disk)
	if diff := cmp.Diff(want, describe(t, node.Dirs[0].Partitions[0])); diff != "" ||
		len(node.Dirs[1].LoadedLogs())+len(node.Dirs[1].Leftovers) > 0 {
		t.Errorf("the target has %v, and the source changed by %s", node.Dirs[1].Leftovers, diff)
	}
}

// rottenDisk holds other bytes of a log than its cache did.
type rottenDisk struct{ *storetest.Disk }

func (d rottenDisk) Uncache(path string) {
	if file, err := d.Update(path); err == nil && strings.Contains(path, ".log") {
		_, _ = file.WriteAt([]byte{0xee}, 20) // if it fails, so does the test
	}
}

func TestMoveOfTheLongestName(t *testing.T) {
	t.Parallel()
	name := strings.Repeat("n", 249)
	dir := twoDirs(t, storetest.Node{Topics: []storetest.Topic{{Name: name}}})
	opts := storetest.Options(dir)
	storetest.Must(t, run(t, opts, name))
	node, err := store.Open(opts)
	storetest.Must(t, err)
	if p := node.Partition(store.TopicPartition{Topic: name}); p.Dir != node.Dirs[1] || len(node.Dirs[0].Leftovers) > 0 {
		t.Errorf("it is at %s, and %v is left", p.Path, node.Dirs[0].Leftovers)
	}
}
