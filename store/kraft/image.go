package kraft

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"kdir/store/record"
)

// Image is the cluster's metadata after some records have been replayed.
type Image struct {
	Topics         map[string]*Topic
	TopicConfigs   map[string]map[string]string // by topic, then key
	BrokerConfigs  map[int32]map[string]string  // dynamic, by broker id, then key
	ClusterConfigs map[string]string            // dynamic defaults for every broker
	Brokers        map[int32]*Broker
	Features       map[string]int16 // levels, kraft.version among them
	Voters         []Voter          // of a dynamic quorum; a static one records none
	Migration      Migration
	Quotas         map[QuotaEntity]map[string]float64
	Credentials    map[Credential]int32 // the iterations of each
	OtherConfigs   map[Resource]map[string]string
	ACLs           map[UUID]ACL

	// ControllerFeatures holds what each controller supported when it last registered, as they do since 3.7.
	ControllerFeatures map[int32]map[string]VersionRange

	// mismatch is the first record that does not fit the records before it.
	mismatch    error
	topicsByID  map[UUID]*Topic
	removed     map[UUID]bool
	removedKeys map[string][]string // by topic name
	pending     transaction[Record]
	refusal     error
}

// Topic is a topic and its partitions.
type Topic struct {
	Name       string
	ID         UUID
	Partitions map[int32]*Partition
}

// Broker is a broker's latest registration.
type Broker struct {
	ID           int32
	Epoch        int64
	Rack         string
	Fenced       bool
	OnZooKeeper  bool   // it registered in order to migrate
	LogDirs      []UUID // the dirs that were online; none below LevelDirectories
	CordonedDirs []UUID // dirs that are to take no new partitions
	Features     map[string]VersionRange
	Endpoints    []Endpoint
}

// VersionRange is the levels of a feature that a broker supports, inclusive.
type VersionRange struct {
	Min, Max int16
}

// Voter is a controller of the metadata quorum.
type Voter struct {
	ID          int32
	DirectoryID UUID
	Endpoint    Endpoint // the first, which the other nodes use
}

// Endpoint is where a node listens.
type Endpoint struct {
	Listener, Host string
	Port           uint16
}

// Address returns the host and the port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) }

// NewImage returns the image of an empty log.
func NewImage() *Image {
	return &Image{
		Topics:             map[string]*Topic{},
		TopicConfigs:       map[string]map[string]string{},
		BrokerConfigs:      map[int32]map[string]string{},
		ClusterConfigs:     map[string]string{},
		Brokers:            map[int32]*Broker{},
		Features:           map[string]int16{},
		Quotas:             map[QuotaEntity]map[string]float64{},
		Credentials:        map[Credential]int32{},
		OtherConfigs:       map[Resource]map[string]string{},
		ControllerFeatures: map[int32]map[string]VersionRange{},
		ACLs:               map[UUID]ACL{},
		topicsByID:         map[UUID]*Topic{},
		removed:            map[UUID]bool{},
		removedKeys:        map[string][]string{},
	}
}

// TopicByID returns the topic with that id, or nil.
func (m *Image) TopicByID(id UUID) *Topic { return m.topicsByID[id] }

// WasRemoved reports whether a record since the snapshot deleted the topic with that id.
func (m *Image) WasRemoved(id UUID) bool { return m.removed[id] }

// ConfigKeysOfRemoved returns, sorted, the keys that were set on topics of that
// name when they were deleted, since the snapshot.
func (m *Image) ConfigKeysOfRemoved(topic string) []string {
	return slices.Compact(slices.Sorted(slices.Values(m.removedKeys[topic])))
}

// MetadataVersion returns the level of metadata.version, or 0 if none is set.
func (m *Image) MetadataVersion() int16 { return m.Features[FeatureMetadataVersion] }

// InTransaction reports whether a transaction has begun and not ended. Its
// records are not in the image, and a controller would abort them.
func (m *Image) InTransaction() bool { return m.pending.open }

// Refusal describes the first record that the image could skip, but on which Kafka's replay stops. It may be nil.
func (m *Image) Refusal() error { return cmp.Or(m.refusal, m.mismatch) }

