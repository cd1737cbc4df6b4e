package placement

import (
	"cmp"
	"slices"

	"github.com/zeebo/xxh3"
)

// state is a Cluster while a plan changes it.
type state struct {
	Options
	cluster    *Cluster
	brokers    []*broker
	partitions []partition
	// waitsForSpace is set once a move was refused that will fit after the others are done.
	waitsForSpace bool
}

type broker struct {
	*Broker
	rack int
	dirs []*dir // those of Dirs, and then one for replicas whose dir is unknown
	open bin    // the dirs that take replicas
}

type dir struct {
	Dir
	broker             *broker
	volume             *volume
	capacity           float64
	bytes, bytesBefore int64
	replicas           []*replica
	sorted             bool
}

type volume struct {
	room  int64 // what may still arrive
	freed int64 // by replicas that leave; no move counts on it
}

type partition struct {
	*Partition
	replicas []*replica
	origin   []*dir
	// rank mixes the partitions, so that a broker gets some of each topic and of each size.
	rank uint64
}

type replica struct {
	partition *partition
	dir       *dir // nil for a new one
	at        int  // its index in dir.replicas
	bytes     int64
	lagging   bool
}

// bin is the unit that gets a share of the bytes: all open dirs of a broker, or a single dir.
type bin []*dir

func (b bin) bytes() (bytes float64) {
	for _, d := range b {
		bytes += float64(d.bytes)
	}
	return bytes
}

func (b bin) capacity() (capacity float64) {
	for _, d := range b {
		capacity += d.capacity
	}
	return capacity
}

func (b bin) count() (replicas int) {
	for _, d := range b {
		replicas += len(d.replicas)
	}
	return replicas
}

func (b bin) fill() float64 { return b.bytes() / b.capacity() }

// burden ranks the bins for a replica, lowest first. An empty replica adds no bytes, so the count of replicas decides.
func (b bin) burden(r *replica) float64 {
	if r.bytes == 0 {
		return float64(b.count()) / b.capacity()
	}
	return (b.bytes() + float64(r.bytes)) / b.capacity()
}

func newState(c *Cluster, options Options) *state {
	s := &state{Options: options, cluster: c, partitions: make([]partition, len(c.Partitions))}
	byID := map[int32]*broker{}
	for i := range c.Brokers {
		byID[c.Brokers[i].ID] = s.addBroker(&c.Brokers[i])
	}
	for i := range c.Partitions {
		from, p := &c.Partitions[i], &s.partitions[i]
		p.Partition, p.rank = from, xxh3.HashStringSeed(from.Topic, uint64(from.Partition))
		for _, given := range from.Replicas {
			b := byID[given.Broker]
			d := b.dirs[len(b.dirs)-1]
			if at := slices.IndexFunc(b.Dirs, func(d Dir) bool { return d.Path == given.Dir }); at >= 0 {
				d = b.dirs[at]
			}
			r := &replica{partition: p, bytes: given.Bytes, lagging: given.Lagging}
			p.replicas, p.origin = append(p.replicas, r), append(p.origin, d)
			d.add(r)
			d.bytesBefore += r.bytes
		}
	}
	return s
}

func (s *state) addBroker(from *Broker) *broker {
	b := &broker{Broker: from, rack: len(s.brokers)}
	if at := slices.IndexFunc(s.brokers, func(other *broker) bool { return other.Rack == from.Rack }); at >= 0 &&
		from.Rack != "" {
		b.rack = at
	}
	volumes := map[uint64]*volume{}
	for _, given := range from.Dirs {
		if volumes[given.Volume] == nil {
			volumes[given.Volume] = &volume{room: given.FreeBytes}
			if s.KeepFree != nil {
				volumes[given.Volume].room -= s.KeepFree(given.TotalBytes)
			}
		}
		d := &dir{Dir: given, broker: b, volume: volumes[given.Volume], capacity: float64(max(from.Capacity(&given), 1))}
		b.dirs = append(b.dirs, d)
		if !d.Closed && !d.Draining && !b.Draining {
			b.open = append(b.open, d)
		}
	}
	b.dirs = append(b.dirs, &dir{broker: b, volume: &volume{}})
	s.brokers = append(s.brokers, b)
	return b
}

func (d *dir) add(r *replica) {
	r.dir, r.at = d, len(d.replicas)
	d.replicas, d.bytes, d.sorted = append(d.replicas, r), d.bytes+r.bytes, false
}

// inOrder returns the replicas in an order that does not depend on earlier moves.
func (d *dir) inOrder() []*replica {
	if !d.sorted {
		slices.SortFunc(d.replicas, func(a, b *replica) int { return cmp.Compare(a.partition.rank, b.partition.rank) })
		for i, r := range d.replicas {
			r.at = i
		}
		d.sorted = true
	}
	return slices.Clone(d.replicas)
}

// lift takes a replica out of its dir.
func (r *replica) lift() {
	d := r.dir
	last := d.replicas[len(d.replicas)-1]
	d.replicas[r.at], last.at = last, r.at
	d.replicas, d.bytes, d.sorted = d.replicas[:len(d.replicas)-1], d.bytes-r.bytes, false
	if r.partition.startedIn(d) {
		d.volume.freed += r.bytes
	} else {
		d.volume.room += r.bytes
	}
	r.dir = nil
}

func (r *replica) moveTo(d *dir) {
	if r.dir != nil {
		r.lift()
	}
	d.add(r)
	if r.partition.startedIn(d) {
		d.volume.freed -= r.bytes
	} else {
		d.volume.room -= r.bytes
	}
}

// startedIn reports whether the partition was in a dir before the plan, so that putting it there copies nothing.
func (p *partition) startedIn(d *dir) bool { return slices.Contains(p.origin, d) }

func (p *partition) changed() bool {
	return !slices.EqualFunc(p.replicas, p.origin, func(r *replica, d *dir) bool { return r.dir == d })
}

// othersInRack counts the partition's other replicas in a broker's rack, and reports whether one is on that broker.
func (r *replica) othersInRack(b *broker) (inRack int, onBroker bool) {
	for _, other := range r.partition.replicas {
		if other != r && other.dir != nil && other.dir.broker.rack == b.rack {
			inRack++
			onBroker = onBroker || other.dir.broker == b
		}
	}
	return inRack, onBroker
}

// dirFor returns the emptiest dir of a bin that has room for a replica, or nil.
func (s *state) dirFor(r *replica, to bin) (best *dir) {
	if r.dir == nil || r.dir.broker != to[0].broker {
		// A broker that is given its own replica back keeps it where it is.
		if at := slices.IndexFunc(to, r.partition.startedIn); at >= 0 {
			return to[at]
		}
	}
	for i, d := range to {
		switch needed := max(r.bytes, 1); {
		case d.volume.room < needed && !r.partition.startedIn(d):
			s.waitsForSpace = s.waitsForSpace || d.volume.room+d.volume.freed >= needed
		case best == nil || to[i:i+1].burden(r) < (bin{best}).burden(r):
			best = d
		}
	}
	return best
}

// destination is dirFor for a move that is a free choice, and so may not crowd a rack.
func (s *state) destination(r *replica, to bin) *dir {
	if r.partition.Pinned {
		return nil
	}
	if from := r.dir.broker; from != to[0].broker {
		here, _ := r.othersInRack(from)
		there, taken := r.othersInRack(to[0].broker)
		if taken || there > here {
			return nil
		}
	}
	return s.dirFor(r, to)
}
