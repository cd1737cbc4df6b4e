package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/placement"
	"kdir/pkg/core/view"
)

// model is a cluster for the planner, in which each volume is one dir with no limit to what may arrive.
// So a plan never stops for lack of room, and a disk can come out more than full.
type model struct {
	Outlook
	cluster *placement.Cluster
	logs    []modelLog // of each partition
	disks   map[placement.Place]*modelDisk
	// largest is the broker that added ones are like. Their ids are from firstAdded on.
	largest           placement.Broker
	firstAdded        int32
	replicas          int
	replicationFactor int // a what-if's replication factor, or 0
}

type modelLog struct {
	policy
	bytes, daily float64
}

type modelDisk struct {
	DiskAhead
	otherBytes int64 // all but the surveyed logs
}

const boundless = math.MaxInt64 / 4

func newModel(s *Survey, snapshot *view.Snapshot, outlook Outlook) (*model, error) {
	if snapshot.Racks == nil && snapshot.Brokers != view.Known[int64](1) {
		return nil, failure.Invalid(
			"one node's files do not show the other brokers' disks: for the cluster's future, pass --bootstrap-server",
		)
	}
	m := &model{
		Outlook:           outlook,
		cluster:           &placement.Cluster{},
		disks:             map[placement.Place]*modelDisk{},
		replicationFactor: int(s.whatIf.ReplicationFactor),
	}
	m.addBrokers(snapshot)
	for i := range s.Topics {
		m.addTopic(&s.Topics[i])
		m.replicas += int(s.Topics[i].Partitions * s.Topics[i].ReplicationFactor)
	}
	if err := m.checkBrokers(s); err != nil {
		return nil, err
	}
	if snapshot.Racks != nil {
		m.cluster.GuessVolumes()
	}
	m.joinVolumes(s.whatIf.DiskBytes)
	return m, nil
}

func (m *model) broker(id int32) *placement.Broker {
	if m.cluster.Broker(id) == nil {
		m.cluster.Brokers = append(m.cluster.Brokers, placement.Broker{ID: id, Draining: slices.Contains(m.RemoveBrokers, id)})
		m.firstAdded = max(m.firstAdded, id+1)
	}
	return m.cluster.Broker(id)
}

func (m *model) addBrokers(snapshot *view.Snapshot) {
	for _, id := range slices.Sorted(maps.Keys(snapshot.Racks)) {
		m.broker(id).Rack = snapshot.Racks[id]
	}
	for _, d := range snapshot.Dirs {
		if b := m.broker(d.Broker.Value); d.FreeBytes.Known && !d.MetadataOnly {
			b.Dirs = append(b.Dirs,
				placement.Dir{Path: d.Path, Volume: d.Volume, TotalBytes: d.TotalBytes.Value, FreeBytes: d.FreeBytes.Value})
		}
	}
}

// addTopic gives all replicas of a partition the size of the largest, as one that is behind will catch up.
func (m *model) addTopic(t *TopicPlan) {
	for i, r := range t.replicas {
		if i == 0 || r.TopicPartition != t.replicas[i-1].TopicPartition {
			m.cluster.Partitions = append(m.cluster.Partitions, placement.Partition{TopicPartition: r.TopicPartition})
			m.logs = append(m.logs, modelLog{policy: t.applied[i]})
		}
		p, log := &m.cluster.Partitions[len(m.logs)-1], &m.logs[len(m.logs)-1]
		p.Replicas = append(p.Replicas,
			placement.Replica{Broker: m.broker(r.Broker.Value).ID, Dir: r.Dir, Bytes: r.SizeBytes.Value})
		if t.applied[i].ceiling(1) > log.ceiling(1) { // one replica's retention may be blocked
			log.policy = t.applied[i]
		}
		log.bytes = max(log.bytes, float64(r.SizeBytes.Value))
		if t.Unbounded != CompactOnly { // the number of keys decides there, not the ingest
			log.daily = max(log.daily, t.growthOf(i, false).daily)
		}
	}
}