// StopsOnlyControllers reports whether a node that is only a broker logs the Refusal and skips the record.
func (m *Image) StopsOnlyControllers() bool { return m.refusal == nil }

func (m *Image) noteMismatch(format string, args ...any) {
	m.mismatch = cmp.Or(m.mismatch, fmt.Errorf(format, args...))
}

// Directory returns the id of the log dir that holds a broker's replica, or
// zero if that is not recorded.
func (p *Partition) Directory(broker int32) UUID {
	if at := slices.Index(p.Replicas, broker); at >= 0 && at < len(p.Directories) {
		return p.Directories[at]
	}
	return UUID{}
}

// ApplyRecord replays one record. The image shares the record's slices.
func (m *Image) ApplyRecord(r Record) error {
	if _, isMark := r.(transactionMark); m.pending.open && !isMark {
		m.pending.records = append(m.pending.records, r)
		return nil
	}
	return r.applyTo(m)
}

func (m *Image) applyData(value []byte) error {
	decoded, err := Decode(value)
	switch {
	case err != nil:
		return err
	case decoded == nil:
		m.applyUndecoded(value)
		return nil
	}
	return m.ApplyRecord(decoded)
}

// applyUndecoded takes the little that the image needs from the records that Decode leaves out.
func (m *Image) applyUndecoded(value []byte) {
	r := newReader(value)
	recordType, version, _ := r.frame() // Decode has read it
	if recordType == typeRegisterController {
		id := r.Int32()
		r.UUID() // incarnation
		r.Bool() // ready to migrate
		r.listeners()
		m.ControllerFeatures[id] = r.features()
	}
	if dataSchemas[recordType] == nil && m.refusal == nil {
		m.refusal = fmt.Errorf("it holds a record of the unknown type %d, version %d", recordType, version)
	}
}

func (m *Image) applyControl(key, value []byte) error {
	kind, err := controlType(key)
	if err != nil || kind != record.ControlKRaftVersion && kind != record.ControlVoters {
		return err
	}
	r := newReader(value)
	version := int(uint16(r.Int16()))
	if kind == record.ControlVoters {
		m.Voters = r.voters()
	} else {
		m.Features[featureKRaftVersion] = r.Int16()
	}
	r.SkipTags()
	return controlSchemas[kind].Check(version, &r.Reader)
}

func (mark transactionMark) applyTo(m *Image) error {
	return m.pending.advance(mark, m.ApplyRecord)
}

func (t *TopicRecord) applyTo(m *Image) error {
	if old := m.Topics[t.Name]; old != nil {
		delete(m.topicsByID, old.ID)
		m.refusal = cmp.Or(m.refusal, fmt.Errorf("it creates the topic %s twice", t.Name))
	}
	topic := &Topic{Name: t.Name, ID: t.ID, Partitions: map[int32]*Partition{}}
	m.Topics[t.Name], m.topicsByID[t.ID] = topic, topic
	delete(m.removed, t.ID) // the topic was restored
	return nil
}

func (p *PartitionRecord) applyTo(m *Image) error {
	topic := m.topicsByID[p.TopicID]
	if topic == nil {
		return fmt.Errorf("partition %d belongs to the unknown topic id %s", p.Index, p.TopicID)
	}
	topic.Partitions[p.Index] = new(p.Partition)
	return nil
}

func (c *PartitionChangeRecord) applyTo(m *Image) error {
	topic := m.topicsByID[c.TopicID]
	if topic == nil || topic.Partitions[c.Index] == nil {
		return fmt.Errorf("a change names the unknown partition %d of topic id %s", c.Index, c.TopicID)
	}
	p := topic.Partitions[c.Index]
	replaceUnlessNil(&p.ISR, c.ISR)
	replaceUnlessNil(&p.Replicas, c.Replicas)
	replaceUnlessNil(&p.Removing, c.Removing)
	replaceUnlessNil(&p.Adding, c.Adding)
	replaceUnlessNil(&p.ELR, c.ELR)
	replaceUnlessNil(&p.LastKnownELR, c.LastKnownELR)
	replaceUnlessNil(&p.Directories, c.Directories)
	if c.Leader != nil {
		p.Leader = *c.Leader
		p.LeaderEpoch++
	}
	if c.RecoveryState != nil {
		p.RecoveryState = *c.RecoveryState
	}
	p.PartitionEpoch++
	return nil
}

