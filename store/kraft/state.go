package kraft

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/store/record"
)

// State is an Image together with all else that a controller needs, such as tokens
// and credentials. It can be written out again as the records of a snapshot.
type State struct {
	*Image
	// NextProducerID is the first id that no broker has been given.
	NextProducerID int64
	// Watch, if set, is called with each change just before it is made.
	Watch func(Change)

	// kept holds, byte for byte, the records that an Image does not hold in full.
	kept map[keptKey][][]byte
	// held has the values of the open transaction, since kept needs their bytes.
	held transaction[[]byte]
}

// keptKey names one thing that records set, change and remove.
type keptKey struct {
	recordType int // of the record that sets it
	id         string
}

// NewState returns the state of an empty log.
func NewState() *State { return &State{Image: NewImage(), kept: map[keptKey][][]byte{}} }

// Apply replays one batch of a snapshot or of the log. After an error the state cannot be trusted.
func (s *State) Apply(b *record.Batch, records []record.Record) error {
	return applyEach(b, records, func(key, value []byte) error { return s.applyControl(key, value, b.LeaderEpoch) }, s.ApplyValue)
}

// ApplyValue replays one data record. Those of a transaction count only once it has ended.
func (s *State) ApplyValue(value []byte) error {
	decoded, err := Decode(value)
	mark, isMark := decoded.(transactionMark)
	switch {
	case err != nil:
		return err
	case isMark:
		return s.held.advance(mark, s.ApplyValue)
	case s.held.open:
		s.held.records = append(s.held.records, bytes.Clone(value))
		return nil
	}
	if err := s.keep(decoded, value); err != nil {
		return err
	}
	if decoded == nil {
		return s.applyData(value) // which notes an unknown type
	}
	if s.Watch != nil {
		s.report(decoded)
	}
	return decoded.applyTo(s.Image)
}

// InTransaction reports whether a transaction has begun and not ended. Its records are not in the state.
func (s *State) InTransaction() bool { return s.held.open }

func (s *State) keep(decoded Record, value []byte) error {
	broker := func(id int32) keptKey { return keptKey{typeRegisterBroker, strconv.Itoa(int(id))} }
	switch r := decoded.(type) {
	case nil, *QuotaRecord, *CredentialRecord, *ACLRecord, *RemoveACLRecord:
		return s.keepUndecoded(value)
	case registerBroker:
		s.kept[broker(r.broker.ID)] = [][]byte{bytes.Clone(value)}
	case brokerChange:
		s.kept[broker(r.id)] = append(s.kept[broker(r.id)], bytes.Clone(value))
	case unregisterBroker:
		delete(s.kept, broker(r.id))
	case Migration:
		s.kept[keptKey{recordType: typeMigrationState}] = [][]byte{bytes.Clone(value)}
	case *ConfigRecord:
		if r.Resource != ResourceTopic && r.Resource != ResourceBroker {
			s.put(keptKey{typeConfig, fmt.Sprintf("%d %q %q", r.Resource, r.Name, r.Key)}, value, r.Value == nil)
		}
	}
	return nil
}

// keepUndecoded leaves out the registrations of controllers: each registers when
// it starts, and one that is permanently gone would hold back feature upgrades.
func (s *State) keepUndecoded(value []byte) error {
	r := newReader(value)
	recordType, version, _ := r.frame() // Decode has read it
	key, removes := keptKey{recordType: recordType}, false
	switch recordType {
	case typeProducerIDs:
		r.registration()
		s.NextProducerID = max(s.NextProducerID, r.Int64())
		return r.Err
	case typeACL, typeRemoveACL:
		key, removes = keptKey{typeACL, UUID(r.UUID()).String()}, recordType == typeRemoveACL
	case typeSCRAM, typeRemoveSCRAM:
		key, removes = keptKey{typeSCRAM, fmt.Sprintf("%q %d", r.Text(), r.Int8())}, recordType == typeRemoveSCRAM
	case typeToken:
		key.id = r.tokenID()
	case typeRemoveToken:
		key, removes = keptKey{typeToken, r.Text()}, true
	case typeQuota:
		quota := r.quota()
		key.id, removes = quota.entity+" "+quota.key, quota.remove
	default:
		return nil
	}
	if _, err := describe(dataSchemas[recordType], recordType, version, fieldsOf(value)); err != nil {
		return err
	}
	s.put(key, value, removes)
	return nil
}

// fieldsOf returns a reader of the fields of a data record.
func fieldsOf(value []byte) *reader {
	r := newReader(value)
	_, _, _ = r.frame() // a bad frame leaves r.Err set, or fields that do not parse
	return r
}

