package store

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"kdir/store/kraft"
)

// CheckAllDirs fails unless every log dir of the node is open. Creating,
// deleting or moving a partition needs that: a dir that was not given may hold a partition with the same name.
func (n *Node) CheckAllDirs() error {
	broker := n.registration()
	if broker == nil || len(broker.LogDirs) == 0 {
		configured, err := n.dirsOf(&n.Static)
		if count := len(distinctDirs(configured)); err == nil && count > len(n.Dirs) {
			return DirsNotGiven.errorf("%s names %d directories, but only %d were given",
				n.Static.Place("log.dirs", "log.dir"), count, len(n.Dirs))
		}
		return nil
	}
	for _, id := range broker.LogDirs {
		if !slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return d.ID() == id }) {
			return DirsNotGiven.errorf(
				"the broker last ran with %d log dirs, and the one with the directory.id %s is not among those given",
				len(broker.LogDirs),
				id,
			)
		}
	}
	return nil
}

// registration returns this node's broker as the metadata has it, or nil.
func (n *Node) registration() *kraft.Broker {
	m, err := n.Metadata()
	id, idErr := n.Identity()
	if err != nil || idErr != nil {
		return nil
	}
	return m.Brokers[id.NodeID]
}

// DirsForNewPartitions returns the dirs in which the broker would place a
// partition: not a separate metadata dir, nor one that is cordoned or unformatted.
func (n *Node) DirsForNewPartitions() ([]*Dir, error) {
	broker := cmp.Or(n.registration(), &kraft.Broker{})
	dirs := slices.DeleteFunc(slices.Clone(n.Dirs), func(d *Dir) bool {
		if len(broker.LogDirs) > 0 {
			return !slices.Contains(broker.LogDirs, d.ID()) || slices.Contains(broker.CordonedDirs, d.ID())
		}
		return !d.has(metaPropertiesName) || n.onlyHoldsMetadata(d)
	})
	if len(dirs) == 0 {
		return nil, errors.New(
			"no log dir can take a new partition: each is cordoned or holds only the metadata; check cordoned.log.dirs and the directories given",
		)
	}
	return dirs, nil
}

// onlyHoldsMetadata is for a node whose registration does not list its dirs.
func (n *Node) onlyHoldsMetadata(d *Dir) bool {
	switch {
	case len(d.Partitions) > 0:
		return false
	case n.ServerProperties == nil: // it is unknown, so another dir is the safe choice
		return d.metadataLog != nil && len(n.Dirs) > 1
	}
	for name := range strings.SplitSeq(cmp.Or(n.property("log.dirs"), n.property("log.dir")), ",") {
		if n.configuredDir(name) == d {
			return false
		}
	}
	return n.property("metadata.log.dir") != "" && (d.metadataLog != nil || d == n.plannedMetadataDir())
}
