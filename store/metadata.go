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
	// Snapshot is the one that the replay began with, or nil.
	Snapshot *File
	// End is the offset after the last record replayed.
	End record.Offset
	// Epoch and Time are those of the last batch.
	Epoch int32
	Time  record.Timestamp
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
// with ErrZooKeeper or ErrNoMetadata where there is no metadata log.
func (n *Node) Metadata() (*Metadata, error) { return n.metadata() }

// Standalone tells whether the node is known to be a whole cluster by itself:
// the only controller and the only broker.
func (n *Node) Standalone() bool {
	m, err := n.Metadata()
	return err == nil && m.standalone
}

func (n *Node) replayMetadata() (*Metadata, error) {
	holder := slices.IndexFunc(n.Dirs, func(d *Dir) bool { return d.metadataLog != nil })
	if holder < 0 {
		id, err := n.Identity()
		switch {
		case err != nil:
			return nil, err
		case id.KRaft:
			return n.unstartedMetadata(id)
		}
		return nil, ErrZooKeeper
	}
	dir := n.Dirs[holder]
	id, idErr := dir.Identity()
	if idErr == nil && !id.KRaft {
		return nil, ErrZooKeeper // in mid-migration, the broker still obeys ZooKeeper
	}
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
	m.VoterIDs = n.voterIDs(m)
	return m, nil
}

func (m *Metadata) replay() error {
	decoder := m.Log.NewDecoder()
	if err := m.replaySnapshot(decoder); err != nil {
		return err
	}
	begun := m.End > 0 // by more than an election
	m.elected = begun
	for batch, err := range m.Log.Batches(m.End, Checked) {
		if err != nil {
			return err
		}
		if batch.BaseOffset > m.End {
			return damaged(batch.Segment.Log.Path(), batch.Position, record.BadHeader,
				"offsets %d to %d are in neither the log nor a snapshot", m.End, batch.BaseOffset-1)
		}
		if err := m.apply(batch.Segment.Log, batch.Batch, decoder); err != nil {
			return err
		}
		m.End, begun, m.elected = batch.LastOffset+1, begun || !batch.Control, m.elected || batch.Control
	}
	if begun {
		return nil
	}
	return m.readBootstrap(decoder)
}

func (m *Metadata) replaySnapshot(decoder *record.Decoder) error {
	for _, f := range m.Log.Files {
		if f.Kind == MetadataSnapshot && f.Stage == InUse && f.Base != noBase {
			m.Snapshot = f // names sort by offset
		}
	}
	if m.Snapshot == nil {
		return nil
	}
	closed := false
	for batch, err := range m.Snapshot.Batches(0, Checked) {
		if err != nil {
			return err
		}
		if err := m.apply(m.Snapshot, batch, decoder); err != nil {
			return err
		}
		closed = batch.Control && batch.Position > 0
	}
	if !closed {
		return damaged(m.Snapshot.Path(), record.Position(m.Snapshot.Size()), record.Truncated, "the snapshot has no footer")
	}
	m.End = m.Snapshot.Base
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
	m.Epoch, m.Time = batch.LeaderEpoch, batch.MaxTimestamp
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
