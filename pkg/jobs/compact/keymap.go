package compact

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/zeebo/xxh3"
)

const (
	shardCount = 16
	slotBytes  = 24
	countBytes = 4
	// A shard starts at about firstSlots, so that a small partition costs little.
	firstSlots = 64
	minSlots   = 8
)

// location names a record by its chunk and its index there. It is never zero,
// and a later record has a greater one.
type location uint64

// expiredBit marks a tombstone that hides older values and then goes itself.
const expiredBit location = 1

func locate(chunk, index int) location { return location(chunk+1)<<32 | location(index)<<1 }

func (l location) chunk() int { return int(l>>32) - 1 }
func (l location) index() int { return int(uint32(l) >> 1) }

// sighting is a key, known by its hash, and a place where it occurs.
type sighting struct {
	hash xxh3.Uint128
	at   location
}

// keyMap finds the last location of each key within a fixed amount of memory.
//
// When keys do not fit, it gives up on a part of the hash space and covers that
// in a later round over the same records. So the outcome does not depend on the
// memory, and each segment is still rewritten only once.
type keyMap struct {
	seed   uint64 // random, so that nobody can prepare two keys with one hash
	shards [shardCount]shard
}

// shard is an open-addressed table of the keys whose hash.Lo is in [from, to].
type shard struct {
	sync.Mutex
	slots    []sighting
	release  func()   // frees slots
	counts   []uint32 // sightings of each slot's key, if they are wanted
	used     int
	limit    int // of used, at this size
	maxSlots int
	from, to uint64
	finished bool // earlier rounds have covered all of its hashes
	// overflow, if set, takes all keys once the table is full, so that no hash is given up.
	overflow *overflow
}

// newKeyMap spills to scratch, unless that is nil.
func newKeyMap(memory int64, counting bool, scratch *blockFile) *keyMap {
	m := &keyMap{seed: rand.Uint64()}
	for i := range m.shards {
		m.shards[i].init(memory/shardCount, counting)
		if scratch != nil {
			m.shards[i].overflow = &overflow{blockFile: scratch}
		}
	}
	return m
}

func (s *shard) init(memory int64, counting bool) {
	perSlot := int64(slotBytes)
	if counting {
		perSlot, s.counts = perSlot+countBytes, []uint32{}
	}
	s.maxSlots = int(max(minSlots, memory/perSlot))
	s.to, s.release = math.MaxUint64, func() {}
	// Doubling from here ends at the full size, not just below it.
	s.rebuild(s.maxSlots >> max(0, bits.Len(uint(s.maxSlots/firstSlots))-1))
}

func (s *shard) free() {
	s.release()
	s.slots, s.release = nil, func() {}
}

// spilled reports whether the keys have left the table for the scratch file.
func (s *shard) spilled() bool { return s.overflow != nil && s.overflow.dirty != nil }

// close frees the map's memory.
func (m *keyMap) close() {
	for i := range m.shards {
		m.shards[i].free()
	}
}

func (m *keyMap) hash(key []byte) xxh3.Uint128 { return xxh3.Hash128Seed(key, m.seed) }

func shardOf(hash xxh3.Uint128) int { return int(hash.Hi % shardCount) }

// sightings collects what one worker has seen, sorted by shard, so that a lock
// is taken once for many keys.
type sightings [shardCount][]sighting

func (s *sightings) add(hash xxh3.Uint128, at location) {
	bucket := &s[shardOf(hash)]
	*bucket = append(*bucket, sighting{hash, at})
}

// putAll empties seen into the map. Workers may call it at once, in any order.
func (m *keyMap) putAll(seen *sightings) {
	// Skipping busy shards keeps one worker from trailing behind another.
	for _, wait := range []bool{false, true} {
		for i, bucket := range seen {
			s := &m.shards[i]
			if len(bucket) == 0 {
				continue
			}
			if wait {
				s.Lock()
			} else if !s.TryLock() {
				continue
			}
			s.putAll(bucket)
			s.Unlock()
			seen[i] = bucket[:0]
		}
	}
}

func (s *shard) putAll(seen []sighting) {
	if !s.spilled() {
		s.prefetch(seen)
	}
	for ; len(seen) > 0 && !s.spilled(); seen = seen[1:] {
		s.put(seen[0])
	}
	if len(seen) > 0 {
		s.overflow.add(s.overflow.dirty, seen)
	}
}

// eachAbsent empties seen, and calls visit for those whose key this round covers
// and has not met. No putAll may run meanwhile.
func (m *keyMap) eachAbsent(seen *sightings, visit func(location)) {
	for i, bucket := range seen {
		if s := &m.shards[i]; s.spilled() {
			s.Lock()
			s.overflow.add(s.overflow.clean, bucket)
			s.Unlock()
		} else {
			s.eachAbsent(bucket, visit)
		}
		seen[i] = bucket[:0]
	}
}

