package store

import (
	"errors"
	"slices"

	"kdir/store/kraft"
)

// A broker that came from ZooKeeper keeps its version 0 meta.properties forever, and one that is on its way, or went back, has a metadata log too.
// So neither file alone shows whether the broker uses ZooKeeper or KRaft.

// errMigrating is not ErrZooKeeper, so that no default is assumed for a config that the log may show to be set.
var errMigrating = errors.New(
	"this broker has begun to migrate from ZooKeeper, and nothing shows that it now obeys its KRaft metadata log; " +
		"if it last ran on KRaft, pass its server.properties",
)

// formattedForKRaft reports whether a dir has a version 1 meta.properties, on which no ZooKeeper broker starts.
func (n *Node) formattedForKRaft() bool {
	return slices.ContainsFunc(n.Dirs, func(d *Dir) bool {
		id, err := d.identity()
		return err == nil && id.KRaft
	})
}

func (n *Node) configuredForKRaft() bool { return n.property("process.roles") != "" }

func (n *Node) configuredForZooKeeper() bool {
	return !n.configuredForKRaft() && n.property("zookeeper.connect") != ""
}

// IsKRaft reports whether anything shows the node to be a KRaft one, even if its meta.properties is of version 0, or lost.
func (n *Node) IsKRaft() bool {
	if n.configuredForKRaft() || n.formattedForKRaft() {
		return true
	}
	if n.metadataHolder() == nil {
		return false
	}
	_, err := n.Metadata()
	return err == nil || !errors.Is(err, errMigrating) && !n.configuredForZooKeeper()
}

// usesKRaftLog reports whether the broker takes its metadata from this log, and not from ZooKeeper.
func (n *Node) usesKRaftLog(m *Metadata) bool {
	if n.formattedForKRaft() || m.Migration == kraft.MigrationFinished {
		return true
	}
	id, err := m.Log.Dir.identity()
	broker := m.Brokers[id.NodeID]
	registeredAsKRaft := err == nil && broker != nil && !broker.OnZooKeeper
	switch m.Migration {
	case kraft.NoMigration: // or a finished one, of which the snapshots of 4.0 and later keep no record
		return n.configuredForKRaft() || registeredAsKRaft || err != nil && !n.configuredForZooKeeper()
	case kraft.MigrationDualWrite: // a rollback may leave the log as it was
		return n.configuredForKRaft() && (registeredAsKRaft || err != nil)
	}
	return false
}

// mayHaveMigrated is for a node whose metadata log was not given. A ZooKeeper
// broker gets its directory.id when it begins to migrate.
func (n *Node) mayHaveMigrated() bool {
	return !n.configuredForZooKeeper() && slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return !d.ID().IsZero() })
}
