package segments

import (
	"testing"

	"kdir/store"
	"kdir/store/storetest"
)

func TestABusyCleanerIsNoDamageToTheList(t *testing.T) {
	storetest.DuringCleaning(t, func(t *testing.T, node *store.Node) {
		listing, err := List([]*store.Partition{node.Partition(store.TopicPartition{Topic: "t"})})
		if rows := listing.Segments; err != nil || len(rows) != 5 && len(rows) != 3 || rows[0].BaseOffset != 0 {
			t.Errorf("%v: %+v", err, rows)
		}
	})
}
