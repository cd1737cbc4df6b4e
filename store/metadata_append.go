package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kdir/store/kraft"
	"kdir/store/record"
)

const (
	// maxMetadataBatch is the largest batch that a controller will read.
	maxMetadataBatch      = 8 << 20
	metadataIndexInterval = 4096
)

// CheckMetadataWritable says why AppendMetadata would refuse, so that a plan can say it too.
func (n *Node) CheckMetadataWritable() error {
	m, err := n.Metadata()
	if errors.Is(err, ErrZooKeeper) {
		return &CauseError{MetadataShared, err}
	}
	if err != nil {
		return err
	}
	if err := n.checkSoleMember(m); err != nil {
		return err
	}
	switch level := m.MetadataVersion(); {
	case level == 0:
		return fmt.Errorf("%s sets no metadata.version; format the node with kafka-storage, or start the broker once", m.Log.Path)
	case level > kraft.LevelLatest:
		return MetadataTooNew.errorf("metadata.version is at level %d, and this kdir knows the levels up to %d (Kafka 4.4)",
			level, kraft.LevelLatest)
	case m.InTransaction():
		return errors.New(
			"the metadata log ends in an open transaction, whose abort would take kdir's records too; start the broker once",
		)
	}
	if err := m.Log.CheckEditable(); err != nil {
		return err
	}
	if end, err := m.Log.EndOffset(); err != nil || end == m.end || m.Log.Active() == nil {
		return err
	}
	return fmt.Errorf(
		"the metadata log in %s ends before its newest snapshot, so the broker will discard it; start the broker once",
		m.Log.Path,
	)
}

// checkSoleMember refuses every node but one that is a whole cluster: anywhere
// else a record appended to one copy of the log is lost, or forks it.
func (n *Node) checkSoleMember(m *Metadata) error {
	id, err := n.Identity()
	if err != nil {
		return err
	}
	refuse := func(format string, args ...any) error {
		return MetadataShared.errorf("node %d %s, so its metadata cannot be changed on disk", id.NodeID,
			fmt.Sprintf(format, args...))
	}
	roles := n.property("process.roles")
	switch {
	case roles != "" && !strings.Contains(roles, "controller"), len(m.VoterIDs) > 0 && !slices.Contains(m.VoterIDs, id.NodeID):
		return refuse("is only a broker, with a copy of the controllers' log")
	case len(m.VoterIDs) == 0 && n.ServerProperties == nil:
		return PropertiesNotGiven.errorf("nothing on disk says who the controllers are, as this node has never started")
	case len(m.VoterIDs) == 0:
		return refuse("has yet to join a quorum")
	case len(m.VoterIDs) > 1:
		return refuse("is one of %d controllers that vote on every change", len(m.VoterIDs))
	case roles != "" && !strings.Contains(roles, "broker"), roles == "" && m.Brokers[id.NodeID] == nil && m.elected:
		return refuse("is only a controller")
	case !m.standalone:
		return refuse("is one of %d brokers", len(m.Brokers))
	}
	dir, err := m.Log.Dir.Identity()
	if err == nil && len(m.Voters) == 1 && m.Voters[0].DirectoryID != dir.DirectoryID {
		return refuse("is not a voter: the quorum knows the directory id %s, and %s has %s", m.Voters[0].DirectoryID,
			m.Log.Dir.Path, dir.DirectoryID)
	}
	return err
}

// AppendMetadata appends each group of records as one batch, which after a
// crash is there whole or not at all. It then lists the node again, so
// Partitions and Dirs from before the call are stale.
//
// The batches take the log's last epoch. The sole voter elects itself at a
// higher one when it starts, and so commits them.
func (w *Writer) AppendMetadata(now time.Time, groups ...[]kraft.Encodable) error {
	if err := w.CheckMetadataWritable(); err != nil {
		return err
	}
	m, _ := w.Metadata() // the check has read it
	var batches [][][]byte
	for _, group := range groups {
		if len(group) > 0 {
			batches = append(batches, encodeGroup(group, m.MetadataVersion()))
		}
	}
	if len(batches) == 0 {
		return nil
	}
	if m.bootstrap != nil {
		batches = slices.Insert(batches, 0, m.bootstrap)
	}
	err := w.appendBatches(m, now, batches)
	if isDiskFull(err) {
		err = &CauseError{MetadataDiskFull, err}
	}
	return errors.Join(err, w.relist())
}

// CheckMetadataFits fails if AppendMetadata would refuse a group of records, which is not empty, as too large.
func CheckMetadataFits(group []kraft.Encodable, level int16) error {
	_, err := encodeMetadata(0, 1, time.Unix(0, 0), [][][]byte{encodeGroup(group, level)})
	return err
}

func encodeGroup(group []kraft.Encodable, level int16) [][]byte {
	values := make([][]byte, len(group))
	for i, r := range group {
		values[i] = r.Encode(level)
	}
	return values
}

// appendBatches leaves the indexes alone: every start rebuilds those of the metadata log.
func (w *Writer) appendBatches(m *Metadata, now time.Time, batches [][][]byte) error {
	log, end, epoch := m.Log, m.end, max(m.epoch, 1)
	data, err := encodeMetadata(end, epoch, now, batches)
	if err != nil {
		return err
	}
	editor, err := w.Edit(log, LogConfig{IndexIntervalBytes: metadataIndexInterval})
	if err != nil {
		return err
	}
	if log.Active() == nil {
		if err := editor.startMetadataLog(end); err != nil {
			return err
		}
	}
	log = editor.Log()
	if err := log.ensureQuorumState(m, epoch); err != nil {
		return err
	}
	// First, since the loader drops an epoch that starts at the log end.
	if err := log.editEpochs(func(epochs []LeaderEpoch) []LeaderEpoch { return withEpoch(epochs, epoch, end) }); err != nil {
		return err
	}
	active := log.Active()
	file, err := w.fs.Update(active.Log.Path())
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, active.Size); err == nil {
		err = file.Sync()
	}
	if err != nil {
		_ = file.Truncate(active.Size) // if this fails too, the next start cuts the torn batch
	}
	return errors.Join(err, file.Close())
}

func (e *Editor) startMetadataLog(base record.Offset) error {
	if err := e.log.makeDirs(e.log.Path, e.log.info); err != nil {
		return err
	}
	content := bytes.NewReader(partitionMetadata(kraft.MetadataTopicID))
	if err := e.log.replaceFile(e.log.join(partitionMetadataName), temporarySuffix, e.log.fileModel(), content); err != nil {
		return err
	}
	return e.startSegment(base)
}

func encodeMetadata(offset record.Offset, epoch int32, now time.Time, batches [][][]byte) ([]byte, error) {
	var data []byte
	builder := record.NewBuilder()
	for _, values := range batches {
		builder.Reset(record.Template(offset, epoch))
		for _, value := range values {
			builder.Add(record.Record{Offset: offset, Timestamp: record.TimestampOf(now), Value: value})
			offset++
		}
		batch, err := builder.Finish()
		if err != nil {
			return nil, err
		}
		if batch.Size > maxMetadataBatch {
			return nil, fmt.Errorf(
				"the change takes %d bytes of metadata, and a controller reads at most %d at once; split it",
				batch.Size,
				maxMetadataBatch,
			)
		}
		data = append(data, batch.Raw...)
	}
	return data, nil
}
