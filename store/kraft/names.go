package kraft

import (
	"regexp"
	"strings"
)

var legalTopicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// IsTopicName reports whether a name has the characters and the length of a topic's.
func IsTopicName(name string) bool { return legalTopicName.MatchString(name) }

// MetricName returns a topic's name in Kafka's metrics. No two topics may share one.
func MetricName(topic string) string { return strings.ReplaceAll(topic, ".", "_") }
