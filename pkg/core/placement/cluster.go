// Package placement decides where replicas should be: on which brokers, in
// which log dirs, and which of them leads. It works on plain values and does no I/O.
//
// Each broker and each dir has a share of the bytes, in proportion to its
// disks. Every plan keeps these rules:
//
//   - No broker holds a partition twice, and a pinned partition does not change.
//   - A partition spans no fewer racks than before, while there are racks for it.
//   - All that arrives on a volume fits in the space that is free now. So the
//     moves are safe in any order, and also all at once.
package placement

import (
	"slices"

	"kdir/store"
)

// Cluster is the brokers, and where each replica is.
type Cluster struct {
	Brokers    []Broker
	Partitions []Partition
}

// Broker is one broker. One that is down has no Dirs.
type Broker struct {
	ID       int32
	Rack     string // "" counts as a rack of its own
	Dirs     []Dir
	Draining bool // it is to be emptied
}

// Dir is one log dir.
type Dir struct {
	Path string
	// Volume is equal for those dirs of a broker that share TotalBytes and FreeBytes.
	Volume                uint64
	TotalBytes, FreeBytes int64
	Closed                bool // it takes no replica, and keeps those that it has
	Draining              bool // it is to be emptied
}

// Partition is one partition. Its first replica is the preferred leader.
type Partition struct {
	store.TopicPartition
	Replicas []Replica
	Pinned   bool // its bytes count, but it stays as it is
}

// Replica is one copy of a partition.
type Replica struct {
	Broker  int32
	Dir     string // "" if unknown
	Bytes   int64
	Lagging bool // it is not in sync
}

// Broker returns the broker with an id, or nil.
func (c *Cluster) Broker(id int32) *Broker {
	if at := slices.IndexFunc(c.Brokers, func(b Broker) bool { return b.ID == id }); at >= 0 {
		return &c.Brokers[at]
	}
	return nil
}

// Dir returns the dir at a path, or nil.
func (b *Broker) Dir(path string) *Dir {
	if at := slices.IndexFunc(b.Dirs, func(d Dir) bool { return d.Path == path }); at >= 0 {
		return &b.Dirs[at]
	}
	return nil
}

// Capacity returns a dir's part of its volume. Dirs that share one share it evenly.
func (b *Broker) Capacity(d *Dir) int64 {
	sharers := int64(1)
	for _, other := range b.Dirs {
		if other.Volume == d.Volume && other.Path != d.Path && !other.Closed && !other.Draining {
			sharers++
		}
	}
	return d.TotalBytes / sharers
}

// Take counts bytes as written to a dir, and so to all on its volume.
func (b *Broker) Take(d *Dir, bytes int64) {
	for i := range b.Dirs {
		if b.Dirs[i].Volume == d.Volume {
			b.Dirs[i].FreeBytes -= bytes
		}
	}
}

// On returns the replica on a broker, or nil.
func (p *Partition) On(broker int32) *Replica {
	if at := slices.IndexFunc(p.Replicas, func(r Replica) bool { return r.Broker == broker }); at >= 0 {
		return &p.Replicas[at]
	}
	return nil
}

// Brokers lists the brokers of the replicas, in order.
func (p *Partition) Brokers() []int32 {
	ids := make([]int32, len(p.Replicas))
	for i, r := range p.Replicas {
		ids[i] = r.Broker
	}
	return ids
}

// Place is one dir of one broker.
type Place struct {
	Broker int32
	Dir    string
}

// Load is what a dir holds.
type Load struct {
	Bytes             int64
	Replicas, Leaders int
}

// Loads adds up the replicas of each dir.
func (c *Cluster) Loads() map[Place]Load {
	loads := map[Place]Load{}
	for _, p := range c.Partitions {
		for rank, r := range p.Replicas {
			load := loads[Place{r.Broker, r.Dir}]
			load.Bytes += r.Bytes
			load.Replicas++
			if rank == 0 {
				load.Leaders++
			}
			loads[Place{r.Broker, r.Dir}] = load
		}
	}
	return loads
}

// Clone returns a copy that shares nothing.
func (c *Cluster) Clone() *Cluster {
	clone := &Cluster{slices.Clone(c.Brokers), slices.Clone(c.Partitions)}
	for i, b := range c.Brokers {
		clone.Brokers[i].Dirs = slices.Clone(b.Dirs)
	}
	for i, p := range c.Partitions {
		clone.Partitions[i].Replicas = slices.Clone(p.Replicas)
	}
	return clone
}

// GuessVolumes sets each dir's Volume, which Kafka's protocol does not report.
//
// A broker's dirs of one size count as one volume, which is the guess that
// cannot overfill, unless some broker shows that its dirs of that size are apart.
// So the empty disks of a new broker are assumed to be laid out like those of its peers.
func (c *Cluster) GuessVolumes() {
	loads, apart := c.Loads(), map[int64]bool{}
	for _, b := range c.Brokers {
		for i, d := range b.Dirs {
			for _, other := range b.Dirs[:i] {
				// The broker measures one dir after the other, while it writes.
				differ := max(d.FreeBytes-other.FreeBytes, other.FreeBytes-d.FreeBytes) > d.TotalBytes/1000
				overflow := loads[Place{b.ID, d.Path}].Bytes+loads[Place{b.ID, other.Path}].Bytes > (d.TotalBytes-d.FreeBytes)/10*11
				if d.TotalBytes == other.TotalBytes && (differ || overflow) {
					apart[d.TotalBytes] = true
				}
			}
		}
	}
	for _, b := range c.Brokers {
		for i, d := range b.Dirs {
			first := i
			if !apart[d.TotalBytes] {
				first = slices.IndexFunc(b.Dirs, func(other Dir) bool { return other.TotalBytes == d.TotalBytes })
			}
			b.Dirs[i].Volume = uint64(first)
		}
	}
}
