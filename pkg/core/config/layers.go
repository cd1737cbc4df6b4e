package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"kdir/store"
)

// Source is the level that a value comes from, by Kafka's name for it.
type Source string

// The levels, strongest first.
const (
	SourceTopic   Source = "DYNAMIC_TOPIC_CONFIG"
	SourceBroker  Source = "DYNAMIC_BROKER_CONFIG"
	SourceCluster Source = "DYNAMIC_DEFAULT_BROKER_CONFIG"
	SourceStatic  Source = "STATIC_BROKER_CONFIG"
	SourceDefault Source = "DEFAULT_CONFIG"
)

// Place names the level for people.
func (s Source) Place() string {
	switch s {
	case SourceTopic:
		return "the topic's config"
	case SourceBroker:
		return "the broker's dynamic config"
	case SourceCluster:
		return "the cluster's dynamic default"
	case SourceStatic:
		return "server.properties"
	case SourceDefault:
		return "Kafka's default"
	}
	return string(s)
}

// Layers holds the configs set at each level. Any map may be nil, and none is changed.
type Layers struct {
	Topic, Broker, Cluster, Static map[string]string
	Version                        Version

	started         store.ServerProperties // where each of Static is set
	metadataVersion int16                  // 0 if unknown
}

// Value is the setting in force for one key.
type Value struct {
	Name     string
	Value    string // as Kafka prints it, in the unit of Name
	Null     bool   // nothing sets it, and it has no default
	Source   Source
	Key      string    // the synonym that gave it, such as log.retention.hours
	Synonyms []Synonym // every setting that bears on it, the winner first
}

// Synonym is one setting of a key or of a key that stands in for it.
type Synonym struct {
	Key    string
	Value  string // as written, in the unit of Key
	Source Source
	// Override marks a static setting that is given by --override, and not in the file.
	Override bool
}

// Origin names a value's source for people, such as "log.retention.hours in server.properties".
func (v Value) Origin() string {
	switch {
	case v.Overridden():
		return "--override " + v.Key
	case v.Key == v.Name || v.Source == SourceDefault:
		return v.Source.Place()
	}
	return v.Key + " in " + v.Source.Place()
}

// YieldsToFile reports whether a line in server.properties would beat the value.
// That holds for some overrides too: log.retention.ms in the file beats one of log.retention.hours.
func (v Value) YieldsToFile() bool {
	return v.Source == SourceDefault || v.Overridden() && familyOf(v.Key)[0].name != v.Key
}

// Overridden reports whether the value is given by --override.
func (v Value) Overridden() bool { return len(v.Synonyms) > 0 && v.Synonyms[0].Override }

// Int returns the value of a key whose type is a whole number.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(v.Value, 10, 64) // Get has checked it
	return n
}

// Float returns the value of a key whose type is a number.
func (v Value) Float() float64 {
	f, _ := strconv.ParseFloat(v.Value, 64) // Get has checked it
	return f
}

// Bool returns the value of a key that is true or false.
func (v Value) Bool() bool { return v.Value == "true" }

// list returns the items of a key whose type is a list.
func (v Value) list() []string { return splitList(v.Value) }

// Has reports whether a list, such as cleanup.policy, holds an item.
func (v Value) Has(item string) bool { return slices.Contains(v.list(), item) }

// Get returns the setting that a topic obeys. A value that Kafka could not
// parse is an error, which names the key and its level.
//
// For segment.bytes that is internal.segment.bytes where it is set. A broker ignores
// a key that its release lacks, so such a key gets the default from the release that added it, which changes nothing.
func (l Layers) Get(topicKey string) (Value, error) {
	if _, set := l.Topic[InternalSegmentBytes]; set && topicKey == SegmentBytes &&
		topicKeys().find(l.Version, InternalSegmentBytes) != nil {
		value, err := l.topicValue(InternalSegmentBytes)
		value.Name = SegmentBytes
		return value, err
	}
	return l.topicValue(topicKey)
}

