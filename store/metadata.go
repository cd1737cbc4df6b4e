package store

import (
	"encoding/json"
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

// Metadata replays the newest snapshot and the log after it, once. It fails
// with an error that IsMetadataAbsent knows where there is no metadata log.
func (n *Node) Metadata() (*Metadata, error) { return n.metadata() }

// Standalone tells whether the node is known to be a whole cluster by itself:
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
	if !n.obeys(m) {
		return nil, errMigrating
	}
	m.VoterIDs = n.voterIDs(m)
	return m, nil
}

func (m *Metadata) replay() error {
	decoder := m.Log.NewDecoder()
	if err := m.replaySnapshot(decoder); err != nil {
		return err
	}
	begun := m.end > 0 // by more than an election
	m.elected = begun
	for batch, err := range m.Log.Batches(m.end, Checked) {
		if err != nil {
			return err
		}
		if batch.BaseOffset > m.end {
			return damaged(batch.Segment.Log.Path(), batch.Position, record.BadHeader,
				"offsets %d to %d are in neither the log nor a snapshot", m.end, batch.BaseOffset-1)
		}
		if err := m.apply(batch.Segment.Log, batch.Batch, decoder); err != nil {
			return err
		}
		m.end, begun, m.elected = batch.LastOffset+1, begun || !batch.Control, m.elected || batch.Control
	}
	if begun {
		return nil
	}
	return m.readBootstrap(decoder)
}

func (m *Metadata) replaySnapshot(decoder *record.Decoder) error {
	for _, f := range m.Log.Files {
		if f.Kind == MetadataSnapshot && f.Stage == InUse && f.Base != noBase {
			m.snapshot = f // names sort by offset
		}
	}
	if m.snapshot == nil {
		return nil
	}
	closed := false
	for batch, err := range m.snapshot.Batches(0, Checked) {
		if err != nil {
			return err
		}
		if err := m.apply(m.snapshot, batch, decoder); err != nil {
			return err
		}
		closed = batch.Control && batch.Position > 0
	}
	if !closed {
		return damaged(m.snapshot.Path(), record.Position(m.snapshot.Size()), record.Truncated, "the snapshot has no footer")
	}
	m.end = m.snapshot.Base
	return nil
}

func (m *Metadata) apply(in *File, batch *record.Batch, decoder *record.Decoder) error {
	records, err := decoder.Records(batch)
	if err != nil {
		return InFile(in.Path(), err)
	}
	if err := m.Apply(batch, records); err != nil {
		return damaged(in.Path(), batch.Position, record.BadRecords, "%v", err)
	}
	m.epoch, m.Time = batch.LeaderEpoch, batch.MaxTimestamp
	if batch.Control || len(records) > 0 && kraft.IsNoOp(records[0].Value) {
		m.controllerTime = batch.MaxTimestamp
	}
	return nil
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
	var state struct {
		CurrentVoters []struct {
			VoterID int32 `json:"voterId"`
		} `json:"currentVoters"`
	}
	// Without the file the voters stay unknown, and the node does not count as standalone.
	if data, err := n.readFile(m.Log.join(quorumStateName), maxTextBytes); err == nil && json.Unmarshal(data, &state) == nil {
		for _, voter := range state.CurrentVoters {
			ids = append(ids, voter.VoterID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// OnlyMember tells whether a node is the only controller and the only broker.
func (m *Metadata) OnlyMember(node int32) bool {
	for id := range m.Brokers {
		if id != node {
			return false
		}
	}
	return slices.Equal(m.VoterIDs, []int32{node})
}

// Partition returns what the metadata says of a partition, or nil if it has none such.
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
			return nil, damaged(snapshot.Path(), 0, record.Truncated, "offsets %d to %d are in no other file", m.end, snapshot.Base-1)
		}
	}
	return m, nil
}
