package kraft

func newFrame(recordType, version int) *writer {
	w := &writer{}
	w.uvarint(frameVersion)
	w.uvarint(recordType)
	w.uvarint(version)
	return w
}

// partitionVersion is the version of both partition records at a metadata.version.
func partitionVersion(metadataVersion int16) int {
	switch {
	case metadataVersion >= levelELR:
		return 2
	case metadataVersion >= LevelDirectories:
		return 1
	}
	return 0
}

// Encode implements Encodable.
func (t *TopicRecord) Encode(int16) []byte {
	w := newFrame(typeTopic, 0)
	w.string(t.Name)
	w.uuid(t.ID)
	w.noTags()
	return w.bytes
}

// Encode implements Encodable. It leaves out what the version has no field for.
func (p *PartitionRecord) Encode(metadataVersion int16) []byte {
	version := partitionVersion(metadataVersion)
	w := newFrame(typePartition, version)
	w.int32(p.Index)
	w.uuid(p.TopicID)
	w.int32s(p.Replicas)
	w.int32s(p.ISR)
	w.int32s(p.Removing)
	w.int32s(p.Adding)
	w.int32(p.Leader)
	w.int32(p.LeaderEpoch)
	w.int32(p.PartitionEpoch)
	if version >= 1 {
		w.uuids(p.Directories)
	}
	var tags tagWriter
	if p.RecoveryState != 0 {
		tags.add(0, func(w *writer) { w.int8(p.RecoveryState) })
	}
	if version >= 2 {
		tags.addInt32s(1, p.ELR)
		tags.addInt32s(2, p.LastKnownELR)
	}
	w.tags(tags)
	return w.bytes
}

// Encode implements Encodable.
func (c *ConfigRecord) Encode(int16) []byte {
	w := newFrame(typeConfig, 0)
	w.int8(int8(c.Resource))
	w.string(c.Name)
	w.string(c.Key)
	w.nullableString(c.Value)
	w.noTags()
	return w.bytes
}

// Encode implements Encodable. It leaves out what the version has no field for.
func (c *PartitionChangeRecord) Encode(metadataVersion int16) []byte {
	version := partitionVersion(metadataVersion)
	w := newFrame(typePartitionChange, version)
	w.int32(c.Index)
	w.uuid(c.TopicID)
	var tags tagWriter
	tags.addInt32s(0, c.ISR)
	if c.Leader != nil {
		tags.add(1, func(w *writer) { w.int32(*c.Leader) })
	}
	tags.addInt32s(2, c.Replicas)
	tags.addInt32s(3, c.Removing)
	tags.addInt32s(4, c.Adding)
	if c.RecoveryState != nil {
		tags.add(5, func(w *writer) { w.int8(*c.RecoveryState) })
	}
	if version >= 2 {
		tags.addInt32s(6, c.ELR)
		tags.addInt32s(7, c.LastKnownELR)
	}
	if version >= 1 && c.Directories != nil {
		tags.add(8, func(w *writer) { w.uuids(c.Directories) })
	}
	w.tags(tags)
	return w.bytes
}

// Encode implements Encodable.
func (t *RemoveTopicRecord) Encode(int16) []byte {
	w := newFrame(typeRemoveTopic, 0)
	w.uuid(t.ID)
	w.noTags()
	return w.bytes
}

// Encode implements Encodable.
func (f *FeatureLevelRecord) Encode(int16) []byte {
	w := newFrame(typeFeatureLevel, 0)
	w.string(f.Name)
	w.int16(f.Level)
	w.noTags()
	return w.bytes
}
