//go:build interop

package interop

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"kdir/interop/internal/kafka"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
	"kdir/store/storetest"
)

// TestBrokersStartOnInterruptedTopicChanges hands over the states that a crash
// leaves of one deletion and one creation: two of them, or in a full run all.
func TestBrokersStartOnInterruptedTopicChanges(t *testing.T) {
	t.Parallel()
	fill := func(log *storetest.Log) { log.Add(storetest.Record(1, "k", "v")) }
	forever := map[string]string{"retention.ms": "-1"}
	dir := storetest.Build(t,
		storetest.Node{Topics: []storetest.Topic{{Name: "kept", Configs: forever, Fill: fill}, {Name: "old", Fill: fill}}})
	crashes := storetest.Sweep{
		Run: func(disk *storetest.Disk) error {
			w, err := store.Lock(store.Options{LogDirs: []string{filepath.Join(disk.Root, "data")}, FS: disk})
			if err != nil {
				return err
			}
			return errors.Join(adminOnDisk(t, w.Node).Apply(t.Context(), w, []*admin.Step{
				{Action: admin.DeleteTopic, Entity: view.Entity{Type: view.TopicEntity, Name: "old"}},
				{Action: admin.CreateTopic, Entity: view.Entity{Type: view.TopicEntity, Name: "new"}, Partitions: 1},
			}), w.Close())
		},
		Survived: func(*testing.T, *storetest.Disk) {}, // the broker checks it, below
	}.Over(t, storetest.LoadDisk(t, dir))
	if !kafka.Full {
		crashes = []storetest.Crash{crashes[len(crashes)/3], crashes[len(crashes)*3/4]}
	}
	for i, crash := range crashes {
		t.Run(crash.When, func(t *testing.T) {
			t.Parallel()
			node := kafka.Open(t, []kafka.Version{kafka.V4, kafka.V3}[i%2], crash.Export(t))
			node.Start()
			topics := node.Topics()
			if !slices.ContainsFunc([][]string{{"kept", "old"}, {"kept"}, {"kept", "new"}},
				func(s []string) bool { return slices.Equal(s, topics) }) {
				t.Errorf("the topics are %v", topics)
			}
			for _, topic := range topics {
				if got := node.Offsets(topic)[0].End; (got == 0) != (topic == "new") {
					t.Errorf("%s ends at %d", topic, got)
				}
			}
			node.CheckWritable()
		})
	}
}