func (m *model) checkBrokers(s *Survey) error {
	for _, id := range m.RemoveBrokers {
		if m.cluster.Broker(id) == nil {
			return failure.Invalid("--remove-broker: the cluster has no broker %d", id)
		}
	}
	for _, b := range m.cluster.Brokers {
		if len(b.Dirs) == 0 && !b.Draining {
			return fmt.Errorf(
				"broker %d did not tell the size of its disks; start it, or plan without it by --remove-broker %[1]d",
				b.ID,
			)
		}
	}
	brokers := int64(m.staying()) + m.AddBrokers
	for i := range s.Topics {
		if s.Topics[i].ReplicationFactor > brokers {
			return tooFewBrokers(&s.Topics[i], brokers)
		}
	}
	if brokers == 0 || !slices.ContainsFunc(m.cluster.Brokers, func(b placement.Broker) bool { return len(b.Dirs) > 0 }) {
		return failure.Invalid("no broker would be left")
	}
	return nil
}

// joinVolumes leaves each broker the first dir of each volume.
func (m *model) joinVolumes(resized Amount) {
	loads, joined := m.cluster.Loads(), map[placement.Place]string{}
	for i := range m.cluster.Brokers {
		b := &m.cluster.Brokers[i]
		var kept []placement.Dir
		for _, d := range b.Dirs {
			first := b.Dirs[slices.IndexFunc(b.Dirs, func(other placement.Dir) bool { return other.Volume == d.Volume })].Path
			if first == d.Path {
				used := d.TotalBytes - d.FreeBytes
				m.disks[placement.Place{Broker: b.ID, Dir: first}] = &modelDisk{
					DiskAhead{Broker: b.ID, TotalBytes: d.TotalBytes},
					used,
				}
				kept = append(kept, d)
			}
			place, disk := placement.Place{Broker: b.ID, Dir: d.Path}, m.disk(b.ID, first)
			joined[place], disk.Dirs = first, append(disk.Dirs, d.Path)
			disk.UsedBytes, disk.otherBytes = disk.UsedBytes+loads[place].Bytes, max(disk.otherBytes-loads[place].Bytes, 0)
		}
		for j := range kept {
			disk := m.disk(b.ID, kept[j].Path)
			if resized.Known {
				disk.TotalBytes, disk.otherBytes = resized.Value, 0
			}
			disk.UsedBytes += disk.otherBytes
			kept[j].TotalBytes, kept[j].FreeBytes = max(disk.TotalBytes-disk.otherBytes, 1), boundless
		}
		b.Dirs = kept
		if space(*b) > space(m.largest) {
			m.largest = *b
		}
	}
	for _, p := range m.cluster.Partitions {
		for i, r := range p.Replicas {
			p.Replicas[i].Dir = joined[placement.Place{Broker: r.Broker, Dir: r.Dir}]
		}
	}
}

func space(b placement.Broker) (bytes int64) {
	for _, d := range b.Dirs {
		bytes += d.TotalBytes
	}
	return bytes
}

// disk returns a volume. An added broker's has the size of its model's, and holds as much beside the logs.
func (m *model) disk(broker int32, dir string) *modelDisk {
	if broker >= m.firstAdded {
		broker = m.largest.ID
	}
	return m.disks[placement.Place{Broker: broker, Dir: dir}]
}

func (m *model) staying() int { return len(m.cluster.Brokers) - len(m.RemoveBrokers) }

// size is what a replica of the log holds after some days. No log is counted on to shrink.
func (m *model) size(log modelLog, days float64) int64 {
	grown := min(log.bytes+log.daily*m.written(days), log.ceiling(log.daily*m.factor(days)))
	return int64(min(max(log.bytes, grown), boundless/float64(m.replicas+1)))
}

func (m *model) grow(c *placement.Cluster, days float64) *placement.Cluster {
	c = c.Clone()
	for i, p := range c.Partitions {
		bytes := m.size(m.logs[i], days)
		for j := range p.Replicas {
			p.Replicas[j].Bytes = bytes
		}
	}
	return c
}

