package kraft

import "strings"

const maxTopicNameBytes = 249

// IsTopicName reports whether a name has the characters and the length of a topic's.
func IsTopicName(name string) bool {
	return name != "" && len(name) <= maxTopicNameBytes && !strings.ContainsFunc(name, isIllegalInTopicName)
}

func isIllegalInTopicName(r rune) bool {
	isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !isAlphanumeric && r != '.' && r != '_' && r != '-'
}

// MetricName returns a topic's name in Kafka's metrics. No two topics may share one.
func MetricName(topic string) string { return strings.ReplaceAll(topic, ".", "_") }
