package store_test

import (
	"path/filepath"
	"testing"

	"kdir/store"
	"kdir/store/storetest"
)

func TestANodeListsAgainUnlessItKeepsItsReads(t *testing.T) {
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "orders", Partitions: 2}}})
	node := storetest.OK(store.Open(store.Options{ServerProperties: filepath.Join(dir, "server.properties")}))
	first, second := node.Partitions()[0], node.Partitions()[1]
	if earlier := storetest.OK(first.Log()); earlier == storetest.OK(first.Log()) {
		t.Error("a listing was kept unasked")
	}
	node.KeepReads()
	if earlier := storetest.OK(first.Log()); earlier != storetest.OK(first.Log()) || earlier == storetest.OK(second.Log()) {
		t.Error("each partition should keep its own listing")
	}
}
