package placement

import (
	"cmp"
	"math"
	"slices"
)

// leaders counts the partitions whose first replica each broker has.
type leaders map[*broker]int

func (p *partition) leader() *broker { return p.replicas[0].dir.broker }

func (l leaders) prefer(p *partition, r *replica) {
	l[p.leader()]--
	at := slices.Index(p.replicas, r)
	p.replicas[0], p.replicas[at] = r, p.replicas[0]
	l[p.leader()]++
}

func (r *replica) mayLead() bool {
	return !r.dir.broker.Draining && (!r.lagging || !r.partition.startedIn(r.dir))
}

// evenLeaders reorders the replicas of the free partitions, which copies nothing.
func (s *state) evenLeaders(isFree func(*partition) bool) {
	count := leaders{}
	var free []*partition
	for i := range s.partitions {
		p := &s.partitions[i]
		count[p.leader()]++
		if isFree(p) {
			free = append(free, p)
		}
	}
	staying := slices.DeleteFunc(slices.Clone(s.brokers), func(b *broker) bool { return b.Draining || len(b.Dirs) == 0 })
	mean := float64(len(s.partitions)) / float64(len(staying))
	least, most := int(mean*(1-s.Tolerance)), int(math.Ceil(mean*(1+s.Tolerance)))
	if !slices.ContainsFunc(staying, func(b *broker) bool { return count[b] < least || count[b] > most }) {
		return
	}
	// The widest differences first, so that few partitions change.
	for difference := len(free); difference >= 2; difference /= 2 {
		count.handOver(free, difference)
	}
	count.handOver(free, 2)
	for count.passAlong(staying, free) {
		count.handOver(free, 2)
	}
}

// handOver gives each partition to a follower that leads at least difference fewer partitions than the leader.
func (l leaders) handOver(free []*partition, difference int) {
	for _, p := range free {
		best := p.replicas[0]
		for _, r := range p.replicas[1:] {
			if r.mayLead() && l[r.dir.broker] < l[best.dir.broker] {
				best = r
			}
		}
		if l[p.leader()]-l[best.dir.broker] >= difference {
			l.prefer(p, best)
		}
	}
}

// passAlong finds chains of partitions that each take one leadership from a
// broker to one that leads at least two fewer, and shares no partition with it.
func (l leaders) passAlong(brokers []*broker, free []*partition) (changed bool) {
	led := map[*broker][]*partition{}
	for _, p := range free {
		led[p.leader()] = append(led[p.leader()], p)
	}
	// The search from a busier broker has already covered everything reachable from the brokers that it reached.
	reachedBy := map[*broker]*replica{}
	for _, start := range slices.SortedStableFunc(slices.Values(brokers), func(a, b *broker) int { return cmp.Compare(l[b], l[a]) }) {
		if _, reached := reachedBy[start]; reached {
			continue
		}
		reachedBy[start] = nil
		end := l.search(start, led, reachedBy)
		for r := reachedBy[end]; r != nil; {
			next := reachedBy[r.partition.leader()]
			l.prefer(r.partition, r)
			r, changed = next, true
		}
	}
	return changed
}

// search returns the nearest broker that leads at least two fewer than start, or nil.
func (l leaders) search(start *broker, led map[*broker][]*partition, reachedBy map[*broker]*replica) *broker {
	for queue := []*broker{start}; len(queue) > 0; queue = queue[1:] {
		for _, p := range led[queue[0]] {
			for _, r := range p.replicas[1:] {
				b := r.dir.broker
				if _, reached := reachedBy[b]; reached || !r.mayLead() {
					continue
				}
				reachedBy[b], queue = r, append(queue, b)
				if l[b] <= l[start]-2 {
					return b
				}
			}
		}
	}
	return nil
}
