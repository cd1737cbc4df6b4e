package view

import (
	"testing"

	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
)

func TestNewReplicasSpreadOverTheDisks(t *testing.T) {
	empty, used := &store.Dir{}, &store.Dir{Partitions: make([]*store.Partition, 2)}
	c := &CatchUp{Volumes: []Backlog{{Dirs: []*store.Dir{empty}}, {Dirs: []*store.Dir{used}}}}
	for i := range int32(10) {
		if err := c.add(&store.Node{}, live.Topic{Name: "t"}, kraft.Partition{Index: i}, leaderLog{bytes: 100}); err != nil {
			t.Fatal(err)
		}
	}
	if first, second := c.On(empty).Bytes, c.On(used).Bytes; first != 600 || second != 400 {
		t.Errorf("the disks get %d and %d bytes, want 600 and 400", first, second)
	}
}
