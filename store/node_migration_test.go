package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

// cutMetadataAt leaves the metadata log in a dir as it was before an offset was written.
func cutMetadataAt(t *testing.T, dir string, offset record.Offset) {
	t.Helper()
	log := storetest.OK(storetest.OK(store.OpenPartition(filepath.Join(dir, "__cluster_metadata-0"), store.Options{})).Log())
	for batch, err := range log.Batches(offset, store.HeadersOnly) {
		storetest.Must(t, err)
		storetest.Must(t, os.Truncate(batch.Segment.Log.Path(), int64(batch.Position)))
		return
	}
}

func TestWhichMetadataAMigratingBrokerUses(t *testing.T) {
	const (
		// The offsets in the fixture's log at which each step was still to come.
		nothingFetched, notCopied, onZooKeeper, onKRaft, finished = 1, 13, 57, 68, 1000

		unseen, kraft, zooKeeper = "", "process.roles=broker\n", "zookeeper.connect=127.0.0.1:2181\n"
	)
	for name, c := range map[string]struct {
		end                  record.Offset
		server               string
		isKRaft, hasMetadata bool
	}{
		"finished":                        {finished, kraft, true, true},
		"finished, by the disk alone":     {finished, unseen, true, true},
		"finished, with the old settings": {finished, zooKeeper, true, true},
		"restarted on KRaft":              {onKRaft, kraft, true, true},
		"restarted, or rolled back":       {onKRaft, unseen, false, false},
		"rolled back":                     {onKRaft, zooKeeper, false, false},
		"still on ZooKeeper":              {onZooKeeper, zooKeeper, false, false},
		"on ZooKeeper, by the disk alone": {onZooKeeper, unseen, false, false},
		"set to KRaft, not yet restarted": {onZooKeeper, kraft, true, false},
		"the topics are not copied yet":   {notCopied, kraft, true, false},
		"the first record alone has come": {nothingFetched, unseen, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			root := storetest.Fixture(t, "migrated-3.9")
			cutMetadataAt(t, filepath.Join(root, "data"), c.end)
			options := storetest.Options(root)
			if c.server == unseen {
				storetest.Must(t, os.Remove(options.ServerProperties))
				options = store.Options{LogDirs: []string{filepath.Join(root, "data")}}
			} else {
				storetest.Must(t, os.WriteFile(options.ServerProperties, []byte(c.server+"log.dirs=data\n"), 0o600))
			}
			node := storetest.OK(store.Open(options))
			if id := storetest.OK(node.Identity()); id.KRaft != c.isKRaft || node.IsKRaft() != c.isKRaft || id.NodeID != 1 {
				t.Errorf("the identity is %+v and IsKRaft %t, want %t", id, node.IsKRaft(), c.isKRaft)
			}
			switch m, err := node.Metadata(); {
			case c.hasMetadata && (err != nil || m.TopicConfigs["forever"]["retention.ms"] != "-1"):
				t.Errorf("the topic's config is not seen: %v", err)
			case !c.hasMetadata && (!store.IsMetadataAbsent(err) || errors.Is(err, store.ErrZooKeeper)):
				t.Errorf("got %v, want metadata that is absent and allows no defaults", err)
			}
		})
	}
}

func TestAMigratedDirWithoutItsMetadataDirIsNotTakenForZooKeeper(t *testing.T) {
	root := storetest.Fixture(t, "migrated-3.9")
	storetest.Must(
		t,
		errors.Join(
			os.RemoveAll(filepath.Join(root, "data", "__cluster_metadata-0")),
			os.Remove(filepath.Join(root, "server.properties")),
		),
	)
	_, err := storetest.OK(store.Open(store.Options{LogDirs: []string{filepath.Join(root, "data")}})).Metadata()
	if !store.IsMetadataAbsent(err) || errors.Is(err, store.ErrZooKeeper) {
		t.Errorf("got %v", err)
	}
}
