package placement

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"kdir/pkg/base/units"
)

// placeOnBrokers empties the draining brokers, and gives each partition its replication factor.
func (s *state) placeOnBrokers() error {
	available := len(s.brokerBins())
	var unplaced []*replica
	for i := range s.partitions {
		p := &s.partitions[i]
		if p.Pinned {
			continue
		}
		factor := cmp.Or(s.ReplicationFactor, len(p.replicas))
		for len(p.replicas) > factor {
			p.dropOne()
		}
		before := len(unplaced)
		for _, r := range p.replicas {
			if r.dir.broker.Draining {
				unplaced = append(unplaced, r)
			}
		}
		if factor > available && !s.Partial && (len(unplaced) > before || len(p.replicas) < factor) {
			return fmt.Errorf("%s needs %d brokers for its replicas, and only %d can take them", p.TopicPartition, factor,
				available)
		}
		for len(p.replicas) < factor {
			r := &replica{partition: p, bytes: slices.MaxFunc(p.replicas, bySize).bytes}
			p.replicas, unplaced = append(p.replicas, r), append(unplaced, r)
		}
	}
	// The largest first, so that the small ones fill the gaps.
	slices.SortStableFunc(unplaced, func(a, b *replica) int { return bySize(b, a) })
	sources := make([]*dir, len(unplaced))
	for i, r := range unplaced {
		if sources[i] = r.dir; r.dir != nil {
			r.lift() // so that its rack counts as free
		}
	}
	for i, r := range unplaced {
		d, _ := s.bestBroker(r)
		switch {
		case d != nil:
			r.moveTo(d)
		case s.Partial && sources[i] != nil:
			r.moveTo(sources[i])
		default:
			return fmt.Errorf(
				"%s needs %s, and no broker that may hold it has that much free space; a broker may not if it has a replica already, or if another rack has fewer",
				r.partition.TopicPartition,
				units.FormatSize(r.bytes),
			)
		}
	}
	return nil
}

// dropOne removes the partition's least useful replica.
func (p *partition) dropOne() {
	weigh := func(r *replica) []float64 {
		b := r.dir.broker
		crowd, _ := r.othersInRack(b)
		return []float64{
			oneIf(r.lagging),
			oneIf(b.Draining),
			float64(crowd),
			b.open.bytes() / max(b.open.capacity(), 1),
			oneIf(r != p.replicas[0]),
		}
	}
	worst := slices.MaxFunc(p.replicas, func(a, b *replica) int { return slices.Compare(weigh(a), weigh(b)) })
	worst.lift()
	p.replicas = slices.DeleteFunc(p.replicas, func(r *replica) bool { return r == worst })
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// bestBroker returns a dir on the emptiest broker in the racks that have the fewest
// of the partition's other replicas, and that number. The dir is nil if none there has room.
func (s *state) bestBroker(r *replica) (best *dir, fewest int) {
	fewest = math.MaxInt
	var lightest float64
	for _, b := range s.brokers {
		crowd, taken := r.othersInRack(b)
		if taken || len(b.open) == 0 || crowd > fewest {
			continue
		}
		if crowd < fewest {
			best, fewest = nil, crowd
		}
		if burden := b.open.burden(r); best == nil || burden < lightest {
			if d := s.dirFor(r, b.open); d != nil {
				best, lightest = d, burden
			}
		}
	}
	return best, fewest
}

// spreadOverRacks moves a replica that shares its rack while another rack has none.
func (s *state) spreadOverRacks() (changed bool) {
	for i := range s.partitions {
		p := &s.partitions[i]
		for !p.Pinned {
			var crowded *replica
			for _, r := range p.replicas {
				crowd, _ := r.othersInRack(r.dir.broker)
				if crowd > 0 && (crowded == nil || r.dir.broker.open.fill() > crowded.dir.broker.open.fill()) {
					crowded = r
				}
			}
			if crowded == nil {
				break
			}
			d, crowd := s.bestBroker(crowded)
			if d == nil || crowd > 0 {
				break
			}
			crowded.moveTo(d)
			changed = true
		}
	}
	return changed
}

func (s *state) drainDirs() error {
	for _, b := range s.brokers {
		var unplaced []*replica
		for _, d := range b.dirs {
			if d.Draining {
				unplaced = append(unplaced, d.replicas...)
			}
		}
		unplaced = slices.DeleteFunc(unplaced, func(r *replica) bool { return r.partition.Pinned })
		slices.SortFunc(unplaced, func(a, b *replica) int { return bySize(b, a) })
		for _, r := range unplaced {
			if len(b.open) == 0 {
				return fmt.Errorf("broker %d has no other log dir that takes partitions", b.ID)
			}
			d := s.dirFor(r, b.open)
			if d == nil {
				return fmt.Errorf("%s needs %s, and no log dir that it may go to on broker %d has that much free space",
					r.partition.TopicPartition, units.FormatSize(r.bytes), b.ID)
			}
			r.moveTo(d)
		}
	}
	return nil
}