func (s *shard) eachAbsent(seen []sighting, visit func(location)) {
	s.prefetch(seen)
	for _, one := range seen {
		if s.covers(one.hash) && s.slots[s.find(one.hash)].at == 0 {
			visit(one.at)
		}
	}
}

// each visits the last location of every key of this round, with its count of
// sightings if the map is counting.
func (m *keyMap) each(visit func(at location, count uint32)) {
	for i := range m.shards {
		m.shards[i].each(visit)
	}
}

func (s *shard) each(visit func(at location, count uint32)) {
	for i := range s.slots {
		if at := s.slots[i].at; at != 0 {
			visit(at, s.count(i))
		}
	}
}

// nextRound empties the map and turns it to the hashes that it gave up on. It
// returns false if there are none.
func (m *keyMap) nextRound() bool {
	more := false
	for i := range m.shards {
		s := &m.shards[i]
		s.finished = s.to == math.MaxUint64
		more = more || !s.finished
	}
	for i := 0; more && i < shardCount; i++ {
		s := &m.shards[i]
		s.turnTo(s.to+1, s.nextEnd())
	}
	return more
}

func (s *shard) turnTo(from, to uint64) {
	s.from, s.to, s.used = from, to, 0
	clear(s.slots)
	clear(s.counts)
}

// nextEnd returns the hash up to which the next round's keys should just fit,
// if they lie as densely as this round's. That saves rounds, and every rebuild.
func (s *shard) nextEnd() uint64 {
	const margin = 0.99
	width := float64(s.to-s.from) * margin * float64(s.limit) / float64(max(s.used, 1))
	if width >= float64(math.MaxUint64-s.to) {
		return math.MaxUint64
	}
	return s.to + max(uint64(width), 1)
}

func (s *shard) covers(hash xxh3.Uint128) bool {
	return hash.Lo >= s.from && hash.Lo <= s.to && !s.finished
}

func (s *shard) count(slot int) uint32 {
	if s.counts == nil {
		return 0
	}
	return s.counts[slot]
}

func (s *shard) home(hash xxh3.Uint128) int {
	slot, _ := bits.Mul64(hash.Hi, uint64(len(s.slots)))
	return int(slot)
}

// prefetch touches the slots that find will need. These loads do not depend on
// one another, so the processor waits for all of their cache misses at once.
func (s *shard) prefetch(bucket []sighting) {
	var sum location
	for i := range bucket {
		home := s.home(bucket[i].hash)
		sum += location(s.slots[home].hash.Hi) + s.slots[min(home+1, len(s.slots)-1)].at
	}
	runtime.KeepAlive(sum) // or the loads are optimised away
}

// find returns the slot that holds hash, or the empty one where it belongs.
func (s *shard) find(hash xxh3.Uint128) int {
	slots := s.slots
	for i := s.home(hash); ; {
		if slot := &slots[i]; slot.hash == hash || slot.at == 0 {
			return i
		}
		if i++; i == len(slots) {
			i = 0
		}
	}
}

func (s *shard) put(one sighting) {
	if !s.covers(one.hash) {
		return
	}
	i := s.find(one.hash)
	slot := &s.slots[i]
	if slot.at == 0 {
		slot.hash = one.hash
		s.used++
	}
	slot.at = max(slot.at, one.at)
	if s.counts != nil && s.counts[i] < math.MaxUint32 {
		s.counts[i]++
	}
	for s.used > s.limit {
		s.makeRoom()
	}
}

// makeRoom doubles the table or, at its full size, spills it or gives up a quarter of its hashes.
func (s *shard) makeRoom() {
	if len(s.slots) == s.maxSlots && s.overflow != nil {
		s.overflow.begin(s.slots)
		s.free()
		s.used = 0
		return
	}
	size := 2 * len(s.slots)
	if len(s.slots) == s.maxSlots {
		s.to -= (s.to - s.from) / 4
	}
	if size > s.maxSlots*3/4 {
		size = s.maxSlots
	}
	s.rebuild(size)
}

func (s *shard) rebuild(size int) {
	slots, counts := s.slots, s.counts
	defer s.release()
	s.slots, s.release = allocate(size)
	s.used, s.limit = 0, size*5/8
	if size == s.maxSlots {
		// Long probes are cheaper than another round.
		s.limit = min(size*92/100, size-2)
	}
	if counts != nil {
		s.counts = make([]uint32, size)
	}
	for old, one := range slots {
		if one.at == 0 || !s.covers(one.hash) {
			continue
		}
		i := s.find(one.hash)
		s.slots[i] = one
		s.used++
		if counts != nil {
			s.counts[i] = counts[old]
		}
	}
}
