package segments

import (
	"errors"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestRollSurvivesACrashAtEveryWrite(t *testing.T) {
	intact := func(t *testing.T, d *storetest.Disk) *store.Log {
		node, err := store.Open(d.Options())
		if err != nil {
			t.Fatal(err)
		}
		log, err := node.Partitions()[0].Log()
		if err != nil {
			t.Fatal(err)
		}
		end, endErr := log.EndOffset()
		largest, timeErr := log.Segments[0].LargestTimestamp()
		stable, stableErr := log.LastStableOffset()
		if err := errors.Join(
			endErr,
			timeErr,
			stableErr,
			log.CheckEditable(),
		); err != nil || end != 2 || largest != 2000 ||
			stable != 1 {
			t.Errorf("end %d, largest timestamp %d, open transaction at %d: %v", end, largest, stable, err)
		}
		return log
	}
	for _, killed := range []bool{false, true} {
		dir := storetest.Build(
			t,
			storetest.Node{Killed: killed, Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
				l.Add(storetest.Record(2000, "", "a"))
				l.Append(
					storetest.Batch{Producer: 7, Transactional: true, Records: []record.Record{storetest.Record(1000, "", "b")}},
				)
			}}}},
		)
		storetest.Sweep{
			Run: func(d *storetest.Disk) error {
				w, err := store.Lock(d.Options())
				if err != nil {
					return err
				}
				v, err := view.New(view.Source{Nodes: store.Cluster{w.Node}}).WithPolicy(policy.Options{})
				var plan *RollPlan
				if err == nil {
					plan, err = PlanRoll(v)
				}
				if err == nil {
					_, err = plan.Apply(t.Context(), change.Env{Writer: w})
				}
				return errors.Join(err, w.Close())
			},
			Survived: func(t *testing.T, d *storetest.Disk) { intact(t, d) },
			Completed: func(t *testing.T, d *storetest.Disk) {
				if log := intact(t, d); len(log.Segments) != 2 || log.Active().Base != 2 {
					t.Errorf("%d segments, the last at %d", len(log.Segments), log.Active().Base)
				}
			},
		}.Over(t, storetest.LoadDisk(t, dir))
	}
}
