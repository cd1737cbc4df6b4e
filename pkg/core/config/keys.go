// Package config knows Kafka's topic and broker configs: their types and
// ranges, which broker key stands behind a topic key, and which level wins.
//
// The order is topic, one broker's dynamic configs, the cluster's dynamic
// defaults, server.properties, and Kafka's default. Within a level milliseconds
// beat minutes, which beat hours.
package config

import (
	_ "embed"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Keys that other packages and several rules here name.
const (
	CleanupPolicy        = "cleanup.policy"
	RetentionMs          = "retention.ms"
	RetentionBytes       = "retention.bytes"
	SegmentBytes         = "segment.bytes"
	InternalSegmentBytes = "internal.segment.bytes"
	MinInsyncReplicas    = "min.insync.replicas"
	RemoteStorageEnable  = "remote.storage.enable"
)

// key is one line of a table.
type key struct {
	name       string
	releases   Version
	kind       kind
	fallback   string // the default
	hasDefault bool
	allowed    string // words and ranges such as 1..9, between bars; "" is anything
	dynamic    bool   // a running broker can change it
	internal   bool   // Kafka lists it only when it is set
	patch      bool   // it was added in a patch release, and a node does not show which patch release it runs
}

// table holds each key's lines, oldest first.
type table map[string][]*key

var (
	//go:embed topic_keys.txt
	topicKeysText string
	//go:embed broker_keys.txt
	brokerKeysText string

	topicKeys  = sync.OnceValue(func() table { return parseTable(topicKeysText) })
	brokerKeys = sync.OnceValue(func() table { return parseTable(brokerKeysText) })
)

func parseTable(text string) table {
	t := table{}
	for line := range strings.Lines(text) {
		if line[0] == '#' {
			continue
		}
		column := strings.Fields(line)
		k := &key{name: column[0], releases: anyRelease, kind: kind(column[2])}
		if first, last, isSpan := strings.Cut(column[1], ".."); isSpan {
			k.releases = between(first, last)
		} else if first != "all" {
			k.releases = between(first, first)
		}
		k.hasDefault = column[3] != "null"
		if k.hasDefault {
			k.fallback = strings.Trim(column[3], `"`)
		}
		if column[4] != "-" {
			k.allowed = column[4]
		}
		k.dynamic = strings.Contains(column[5], "dynamic")
		k.internal = strings.Contains(column[5], "internal")
		k.patch = strings.Contains(column[5], "patch")
		t[k.name] = append(t[k.name], k)
	}
	return t
}

// find returns a key's definition in the newest of the releases, or nil if none of them has the key.
// A listener's override, such as listener.name.internal.ssl.key.password, is its plain key.
func (t table) find(v Version, name string) *key {
	if override, ok := strings.CutPrefix(name, "listener.name."); ok {
		_, name, _ = strings.Cut(override, ".")
		if _, afterMechanism, ok := strings.Cut(name, ".sasl."); ok && t[name] == nil {
			name = "sasl." + afterMechanism
		}
	}
	for _, k := range slices.Backward(t[name]) {
		if v == VersionUnknown || k.releases&v != 0 {
			return k
		}
	}
	return nil
}

// lackedBy names a release without the key, or returns "" if each of its patch releases has it.
func (t table) lackedBy(r release, name string) string {
	switch k := t.find(r.Version, name); {
	case k == nil:
		return r.name
	case k.patch:
		return r.name + ".0"
	}
	return ""
}

func (t table) names() []string { return slices.Sorted(maps.Keys(t)) }

// listed returns the keys that a broker lists even when they are not set.
func (t table) listed(v Version) []string {
	return slices.DeleteFunc(t.names(), func(name string) bool { k := t.find(v, name); return k == nil || k.internal })
}

// TopicKeys returns the names of the topic configs that Kafka documents, sorted.
func TopicKeys(v Version) []string { return topicKeys().listed(v) }

// anyKey finds a topic or broker key of any release.
func anyKey(name string) *key {
	if IsTopicKey(name) {
		return topicKeys().find(anyRelease, name)
	}
	return brokerKeys().find(anyRelease, name)
}

// throttleKeys exist only as dynamic broker configs.
var throttleKeys = []string{
	"leader.replication.throttled.rate", "follower.replication.throttled.rate",
	"replica.alter.log.dirs.io.max.bytes.per.second",
}

// IsTopicKey reports whether any release has a topic config of that name.
func IsTopicKey(name string) bool { return topicKeys()[name] != nil }

// IsKnown reports whether any release has a topic or broker config of that name.
func IsKnown(name string) bool { return anyKey(name) != nil || slices.Contains(throttleKeys, name) }

// IsSecret reports whether a key's value must never be shown. As in Kafka, that
// goes for every unknown key too, since a plugin may keep anything in it.
func IsSecret(name string) bool {
	if k := anyKey(name); k != nil {
		return k.kind == kindPassword
	}
	return !IsKnown(name) && !slices.Contains(ownKeys, name)
}

// synonym is a broker key that stands in for another, and the milliseconds in its unit.
type synonym struct {
	name  string
	scale int64
}

const (
	minute = 60 * 1000
	hour   = 60 * minute
)

// families are the broker keys that say one thing in several ways, strongest first.
var families = [][]synonym{
	{{"log.retention.ms", 1}, {"log.retention.minutes", minute}, {"log.retention.hours", hour}},
	{{"log.roll.ms", 1}, {"log.roll.hours", hour}},
	{{"log.roll.jitter.ms", 1}, {"log.roll.jitter.hours", hour}},
	{{"log.flush.interval.ms", 1}, {"log.flush.scheduler.interval.ms", 1}},
}

// familyOf returns a broker key with all its synonyms.
func familyOf(brokerKey string) []synonym {
	for _, family := range families {
		if slices.ContainsFunc(family, func(s synonym) bool { return s.name == brokerKey }) {
			return family
		}
	}
	return []synonym{{brokerKey, 1}}
}

// familyFrom returns a broker key and the synonyms that it beats.
func familyFrom(brokerKey string) []synonym {
	family := familyOf(brokerKey)
	return family[slices.IndexFunc(family, func(s synonym) bool { return s.name == brokerKey }):]
}

// renamed holds the broker keys that are not their topic key, with or without "log.".
var renamed = map[string]string{
	"delete.retention.ms":       "log.cleaner.delete.retention.ms",
	"file.delete.delay.ms":      "log.segment.delete.delay.ms",
	"flush.messages":            "log.flush.interval.messages",
	"flush.ms":                  "log.flush.interval.ms",
	"max.compaction.lag.ms":     "log.cleaner.max.compaction.lag.ms",
	"max.message.bytes":         "message.max.bytes",
	"min.cleanable.dirty.ratio": "log.cleaner.min.cleanable.ratio",
	"min.compaction.lag.ms":     "log.cleaner.min.compaction.lag.ms",
	"segment.index.bytes":       "log.index.size.max.bytes",
	"segment.jitter.ms":         "log.roll.jitter.ms",
	"segment.ms":                "log.roll.ms",
}

var brokerKeyByTopicKey = sync.OnceValue(func() map[string]string {
	found := maps.Clone(renamed)
	for name := range topicKeys() {
		for _, candidate := range []string{name, "log." + name} {
			if brokerKeys()[candidate] != nil {
				found[name] = candidate
			}
		}
	}
	return found
})

// BrokerKey returns the broker key that gives a topic key its default, or "".
func BrokerKey(topicKey string) string { return brokerKeyByTopicKey()[topicKey] }
