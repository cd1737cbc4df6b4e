package kraft

import (
	"errors"
	"fmt"

	"kdir/store/record"
)

// Decode reads the value of a data record. It returns nil for a kind of record
// that an Image has no use for, such as an ACL.
func Decode(value []byte) (Record, error) {
	r := &reader{rest: value}
	recordType, version, err := r.frame()
	if err != nil {
		return nil, err
	}
	decoded := r.record(recordType, version)
	if decoded == nil {
		return nil, nil
	}
	if err := dataSchemas[recordType].check(version, r); err != nil {
		return nil, err
	}
	return decoded, nil
}

func (r *reader) frame() (recordType, version int, err error) {
	frame := r.uvarint()
	recordType, version = r.uvarint(), r.uvarint()
	if r.err != nil || frame != frameVersion {
		return 0, 0, errors.New("not a metadata record")
	}
	return recordType, version, nil
}

// check reports why a record that r has just read cannot be believed.
func (s *schema) check(version int, r *reader) error {
	switch {
	case version > s.maxVersion:
		return fmt.Errorf("%s version %d comes from a Kafka newer than 4.4; use a newer kdir", s.name, version)
	case r.err != nil:
		return fmt.Errorf("%s: %w", s.name, r.err)
	case len(r.rest) > 0:
		return fmt.Errorf("%s: %d bytes follow its last field", s.name, len(r.rest))
	}
	return nil
}

func (r *reader) record(recordType, version int) Record {
	var decoded Record
	switch recordType {
	case typePartition:
		return r.partition(version)
	case typePartitionChange:
		return r.partitionChange()
	case typeRegisterBroker:
		return r.registerBroker(version)
	case typeBrokerChange:
		return r.brokerChange()
	case typeTopic:
		decoded = &TopicRecord{Name: r.string(), ID: r.uuid()}
	case typeConfig:
		decoded = &ConfigRecord{Resource: ResourceType(r.int8()), Name: r.string(), Key: r.string(), Value: r.nullableString()}
	case typeRemoveTopic:
		decoded = &RemoveTopicRecord{ID: r.uuid()}
	case typeFeatureLevel:
		decoded = &FeatureLevelRecord{Name: r.string(), Level: r.int16()}
	case typeUnregisterBroker:
		decoded = unregisterBroker{id: r.brokerID()}
	case typeFenceBroker:
		decoded = brokerChange{id: r.brokerID(), fence: 1}
	case typeUnfenceBroker:
		decoded = brokerChange{id: r.brokerID(), fence: -1}
	case typeClearELR:
		decoded = clearELR{topic: r.string()}
	case typeBeginTransaction:
		decoded = beginTransaction
	case typeEndTransaction:
		decoded = endTransaction
	case typeAbortTransaction:
		decoded = abortTransaction
	default:
		return nil
	}
	r.skipTags()
	return decoded
}

// brokerID reads a broker's id and passes over the epoch that follows it.
func (r *reader) brokerID() int32 {
	id := r.int32()
	r.int64()
	return id
}

func (r *reader) partition(version int) *PartitionRecord {
	p := &PartitionRecord{}
	p.Index, p.TopicID = r.int32(), r.uuid()
	p.Replicas, p.ISR, p.Removing, p.Adding = r.int32s(), r.int32s(), r.int32s(), r.int32s()
	p.Leader, p.LeaderEpoch, p.PartitionEpoch = r.int32(), r.int32(), r.int32()
	if version >= 1 {
		p.Directories = r.uuids()
	}
	r.tags(func(tag int) {
		switch tag {
		case 0:
			p.RecoveryState = r.int8()
		case 1:
			p.ELR = r.int32s()
		case 2:
			p.LastKnownELR = r.int32s()
		}
	})
	return p
}

func (r *reader) partitionChange() *PartitionChangeRecord {
	c := &PartitionChangeRecord{Index: r.int32(), TopicID: r.uuid()}
	r.tags(func(tag int) {
		switch tag {
		case 0:
			c.ISR = r.int32s()
		case 1:
			if leader := r.int32(); leader != leaderUnchanged {
				c.Leader = &leader
			}
		case 2:
			c.Replicas = r.int32s()
		case 3:
			c.Removing = r.int32s()
		case 4:
			c.Adding = r.int32s()
		case 5:
			if state := r.int8(); state >= 0 {
				c.RecoveryState = &state
			}
		case 6:
			c.ELR = r.int32s()
		case 7:
			c.LastKnownELR = r.int32s()
		case 8:
			c.Directories = r.uuids()
		}
	})
	return c
}

func (r *reader) registerBroker(version int) registerBroker {
	b := Broker{ID: r.int32(), Features: map[string]VersionRange{}}
	if version >= 2 {
		r.bool() // migrating from ZooKeeper
	}
	r.uuid() // incarnation
	b.Epoch = r.int64()
	for n := r.length(1); n > 0 && r.err == nil; n-- {
		r.skipEndpoint()
		r.int16() // security protocol
		r.skipTags()
	}
	for n := r.length(1); n > 0 && r.err == nil; n-- {
		name := r.string()
		b.Features[name] = VersionRange{Min: r.int16(), Max: r.int16()}
		r.skipTags()
	}
	b.Rack, b.Fenced = r.string(), r.bool()
	if version >= 1 {
		r.bool() // in controlled shutdown
	}
	r.tags(func(tag int) {
		switch tag {
		case 0:
			b.LogDirs = r.uuids()
		case 1:
			b.CordonedDirs = r.uuids()
		}
	})
	return registerBroker{broker: b}
}

func (r *reader) skipEndpoint() {
	r.string() // listener
	r.string() // host
	r.int16()  // port
}

func (r *reader) brokerChange() brokerChange {
	c := brokerChange{id: r.brokerID()}
	r.tags(func(tag int) {
		switch tag {
		case 0:
			c.fence = r.int8()
		case 2:
			c.logDirs = r.uuids()
		case 3:
			c.cordoned = r.uuids()
		}
	})
	return c
}

func controlType(key []byte) (record.ControlType, error) {
	kind, ok := record.ParseControlKey(key)
	if !ok {
		return 0, errors.New("a control record's key is too short")
	}
	return kind, nil
}

func (r *reader) voters() []Voter {
	const smallestVoter = 4 + 16 + 1 + 5 + 1
	return readArray(r, smallestVoter, func() Voter {
		voter := Voter{ID: r.int32(), DirectoryID: r.uuid()}
		for n := r.length(1); n > 0 && r.err == nil; n-- {
			r.skipEndpoint()
			r.skipTags()
		}
		r.int32() // the range of kraft.version that it supports
		r.skipTags()
		r.skipTags()
		return voter
	})
}