func (s *State) put(key keptKey, value []byte, removes bool) {
	var old []byte
	if earlier := s.kept[key]; earlier != nil {
		old = earlier[0]
	}
	if removes {
		value = nil
		delete(s.kept, key)
	} else {
		s.kept[key] = [][]byte{bytes.Clone(value)}
	}
	if s.Watch != nil && (old != nil || value != nil) {
		s.Watch(keptChange(key.recordType, old, value))
	}
}

func (r *reader) tokenID() string {
	r.Text() // owner
	r.Text() // requester
	for n := r.Length(1); n > 0 && r.Err == nil; n-- {
		r.Text() // renewer
	}
	r.Int64() // issued
	r.Int64() // last possible expiry
	r.Int64() // expiry
	return r.Text()
}

type quota struct {
	entity, key string
	bits        uint64 // of the float64 value
	remove      bool
}

func (r *reader) quota() quota {
	var parts []string
	for n := r.Length(1); n > 0 && r.Err == nil; n-- {
		kind, name := r.Text(), "<default>"
		if text := r.NullableText(); text != nil {
			name = strconv.Quote(*text)
		}
		parts = append(parts, kind+"="+name)
		r.SkipTags()
	}
	slices.Sort(parts) // Kafka writes them in the order of a hash map
	return quota{strings.Join(parts, ","), r.Text(), uint64(r.Int64()), r.Bool()}
}

// Access counts what a State holds about clients.
type Access struct {
	ACLs             int `json:"acls"`
	SCRAMCredentials int `json:"scram_credentials"`
	Quotas           int `json:"quotas"`
	DelegationTokens int `json:"delegation_tokens"`
}

// Access counts the ACLs, credentials, quotas and tokens.
func (s *State) Access() Access {
	count := map[int]int{}
	for key := range s.kept {
		count[key.recordType]++
	}
	return Access{count[typeACL], count[typeSCRAM], count[typeQuota], count[typeToken]}
}

// RemovedTopics returns the ids of the topics that the replay saw deleted, in order.
func (s *State) RemovedTopics() []UUID {
	return slices.SortedFunc(maps.Keys(s.removed), func(a, b UUID) int { return bytes.Compare(a[:], b[:]) })
}

// Values returns the data records that make this state from nothing. Equal states give equal bytes.
func (s *State) Values() [][]byte {
	level := s.MetadataVersion()
	values := [][]byte{(&FeatureLevelRecord{FeatureMetadataVersion, level}).Encode(level)}
	add := func(r Encodable) { values = append(values, r.Encode(level)) }
	addConfigs := func(resource ResourceType, name string, configs map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(configs)) {
			add(&ConfigRecord{resource, name, key, new(configs[key])})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Features)) {
		if name != FeatureMetadataVersion && name != featureKRaftVersion {
			add(&FeatureLevelRecord{name, s.Features[name]})
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.kept), keptKey.compare) {
		values = append(values, s.kept[key]...)
	}
	addConfigs(ResourceBroker, "", s.ClusterConfigs)
	for _, id := range slices.Sorted(maps.Keys(s.BrokerConfigs)) {
		addConfigs(ResourceBroker, strconv.Itoa(int(id)), s.BrokerConfigs[id])
	}
	for _, name := range slices.Sorted(maps.Keys(s.Topics)) {
		topic := s.Topics[name]
		add(&TopicRecord{name, topic.ID})
		addConfigs(ResourceTopic, name, s.TopicConfigs[name])
		for _, index := range slices.Sorted(maps.Keys(topic.Partitions)) {
			p := *topic.Partitions[index]
			if len(p.Directories) != len(p.Replicas) {
				p.Directories = make([]UUID, len(p.Replicas)) // it is older than directory ids
			}
			add(&PartitionRecord{topic.ID, p})
		}
	}
	if s.NextProducerID > 0 {
		values = append(values, producerIDsValue(s.NextProducerID))
	}
	return values
}

func (k keptKey) compare(other keptKey) int {
	return cmp.Or(cmp.Compare(k.recordType, other.recordType), cmp.Compare(k.id, other.id))
}

// producerIDsValue names no broker, as in a controller's own snapshots.
func producerIDsValue(next int64) []byte {
	w := newFrame(typeProducerIDs, 0)
	w.int32(-1)
	w.int64(-1)
	w.int64(next)
	w.noTags()
	return w.bytes
}

func (w *writer) int64(v int64) { w.bytes = binary.BigEndian.AppendUint64(w.bytes, uint64(v)) }
