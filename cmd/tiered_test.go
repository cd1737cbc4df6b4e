package cmd

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/remotelog"
	"kdir/store/storetest"
)

// upload is a note in __remote_log_metadata about offsets from to from+9.
type upload struct {
	from         int64
	epoch        int32
	state        byte
	otherTopicID bool
}

const copyStarted, copyFinished, deleteStarted = 0, 1, 2

func (u upload) encode(topicID kraft.UUID) []byte {
	be := binary.BigEndian
	if u.otherTopicID {
		topicID[0]++
	}
	id := kraft.UUID{15: byte(u.from)}
	out := slices.Concat([]byte{1, 0, 0, 2, 't'}, topicID[:], make([]byte, 4+1), id[:], []byte{0})
	out = append(be.AppendUint64(be.AppendUint64(out, uint64(u.from)), uint64(u.from+9)), make([]byte, 4+8+8)...)
	out = append(be.AppendUint64(be.AppendUint32(append(out, 2), uint32(u.epoch)), uint64(u.from)), 0)
	return append(be.AppendUint32(out, 100), 0, u.state, 0)
}

// tieredNode has four segments of ten records. The leader epoch rises from 0 to 2 at offset 10.
func tieredNode(t *testing.T, uploads ...upload) (dir string) {
	dir = t.TempDir()
	storetest.BuildIn(t, dir, storetest.Node{Properties: "remote.log.storage.system.enable=true\n", Topics: []storetest.Topic{
		{
			Name:    "t",
			Configs: map[string]string{"remote.storage.enable": "true", "retention.ms": "-1", "local.retention.bytes": "1"},
			Fill: func(l *storetest.Log) {
				for i := range 40 {
					if i%10 == 0 && i > 0 {
						l.Epoch = 2
						l.Roll()
					}
					l.Add(storetest.Record(1e12, "k", "v"))
				}
			},
		},
		{Name: store.RemoteLogMetadataTopic, Configs: map[string]string{"retention.ms": "-1"}, Fill: func(l *storetest.Log) {
			text := storetest.OK(os.ReadFile(filepath.Join(dir, "data", "t-0", "partition.metadata")))
			id := storetest.OK(kraft.ParseUUID(strings.Fields(string(text))[3]))
			for _, u := range uploads {
				l.Add(record.Record{Timestamp: 1e12, Value: u.encode(id)})
			}
		}},
	}})
	return dir
}

func TestOnlyWholeUploadsOfThisLogLeaveTheDisk(t *testing.T) {
	t.Parallel()
	first, third := upload{state: copyFinished}, upload{from: 20, epoch: 2, state: copyFinished}
	for name, c := range map[string]struct {
		second upload
		left   int
	}{
		"whole":            {upload{from: 10, epoch: 2, state: copyFinished}, 1},
		"not uploaded":     {first, 3},
		"half uploaded":    {upload{from: 10, epoch: 2, state: copyStarted}, 3},
		"being deleted":    {upload{from: 10, epoch: 2, state: deleteStarted}, 3},
		"of another topic": {upload{from: 10, epoch: 2, state: copyFinished, otherTopicID: true}, 3},
		"a cut-off branch": {upload{from: 10, epoch: 1, state: copyFinished}, 3},
		"a cut-off tail":   {upload{from: 10, epoch: 0, state: copyFinished}, 3},
	} {
		for flags, exit := range map[string]int{"": exitDone, "--yes --until-free 100% --config retention.ms=1 --config retention.bytes=1": exitFailed} {
			dir := tieredNode(t, first, c.second, third)
			kdirOutput(t, exit, "retention run --topic t --server-properties "+dir+"/server.properties "+flags)
			if left := storetest.OK(filepath.Glob(dir + "/data/t-0/*.log")); len(left) != c.left {
				t.Errorf("%s %s: %q are left, want %d", name, flags, left, c.left)
			}
			if epochs := storetest.OK(
				os.ReadFile(dir + "/data/t-0/leader-epoch-checkpoint"),
			); string(epochs) != "0\n2\n0 0\n2 10\n" {
				t.Errorf("%s %s: the epochs are %q", name, flags, epochs)
			}
		}
	}
}

func TestLocalRetentionSurvivesEveryCrash(t *testing.T) {
	t.Parallel()
	dir := tieredNode(t, upload{state: copyFinished}, upload{from: 10, epoch: 2, state: copyFinished})
	localStart := func(t *testing.T, disk *storetest.Disk) record.Offset {
		p := storetest.OK(store.Open(disk.Options())).Partition(store.TopicPartition{Topic: "t"})
		log := storetest.OK(p.Log())
		start, end, epochs := storetest.OK(log.StartOffset()), storetest.OK(log.EndOffset()), storetest.OK(p.LeaderEpochs())
		if start != 0 || end != 40 || !slices.Equal(epochs, []store.LeaderEpoch{{}, {Epoch: 2, Start: 10}}) {
			t.Errorf("the log holds %d up to %d, with epochs %v", start, end, epochs)
		}
		return log.Segments[0].Base
	}
	storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			w, err := store.Lock(disk.Options())
			if err != nil {
				return err
			}
			v := view.New(
				view.Source{
					Nodes:  store.Cluster{w.Node},
					Filter: filter.Filter{Topics: []string{"t"}},
					Now:    time.UnixMilli(2e12),
				},
			)
			_, err = storetest.OK(
				retention.Decide(t.Context(), v, removal.New(t.Context(), v, removal.Options{}), nil),
			).Apply(t.Context(), change.Env{Writer: w})
			return errors.Join(err, w.Close())
		},
		Survived: func(t *testing.T, disk *storetest.Disk) {
			if got := localStart(t, disk); got > 20 {
				t.Errorf("the disk starts at %d, and the uploads end at 20", got)
			}
		},
		Completed: func(t *testing.T, disk *storetest.Disk) {
			if got := localStart(t, disk); got != 20 {
				t.Errorf("the disk starts at %d, want 20", got)
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func TestCompareSaysThatItLeavesOutTheRemotePart(t *testing.T) {
	t.Parallel()
	dir, copied := tieredNode(t, upload{state: copyFinished}), t.TempDir()
	storetest.Must(t, os.CopyFS(copied, os.DirFS(dir+"/data")))
	kdirOutput(t, exitDone, "retention run --topic t --server-properties "+dir+"/server.properties")
	out, _ := kdirOutput(t, exitDone, "replicas compare --topic t "+dir+"/data "+copied)
	for _, want := range []string{"identical where compared", "The part in remote storage is left out: 10 offsets."} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in:\n%s", want, out)
		}
	}
}

func FuzzUploadState(f *testing.F) {
	f.Add(upload{state: copyFinished}.encode(kraft.UUID{}))
	f.Fuzz(func(t *testing.T, value []byte) {
		ledger := remotelog.Ledger{}
		if ledger.Apply(value) != nil {
			return
		}
		for _, s := range ledger.Finished(remotelog.Partition{}) {
			if s.Within(nil, s.End) {
				t.Errorf("%+v is within a log without epochs", s)
			}
		}
	})
}
