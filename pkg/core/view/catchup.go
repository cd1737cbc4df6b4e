package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// ErrClusterUnseen means that a node has, or may have, peers, and no running cluster was named.
var ErrClusterUnseen = errors.New("only the running cluster tells that; add --bootstrap-server")

// CatchUp is what a node must fetch from its partitions' leaders to be in sync again.
type CatchUp struct {
	NodeID int32
	// Volumes has an entry for each file system that takes partitions.
	Volumes []Backlog
	// Moved are the node's directories of partitions that are now in sync on other brokers alone.
	Moved []*store.Partition
	// LeaderStarts are the log starts of the partitions that another broker leads.
	LeaderStarts map[store.TopicPartition]record.Offset
	// Left are the partitions that exist, and are not assigned to the node.
	Left map[store.TopicPartition]bool
	// Unknown says what is left out, so that the bytes are only the least that must be fetched.
	Unknown error

	// placed counts the new replicas that each dir is expected to get.
	placed map[*store.Dir]int
}

// Backlog is the part of a CatchUp that goes to one file system.
type Backlog struct {
	store.Space
	Dirs  []*store.Dir
	Bytes int64
	// Replicas are those that follow a leader, the one that will be largest first.
	Replicas []Follower
}

// Follower is one of the node's replicas that another broker leads.
type Follower struct {
	store.TopicPartition
	HeldBytes, FetchBytes int64
	Replicas              []int32
}

// Needs is the free space for the backlog, with a tenth more for indexes and for what arrives meanwhile.
func (b Backlog) Needs() int64 { return b.Bytes + b.Bytes/10 }

// Fits is false if the broker would fill the volume before it is in sync. Some file systems tell no size.
func (b Backlog) Fits() bool { return b.Total == 0 || b.Needs() <= b.Free }

// On returns the backlog of the volume that holds a dir.
func (c *CatchUp) On(dir *store.Dir) Backlog {
	for _, b := range c.Volumes {
		if slices.Contains(b.Dirs, dir) {
			return b
		}
	}
	return Backlog{}
}

// HasPeers reports whether the node is known to be one broker of several.
func (v *View) HasPeers() bool {
	if v.node == nil || v.Policy.ControllerOnly() {
		return false
	}
	if v.Policy.Cluster() != nil {
		return v.Policy.Cluster().Brokers > 1
	}
	if metadata, err := v.node.Metadata(); err == nil {
		return len(metadata.Brokers) > 1
	}
	return v.Policy.ConfiguredForCluster()
}

// MayBeStale reports whether other brokers may have gone on since this node stopped, with none of them in view.
func (v *View) MayBeStale() bool { return !v.Mode.HasCluster() && v.HasPeers() && !v.node.Running() }

// MayBeWiped reports whether a broker among several has no sign of an earlier run: it is new, or has lost its disks.
func (v *View) MayBeWiped() bool {
	if !v.HasPeers() || len(v.node.Partitions()) > 0 {
		return false
	}
	metadata, err := v.node.Metadata()
	return err != nil || len(metadata.Brokers) == 0
}

// CatchUp measures the node's replicas against their leaders, in a few requests for each broker.
func (v *View) CatchUp(ctx context.Context) *CatchUp {
	c := &CatchUp{LeaderStarts: map[store.TopicPartition]record.Offset{}, Left: map[store.TopicPartition]bool{}}
	switch {
	case v.node == nil || v.Policy.ControllerOnly():
	case v.Mode.HasCluster():
		c.Unknown = v.measureCatchUp(ctx, c)
	case v.Unreached != nil:
		c.Unknown = v.Unreached
	case v.HasPeers():
		c.Unknown = ErrClusterUnseen
	}
	return c
}

func (v *View) measureCatchUp(ctx context.Context, c *CatchUp) error {
	identity, err := v.node.Identity()
	if err != nil {
		return err
	}
	if identity.ClusterID != v.Client.ClusterID {
		return fmt.Errorf("the node belongs to the cluster %q, but --bootstrap-server leads to %q", identity.ClusterID,
			v.Client.ClusterID)
	}
	topics, err := v.LiveTopics(ctx)
	if err != nil {
		return err
	}
	c.NodeID = identity.NodeID
	var problems failure.List
	problems.Add(c.listVolumes(v.node))
	followed, leaders := c.sortOut(v.node, topics)
	problems.Add(v.checkLeaderless(ctx, topics, c.NodeID))
	if len(followed) == 0 || len(c.Volumes) == 0 {
		return problems.Err()
	}
	var dirs Snapshot
	sizes := dirs.askDirs(ctx, v.Client, leaders, followed)
	starts, ends := v.Client.Offsets(ctx, followed, live.LogStart), v.Client.LogEnds(ctx, followed)
	// A leader's size is that of its local part, and a follower fetches no more than that.
	localStarts := v.Client.Offsets(ctx, followed, live.LocalStart)
	for _, topic := range followed {
		compacted := v.Policy.Guess(topic.Name, config.CleanupPolicy).Has("compact")
		for _, p := range topic.Partitions {
			tp := store.TopicPartition{Topic: topic.Name, Partition: p.Index}
			size := sizes[ReplicaOn{tp, p.Leader}].SizeBytes
			err := cmp.Or(starts[tp].Err, ends[tp].Err)
			if err == nil && !size.Known {
				err = cmp.Or(dirs.Gaps.Join(), errors.New("its leader did not tell its size"))
			}
			if err == nil {
				c.LeaderStarts[tp] = starts[tp].Offset
				batches := func(from, to record.Offset) iter.Seq2[*record.Batch, error] {
					return v.Client.Batches(ctx, topic, p, from, to)
				}
				start := starts[tp].Offset
				if local := localStarts[tp]; local.Err == nil { // a broker too old to tell has no remote part
					start = max(start, local.Offset)
				}
				err = c.add(v.node, topic, p, leaderLog{start, ends[tp].Offset, size.Value, compacted, batches})
			}
			if err != nil {
				problems.Add(fmt.Errorf("%s: %w", tp, err))
			}
		}
	}
	for _, b := range c.Volumes {
		slices.SortFunc(b.Replicas, func(x, y Follower) int {
			return cmp.Or(cmp.Compare(y.HeldBytes+y.FetchBytes, x.HeldBytes+x.FetchBytes), x.Compare(y.TopicPartition))
		})
	}
	return problems.Err()
}

