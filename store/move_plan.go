package store

import (
	"errors"
	"fmt"
	"slices"

	"kdir/store/kraft"
)

// roomToAppend is the free space under which a move frees the source before it tells the metadata.
const roomToAppend = 64 << 10

// Move is what it takes to bring a partition to a log dir, from any state that
// an earlier, interrupted move left.
type Move struct {
	// Source is the log to copy, or nil if the target has it already.
	Source *Log
	// Obsolete are other copies of the partition, which are removed.
	Obsolete []*Partition

	tp      TopicPartition
	target  *Dir
	arrived *Partition // in the target: current or future if there is no Source, or else its staged copy
}

// PlanMove looks at every directory of a partition. It writes nothing.
func (n *Node) PlanMove(tp TopicPartition, target *Dir) (*Move, error) {
	m := &Move{tp: tp, target: target}
	var source, future *Partition
	for _, p := range n.copiesOf(tp) {
		switch {
		case p.Role == Current && p.Dir == target:
			m.arrived = p
		case p.Role == Current && source != nil:
			return nil, duplicateError(source, p)
		case p.Role == Current:
			source = p
		case p.Role == Future && n.adopts(p):
			future = p
		default:
			m.Obsolete = append(m.Obsolete, p)
		}
	}
	if err := target.checkCheckpoints(); err != nil {
		return nil, err
	}
	switch {
	case source == nil && m.arrived == nil && future == nil:
		return nil, DirsInconsistent.errorf("no log dir has a whole copy of %s", tp)
	case source == nil && m.arrived == nil && future.Dir != target:
		return nil, unfinishedMoveError(future)
	case source == nil && m.arrived == nil:
		m.arrived = future
	case future != nil:
		m.Obsolete = append(m.Obsolete, future) // the current log may have moved on since
	}
	if source == nil {
		return m, m.checkArrived()
	}
	return m, m.takeSource(source)
}

func (m *Move) takeSource(source *Partition) (err error) {
	if m.Source, err = source.Log(); err != nil {
		return err
	}
	if err := m.Source.checkWritable(); err != nil {
		return err
	}
	for _, f := range m.Source.Files {
		if !f.info.Mode.IsRegular() {
			return fmt.Errorf("%s is not a regular file, and not Kafka's; move it out of the partition first", f.Path())
		}
	}
	if m.arrived == nil {
		return m.Source.checkStartIsHere()
	}
	duplicate, err := m.arrived.Log()
	if err != nil {
		return err
	}
	if same, err := m.Source.SameAs(duplicate); err != nil {
		return err
	} else if !same {
		return duplicateError(source, m.arrived)
	}
	// Copying again costs time, but trusts nothing about how the duplicate was made.
	m.Obsolete, m.arrived = append(m.Obsolete, m.arrived), nil
	return m.Source.checkStartIsHere()
}

func (m *Move) checkArrived() error {
	log, err := m.arrived.Log()
	if err != nil {
		return err
	}
	return log.checkStartIsHere()
}

// checkStartIsHere keeps a move from dropping the only record of a log start.
func (l *Log) checkStartIsHere() error {
	if start, from := l.StartInOtherDir(); from != nil {
		return StaleLogStart.errorf("%s lists the log start %d for %s, which is now in %s", from.CheckpointPath(LogStarts),
			start, l.TopicPartition, l.Dir.Path)
	}
	return nil
}

// Finished reports whether the partition is in place, with nothing left to tidy.
func (m *Move) Finished() bool {
	n := m.target.node
	return m.Source == nil && m.arrived.Role == Current && len(m.Obsolete) == 0 &&
		n.reassignment(m.arrived, m.target) == nil && !slices.ContainsFunc(n.Dirs, m.staleIn)
}

func (m *Move) staleIn(d *Dir) bool {
	return d != m.target && slices.ContainsFunc(allCheckpoints, func(name Checkpoint) bool {
		_, listed, _ := d.Checkpoint(name, m.tp)
		return listed
	})
}

// Bytes returns the length of the files to copy.
func (m *Move) Bytes() int64 {
	var bytes int64
	if m.Source != nil {
		for _, f := range m.Source.filesToCopy() {
			bytes += f.length
		}
	}
	return bytes
}

// copiesOf returns the partition's directories in all dirs, except strays.
func (n *Node) copiesOf(tp TopicPartition) []*Partition {
	shortened, _, _ := parsePartitionName(nameInRole(tp, Deleting, kraft.UUID{}))
	copies := slices.Clone(directoriesOf(n.partitions, tp))
	addLeftovers := func(named []*Partition, role Role) {
		for _, p := range named {
			if p.Role == role {
				copies = append(copies, p)
			}
		}
	}
	for _, d := range n.Dirs {
		addLeftovers(directoriesOf(d.Leftovers, tp), Future)
		addLeftovers(directoriesOf(d.Leftovers, shortened), Deleting)
	}
	return copies
}

// directoriesOf searches a list that is in order.
func directoriesOf(list []*Partition, tp TopicPartition) []*Partition {
	first, _ := slices.BinarySearchFunc(list, tp, (*Partition).Compare)
	end := first
	for end < len(list) && list[end].TopicPartition == tp {
		end++
	}
	return list[first:end]
}

// assignment returns what the metadata says of the partition that p holds, and this node's id.
func (n *Node) assignment(p *Partition) (*kraft.Topic, *kraft.Partition, int32) {
	m, metadataErr := n.Metadata()
	self, identityErr := n.Identity()
	id, err := p.TopicID()
	if errors.Join(metadataErr, identityErr, err) != nil || m.TopicByID(id) == nil {
		return nil, nil, 0
	}
	return m.TopicByID(id), m.TopicByID(id).Partitions[p.Partition], self.NodeID
}

// adopts reports whether a starting broker would put a future copy in place of the current log.
func (n *Node) adopts(future *Partition) bool { return n.assignedTo(future, future.Dir) }

func (n *Node) assignedTo(p *Partition, d *Dir) bool {
	_, assigned, self := n.assignment(p)
	return assigned != nil && !d.ID().IsZero() && assigned.Directory(self) == d.ID()
}

// reassignment returns the record that puts p in a dir, or nil if none is needed or none can be appended.
func (n *Node) reassignment(p *Partition, d *Dir) *kraft.PartitionChangeRecord {
	topic, assigned, _ := n.assignment(p)
	if assigned == nil || len(assigned.Directories) != 1 || d.ID().IsZero() || n.assignedTo(p, d) ||
		n.CheckMetadataWritable() != nil {
		return nil
	}
	return &kraft.PartitionChangeRecord{TopicID: topic.ID, Index: p.Partition, Directories: []kraft.UUID{d.ID()}}
}

// checkNoOtherCopy refuses a log that has another copy on the node: a duplicate, or a future copy that the broker is about to prefer.
func (l *Log) checkNoOtherCopy() error {
	if l.Role != Current || l.State() == Running {
		return nil
	}
	for _, other := range l.Dir.node.copiesOf(l.TopicPartition) {
		switch {
		case other.Role == Current && other.Path != l.Path:
			return duplicateError(l.Partition, other)
		case other.Role == Future && l.Dir.node.adopts(other):
			return unfinishedMoveError(other)
		}
	}
	return nil
}

func duplicateError(a, b *Partition) error {
	return DirsInconsistent.errorf("the partition is in both %s and %s, so the broker will not start", a.Path, b.Path)
}

func unfinishedMoveError(future *Partition) error {
	return MoveInterrupted.errorf("a move of %s to %s was interrupted", future.TopicPartition, future.Dir.Path)
}
