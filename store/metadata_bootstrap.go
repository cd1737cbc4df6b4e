package store

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"kdir/store/kraft"
	"kdir/store/record"
)

const bootstrapName = "bootstrap.checkpoint"

var metadataPartition = TopicPartition{Topic: MetadataTopic}

// unstartedMetadata is for a node that 3.9 formatted with a static quorum,
// which has no metadata log until its first start.
func (n *Node) unstartedMetadata(id Identity) (*Metadata, error) {
	dir := n.plannedMetadataDir()
	used := func(d *Dir) bool { return len(d.Partitions) > 0 || d.has(string(RecoveryPoints)) }
	if dir == nil || !dir.has(bootstrapName) || slices.ContainsFunc(n.Dirs, used) {
		return nil, errNoMetadata
	}
	absent := &Partition{
		TopicPartition: metadataPartition,
		Path:           dir.join(metadataPartition.String()),
		Dir:            dir,
		disk:           n.disk,
		info:           dir.directoryModel(),
	}
	m, err := n.replayLog(&Log{Partition: absent})
	if err == nil {
		m.standalone = m.OnlyMember(id.NodeID)
	}
	return m, err
}

// plannedMetadataDir returns the dir in which a first start would put the metadata log, or nil.
func (n *Node) plannedMetadataDir() *Dir {
	separate := n.property("metadata.log.dir")
	first, _, several := strings.Cut(n.property("log.dirs"), ",")
	if len(n.Dirs) == 1 && separate == "" && !several {
		return n.Dirs[0]
	}
	return n.configuredDir(cmp.Or(separate, first))
}

// readBootstrap finds the records that a first controller would start its log
// with: in the all-zero snapshot (4.4), or else in bootstrap.checkpoint.
func (m *Metadata) readBootstrap(decoder *record.Decoder) error {
	if m.snapshot != nil {
		if err := m.keepBootstrap(m.snapshot, decoder); err != nil {
			return err
		}
	}
	dir := m.Log.Dir
	for _, info := range dir.files {
		if info.Name == bootstrapName && m.bootstrap == nil {
			file := newFile(&Partition{Path: dir.Path, disk: m.Log.disk}, info)
			if err := m.keepBootstrap(&file, decoder); err != nil {
				return err
			}
		}
	}
	if m.Features[kraft.FeatureELR] == 0 {
		return nil
	}
	// With ELR on, the controller pins its static minimum as the cluster's default.
	const key = "min.insync.replicas"
	pin := &kraft.ConfigRecord{Resource: kraft.ResourceBroker, Key: key, Value: new(cmp.Or(dir.node.property(key), "1"))}
	m.bootstrap = append(m.bootstrap, pin.Encode(m.MetadataVersion()))
	return m.ApplyRecord(pin)
}

func (m *Metadata) keepBootstrap(file *File, decoder *record.Decoder) error {
	keep := func(batch *record.Batch, records []record.Record) error {
		for _, r := range records {
			m.bootstrap = append(m.bootstrap, bytes.Clone(r.Value))
		}
		return m.Apply(batch, records)
	}
	for batch, err := range file.Batches(0, Checked) {
		if err == nil && !batch.Control {
			err = file.replayBatch(batch, decoder, keep)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
