package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"kdir/store/internal/checkpoint"
	"kdir/store/properties"
	"kdir/store/record"
)

// This file answers what the broker's loader asks of a node, beyond its logs.

// Checkpoints returns the four checkpoints of a log dir.
func Checkpoints() []Checkpoint { return slices.Clone(allCheckpoints) }

// CheckpointPath returns where the dir keeps a checkpoint.
func (d *Dir) CheckpointPath(name Checkpoint) string { return d.join(string(name)) }

// CheckCheckpoint says why a checkpoint cannot be read.
func (d *Dir) CheckCheckpoint(name Checkpoint) error {
	_, _, err := d.Checkpoint(name, TopicPartition{})
	return err
}

// SalvageCheckpoint returns the entries that are still legible in a malformed checkpoint.
func (d *Dir) SalvageCheckpoint(name Checkpoint) map[TopicPartition]record.Offset {
	data, _ := d.node.readFile(d.CheckpointPath(name), maxTextBytes) // then none is
	offsets := map[TopicPartition]record.Offset{}
	for key, offset := range checkpoint.SalvageOffsets(data) {
		offsets[TopicPartition(key)] = offset
	}
	return offsets
}

// IdentityPath returns where the dir keeps meta.properties.
func (d *Dir) IdentityPath() string { return d.join(metaPropertiesName) }

// HasIdentity tells whether meta.properties exists.
func (d *Dir) HasIdentity() bool { return d.has(metaPropertiesName) }

// IdentityIsBlank tells whether meta.properties parses but names no node, as an
// empty or NUL-filled one does. Kafka takes that for a ZooKeeper broker's file.
func (d *Dir) IdentityIsBlank() bool {
	data, err := d.node.readFile(d.IdentityPath(), maxTextBytes)
	values, parseErr := properties.Parse(bytes.Trim(data, "\x00"))
	return err == nil && parseErr == nil && cmp.Or(values["version"], "0") == "0" && values["broker.id"] == ""
}

// IsKRaft tells whether anything shows the node to be a KRaft one, even if its meta.properties is lost.
func (n *Node) IsKRaft() bool {
	if n.property("process.roles") != "" {
		return true
	}
	for _, d := range n.Dirs {
		if id, err := d.Identity(); err == nil && d.HasIdentity() {
			return id.KRaft
		}
	}
	return slices.ContainsFunc(n.Dirs, func(d *Dir) bool { return d.metadataLog != nil })
}

// ConfiguredID returns the node id in server.properties.
func (n *Node) ConfiguredID() (id int32, set bool) {
	number, err := strconv.ParseInt(cmp.Or(n.property("node.id"), n.property("broker.id")), 10, 32)
	return int32(number), err == nil && number >= 0
}

// ConfiguredMetadataDir returns the dir in which server.properties puts the
// metadata log, or nil if that is unknown or was not given.
func (n *Node) ConfiguredMetadataDir() *Dir {
	return n.configuredDir(cmp.Or(n.property("metadata.log.dir"), n.logDirNames()[0]))
}

// InLogDirs tells whether server.properties lists the dir among those for partitions.
func (d *Dir) InLogDirs() bool {
	return slices.ContainsFunc(d.node.logDirNames(), func(name string) bool { return d.node.configuredDir(name) == d })
}

// ForPartitions tells whether the broker loads partitions from the dir, as far as can be told.
func (d *Dir) ForPartitions() bool {
	if d.node.property("metadata.log.dir") != "" && d == d.node.ConfiguredMetadataDir() {
		return d.InLogDirs()
	}
	return d.InLogDirs() || !d.MetadataOnly()
}

func (n *Node) logDirNames() []string {
	return strings.Split(cmp.Or(n.property("log.dirs"), n.property("log.dir")), ",")
}

// ForeignIsEmpty tells whether one of the dir's Foreign directories holds nothing.
func (d *Dir) ForeignIsEmpty(name string) bool {
	info, statErr := d.node.fs.Stat(d.join(name))
	entries, err := d.node.fs.List(d.join(name))
	return statErr == nil && err == nil && !info.Link && len(entries) == 0
}

// Misnamed returns the files that the loader takes for Kafka's by their ending,
// and then stumbles on. It reads the offset up to the first dot, and opens or
// makes a segment under its 20-digit name.
func (l *Log) Misnamed() []*File {
	return slices.DeleteFunc(slices.Clone(l.Files), func(f *File) bool {
		parsed := f.Kind != OtherFile && (f.Kind != MetadataSnapshot || l.Topic == MetadataTopic) || f.Stage == Cleaned || f.Stage == Swap
		if !parsed || f.IsDir() || f.Stage == Deleted {
			return true
		}
		if f.Kind == MetadataSnapshot {
			return f.Base != noBase
		}
		digits, _, _ := strings.Cut(f.Name(), ".")
		base, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || f.Kind != LogFile || f.Stage != InUse {
			return err == nil
		}
		proper := fileName(record.Offset(base), LogFile, InUse)
		return f.Name() == proper || l.has(proper)
	})
}

func (l *Log) has(name string) bool {
	return slices.ContainsFunc(l.Files, func(f *File) bool { return f.Name() == name })
}

// TopicIDPath returns where the partition keeps its topic id.
func (p *Partition) TopicIDPath() string { return p.join(partitionMetadataName) }

// HasTopicIDFile tells whether partition.metadata exists, be it empty.
func (l *Log) HasTopicIDFile() bool { return l.has(partitionMetadataName) }

// ActiveUnsealed tells whether the active time index still ends in the zeros
// that a clean stop cuts off.
func (l *Log) ActiveUnsealed() bool {
	const entryBytes = 12
	active := l.Active()
	if active == nil || active.TimeIndex == nil || active.TimeIndex.Size() <= entryBytes {
		return false
	}
	reader, err := active.TimeIndex.open()
	if err != nil {
		return false
	}
	defer func() { _ = reader.Close() }()
	var last [entryBytes]byte
	_, err = reader.ReadAt(last[:], active.TimeIndex.Size()-entryBytes)
	return err == nil && last == [entryBytes]byte{}
}

// CheckQuorumState says why a controller cannot read the metadata log's quorum-state. It may be absent.
func (l *Log) CheckQuorumState() error {
	path := l.join(quorumStateName)
	data, err := l.readFile(path, maxTextBytes)
	if isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	var state struct {
		Version *int `json:"data_version"`
	}
	if json.Unmarshal(data, &state) != nil || state.Version == nil {
		return damaged(path, 0, record.BadHeader, "%.20q is not the JSON of an election", data)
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

// StartElsewhere returns a log start that another dir lists for the partition,
// above the log's own and within it: what a plain mv leaves behind.
func (l *Log) StartElsewhere() (start record.Offset, from *Dir) {
	own, err := l.StartOffset()
	for _, d := range l.Dir.node.Dirs {
		listed, _, _ := d.Checkpoint(LogStarts, l.TopicPartition) // 0 if unreadable
		if err != nil || listed <= max(own, start) {
			continue
		}
		if end, err := l.EndOffset(); err == nil && listed <= end {
			start, from = listed, d
		}
	}
	return start, from
}

// Registered tells whether the broker last ran with this dir, as far as the metadata says.
func (d *Dir) Registered() bool {
	broker := d.node.registration()
	return broker != nil && slices.Contains(broker.LogDirs, d.ID())
}
