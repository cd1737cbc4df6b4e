package store

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Node is the directories of one Kafka node, as listed when it was opened. It is safe for concurrent use.
type Node struct {
	Dirs []*Dir
	// Static holds the known static settings. Without a file it has no Path, and only the overrides.
	Static ServerProperties
	// ServerProperties is Static if the file was seen, and otherwise nil.
	ServerProperties *ServerProperties

	disk
	partitions []*Partition
	metadata   func() (*Metadata, error)
	kept       *readCache // nil before KeepReads
}

// Open lists a node's directories for reading.
func Open(opts Options) (*Node, error) { return open(opts, false) }

func open(opts Options, locked bool) (*Node, error) {
	paths, server, err := locate(opts)
	if err != nil {
		return nil, err
	}
	n := &Node{Static: *server, disk: opts.disk()}
	if server.Path != "" {
		n.ServerProperties = &n.Static
	}
	n.metadata = sync.OnceValues(n.replayMetadata)
	for _, path := range paths {
		if n.disk, err = n.mountBackup(path); err != nil {
			return nil, err
		}
		dir := n.openDir(path, locked)
		if dir.Err != nil && !opts.KeepUnreadable {
			return nil, dir.Err
		}
		n.Dirs = append(n.Dirs, dir)
	}
	if !opts.KeepUnreadable && !slices.ContainsFunc(n.Dirs, (*Dir).holdsKafkaData) {
		return nil, fmt.Errorf("%s is empty: %w", strings.Join(paths, ", "), ErrNotFormatted)
	}
	for _, dir := range n.Dirs {
		n.partitions = append(n.partitions, dir.Partitions...)
	}
	slices.SortStableFunc(n.partitions, func(a, b *Partition) int { return a.Compare(b.TopicPartition) })
	return n, nil
}

// Partitions returns the current partitions of all dirs, in order, without the metadata log.
// Callers must not change the slice.
func (n *Node) Partitions() []*Partition { return n.partitions }

// Partition finds a current partition. It returns nil if the node has no directory for it.
func (n *Node) Partition(tp TopicPartition) *Partition {
	if i, found := n.search(tp); found {
		return n.partitions[i]
	}
	return nil
}

func (n *Node) search(tp TopicPartition) (int, bool) {
	return slices.BinarySearchFunc(n.partitions, tp, func(p *Partition, tp TopicPartition) int { return p.Compare(tp) })
}

// Duplicate returns another current directory of the same partition, on which the
// broker would refuse to start, or nil.
func (n *Node) Duplicate(p *Partition) *Partition {
	for i, _ := n.search(p.TopicPartition); i < len(n.partitions) && n.partitions[i].TopicPartition == p.TopicPartition; i++ {
		if n.partitions[i] != p {
			return n.partitions[i]
		}
	}
	return nil
}

// Running reports whether a process holds the lock of any dir.
func (n *Node) Running() bool {
	return slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return d.State == Running })
}

// Identity returns the node and cluster ids. It fails unless all dirs, and
// server.properties, agree on them.
func (n *Node) Identity() (Identity, error) {
	if err := n.CheckOneNode(); err != nil {
		return Identity{}, err
	}
	var first *Dir
	var node Identity
	for _, dir := range n.Dirs {
		if !dir.holdsKafkaData() {
			continue
		}
		id, err := dir.Identity()
		switch {
		case err != nil:
			return Identity{}, err
		case first == nil:
			first, node = dir, Identity{NodeID: id.NodeID, ClusterID: id.ClusterID, KRaft: id.KRaft}
		}
	}
	if first == nil {
		return Identity{}, ErrNotFormatted
	}
	if configured, set := n.ConfiguredID(); set && configured != node.NodeID {
		return Identity{}, PropertiesNotGiven.errorf("%s is for node %d, but %s belongs to node %d",
			n.Static.Place("node.id", "broker.id"), configured, first.Path, node.NodeID)
	}
	return node, nil
}

// CheckOneNode fails if two dirs say that they belong to different nodes. It skips dirs whose meta.properties cannot be read.
func (n *Node) CheckOneNode() error {
	var first *Dir
	var node Identity
	for _, dir := range n.Dirs {
		if len(n.Dirs) == 1 || !dir.holdsKafkaData() {
			continue
		}
		switch id, err := dir.Identity(); {
		case err != nil:
		case first == nil:
			first, node = dir, id
		case id.NodeID != node.NodeID || id.ClusterID != node.ClusterID:
			return DirsInconsistent.errorf(
				"%s belongs to node %d of cluster %s, but %s to node %d of cluster %s; give the directories of one node",
				first.Path,
				node.NodeID,
				node.ClusterID,
				dir.Path,
				id.NodeID,
				id.ClusterID,
			)
		}
	}
	return nil
}
