package placement

import (
	"cmp"
	"math"
	"slices"
)

func (s *state) brokerBins() (bins []bin) {
	for _, b := range s.brokers {
		if len(b.open) > 0 {
			bins = append(bins, b.open)
		}
	}
	return bins
}

func (b *broker) dirBins() []bin { return slices.Collect(slices.Chunk(b.open, 1)) }

func (s *state) levelDirs() (changed bool) {
	for _, b := range s.brokers {
		changed = s.level(b.dirBins()) || changed
	}
	return changed
}

func (s *state) dirsWithin() bool {
	return !slices.ContainsFunc(s.brokers, func(b *broker) bool { return !s.within(b.dirBins()) })
}

func (s *state) within(bins []bin) bool {
	mean := slices.Concat(bins...).fill()
	return !slices.ContainsFunc(bins, func(b bin) bool { return math.Abs(b.fill()-mean) > s.Tolerance*mean })
}

// leveller moves bytes between bins. Each step narrows the gap between two bins by a minimum amount, so the steps terminate.
type leveller struct {
	*state
	bins []bin
	mean float64 // the fill that all would have
}

// level does nothing to bins within the tolerance. Otherwise it aims at half of
// it, so that the next writes do not call for another plan.
func (s *state) level(bins []bin) (changed bool) {
	if s.within(bins) {
		return false
	}
	l := leveller{s, bins, slices.Concat(bins...).fill()}
	// An exchange copies more bytes than it evens out, so it is the last resort.
	for l.sweep(s.Tolerance/2, l.pour) || l.sweep(s.Tolerance, l.exchange) {
		changed = true
	}
	return changed
}

// sweep gives one step to each bin that is too far from its share, the farthest first.
func (l leveller) sweep(tolerance float64, step func(from, to bin) bool) (changed bool) {
	distance := func(b bin) float64 { return math.Abs(b.fill() - l.mean) }
	farthest := slices.SortedStableFunc(slices.Values(l.bins),
		func(a, b bin) int { return cmp.Compare(distance(b), distance(a)) })
	for _, b := range farthest {
		if distance(b) <= tolerance*l.mean {
			continue
		}
		partners := slices.SortedStableFunc(slices.Values(l.bins), func(a, b bin) int { return cmp.Compare(a.fill(), b.fill()) })
		try := func(partner bin) bool { return step(b, partner) }
		if b.fill() < l.mean {
			slices.Reverse(partners)
			try = func(partner bin) bool { return step(partner, b) }
		}
		changed = slices.ContainsFunc(partners, try) || changed
	}
	return changed
}

// gap returns the bytes that would make two bins equally full, and the fewest that are worth a step.
func (l leveller) gap(from, to bin) (ideal, least float64) {
	ideal = (from.fill() - to.fill()) * from.capacity() * to.capacity() / (from.capacity() + to.capacity())
	return ideal, max(1, max(l.Tolerance, 0.001)/8*l.mean*min(from.capacity(), to.capacity()))
}

// pour moves replicas that together take neither bin much past its share.
func (l leveller) pour(from, to bin) bool {
	wanted, least := l.gap(from, to)
	if wanted < least {
		return false
	}
	excess, lack := from.bytes()-l.mean*from.capacity(), l.mean*to.capacity()-to.bytes()
	if excess > 0 && lack > 0 {
		wanted = min(wanted, min(excess, lack)+2*least)
	}
	// Replicas under this size make up so little that moving them only skews the counts.
	minSize := max(1, wanted/float64(8*from.count()))
	fillAfter, left := (from.bytes()-wanted)/from.capacity(), wanted
	var moved []*replica
	var sources []*dir
	// First from the dirs that are too full, which spares a move between dirs later.
	for _, floor := range []float64{fillAfter, 0} {
		for _, source := range from {
			for _, r := range source.inOrder() {
				size := float64(r.bytes)
				if size < minSize || size > left || left < least || float64(source.bytes)-size/2 < floor*source.capacity {
					continue
				}
				if d := l.destination(r, to); d != nil {
					r.moveTo(d)
					moved, sources, left = append(moved, r), append(sources, source), left-size
				}
			}
		}
	}
	if wanted-left >= least {
		return true
	}
	for i, r := range moved {
		r.moveTo(sources[i])
	}
	return false
}

// exchange moves one large replica, and perhaps a smaller one back.
func (l leveller) exchange(from, to bin) bool {
	ideal, least := l.gap(from, to)
	if ideal < least {
		return false
	}
	going := l.movable(from, to)
	if len(going) == 0 {
		return false
	}
	coming := l.movable(to, from)
	var out, back *replica
	var best float64
	consider := func(r, other *replica) {
		net, copied := float64(r.bytes), float64(r.bytes)
		if other != nil {
			net, copied = net-float64(other.bytes), copied+float64(other.bytes)
		}
		gain := ideal - math.Abs(ideal-net)
		if worth := gain * gain / copied; gain >= least && worth > best {
			out, back, best = r, other, worth
		}
	}
	for _, r := range going {
		consider(r, nil)
		at, _ := slices.BinarySearchFunc(coming, float64(r.bytes)-ideal,
			func(r *replica, size float64) int { return cmp.Compare(float64(r.bytes), size) })
		for _, other := range coming[max(at-1, 0):min(at+1, len(coming))] {
			consider(r, other)
		}
	}
	if out == nil {
		return false
	}
	source := out.dir
	out.moveTo(l.destination(out, to))
	if back == nil {
		return true
	}
	d := l.destination(back, from)
	if d == nil { // two dirs on one volume have room for either, but not for both
		out.moveTo(source)
		return false
	}
	back.moveTo(d)
	return true
}

// movable returns the replicas of one bin that the other may take, the smallest first.
func (l leveller) movable(from, to bin) (replicas []*replica) {
	for _, d := range from {
		for _, r := range d.replicas {
			if r.bytes > 0 && l.destination(r, to) != nil {
				replicas = append(replicas, r)
			}
		}
	}
	slices.SortFunc(replicas, bySize)
	return replicas
}

func bySize(a, b *replica) int {
	return cmp.Or(cmp.Compare(a.bytes, b.bytes), cmp.Compare(a.partition.rank, b.partition.rank))
}
