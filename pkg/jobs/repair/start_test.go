package repair_test

import (
	"testing"

	"kdir/pkg/jobs/repair"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestAnUnlistedAbortIsDamageOnlyAboveTheLogStart(t *testing.T) {
	s := fixture(t, "aborted-below-start", "t11")
	if done := s.repair(repair.Options{}); len(done.Partitions) > 0 {
		t.Errorf("a log that only Kafka wrote was repaired: %+v", done.Partitions[0].Actions)
	}
	s.removeAll(store.TransactionIndex)
	if findings := s.verify().Findings; len(findings) != 1 || findings[0].Segment.Base != 50 {
		t.Errorf("without the index, the findings are %v", findings)
	}
}

func TestABatchThatOutlivedItsMarkerOpensNoTransaction(t *testing.T) {
	intact := built(t, false, func(l *storetest.Log) {
		l.Append(
			storetest.Batch{Producer: 1, Transactional: true, Records: []record.Record{storetest.Record(someTime, "k", "v")}},
		)
		l.EndTransaction(1, someTime, false)
		plain(l, 1)
		l.Start = l.End
		l.Append(storetest.Batch{Producer: 2, Records: []record.Record{storetest.Record(someTime, "k", "v")}})
		l.Roll()
		plain(l, 1)
	})
	// As the cleaner leaves it.
	batches := intact.batches()
	first, file := batches[0], intact.disk.ReadFile(batches[0].path)
	intact.put(first.path, first.End(), file[batches[1].End():])
	intact.cut(first.path, record.Position(int64(len(file))-batches[1].Size))
	intact.removeAll(store.TransactionIndex)
	intact.must(intact.disk.Remove(sibling(first.path, store.TimeIndex)))
	for _, kind := range []store.FileKind{store.OffsetIndex, store.ProducerSnapshot} {
		s := intact.trial("without any %s", kind)
		s.removeAll(kind)
		s.repair(repair.Options{})
		if stable, err := s.log().LastStableOffset(); err != nil || stable != batches[len(batches)-1].LastOffset+1 {
			s.Fatalf("the last stable offset is %d (%v)", stable, err)
		}
	}
}
