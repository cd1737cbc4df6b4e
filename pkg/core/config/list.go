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
		if !IsTopicKey(name) || topicKeys().find(l.Version, name) == nil {
			values[i] = asWritten(name, []Synonym{{Key: name, Value: l.Topic[name], Source: SourceTopic}})
			continue
		}
		var err error
		if values[i], err = l.topicValue(name); err != nil {
			errs = append(errs, err)
		}
	}
	return values, errors.Join(errs...)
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
