package backup_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
	"kdir/store/storetest"
)

var (
	now   = time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC)
	stamp = record.TimestampOf(now)
)

func equal(t testing.TB, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func add(l *storetest.Log, b storetest.Batch, count int) {
	for i := range record.Offset(count) {
		b.Records = append(b.Records, storetest.Record(stamp, "k", fmt.Sprint("v", l.End+i)))
	}
	l.Append(b)
}

// history starts inside a batch, and has a committed and an aborted transaction across a roll.
func history(l *storetest.Log) {
	l.Start, l.Epoch = 1, 3
	add(l, storetest.Batch{Producer: 1}, 3)
	add(l, storetest.Batch{Producer: 2, Transactional: true}, 1)
	add(l, storetest.Batch{Producer: 3, Transactional: true}, 1)
	l.Roll()
	l.Epoch++
	l.EndTransaction(2, stamp, false)
	l.EndTransaction(3, stamp, true)
	l.Roll()
	add(l, storetest.Batch{}, 2)
}

// committed is __consumer_offsets with group g at offset 2 of t-0.
var committed = storetest.Topic{Name: store.OffsetsTopic, Fill: func(l *storetest.Log) {
	l.Add(
		record.Record{
			Timestamp: stamp,
			Key:       coordinator.CommitKey("g", "t", 0),
			Value:     coordinator.Commit{Version: 3, Offset: 2, LeaderEpoch: 4, Time: stamp}.Encode(),
		},
	)
}}

func build(t testing.TB, topics ...storetest.Topic) string {
	return storetest.Build(t, storetest.Node{Topics: topics})
}

func viewOf(node *store.Node, topics ...string) *view.View {
	return view.New(view.Source{Nodes: store.Cluster{node}, Now: now, Filter: filter.Filter{Topics: topics}})
}

func backUp(options store.Options, to string, topics ...string) (*backup.Report, error) {
	node, err := store.Open(options)
	if err != nil {
		return nil, err
	}
	return backup.Run(context.Background(), viewOf(node, topics...), backup.Options{Location: backup.Location{Path: to}})
}

func locked(options store.Options, run func(*store.Writer, *view.View) error) error {
	w, err := store.Lock(options)
	if err != nil {
		return err
	}
	err = run(w, viewOf(w.Node))
	return errors.Join(err, w.Close())
}

// restore does what the command does.
func restore(options store.Options, from, as string) error {
	_, err := restoreSelection(options, backup.Selection{Location: backup.Location{Path: from, Disk: options}, As: as})
	return err
}

func restoreSelection(options store.Options, selection backup.Selection) (plan *backup.Restore, _ error) {
	ctx := context.Background()
	source, err := backup.OpenSource(ctx, selection)
	if err != nil {
		return nil, err
	}
	err = locked(options, func(w *store.Writer, v *view.View) (err error) {
		if plan, err = backup.PlanRestore(ctx, v, removal.New(ctx, v, removal.Options{}), source,
			backup.RestoreOptions{}); err == nil {
			_, err = plan.Apply(ctx, change.Env{Writer: w, Now: now})
		}
		return err
	})
	return plan, err
}

func logOf(t testing.TB, options store.Options, topic string) *store.Log {
	t.Helper()
	if p := storetest.OK(store.Open(options)).Partition(store.TopicPartition{Topic: topic}); p != nil {
		return storetest.OK(p.Log())
	}
	return nil
}

// visible returns what a read_committed consumer gets from a log, which may be nil.
func visible(t testing.TB, log *store.Log) (records []string) {
	t.Helper()
	if log == nil {
		return nil
	}
	outcomes, start, stable := storetest.OK(log.Outcomes()), storetest.OK(log.StartOffset()), storetest.OK(log.LastStableOffset())
	for batch, err := range log.Batches(start, store.Checked) {
		storetest.Must(t, err)
		for _, r := range storetest.OK(batch.Records(log.NewDecoder())) {
			if r.Offset >= start && r.Offset < stable && outcomes.Committed(batch.Batch) {
				records = append(records, fmt.Sprint(r.Offset, " ", r.Timestamp, " ", string(r.Value)))
			}
		}
	}
	return records
}

func commitOf(t testing.TB, options store.Options, topic string) record.Offset {
	commits, err := viewOf(storetest.OK(store.Open(options))).Commits(context.Background(), 1<<20)
	storetest.Must(t, err)
	return commits[store.TopicPartition{Topic: topic}]["g"]
}

// replaceLog gives the topic t in dir the log that fill writes, as if its broker had gone on.
func replaceLog(t testing.TB, dir string, fill func(*storetest.Log)) {
	other, own := filepath.Join(build(t, storetest.Topic{Name: "t", Fill: fill}), "data"), filepath.Join(dir, "data")
	storetest.Must(t,
		os.Rename(filepath.Join(own, "t-0", "partition.metadata"), filepath.Join(other, "t-0", "partition.metadata")))
	storetest.Must(t, os.RemoveAll(filepath.Join(own, "t-0")))
	for _, name := range []string{"t-0", string(store.LogStarts), string(store.HighWatermarks), string(store.RecoveryPoints)} {
		storetest.Must(t, os.Rename(filepath.Join(other, name), filepath.Join(own, name)))
	}
}
