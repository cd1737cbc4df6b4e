package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// KafkaComplaint returns the words with which kafka-topics 4.4 refuses a new
// topic's configs. It returns "" for valid configs, and for faults whose message kdir does not know.
func KafkaComplaint(configs map[string]string) string {
	names := slices.Sorted(maps.Keys(configs))
	if at := slices.IndexFunc(names,
		func(name string) bool { return !IsTopicKey(name) || topicKeys().find(Version44, name) == nil }); at >= 0 {
		return "Unknown topic config name: " + names[at]
	}
	for _, name := range names {
		if value, reason := topicKeys().find(Version44, name).kafkaReason(trim(configs[name])); reason != "" {
			return fmt.Sprintf("Invalid value %s for configuration %s: %s", value, name, reason)
		}
	}
	m := &merged{Layers: Layers{Topic: configs, Version: Version44}}
	if least, most := m.get("min.compaction.lag.ms").Int(), m.get("max.compaction.lag.ms").Int(); m.err == nil && least > most {
		return fmt.Sprintf("conflict topic config setting min.compaction.lag.ms (%d) > max.compaction.lag.ms (%d)", least, most)
	}
	return ""
}

// kafkaReason returns the part of a value that Kafka's ConfigDef objects to, and why.
func (k *key) kafkaReason(value string) (culprit, reason string) {
	text, err := k.kind.canonical(value)
	switch {
	case err != nil && k.kind == kindBoolean:
		return value, "Expected value to be either true or false"
	case err != nil:
		return value, "Not a number of type " + strings.ToUpper(string(k.kind))
	case k.allowsAll(text):
		return "", ""
	case k.kind == kindList:
		items := splitList(text)
		text = items[slices.IndexFunc(items, func(item string) bool { return !k.allows(item) })]
	}
	low, high, isRange := strings.Cut(k.allowed, "..")
	number, _ := strconv.ParseFloat(text, 64)
	least, _ := strconv.ParseFloat(low, 64)
	switch {
	case !isRange:
		return text, "String must be one of: " + strings.ReplaceAll(k.allowed, "|", ", ")
	case strings.Contains(high, "|"):
		return "", ""
	case number < least:
		return text, "Value must be at least " + low
	}
	return text, "Value must be no more than " + high
}
