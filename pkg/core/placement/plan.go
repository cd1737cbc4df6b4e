package placement

import "slices"

// DefaultTolerance lets a broker or a dir be 5% from its share.
const DefaultTolerance = 0.05

// Options say what a plan is for.
type Options struct {
	// Tolerance is how far from its share, as a fraction of it, each broker or dir may be.
	Tolerance float64
	// KeepFree returns the bytes that must stay free on a volume of some size. Nil keeps none.
	KeepFree func(totalBytes int64) int64
	// ReplicationFactor is for every partition that is not pinned. Zero changes none.
	ReplicationFactor int
	// LeadersOnly changes only the order of replicas.
	LeadersOnly bool
	// Partial leaves a replica that has nowhere to go on its draining broker, instead of failing.
	Partial bool
}

// Plan is where the replicas should be.
type Plan struct {
	// After has the partitions and the brokers in the order given.
	After *Cluster
	// Even reports whether all brokers and dirs end within the tolerance.
	Even bool
	// Again is set if a later plan can do more, with the space that this one frees.
	Again bool
	// FewerRacks counts the partitions that lose a rack, because its last broker is drained.
	FewerRacks int
	// MoreRacks counts the partitions that gain one.
	MoreRacks int
}

// Brokers evens out the brokers, then each broker's dirs, then the preferred
// leaders. To drain a broker or to change the replication factor, it moves only
// the replicas that must move, to where they even out the most.
func Brokers(c *Cluster, options Options) (*Plan, error) {
	s := newState(c, options)
	forced := options.ReplicationFactor > 0 || slices.ContainsFunc(c.Brokers, func(b Broker) bool { return b.Draining })
	switch {
	case forced:
		if err := s.placeOnBrokers(); err != nil {
			return nil, err
		}
	case !options.LeadersOnly:
		// Each of the three can open a move to the others.
		for changed := true; changed; {
			spread, brokers, dirs := s.spreadOverRacks(), s.level(s.brokerBins()), s.levelDirs()
			changed = spread || brokers || dirs
		}
	}
	s.evenLeaders(func(p *partition) bool { return !p.Pinned && (!forced || p.changed()) })
	even := s.within(s.brokerBins()) && s.dirsWithin()
	return s.plan(even, !forced), nil
}

// Dirs evens out the dirs of each broker or, if some are draining, only empties those.
func Dirs(c *Cluster, options Options) (*Plan, error) {
	s := newState(c, options)
	forced := slices.ContainsFunc(c.Brokers, func(b Broker) bool {
		return slices.ContainsFunc(b.Dirs, func(d Dir) bool { return d.Draining })
	})
	if forced {
		if err := s.drainDirs(); err != nil {
			return nil, err
		}
	} else {
		s.levelDirs()
	}
	return s.plan(s.dirsWithin(), !forced), nil
}

func (s *state) plan(even, levelled bool) *Plan {
	plan := &Plan{After: s.cluster.Clone(), Even: even, Again: levelled && s.waitsForSpace}
	for i := range s.partitions {
		p, after := &s.partitions[i], &plan.After.Partitions[i]
		after.Replicas = after.Replicas[:0]
		dirs := make([]*dir, len(p.replicas))
		for j, r := range p.replicas {
			dirs[j] = r.dir
			after.Replicas = append(after.Replicas,
				Replica{r.dir.broker.ID, r.dir.Path, r.bytes, r.lagging && p.startedIn(r.dir)})
		}
		switch was, now := countRacks(p.origin), countRacks(dirs); {
		case now < min(was, len(dirs)):
			plan.FewerRacks++
		case now > was && len(dirs) == len(p.origin):
			plan.MoreRacks++
		}
	}
	for i, b := range s.brokers {
		for j := range b.Dirs {
			after := &plan.After.Brokers[i]
			after.Take(&after.Dirs[j], b.dirs[j].bytes-b.dirs[j].bytesBefore)
		}
	}
	return plan
}

func countRacks(dirs []*dir) (racks int) {
	for i, d := range dirs {
		if !slices.ContainsFunc(dirs[:i], func(other *dir) bool { return other.broker.rack == d.broker.rack }) {
			racks++
		}
	}
	return racks
}