func (l Layers) topicValue(topicKey string) (Value, error) {
	if !IsTopicKey(topicKey) {
		return Value{}, fmt.Errorf("%q is not a topic config", topicKey)
	}
	k := topicKeys().find(l.Version, topicKey)
	if k == nil {
		return resolve(topicKey, topicKeys()[topicKey][0], nil)
	}
	var synonyms []Synonym
	if raw, set := l.Topic[topicKey]; set {
		synonyms = append(synonyms, Synonym{Key: topicKey, Value: raw, Source: SourceTopic})
	}
	if brokerKey := BrokerKey(topicKey); brokerKeys().find(l.Version, brokerKey) != nil {
		synonyms = l.appendBrokerSynonyms(synonyms, brokerKey)
	}
	return resolve(topicKey, k, synonyms)
}

// GetBroker returns a setting of the broker itself, such as log.cleaner.enable.
func (l Layers) GetBroker(name string) (Value, error) {
	switch k := brokerKeys().find(l.Version, name); {
	case k != nil:
		return resolve(name, k, l.appendBrokerSynonyms(nil, name))
	case name == "producer.id.expiration.ms": // 3.3 has one limit for both
		return l.GetBroker("transactional.id.expiration.ms")
	case brokerKeys()[name] != nil:
		return resolve(name, brokerKeys()[name][0], nil)
	}
	return Value{}, fmt.Errorf("%q is not a broker config", name)
}

func (l Layers) appendBrokerSynonyms(synonyms []Synonym, brokerKey string) []Synonym {
	family := familyFrom(brokerKey)
	levels := [...]struct {
		source Source
		values map[string]string
	}{{SourceBroker, l.Broker}, {SourceCluster, l.Cluster}, {SourceStatic, l.Static}}
	for _, level := range levels {
		for _, member := range family {
			// A broker ignores a dynamic setting of a key that is not dynamic.
			if raw, set := level.values[member.name]; set && (level.source == SourceStatic || l.mayBeDynamic(member.name)) {
				_, overridden := l.started.Overrides[member.name]
				synonyms = append(synonyms, Synonym{member.name, raw, level.source, overridden && level.source == SourceStatic})
			}
		}
	}
	for _, member := range family {
		if k := brokerKeys().find(l.Version, member.name); k != nil && k.hasDefault {
			synonyms = append(synonyms, Synonym{Key: member.name, Value: k.fallback, Source: SourceDefault})
		}
	}
	return synonyms
}

func (l Layers) mayBeDynamic(name string) bool {
	k := cmp.Or(brokerKeys().find(l.Version, name), brokerKeys().find(anyRelease, name))
	return k == nil || k.dynamic
}

// resolve makes the first synonym the value. On an error the value holds it as written.
func resolve(name string, k *key, synonyms []Synonym) (Value, error) {
	if len(synonyms) == 0 {
		return Value{Name: name, Value: k.fallback, Null: !k.hasDefault, Source: SourceDefault, Key: name}, nil
	}
	winner := synonyms[0]
	value := Value{Name: name, Value: winner.Value, Source: winner.Source, Key: winner.Key, Synonyms: synonyms}
	text, err := readSynonym(name, winner)
	if err != nil {
		place := winner.Source.Place()
		if winner.Override {
			place = "--override"
		}
		return value, fmt.Errorf("%s in %s %w; correct it there", show(winner.Key, winner.Value), place, err)
	}
	value.Value = text
	return value, nil
}

// readSynonym checks a setting and converts it to the unit of the key called name.
func readSynonym(name string, s Synonym) (string, error) {
	lines := brokerKeys()[anyKey(s.Key).name]
	if s.Source == SourceTopic {
		lines = topicKeys()[s.Key]
	}
	// A value that any release accepts can be read.
	k := lines[0]
	text, err := k.parse(s.Value)
	for i := 1; err != nil && i < len(lines); i++ {
		if accepted, otherErr := lines[i].parse(s.Value); otherErr == nil {
			k, text, err = lines[i], accepted, nil
		}
	}
	if err != nil || s.Key == name || k.kind.bits() == 0 {
		return text, err
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	n = n * familyFrom(s.Key)[0].scale / familyFrom(name)[0].scale
	switch isRetention := name == RetentionMs || name == "log.retention.ms"; {
	case isRetention && n == 0:
		return "", errors.New("must be -1 (forever) or at least 1, or the broker does not start")
	case isRetention && n < 0:
		n = -1
	}
	return strconv.FormatInt(n, 10), nil
}

// show prints a setting for a message, without its value if that may be secret.
func show(name, value string) string {
	if IsSecret(name) {
		return name
	}
	return fmt.Sprintf("%s=%.80q", name, value)
}
