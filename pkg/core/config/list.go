package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// AllTopic returns every config of a topic by name, as a broker lists them. A
// value that cannot be parsed is listed as written, and named in the error.
func (l Layers) AllTopic() ([]Value, error) {
	names := withKeysOf(TopicKeys(cmp.Or(l.Version, Version44)), l.Topic)
	values := make([]Value, len(names))
	var errs []error
	for i, name := range names {
		var err error
		if values[i], err = l.listedValue(name); err != nil {
			errs = append(errs, err)
		}
	}
	return values, errors.Join(errs...)
}

func (l Layers) listedValue(name string) (Value, error) {
	if !IsTopicKey(name) || topicKeys().find(l.Version, name) == nil {
		return asWritten(name, []Synonym{{Key: name, Value: l.Topic[name], Source: SourceTopic}}), nil
	}
	return l.topicValue(name)
}

// AllOfEachTopic returns AllTopic as a function of a topic's own configs. It resolves
// only once what all topics inherit, so their values share those Synonyms.
func (l Layers) AllOfEachTopic() func(own map[string]string) ([]Value, error) {
	l.Topic = nil
	inherited, inheritedErr := l.AllTopic()
	byName := func(v Value, name string) int { return cmp.Compare(v.Name, name) }
	return func(own map[string]string) ([]Value, error) {
		topic := l
		if topic.Topic = own; inheritedErr != nil {
			return topic.AllTopic()
		}
		values := slices.Clone(inherited)
		for name := range own {
			at, listed := slices.BinarySearchFunc(values, name, byName)
			value, err := topic.listedValue(name)
			if err != nil || !listed {
				return topic.AllTopic()
			}
			values[at] = value
		}
		return values, nil
	}
}

// AllBroker returns every config of a broker by name, as written: a broker
// lists log.retention.ms as null when only log.retention.hours is set.
func (l Layers) AllBroker() []Value {
	names := withKeysOf(brokerKeys().listed(l.Version), l.Broker, l.Cluster, l.Static)
	values := make([]Value, len(names))
	for i, name := range names {
		synonyms := l.appendBrokerSynonyms(nil, name)
		own := slices.IndexFunc(synonyms, func(s Synonym) bool { return s.Key == name })
		if own < 0 {
			values[i] = Value{Name: name, Null: true, Source: SourceDefault, Key: name}
			continue
		}
		values[i] = asWritten(name, synonyms[own:])
	}
	return values
}

func asWritten(name string, synonyms []Synonym) Value {
	return Value{Name: name, Value: synonyms[0].Value, Source: synonyms[0].Source, Key: name, Synonyms: synonyms}
}

func withKeysOf(names []string, levels ...map[string]string) []string {
	for _, level := range levels {
		names = slices.AppendSeq(names, maps.Keys(level))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