func (c *CatchUp) listVolumes(node *store.Node) (failures error) {
	for _, dir := range node.Dirs {
		if dir.Err != nil || !dir.ForPartitions() {
			continue
		}
		space, err := dir.Space()
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		at := slices.IndexFunc(c.Volumes, func(b Backlog) bool { return b.Volume == space.Volume })
		if at < 0 {
			at, c.Volumes = len(c.Volumes), append(c.Volumes, Backlog{Space: space})
		}
		c.Volumes[at].Dirs = append(c.Volumes[at].Dirs, dir)
	}
	return failures
}

// sortOut returns the partitions in which the node follows another broker, and notes those that have left it.
func (c *CatchUp) sortOut(node *store.Node, topics []live.Topic) (followed []live.Topic, leaders []int32) {
	for _, topic := range topics {
		kept := live.Topic{Name: topic.Name, ID: topic.ID}
		for _, p := range topic.Partitions {
			tp := store.TopicPartition{Topic: topic.Name, Partition: p.Index}
			switch {
			case !slices.Contains(p.Replicas, c.NodeID):
				c.Left[tp] = true
				if own := copyOf(node, topic, p); own != nil && p.Leader != kraft.NoLeader && len(p.ISR) == len(p.Replicas) {
					c.Moved = append(c.Moved, own)
				}
			case p.Leader == c.NodeID:
			case p.Leader != kraft.NoLeader:
				kept.Partitions, leaders = append(kept.Partitions, p), append(leaders, p.Leader)
			}
		}
		if len(kept.Partitions) > 0 {
			followed = append(followed, kept)
		}
	}
	slices.Sort(leaders)
	return followed, slices.Compact(leaders)
}

// checkLeaderless names the offline partitions that the node will follow, since nobody tells how much it must fetch of those.
func (v *View) checkLeaderless(ctx context.Context, topics []live.Topic, id int32) error {
	var offline []live.Topic
	for _, t := range topics {
		t.Partitions = slices.DeleteFunc(slices.Clone(t.Partitions), func(p kraft.Partition) bool {
			return p.Leader != kraft.NoLeader || len(p.Replicas) == 1 || !slices.Contains(p.Replicas, id)
		})
		offline = append(offline, t)
	}
	v.Client.AddELR(ctx, offline)
	var problems failure.List
	for _, t := range offline {
		for _, p := range t.Partitions {
			if !slices.Contains(Eligible(p), id) {
				problems.Add(fmt.Errorf("%s-%d: %w", t.Name, p.Index, live.ErrNoLeader))
			}
		}
	}
	return problems.Err()
}

// copyOf returns the node's directory of a partition, unless that is of an earlier topic of the name.
func copyOf(node *store.Node, topic live.Topic, p kraft.Partition) *store.Partition {
	own := node.Partition(store.TopicPartition{Topic: topic.Name, Partition: p.Index})
	if own == nil {
		return nil
	}
	if id, err := own.TopicID(); err != nil || id != topic.ID {
		return nil
	}
	return own
}

func (c *CatchUp) add(node *store.Node, topic live.Topic, p kraft.Partition, leader leaderLog) error {
	follower := Follower{
		TopicPartition: store.TopicPartition{Topic: topic.Name, Partition: p.Index},
		FetchBytes:     leader.bytes,
		Replicas:       p.Replicas,
	}
	var dir *store.Dir
	if own := copyOf(node, topic, p); own == nil {
		dir = c.place()
	} else {
		log, err := own.Log()
		if err != nil {
			return err
		}
		dir, follower.HeldBytes = own.Dir, log.Size()
		if own.State() == store.Running && slices.Contains(p.ISR, c.NodeID) {
			follower.FetchBytes = 0
		} else if follower.FetchBytes, err = leader.bytesAfter(log, c.On(dir).Total/100); err != nil {
			return err
		}
	}
	for i := range c.Volumes {
		if b := &c.Volumes[i]; slices.Contains(b.Dirs, dir) {
			b.Bytes, b.Replicas = b.Bytes+follower.FetchBytes, append(b.Replicas, follower)
		}
	}
	return nil
}

// place returns where the broker puts one more new replica: in the dir that then has the fewest partitions.
func (c *CatchUp) place() (emptiest *store.Dir) {
	if c.placed == nil {
		c.placed = map[*store.Dir]int{}
	}
	count := func(dir *store.Dir) int { return len(dir.Partitions) + c.placed[dir] }
	for _, b := range c.Volumes {
		for _, dir := range b.Dirs {
			if emptiest == nil || count(dir) < count(emptiest) {
				emptiest = dir
			}
		}
	}
	c.placed[emptiest]++
	return emptiest
}

// Standalone reports whether the node is known to be a whole cluster by itself.
func (v *View) Standalone() bool { return v.node != nil && v.node.Standalone() }
