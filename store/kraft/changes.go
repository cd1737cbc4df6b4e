package kraft

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"kdir/store/internal/wire"
	"kdir/store/record"
)

// Change is one thing that a record changed, in words. It holds no secret.
type Change struct {
	Kind      string  `json:"kind"`      // such as topic_deleted, config or leader
	Topic     string  `json:"topic"`     // "" if it is about no topic
	Partition *int32  `json:"partition"` // nil if it is about no single partition
	Subject   string  `json:"subject"`   // what else it is about, such as a config's key or a broker
	Old       *string `json:"old"`       // nil if there was none
	New       *string `json:"new"`       // nil if it was removed
}

func (s *State) applyControl(key, value []byte, epoch int32) error {
	before := s.Voters
	if err := s.Image.applyControl(key, value); err != nil || s.Watch == nil {
		return err
	}
	switch kind, _ := controlType(key); kind { // the image has read it
	case record.ControlVoters:
		s.differs(Change{Kind: "voters"}, textOrNil(VotersText(before)), textOrNil(VotersText(s.Voters)))
	case record.ControlLeaderChange:
		r := newReader(value)
		r.Int16() // version
		s.Watch(Change{Kind: "controller_elected", New: new(fmt.Sprintf("node %d at epoch %d", r.Int32(), epoch))})
	}
	return nil
}

// VotersText lists voters as kafka-storage's --initial-controllers takes them.
func VotersText(voters []Voter) string {
	texts := make([]string, len(voters))
	for i, v := range voters {
		texts[i] = fmt.Sprintf("%d@%s:%s", v.ID, v.Endpoint.Address(), v.DirectoryID)
	}
	return strings.Join(texts, ",")
}

func textOrNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (s *State) differs(c Change, before, after *string) {
	if (before == nil) != (after == nil) || before != nil && *before != *after {
		c.Old, c.New = before, after
		s.Watch(c)
	}
}

// report tells Watch what a record is about to change in the image.
func (s *State) report(decoded Record) {
	switch r := decoded.(type) {
	case *TopicRecord:
		s.Watch(Change{Kind: "topic_created", Topic: r.Name, New: new("id " + r.ID.String())})
	case *RemoveTopicRecord:
		s.reportRemoval(s.topicsByID[r.ID])
	case *PartitionRecord:
		if topic := s.topicsByID[r.TopicID]; topic != nil {
			s.Watch(
				Change{
					Kind:      "partition_created",
					Topic:     topic.Name,
					Partition: new(r.Index),
					New:       new("replicas " + idsText(r.Replicas)),
				},
			)
		}
	case *PartitionChangeRecord:
		s.reportPartition(r)
	case *ConfigRecord:
		s.reportConfig(r)
	case *FeatureLevelRecord:
		s.differs(Change{Kind: "feature", Subject: r.Name}, new(fmt.Sprint(s.Features[r.Name])), new(fmt.Sprint(r.Level)))
	case registerBroker:
		s.reportBroker(r.broker.ID, new("registered"))
	case unregisterBroker:
		s.reportBroker(r.id, nil)
	case brokerChange:
		if r.fence != 0 {
			s.reportBroker(r.id, fencedText(r.fence > 0))
		}
	}
}

func (s *State) reportRemoval(topic *Topic) {
	if topic == nil {
		return
	}
	was := []string{"id " + topic.ID.String(), fmt.Sprint("partitions ", len(topic.Partitions))}
	configs := s.TopicConfigs[topic.Name]
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		was = append(was, key+"="+*(&ConfigRecord{Key: key, Value: new(configs[key])}).shown())
	}
	s.Watch(Change{Kind: "topic_deleted", Topic: topic.Name, Old: new(strings.Join(was, ", "))})
}

func (s *State) reportPartition(r *PartitionChangeRecord) {
	topic := s.topicsByID[r.TopicID]
	if topic == nil || topic.Partitions[r.Index] == nil {
		return
	}
	p, index := topic.Partitions[r.Index], new(r.Index) // a pointer into the record would keep all of it in memory
	field := func(kind string, before, after []int32) {
		if after != nil {
			s.differs(Change{Kind: kind, Topic: topic.Name, Partition: index}, new(idsText(before)), new(idsText(after)))
		}
	}
	field("replicas", p.Replicas, r.Replicas)
	if r.Leader != nil {
		field("leader", []int32{p.Leader}, []int32{*r.Leader})
	}
	field("isr", p.ISR, r.ISR)
}

