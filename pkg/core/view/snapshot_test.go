package view

import (
	"testing"

	"kdir/store"
	"kdir/store/storetest"
)

func TestGatherAgreesWithTheBroker(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		t.Run(name, func(t *testing.T) {
			dir := storetest.Fixture(t, name)
			node, err := store.Open(storetest.Options(dir))
			if err != nil {
				t.Fatal(err)
			}
			snapshot, err := New(
				Source{Nodes: store.Cluster{node}, Now: storetest.ExpectedNow(t, dir)},
			).Snapshot(t.Context(), Request{Records: true})
			if err != nil || snapshot.Err() != nil {
				t.Fatal(err, snapshot.Err())
			}
			got := map[store.TopicPartition]Replica{}
			for _, p := range snapshot.Partitions {
				got[p.TopicPartition] = p
			}
			for _, want := range storetest.ExpectedState(t, dir).Partitions {
				p := got[store.TopicPartition{Topic: want.Topic, Partition: want.Partition}]
				if p.StartOffset != Known(want.LogStartOffset) || p.EndOffset != Known(want.LogEndOffset) {
					t.Errorf("%+v: got %v to %v", want, p.StartOffset, p.EndOffset)
				}
			}
			records := storetest.ExpectedRecords(t, dir)
			counts := map[store.TopicPartition]int64{}
			for _, r := range records {
				counts[store.TopicPartition{Topic: r.Topic, Partition: r.Partition}]++
			}
			for tp, want := range counts {
				if got[tp].Records != Known(want) {
					t.Errorf("%s: counted %v, but a consumer got %d", tp, got[tp].Records, want)
				}
			}
			for _, first := range records {
				tp := store.TopicPartition{Topic: first.Topic, Partition: first.Partition}
				if p, unchecked := got[tp]; unchecked &&
					p.Oldest != (Fact[int64]{Value: max(first.Timestamp, 0), Known: first.Timestamp >= 0}) {
					t.Errorf("%s: oldest %v, but a consumer first got %d", tp, p.Oldest, first.Timestamp)
				}
				delete(got, tp)
			}
		})
	}
}
