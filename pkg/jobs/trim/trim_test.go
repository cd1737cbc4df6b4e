package trim

import (
	"context"
	"errors"
	"slices"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// threeSegments holds the offsets 0 to 8, each stamped 1000 later than the last and under an epoch of its own.
func threeSegments(t *testing.T, killed bool) *storetest.Disk {
	return storetest.LoadDisk(
		t,
		storetest.Build(t, storetest.Node{Killed: killed, Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
			for l.End < 9 {
				l.Epoch = int32(l.End)
				if l.End == 3 || l.End == 6 {
					l.Roll()
				}
				l.Add(storetest.Record(record.Timestamp(1000*(l.End+1)), "", "value"))
			}
		}}}}),
	)
}

func deleteBefore(disk *storetest.Disk, bound Bound) (done *Plan, err error) {
	done = &Plan{}
	w, err := store.Lock(disk.Options())
	if err != nil {
		return done, err
	}
	v, err := view.New(view.Source{Nodes: store.Cluster{w.Node}}).WithPolicy(policy.Options{})
	var plan *Plan
	if err == nil {
		plan, err = Decide(context.Background(), v, removal.New(context.Background(), v, removal.Options{}), bound)
	}
	if err == nil {
		var report change.Report
		report, err = plan.Apply(context.Background(), change.Env{Writer: w})
		done = report.(*Plan)
	}
	return done, errors.Join(err, w.Close())
}

// served returns the log and its start, and checks that all from there to offset 8 is readable.
func served(t *testing.T, disk *storetest.Disk) (*store.Log, record.Offset) {
	t.Helper()
	node, err := store.Open(disk.Options())
	if err != nil {
		t.Fatal(err)
	}
	log, err := node.Partitions()[0].Log()
	if err != nil {
		t.Fatal(err)
	}
	start, _ := log.StartOffset()
	next := start
	for batch, err := range log.Batches(start, store.Checked) {
		if err != nil || batch.BaseOffset != next {
			t.Fatalf("offset %d is missing: %v", next, err)
		}
		next++
	}
	if end, err := log.EndOffset(); next != 9 || end != 9 {
		t.Errorf("the records end at %d and the log at %d (%v)", next, end, err)
	}
	return log, start
}

func TestDeleteSurvivesACrashAtEveryWrite(t *testing.T) {
	for _, c := range []struct {
		bound    Bound
		killed   bool
		start    record.Offset
		segments int
	}{
		{Bound{Offset: 4}, false, 4, 2},
		{Bound{Offset: 6}, false, 6, 1},
		{Bound{Time: record.Timestamp(7500).Time()}, true, 7, 1},
		{Bound{Offset: HighWatermark}, true, 9, 1},
	} {
		storetest.Sweep{
			Run: func(d *storetest.Disk) error {
				before, oldStart := served(t, d)
				done, err := deleteBefore(d, c.bound)
				after, start := served(t, d)
				reported := append(done.Partitions, Cut{NewStart: oldStart, Segments: new(0)})[0]
				gone := slices.DeleteFunc(slices.Clone(before.Segments),
					func(s *store.Segment) bool { return s.Base >= after.Segments[0].Base })
				// Only a start that could not be saved may be reported without being so.
				if unsaved := err != nil &&
					reported.NewStart == c.start; reported.NewStart != start && !unsaved ||
					*reported.Segments != len(gone) {
					t.Errorf("after %v, %d segments are gone and the log starts at %d; the report says %d and %d", err,
						len(gone), start, *reported.Segments, reported.NewStart)
				}
				return err
			},
			Survived: func(t *testing.T, d *storetest.Disk) {
				if _, start := served(t, d); start > c.start {
					t.Errorf("the log starts at %d, past %d", start, c.start)
				}
			},
			Completed: func(t *testing.T, d *storetest.Disk) {
				log, start := served(t, d)
				marked := slices.ContainsFunc(log.Debris, func(f *store.File) bool { return f.Stage == store.Deleted })
				if start != c.start || len(log.Segments) != c.segments || marked {
					t.Errorf("%+v: the log starts at %d, with %d segments and %d leftovers", c, start, len(log.Segments),
						len(log.Debris))
				}
			},
		}.Over(t, threeSegments(t, c.killed))
	}
}

func TestDeleteFreesAFullDisk(t *testing.T) {
	disk := threeSegments(t, false)
	disk.SetFree(0)
	if _, err := deleteBefore(disk, Bound{Offset: 7}); err != nil {
		t.Fatal(err)
	}
	log, start := served(t, disk)
	if epochs, _ := log.LeaderEpochs(); start != 7 || epochs[0] != (store.LeaderEpoch{Epoch: 7, Start: 7}) {
		t.Errorf("the log starts at %d, with the epochs %v", start, epochs)
	}
}