func idsText(ids []int32) string {
	if len(ids) == 0 || ids[0] == NoLeader {
		return "none"
	}
	text := make([]byte, 0, 32)
	for _, id := range ids {
		text = append(strconv.AppendInt(text, int64(id), 10), ',')
	}
	return string(text[:len(text)-1])
}

func (s *State) reportConfig(r *ConfigRecord) {
	c := Change{Kind: "config", Subject: r.Key}
	var configs map[string]string
	switch {
	case r.Resource == ResourceTopic:
		c.Topic, configs = r.Name, s.TopicConfigs[r.Name]
	case r.Resource != ResourceBroker:
		return // put reports it
	case r.Name == "":
		c.Subject, configs = "every broker: "+r.Key, s.ClusterConfigs
	default:
		id, _ := strconv.ParseInt(r.Name, 10, 32) // a controller accepts no other name
		c.Subject, configs = "broker "+r.Name+": "+r.Key, s.BrokerConfigs[int32(id)]
	}
	before := ConfigRecord{Resource: r.Resource, Key: r.Key}
	if value, set := configs[r.Key]; set {
		before.Value = &value
	}
	c.Old, c.New = before.shown(), r.shown()
	s.Watch(c)
}

func (s *State) reportBroker(id int32, after *string) {
	var before *string
	if broker := s.Brokers[id]; broker != nil {
		before = fencedText(broker.Fenced)
	}
	s.differs(Change{Kind: "broker", Subject: fmt.Sprint("broker ", id)}, before, after)
}

func fencedText(fenced bool) *string {
	if fenced {
		return new("fenced")
	}
	return new("active")
}

// keptChange describes the step between two records of one keptKey. Either may be nil.
func keptChange(recordType int, before, after []byte) (c Change) {
	var was, is *string
	if before != nil {
		c, was = keptText(recordType, before)
	}
	if after != nil {
		c, is = keptText(recordType, after)
	}
	c.Old, c.New = was, is
	return c
}

// Kafka's names, by their numbers on the wire.
var (
	scramMechanisms = map[int8]string{1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}
	configResources = map[int8]string{16: "client metrics", 32: "group"}
)

func nameIn(names map[int8]string, number int8) string {
	return cmp.Or(names[number], fmt.Sprint(number))
}

func keptText(recordType int, value []byte) (about Change, text *string) {
	r := fieldsOf(value)
	switch recordType {
	case typeACL:
		return r.aclText()
	case typeSCRAM:
		return Change{Kind: "scram_credential", Subject: r.Text() + ": " + nameIn(scramMechanisms, r.Int8())}, new(wire.Hidden)
	case typeToken:
		return Change{Kind: "delegation_token", Subject: r.Text()}, new(wire.Hidden)
	case typeQuota:
		q := r.quota()
		return Change{
			Kind:    "quota",
			Subject: q.entity + ": " + q.key,
		}, new(strconv.FormatFloat(math.Float64frombits(q.bits), 'f', -1, 64))
	}
	c := ConfigRecord{Resource: ResourceType(r.Int8()), Name: r.Text(), Key: r.Text(), Value: r.NullableText()}
	return Change{Kind: "config", Subject: nameIn(configResources, int8(c.Resource)) + " " + c.Name + ": " + c.Key}, c.shown()
}

func (r *reader) aclText() (about Change, text *string) {
	a := r.aclRecord()
	about = Change{Kind: "acl", Subject: a.ResourceType.Noun() + " " + a.ResourceName}
	if a.PatternType == ACLPrefixed {
		about.Subject += "*"
	} else if a.ResourceType == ACLTopic && a.ResourceName != ACLWildcard {
		about.Topic, about.Subject = a.ResourceName, ""
	}
	return about, new(fmt.Sprintf("%s %s to %s from host %s", a.Permission.Verb(), a.Operation.Title(), a.Principal, a.Host))
}
