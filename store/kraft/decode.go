package kraft

import (
	"cmp"
	"errors"

	"kdir/store/internal/wire"
	"kdir/store/record"
)

// Decode reads the value of a data record. It returns nil for a kind of record
// that an Image has no use for, such as a delegation token.
func Decode(value []byte) (Record, error) {
	r := newReader(value)
	recordType, version, err := r.frame()
	if err != nil {
		return nil, err
	}
	decoded := r.record(recordType, version)
	if decoded == nil {
		return nil, nil
	}
	if err := dataSchemas[recordType].Check(version, &r.Reader); err != nil {
		return nil, err
	}
	return decoded, nil
}

func (r *reader) frame() (recordType, version int, err error) {
	frame := r.Uvarint()
	recordType, version = r.Uvarint(), r.Uvarint()
	if r.Err != nil || frame != frameVersion {
		return 0, 0, errors.New("not a metadata record")
	}
	return recordType, version, nil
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
		decoded = &TopicRecord{Name: r.Text(), ID: r.UUID()}
	case typeConfig:
		decoded = &ConfigRecord{Resource: ResourceType(r.Int8()), Name: r.Text(), Key: r.Text(), Value: r.NullableText()}
	case typeQuota:
		decoded = r.quotaRecord()
	case typeSCRAM, typeRemoveSCRAM:
		decoded = r.credentialRecord(recordType == typeRemoveSCRAM)
	case typeACL:
		decoded = r.aclRecord()
	case typeRemoveACL:
		decoded = &RemoveACLRecord{ID: r.UUID()}
	case typeRemoveTopic:
		decoded = &RemoveTopicRecord{ID: r.UUID()}
	case typeFeatureLevel:
		decoded = &FeatureLevelRecord{Name: r.Text(), Level: r.Int16()}
	case typeUnregisterBroker:
		decoded = unregisterBroker{r.registration()}
	case typeFenceBroker:
		decoded = brokerChange{registration: r.registration(), fence: 1}
	case typeUnfenceBroker:
		decoded = brokerChange{registration: r.registration(), fence: -1}
	case typeClearELR:
		decoded = clearELR{topic: r.Text()}
	case typeMigrationState:
		decoded = Migration(r.Int8())
	case typeBeginTransaction:
		decoded = beginTransaction
	case typeEndTransaction:
		decoded = endTransaction
	case typeAbortTransaction:
		decoded = abortTransaction
	default:
		return nil
	}
	r.SkipTags()
	return decoded
}

func (r *reader) registration() registration { return registration{r.Int32(), r.Int64()} }

func (r *reader) partition(version int) *PartitionRecord {
	p := &PartitionRecord{}
	p.Index, p.TopicID = r.Int32(), r.UUID()
	p.Replicas, p.ISR, p.Removing, p.Adding = r.Int32s(), r.Int32s(), r.Int32s(), r.Int32s()
	p.Leader, p.LeaderEpoch, p.PartitionEpoch = r.Int32(), r.Int32(), r.Int32()
	if version >= 1 {
		p.Directories = r.uuids()
	}
	r.Tags(func(tag int) {
		switch tag {
		case 0:
			p.RecoveryState = r.Int8()
		case 1:
			p.ELR = r.Int32s()
		case 2:
			p.LastKnownELR = r.Int32s()
		}
	})
	return p
}

func (r *reader) partitionChange() *PartitionChangeRecord {
	c := &PartitionChangeRecord{Index: r.Int32(), TopicID: r.UUID()}
	r.Tags(func(tag int) {
		switch tag {
		case 0:
			c.ISR = r.Int32s()
		case 1:
			if leader := r.Int32(); leader != leaderUnchanged {
				c.Leader = &leader
			}
		case 2:
			c.Replicas = r.Int32s()
		case 3:
			c.Removing = r.Int32s()
		case 4:
			c.Adding = r.Int32s()
		case 5:
			if state := r.Int8(); state >= 0 {
				c.RecoveryState = &state
			}
		case 6:
			c.ELR = r.Int32s()
		case 7:
			c.LastKnownELR = r.Int32s()
		case 8:
			c.Directories = r.uuids()
		}
	})
	return c
}

func (r *reader) registerBroker(version int) registerBroker {
	b := Broker{ID: r.Int32()}
	if version >= 2 {
		b.OnZooKeeper = r.Bool()
	}
	r.UUID() // incarnation
	b.Epoch = r.Int64()
	b.Endpoints, b.Features = r.listeners(), r.features()
	b.Rack, b.Fenced = r.Text(), r.Bool()
	if version >= 1 {
		r.Bool() // in controlled shutdown
	}
	r.Tags(func(tag int) {
		switch tag {
		case 0:
			b.LogDirs = r.uuids()
		case 1:
			b.CordonedDirs = r.uuids()
		}
	})
	return registerBroker{broker: b}
}

func (r *reader) listeners() (endpoints []Endpoint) {
	for n := r.Length(1); n > 0 && r.Err == nil; n-- {
		endpoints = append(endpoints, r.endpoint())
		r.Int16() // security protocol
		r.SkipTags()
	}
	return endpoints
}

func (r *reader) features() map[string]VersionRange {
	features := map[string]VersionRange{}
	for n := r.Length(1); n > 0 && r.Err == nil; n-- {
		name := r.Text()
		features[name] = VersionRange{Min: r.Int16(), Max: r.Int16()}
		r.SkipTags()
	}
	return features
}

func (r *reader) endpoint() Endpoint {
	return Endpoint{Listener: r.Text(), Host: r.Text(), Port: uint16(r.Int16())}
}

func (r *reader) brokerChange() brokerChange {
	c := brokerChange{registration: r.registration()}
	r.Tags(func(tag int) {
		switch tag {
		case 0:
			c.fence = r.Int8()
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
	return wire.Array(&r.Reader, smallestVoter, func() Voter {
		voter := Voter{ID: r.Int32(), DirectoryID: r.UUID()}
		for n := r.Length(1); n > 0 && r.Err == nil; n-- {
			voter.Endpoint = cmp.Or(voter.Endpoint, r.endpoint())
			r.SkipTags()
		}
		r.Int32() // the range of kraft.version that it supports
		r.SkipTags()
		r.SkipTags()
		return voter
	})
}
