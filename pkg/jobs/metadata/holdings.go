package metadata

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"kdir/store"
	"kdir/store/kraft"
)

// held is one partition directory, with its log dir and its node.
type held struct {
	*Replica
	dir  *Dir
	node *Survivor
}

func (h held) broker() int32 { return h.node.NodeID }
func (h held) path() string  { return filepath.Join(h.dir.Path, h.Name) }

// compare is positive if h has later records than other.
func (h held) compare(other held) int {
	return cmp.Or(cmp.Compare(h.LastEpoch, other.LastEpoch), cmp.Compare(h.End, other.End))
}

// behind allows for running brokers, whose logs grow between one look and the next.
func (h held) behind(best held) bool {
	if h.node.Running || best.node.Running {
		return h.End < best.HighWatermark
	}
	return h.compare(best) < 0
}

// bestFirst breaks a tie for the copy that needs no new name, and then for the one that led last.
func bestFirst(a, b held) int {
	return cmp.Or(b.compare(a), cmp.Compare(a.Role, b.Role), cmp.Compare(b.HighestEpoch, a.HighestEpoch),
		cmp.Compare(a.broker(), b.broker()), cmp.Compare(a.Name, b.Name))
}

// currentInventories picks the inventory to use for each node: its dirs if they were given, or else its newest backup.
func currentInventories(survivors []*Survivor) (map[int32][]*Survivor, error) {
	byNode := map[int32][]*Survivor{}
	for _, s := range survivors {
		switch others := byNode[s.NodeID]; {
		case s.NodeID == noNode:
		case len(others) == 0, others[0].isBackup() && (!s.isBackup() || s.Taken.After(others[0].Taken)):
			byNode[s.NodeID] = []*Survivor{s}
		case !s.isBackup():
			for _, other := range others {
				if s.repeats(other) {
					return nil, fmt.Errorf(
						"%s and %s are copies of one log dir of node %d; give the one that the broker will start on",
						other.source,
						s.source,
						s.NodeID,
					)
				}
			}
			byNode[s.NodeID] = append(others, s)
		}
	}
	return byNode, nil
}

func (s *Survivor) repeats(other *Survivor) bool {
	return slices.ContainsFunc(s.Dirs, func(d Dir) bool {
		return len(d.Replicas) > 0 && !d.ID.IsZero() &&
			slices.ContainsFunc(other.Dirs, func(o Dir) bool { return o.ID == d.ID && len(o.Replicas) > 0 })
	})
}

// hasAllDirs reports whether every log dir of a broker was given, so that a partition which was not found does not exist there.
func hasAllDirs(inventories []*Survivor, registration *kraft.Broker) bool {
	var ids []kraft.UUID
	for _, s := range inventories {
		if len(s.Unmounted) > 0 {
			return false
		}
		if s.AllDirs {
			return true
		}
		for _, d := range s.Dirs {
			ids = append(ids, d.ID)
		}
	}
	return len(ids) > 0 &&
		(registration == nil || !slices.ContainsFunc(registration.LogDirs, func(id kraft.UUID) bool { return !slices.Contains(ids, id) }))
}

// groupByTopic groups the directories by topic name, and notes the brokers of which every log dir was given.
func (p *Plan) groupByTopic() (byName map[string][]held, err error) {
	inventories, err := currentInventories(p.survivors)
	if err != nil {
		return nil, err
	}
	byName, p.allDirsGiven = map[string][]held{}, map[int32]bool{}
	for _, id := range slices.Sorted(maps.Keys(inventories)) {
		lost := slices.Contains(p.options.LostBrokers, id)
		p.allDirsGiven[id] = hasAllDirs(inventories[id], p.state.Brokers[id])
		for _, s := range inventories[id] {
			if s.replicaCount() == 0 {
				continue
			}
			if id == p.NodeID && !hasRole(p.target, "broker") {
				return nil, fmt.Errorf("node id %d belongs to the broker in %s; give the new controller another node.id", id,
					s.source)
			}
			switch {
			case !lost:
				p.brokers = append(p.brokers, s)
			case s.isBackup(): // as from cron: the file has lostBackups the disks that it lists
				p.lostBackups = append(p.lostBackups, s)
			default:
				return nil, fmt.Errorf(
					"--lost-broker %d: that broker has survived in %s; leave out one of the two. If only one of its disks is lost, take that out of its log.dirs",
					id,
					s.source,
				)
			}
			for i := range s.Dirs {
				for j := range s.Dirs[i].Replicas {
					h := held{&s.Dirs[i].Replicas[j], &s.Dirs[i], s}
					if !lost {
						byName[h.Topic] = append(byName[h.Topic], h)
					}
					p.highestProducer = max(p.highestProducer, h.Producer)
				}
			}
		}
	}
	return byName, nil
}

// bestOnEachBroker returns one directory for each broker, best first. The rest stay out of use.
func (p *Plan) bestOnEachBroker(all []held) (copies []held) {
	slices.SortFunc(all, bestFirst)
	for _, h := range all {
		onBroker := func(other held) bool { return other.broker() == h.broker() && other.Role != store.Future }
		switch {
		case h.Role == store.Future && !slices.ContainsFunc(all, onBroker):
			p.leaveOut(h, "it is the copy of an unfinished move between log dirs, and may be incomplete")
		case h.Role == store.Future:
		case slices.ContainsFunc(copies, onBroker):
			p.leaveOut(h, "the broker has a later copy of the partition")
		default:
			copies = append(copies, h)
		}
	}
	return copies
}