// layout is the cluster after some days, with brokers added and removed, as replicas balance would leave it.
func (m *model) layout(added int, days float64) *placement.Cluster {
	c := m.grow(m.cluster, days)
	for i := range int32(added) {
		c.Brokers = append(c.Brokers,
			placement.Broker{ID: m.firstAdded + i, Rack: smallestRack(c), Dirs: slices.Clone(m.largest.Dirs)})
	}
	if len(m.RemoveBrokers) > 0 || m.replicationFactor > 0 {
		c = replan(c, m.replicationFactor)
		c.Brokers = slices.DeleteFunc(c.Brokers, func(b placement.Broker) bool { return b.Draining })
	}
	return replan(c, 0)
}

func replan(c *placement.Cluster, factor int) *placement.Cluster {
	plan, _ := placement.Brokers(
		c,
		placement.Options{Tolerance: placement.DefaultTolerance, ReplicationFactor: factor, Partial: true},
	) // there is room, and there are brokers enough
	return plan.After
}

func smallestRack(c *placement.Cluster) string {
	counts := map[string]int{}
	for _, b := range c.Brokers {
		if !b.Draining {
			counts[b.Rack]++
		}
	}
	if len(counts) == 0 {
		return ""
	}
	return slices.MinFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return cmp.Compare(counts[a], counts[b]) })
}

func (m *model) fullest(c *placement.Cluster) (fullest float64) {
	loads := c.Loads()
	for _, b := range c.Brokers {
		for _, d := range b.Dirs {
			disk := m.disk(b.ID, d.Path)
			fullest = max(
				fullest,
				float64(disk.otherBytes+loads[placement.Place{Broker: b.ID, Dir: d.Path}].Bytes)/float64(max(disk.TotalBytes, 1)),
			)
		}
	}
	return fullest
}

// fullestOneLost drains the brokers that hold the most, each in turn. A replica that has nowhere to go stays.
func (m *model) fullestOneLost(c *placement.Cluster) float64 {
	const tried = 3
	held := map[int32]int64{}
	for place, load := range c.Loads() {
		held[place.Broker] += load.Bytes
	}
	ids := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(held))),
		func(a, b int32) int { return cmp.Compare(held[b], held[a]) })
	fullest := m.fullest(c)
	for _, id := range ids[:min(len(ids), tried)] {
		c.Broker(id).Draining = true
		fullest = max(fullest, m.fullest(replan(c, 0)))
		c.Broker(id).Draining = false
	}
	return fullest
}

func logBytes(c *placement.Cluster) (bytes int64) {
	for _, load := range c.Loads() {
		bytes += load.Bytes
	}
	return bytes
}

func (m *model) moved(after *placement.Cluster) (bytes int64) {
	for i, p := range after.Partitions {
		for _, r := range p.Replicas {
			if was := m.cluster.Partitions[i].On(r.Broker); was == nil || was.Dir != r.Dir {
				bytes += r.Bytes
			}
		}
	}
	return bytes
}

func (m *model) disksAhead(today *placement.Cluster) (disks []DiskAhead) {
	logs := map[placement.Place][]modelLog{}
	for i, p := range today.Partitions {
		for _, r := range p.Replicas {
			place := placement.Place{Broker: r.Broker, Dir: r.Dir}
			logs[place] = append(logs[place], m.logs[i])
		}
	}
	for _, b := range today.Brokers {
		for _, d := range b.Dirs {
			disk := *m.disk(b.ID, d.Path)
			used := func(days float64) int64 {
				bytes := disk.otherBytes
				for _, log := range logs[placement.Place{Broker: b.ID, Dir: d.Path}] {
					bytes += m.size(log, days)
				}
				return bytes
			}
			if b.ID >= m.firstAdded {
				disk.Broker, disk.Added, disk.UsedBytes = b.ID, true, disk.otherBytes
			}
			disk.BalancedBytes, disk.HorizonBytes = used(0), used(m.days())
			if disk.HorizonBytes >= disk.TotalBytes {
				disk.DaysUntilFull = view.Known(
					firstDay(0, m.days(), 24, func(days float64) bool { return used(days) >= disk.TotalBytes }),
				)
			}
			disks = append(disks, disk.DiskAhead)
		}
	}
	return disks
}
