package repair_test

import (
	"strings"
	"testing"

	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/erase"
	"kdir/pkg/jobs/records"
	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func (s site) erase(query records.Query) {
	w := storetest.OK(store.Lock(s.options()))
	source := view.Source{Nodes: store.Cluster{w.Node}, Filter: filter.Filter{Topics: []string{s.tp.Topic}}}
	v := storetest.OK(view.New(source).WithPolicy(policy.Options{}))
	plan := storetest.OK(
		erase.Decide(s.Context(), v, removal.New(s.Context(), v, removal.Options{}), erase.Options{Query: query}),
	)
	storetest.OK(plan.Apply(s.Context(), change.Env{Writer: w}))
	s.must(w.Close())
}

func TestARefillBringsNoErasedRecordBack(t *testing.T) {
	t.Parallel()
	donor := built(t, false, func(l *storetest.Log) {
		for i := range 9 {
			if i == 3 || i == 6 {
				l.Roll()
			}
			batch := []record.Record{storetest.Record(someTime, "k", "secret"), storetest.Record(someTime, "k", "fine")}
			l.Append(storetest.Batch{Codec: record.Codec(i % 5), Records: batch[:1+i%2]})
		}
	})
	erased, query := donor.clone(), records.Everything()
	query.Contains = [][]byte{[]byte("secret")}
	erased.erase(query)
	want := erased.batches()
	remove := func(s site, segments ...*store.Segment) {
		for _, segment := range segments {
			for _, f := range segment.Files() {
				s.must(s.disk.Remove(f.Path()))
			}
		}
	}
	for name, damage := range map[string]func(site){
		"a bad batch":     func(s site) { s.spoil(want[3]) },
		"zeros":           func(s site) { s.wipe(want[3], want[4]) },
		"a short segment": func(s site) { s.cut(want[4].path, want[4].Position+20) },
		"a lost segment":  func(s site) { remove(s, s.log().Segments[1]) },
		"no segment":      func(s site) { remove(s, s.log().Segments...) },
	} {
		t.Run(name, func(t *testing.T) {
			s := erased.on(t, erased.disk.Clone())
			damage(s)
			done := s.repair(donor.donor())
			if s.requireBatches(want); !strings.Contains(strings.Join(done.Partitions[0].Warnings, " "), "still has them") {
				t.Errorf("the warnings are %q", done.Partitions[0].Warnings)
			}
		})
	}
}

func TestATruncationOverErasedRecordsNeedsTheLeaderChecked(t *testing.T) {
	t.Parallel()
	s, query := fixture(t, "cluster-4.4/node2", "acks-all"), records.Everything()
	all := s.batches()
	query.FromOffset, query.ToOffset = all[len(all)-1].LastOffset, all[len(all)-1].LastOffset
	s.erase(query)
	s.spoil(s.batches()[0])
	if _, err := s.tryRepair(repair.Options{}); err == nil || !strings.Contains(err.Error(), "were erased here") {
		t.Errorf("by default: %v", err)
	}
	warnings := s.repair(repair.Options{Truncate: true}).Partitions[0].Warnings
	if !strings.Contains(strings.Join(warnings, " "), "Erase them on the leader") {
		t.Errorf("with --truncate: %q", warnings)
	}
}