func replaceUnlessNil[T any](field *[]T, value []T) {
	if value != nil {
		*field = value
	}
}

func (t *RemoveTopicRecord) applyTo(m *Image) error {
	topic := m.topicsByID[t.ID]
	if topic == nil {
		return fmt.Errorf("a removal names the unknown topic id %s", t.ID)
	}
	m.removed[t.ID] = true
	delete(m.topicsByID, t.ID)
	delete(m.Topics, topic.Name)
	m.removedKeys[topic.Name] = slices.AppendSeq(m.removedKeys[topic.Name], maps.Keys(m.TopicConfigs[topic.Name]))
	delete(m.TopicConfigs, topic.Name)
	return nil
}

func (c *ConfigRecord) applyTo(m *Image) error {
	switch {
	case c.Resource == ResourceTopic:
		setEntityConfig(m.TopicConfigs, c.Name, c)
	case c.Resource == ResourceBroker && c.Name == "":
		c.setIn(m.ClusterConfigs)
	case c.Resource == ResourceBroker:
		// A name that is not a number matches no broker, so the config has no effect.
		if id, err := strconv.ParseInt(c.Name, 10, 32); err == nil {
			setEntityConfig(m.BrokerConfigs, int32(id), c)
		}
	default:
		setEntityConfig(m.OtherConfigs, Resource{c.Resource, c.Name}, c)
	}
	return nil
}

func setEntityConfig[K comparable](entities map[K]map[string]string, entity K, c *ConfigRecord) {
	if entities[entity] == nil {
		entities[entity] = map[string]string{}
	}
	c.setIn(entities[entity])
	if len(entities[entity]) == 0 {
		delete(entities, entity)
	}
}

func (c *ConfigRecord) setIn(configs map[string]string) {
	if c.Value == nil {
		delete(configs, c.Key)
	} else {
		configs[c.Key] = *c.Value
	}
}

func (f *FeatureLevelRecord) applyTo(m *Image) error {
	if f.Level == 0 {
		delete(m.Features, f.Name)
	} else {
		m.Features[f.Name] = f.Level
	}
	return nil
}

func (state Migration) applyTo(m *Image) error {
	m.Migration = state
	return nil
}

func (r registerBroker) applyTo(m *Image) error {
	m.Brokers[r.broker.ID] = &r.broker
	return nil
}

func (u unregisterBroker) applyTo(m *Image) error {
	m.checkRegistration(u.registration)
	delete(m.Brokers, u.id)
	return nil
}

// checkRegistration reports whether a record names a broker's current registration.
func (m *Image) checkRegistration(r registration) bool {
	switch broker := m.Brokers[r.id]; {
	case broker == nil:
		m.noteMismatch("a record names the unregistered broker %d", r.id)
	case broker.Epoch != r.epoch:
		m.noteMismatch("a record names broker %d with the epoch %d, but it is registered with the epoch %d", r.id, r.epoch,
			broker.Epoch)
	default:
		return true
	}
	return false
}

func (c brokerChange) applyTo(m *Image) error {
	broker := m.Brokers[c.id]
	if broker == nil {
		return fmt.Errorf("a change names the unregistered broker %d", c.id)
	}
	if !m.checkRegistration(c.registration) {
		return nil
	}
	if c.fence != 0 {
		broker.Fenced = c.fence > 0
	}
	if len(c.logDirs) > 0 {
		broker.LogDirs = c.logDirs
	}
	replaceUnlessNil(&broker.CordonedDirs, c.cordoned)
	return nil
}

func (c clearELR) applyTo(m *Image) error {
	if c.topic != "" {
		if m.Topics[c.topic] == nil {
			m.noteMismatch("it clears the eligible leader replicas of the unknown topic %s", c.topic)
		}
		m.Topics[c.topic].clearELR()
		return nil
	}
	for _, topic := range m.Topics {
		topic.clearELR()
	}
	return nil
}

func (t *Topic) clearELR() {
	if t == nil {
		return
	}
	for _, p := range t.Partitions {
		p.ELR, p.LastKnownELR = nil, nil
	}
}
