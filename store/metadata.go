package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/store/kraft"
	"kdir/store/record"
)

// Metadata is the cluster's state as this node's copy of the KRaft log has it.
type Metadata struct {
	*kraft.Image
	Log *Log
	// snapshot is the one that the replay began with, or nil.
	snapshot *File
	// end is the offset after the last record replayed.
	end record.Offset
	// epoch and Time are those of the last batch.
	epoch int32
	Time  record.Timestamp
	// controllerTime is that of the last batch which only a running controller writes.
	controllerTime record.Timestamp
	// VoterIDs are the controllers of the quorum, as far as the disk and server.properties tell.
	VoterIDs []int32

	standalone bool
	// elected is set if a controller has ever led this log.
	elected bool
	// bootstrap holds the records that kafka-storage left for the first
	// controller, until one has copied them into the log.
	bootstrap [][]byte
}

// Metadata replays the newest snapshot and the log after it, once. Where there is no metadata log, it fails with an error for which IsMetadataAbsent is true.
func (n *Node) Metadata() (*Metadata, error) { return n.metadata() }

// Standalone reports whether the node is known to be a whole cluster by itself:
// the only controller and the only broker.
func (n *Node) Standalone() bool {
	m, err := n.Metadata()
	return err == nil && m.standalone
}

// metadataHolder returns the dir with the metadata log, or nil.
func (n *Node) metadataHolder() *Dir {
	if i := slices.IndexFunc(n.Dirs, func(d *Dir) bool { return d.metadataLog != nil }); i >= 0 {
		return n.Dirs[i]
	}
	return nil
}

func (n *Node) replayMetadata() (*Metadata, error) {
	dir := n.metadataHolder()
	if dir == nil {
		id, err := n.Identity()
		switch {
		case err != nil:
			return nil, err
		case id.KRaft:
			return n.unstartedMetadata(id)
		case n.Dirs[0].isBackup():
			return nil, backupError{}
		case n.mayHaveMigrated():
			return nil, errNoMetadata
		}
		return nil, ErrZooKeeper
	}
	id, idErr := dir.identity() // Identity may need the metadata
	log, err := dir.metadataLog.Log()
	if err != nil {
		return nil, err
	}
	m, err := n.replayLog(log)
	if err == nil {
		m.standalone = idErr == nil && m.OnlyMember(id.NodeID)
	}
	return m, err
}

func (n *Node) replayLog(log *Log) (*Metadata, error) {
	m := &Metadata{Image: kraft.NewImage(), Log: log, Time: record.NoTimestamp}
	if err := m.replay(); err != nil {
		return nil, fmt.Errorf("the metadata is unreadable: %w", err)
	}
	if !n.usesKRaftLog(m) {
		return nil, errMigrating
	}
	m.VoterIDs = n.voterIDs(m)
	return m, nil
}

func (m *Metadata) replay() error {
	decoder := m.Log.NewDecoder()
	if snapshots := m.Log.metadataSnapshots(); len(snapshots) > 0 {
		m.snapshot = snapshots[len(snapshots)-1]
		if err := m.snapshot.replaySnapshot(decoder, m.apply); err != nil {
			return err
		}
		m.end = m.snapshot.Base
	}
	hasData := m.end > 0 // more than the records of an election
	m.elected = hasData
	for batch, err := range m.Log.metadataBatches(m.end) {
		if err != nil {
			return err
		}
		if err := batch.Segment.Log.replayBatch(batch.Batch, decoder, m.apply); err != nil {
			return err
		}
		m.end, hasData, m.elected = batch.LastOffset+1, hasData || !batch.Control, m.elected || batch.Control
	}
	if hasData {
		return nil
	}
	return m.readBootstrap(decoder)
}

func (m *Metadata) apply(batch *record.Batch, records []record.Record) error {
	m.epoch, m.Time = batch.LeaderEpoch, batch.MaxTimestamp
	if batch.Control || len(records) > 0 && kraft.IsNoOp(records[0].Value) {
		m.controllerTime = batch.MaxTimestamp
	}
	return m.Apply(batch, records)
}

// voterIDs asks the log (a dynamic quorum), then server.properties and quorum-state (a static one).
func (n *Node) voterIDs(m *Metadata) []int32 {
	var ids []int32
	for _, voter := range m.Voters {
		ids = append(ids, voter.ID)
	}
	if len(ids) > 0 {
		return ids
	}
	for voter := range strings.SplitSeq(n.property("controller.quorum.voters"), ",") {
		number, _, _ := strings.Cut(strings.TrimSpace(voter), "@")
		if id, err := strconv.ParseInt(number, 10, 32); err == nil {
			ids = append(ids, int32(id))
		}
	}
	// Without the file the voters stay unknown, and the node does not count as standalone.
	if _, voters, err := m.Log.readQuorumState(); err == nil {
		ids = append(ids, voters...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// OnlyMember reports whether a node is the only controller and the only broker.
func (m *Metadata) OnlyMember(node int32) bool {
	for id := range m.Brokers {
		if id != node {
			return false
		}
	}
	return slices.Equal(m.VoterIDs, []int32{node})
}

// Partition returns what the metadata says of a partition, or nil if there is no such partition.
func (m *Metadata) Partition(tp TopicPartition) *kraft.Partition {
	if topic := m.Topics[tp.Topic]; topic != nil {
		return topic.Partitions[tp.Partition]
	}
	return nil
}

// MetadataWithout replays a metadata log as if some of its snapshots were gone.
// It fails unless what remains reaches as far as they did.
func (n *Node) MetadataWithout(log *Log, snapshots []*File) (*Metadata, error) {
	without := *log
	without.Files = slices.DeleteFunc(slices.Clone(log.Files), func(f *File) bool { return slices.Contains(snapshots, f) })
	m, err := n.replayLog(&without)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range snapshots {
		if m.end < snapshot.Base {
			return nil, damaged(snapshot.Path(), 0, record.Truncated, "offsets %d to %d are in no other file", m.end,
				snapshot.Base-1)
		}
	}
	return m, nil
}
