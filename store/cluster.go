package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"kdir/store/record"
)

// Cluster is the nodes of one cluster whose directories were given, in the order of their ids.
type Cluster []*Node

// OpenCluster is Open for log dirs that may belong to several nodes.
func OpenCluster(opts Options) (Cluster, error) {
	all, err := Open(opts)
	if err != nil {
		return nil, err
	}
	pathsByNode, err := all.pathsByNode()
	if err != nil || len(pathsByNode) <= 1 {
		return Cluster{all}, err
	}
	var cluster Cluster
	for _, id := range slices.Sorted(maps.Keys(pathsByNode)) {
		opts.LogDirs = pathsByNode[id]
		node, err := Open(opts)
		if err != nil {
			return nil, err
		}
		cluster = append(cluster, node)
	}
	return cluster, nil
}

func (n *Node) pathsByNode() (map[int32][]string, error) {
	if len(n.Dirs) == 1 {
		return nil, nil // a single dir needs no meta.properties
	}
	paths := map[int32][]string{}
	var first *Dir
	var clusterID string
	for _, dir := range n.Dirs {
		if !dir.holdsKafkaData() {
			continue
		}
		id, err := dir.Identity()
		if err != nil {
			return nil, err
		}
		if first == nil {
			first, clusterID = dir, id.ClusterID
		} else if id.ClusterID != clusterID {
			return nil, fmt.Errorf("%s belongs to cluster %s, but %s to cluster %s; give the directories of one cluster",
				first.Path, clusterID, dir.Path, id.ClusterID)
		}
		paths[id.NodeID] = append(paths[id.NodeID], dir.Path)
	}
	return paths, nil
}

// Metadata returns the newest of the nodes' readable copies.
func (c Cluster) Metadata() (*Metadata, error) {
	var newest *Metadata
	var firstErr error
	for _, node := range c {
		m, err := node.Metadata()
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
		} else if newest == nil || cmp.Or(cmp.Compare(m.epoch, newest.epoch), cmp.Compare(m.end, newest.end)) > 0 {
			newest = m
		}
	}
	if newest == nil {
		return nil, firstErr
	}
	return newest, nil
}

// Partitions names every partition that any of the nodes has, in order.
func (c Cluster) Partitions() []TopicPartition {
	var all []TopicPartition
	for _, node := range c {
		for _, p := range node.Partitions() {
			all = append(all, p.TopicPartition)
		}
	}
	return Distinct(all)
}

// NewestLog returns the readable replica that the others would follow: the one
// with the latest leader epoch, and then the longest. It returns nil and no
// error if none of the nodes has the partition.
func (c Cluster) NewestLog(tp TopicPartition) (*Log, error) {
	var newest replica
	var failures error
	for _, node := range c {
		p := node.Partition(tp)
		if p == nil {
			continue
		}
		r, err := readReplica(p)
		if err != nil {
			failures = errors.Join(failures, err)
		} else if newest.log == nil || cmp.Or(cmp.Compare(r.epoch, newest.epoch), cmp.Compare(r.end, newest.end)) > 0 {
			newest = r
		}
	}
	if newest.log == nil {
		return nil, failures
	}
	return newest.log, nil
}

type replica struct {
	log   *Log
	epoch int32
	end   record.Offset
}

func readReplica(p *Partition) (r replica, err error) {
	if r.log, err = p.Log(); err != nil {
		return replica{}, err
	}
	if epochs, _ := p.LeaderEpochs(); len(epochs) > 0 { // without epochs, length alone decides
		r.epoch = epochs[len(epochs)-1].Epoch
	}
	r.end, err = r.log.EndOffset()
	return r, err
}

// OpenEach opens each path by itself, so that even copies of one node stay apart.
// A path is a log dir, a server.properties, or a directory that holds a server.properties and is not a log dir.
func OpenEach(paths []string, opts Options) (Cluster, error) {
	var nodes Cluster
	seen := map[string]string{}
	for _, path := range paths {
		node, err := Open(opts.At(path))
		if err != nil {
			return nil, err
		}
		for _, dir := range node.Dirs {
			if earlier, twice := seen[realPath(dir.Path)]; twice {
				return nil, fmt.Errorf("%s and %s both lead to %s; give each directory once (for a copied node, its log dir)",
					earlier, path, dir.Path)
			}
			seen[realPath(dir.Path)] = path
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// At returns the options for the node that one path of OpenEach names.
func (o Options) At(path string) Options {
	d := o.disk()
	o.LogDirs, o.ServerProperties = nil, d.serverPropertiesIn([]string{path})
	_, noIdentity := d.fs.Stat(filepath.Join(path, metaPropertiesName))
	switch {
	case strings.HasSuffix(path, ".properties"):
		o.ServerProperties = path
	case o.ServerProperties == "" || noIdentity == nil:
		o.LogDirs = []string{path}
	}
	return o
}

// CoordinatorPartitions returns the number of partitions of OffsetsTopic or
// TransactionsTopic, which is 0 until a client has needed the topic. Without
// metadata it is not exact: it is what server.properties or Kafka's default
// would have created, or more if more are on disk.
func (c Cluster) CoordinatorPartitions(topic string) (count int32, exact bool) {
	if metadata, err := c.Metadata(); err == nil {
		if t := metadata.Topics[topic]; t != nil {
			count = int32(len(t.Partitions))
		}
		return count, true
	}
	key := "offsets.topic.num.partitions"
	if topic == TransactionsTopic {
		key = "transaction.state.log.num.partitions"
	}
	count = 50
	if configured, err := strconv.ParseInt(c[0].property(key), 10, 16); err == nil && configured > 0 {
		count = int32(configured)
	}
	for _, tp := range c.Partitions() {
		if tp.Topic == topic && tp.Partition < math.MaxInt16 {
			count = max(count, tp.Partition+1)
		}
	}
	return count, false
}

// Replicas returns the ids of the nodes that the metadata assigns a partition
// to. exists is false only if the metadata is readable and has no such partition.
func (c Cluster) Replicas(tp TopicPartition) (nodes []int32, exists bool) {
	metadata, err := c.Metadata()
	if err != nil {
		return nil, true
	}
	if partition := metadata.Partition(tp); partition != nil {
		return partition.Replicas, true
	}
	return nil, false
}

// NotLocalError means that a partition is in none of the directories given.
type NotLocalError struct {
	TopicPartition
	Nodes []int32 // the nodes that have it, if the metadata is readable
}

func (e *NotLocalError) Error() string {
	if len(e.Nodes) == 0 {
		return fmt.Sprintf("%s is in none of the directories given", e.TopicPartition)
	}
	ids := make([]string, len(e.Nodes))
	for i, id := range e.Nodes {
		ids[i] = strconv.Itoa(int(id))
	}
	return fmt.Sprintf("%s is on node %s, in none of the directories given",
		e.TopicPartition, strings.Join(ids, " or "))
}

// IsNotLocal reports whether err is a NotLocalError.
func IsNotLocal(err error) bool {
	_, is := errors.AsType[*NotLocalError](err)
	return is
}

// RequireLog is NewestLog that fails with a NotLocalError if there is none.
func (c Cluster) RequireLog(tp TopicPartition) (*Log, error) {
	log, err := c.NewestLog(tp)
	if log == nil && err == nil {
		nodes, _ := c.Replicas(tp)
		return nil, &NotLocalError{tp, nodes}
	}
	return log, err
}
