package backup_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/pkg/jobs/startup"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestRestoreSurvivesCrashes(t *testing.T) {
	t.Parallel()
	for name, more := range map[string][]storetest.Topic{"into a new topic": nil, "into an empty topic": {{Name: "copy"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := build(t, append(more, storetest.Topic{Name: "t", Fill: history}, committed)...)
			from, want := filepath.Join(dir, "backup"), visible(t, logOf(t, storetest.Options(dir), "t"))
			storetest.OK(backUp(storetest.Options(dir), from, "t"))
			storetest.Sweep{
				Run: func(d *storetest.Disk) error { return restore(d.Options(), from, "copy") },
				Survived: func(t *testing.T, d *storetest.Disk) {
					if got := visible(t, logOf(t, d.Options(), "copy")); len(got) > 0 || commitOf(t, d.Options(), "copy") != 0 {
						equal(t, "all records or none, and none below the log start", got, want)
					} else if node := storetest.OK(store.Open(d.Options())); more == nil && len(node.Dirs[0].Leftovers) > 0 && storetest.OK(node.Metadata()).Topics["copy"] != nil {
						findings := storetest.OK(startup.Check(t.Context(), node, startup.Options{})).Findings
						if !slices.ContainsFunc(findings,
							func(f *startup.Finding) bool { return f.Effect == startup.LosesRecords }) {
							t.Errorf("the new topic is empty, and a check finds only %+v", findings)
						}
					}
					equal(t, "the original", visible(t, logOf(t, d.Options(), "t")), want)
				},
				Completed: func(t *testing.T, d *storetest.Disk) {
					log := logOf(t, d.Options(), "copy")
					equal(t, "restored", visible(t, log), want)
					requireSound(t, log)
					if epochs := storetest.OK(
						log.LeaderEpochs(),
					); !slices.Equal(epochs, []store.LeaderEpoch{{Epoch: 0, Start: 1}}) ||
						log.Unfinished() {
						t.Errorf("the epochs are %v, unfinished %t", epochs, log.Unfinished())
					}
					if got := commitOf(t, d.Options(), "copy"); got != 2 || len(log.Snapshots()) == 0 {
						t.Errorf("the group is at %d, and there are %d producer snapshots", got, len(log.Snapshots()))
					}
					if slices.ContainsFunc(log.Dir.Leftovers,
						func(p *store.Partition) bool { return p.Topic == store.StagingTopic }) {
						t.Error("the staging directory is left")
					}
				},
			}.Over(t, storetest.LoadDisk(t, dir))
		})
	}
}

func TestPuttingBackSurvivesCrashes(t *testing.T) {
	t.Parallel()
	dir := build(t, storetest.Topic{Name: "t", Fill: history})
	options, from := storetest.Options(dir), filepath.Join(dir, "backup")
	want := visible(t, logOf(t, options, "t"))
	storetest.OK(backUp(options, from))
	storetest.Must(t, locked(options, func(w *store.Writer, _ *view.View) error {
		editor := storetest.OK(w.Edit(storetest.OK(w.Partitions()[0].Log()), store.LogConfig{IndexIntervalBytes: 4096}))
		storetest.Must(t, editor.Unlink(storetest.OK(editor.MarkOldest(2))))
		return editor.Close()
	}))
	left := visible(t, logOf(t, options, "t"))
	storetest.Sweep{
		Run: func(d *storetest.Disk) error { return restore(d.Options(), from, "") },
		Survived: func(t *testing.T, d *storetest.Disk) {
			if got := visible(t, logOf(t, d.Options(), "t")); !slices.Equal(got, left) {
				equal(t, "all records or none", got, want)
			}
		},
		Completed: func(t *testing.T, d *storetest.Disk) {
			log := logOf(t, d.Options(), "t")
			equal(t, "put back", visible(t, log), want)
			if epochs := storetest.OK(
				log.LeaderEpochs(),
			); !slices.Equal(epochs, []store.LeaderEpoch{{Epoch: 3, Start: 1}, {Epoch: 4, Start: 5}}) {
				t.Errorf("the epochs are %v", epochs)
			}
		},
	}.Over(t, storetest.LoadDisk(t, dir))
}

func undelete(options store.Options) error {
	return locked(options, func(w *store.Writer, v *view.View) error {
		plan, err := backup.PlanUndelete(context.Background(), v, "t", ui.Suggester{})
		if err != nil {
			return err
		}
		_, err = plan.Apply(context.Background(), change.Env{Writer: w, Now: now})
		return err
	})
}

// deleteAsBroker leaves t as a broker does: with an unsealed index, a first epoch at the log start, and a tombstone for the commit.
func deleteAsBroker(t *testing.T, dir string) (id kraft.UUID) {
	partition := filepath.Join(dir, "data", "t-0")
	storetest.Must(t, os.Truncate(filepath.Join(partition, "00000000000000000007.timeindex"), 1200))
	storetest.Must(t, os.WriteFile(filepath.Join(partition, "leader-epoch-checkpoint"), []byte("0\n2\n3 1\n4 5\n"), 0o644))
	storetest.Must(t, locked(storetest.Options(dir), func(w *store.Writer, _ *view.View) error {
		id = storetest.OK(w.Metadata()).Topics["t"].ID
		storetest.Must(t, w.AppendMetadata(now, []kraft.Encodable{&kraft.RemoveTopicRecord{ID: id}}))
		return w.MarkPartitions([]*store.Partition{w.Partition(store.TopicPartition{Topic: "t"})})
	}))
	return id
}

func TestUndeleteSurvivesCrashes(t *testing.T) {
	t.Parallel()
	tombstoned := storetest.Topic{Name: store.OffsetsTopic, Fill: func(l *storetest.Log) {
		committed.Fill(l)
		l.Add(record.Record{Timestamp: stamp + 1, Key: coordinator.CommitKey("g", "t", 0)})
	}}
	dir := build(t, storetest.Topic{Name: "t", Fill: history, Configs: map[string]string{"retention.ms": "-1"}}, tombstoned)
	want := visible(t, logOf(t, storetest.Options(dir), "t"))
	id := deleteAsBroker(t, dir)
	isBack := func(t *testing.T, d *storetest.Disk) {
		log, metadata := logOf(t, d.Options(), "t"), storetest.OK(storetest.OK(store.Open(d.Options())).Metadata())
		equal(t, "undeleted", visible(t, log), want)
		if topic := metadata.Topics["t"]; topic.ID != id || topic.Partitions[0].LeaderEpoch <= 4 ||
			metadata.TopicConfigs["t"]["retention.ms"] != "-1" {
			t.Errorf("the topic is %+v with %v", topic, metadata.TopicConfigs["t"])
		}
		if got := commitOf(t, d.Options(), "t"); got != 2 || log.Active().TimeIndex.Size() != store.TimeEntrySize {
			t.Errorf("the group is at %d, and the time index has %d bytes", got, log.Active().TimeIndex.Size())
		}
	}
	storetest.Sweep{
		Run: func(d *storetest.Disk) error { return undelete(d.Options()) },
		Survived: func(t *testing.T, d *storetest.Disk) {
			if storetest.OK(storetest.OK(store.Open(d.Options())).Metadata()).Topics["t"] != nil {
				isBack(t, d)
			}
		},
		Completed: isBack,
	}.Over(t, storetest.LoadDisk(t, dir))
}
