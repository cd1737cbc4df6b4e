package backup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/core/config"
)

var (
	// keepAll are the settings by which a broker removes records, each with its stand-in for a backup that does not know it.
	keepAll = map[string]string{config.CleanupPolicy: "delete", config.RetentionMs: "-1", config.RetentionBytes: "-1"}
	// compactionKeys decide which records of a compacted topic go, and when.
	compactionKeys = []string{"delete.retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms"}
	// shapingKeys decide when those rules reach a record, and how safe a new one is.
	shapingKeys = []string{
		config.SegmentBytes,
		"segment.ms",
		"min.cleanable.dirty.ratio",
		"message.timestamp.type",
		"max.message.bytes",
		config.MinInsyncReplicas,
	}
)

// create plans a topic with the backup's configs, and returns the settings that it will have. What decides the fate
// of its records becomes its own even if the target has the same default, since another broker's may differ.
func (p *restorePlanner) create(t *savedTopic, replicas int32, inherited config.Layers) config.Layers {
	inherited.Topic = nil
	configs := map[string]string{}
	var dropped, unknown []string
	for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
		if value := t.Configs[key]; suits(key, value, replicas, inherited.Version) {
			configs[key] = value
		} else {
			dropped = append(dropped, key+"="+value)
		}
	}
	maps.Copy(configs, p.Configs)
	for _, key := range slices.Sorted(maps.Keys(keepAll)) {
		if _, set := configs[key]; set {
			continue
		}
		if value, known := t.InForce[key]; known {
			configs[key] = value
		} else {
			configs[key], unknown = keepAll[key], append(unknown, key+"="+keepAll[key])
		}
	}
	for _, key := range slices.Concat(compactionKeys, shapingKeys) {
		_, set := configs[key]
		value, known := t.InForce[key]
		usual, _ := inherited.Get(key) // a bad one equals nothing
		needed := config.Canonical(key, value) != config.Canonical(key, usual.Value)
		if slices.Contains(compactionKeys, key) {
			needed = strings.Contains(configs[config.CleanupPolicy], "compact")
		}
		if known && needed && !set && suits(key, value, replicas, inherited.Version) {
			configs[key] = value
		}
	}
	if len(dropped) > 0 {
		p.note("%s does not get %s, which may not suit this target; --config sets them.", t.as, strings.Join(dropped, ", "))
	}
	if len(unknown) > 0 {
		p.note("The backup does not know all limits of %s, so it gets %s and keeps every record until you change that.", t.as,
			strings.Join(unknown, ", "))
	}
	if t.PartitionCount == 0 {
		p.note(
			"The backup does not know how many partitions %s had, so it gets %d. If it had more, add them before a client writes.",
			t.as,
			t.Count(),
		)
	}
	p.Created = append(p.Created, NewTopic{Name: t.as, Partitions: t.Count(), ReplicationFactor: replicas, Configs: configs})
	inherited.Topic = configs
	p.warnOfLimits(t, limitsOf(inherited), "--config")
	return inherited
}

// suits reports whether a config fits the target. It rejects those tied to the old cluster's remote storage, brokers or release.
func suits(key, value string, replicas int32, version config.Version) bool {
	switch {
	case strings.HasPrefix(key, "remote."),
		strings.HasPrefix(key, "local.retention."),
		strings.HasSuffix(key, ".throttled.replicas"):
		return false
	case key == config.MinInsyncReplicas:
		least, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 32) // a broker has taken it
		return replicas == 0 || int32(least) <= replicas
	}
	return version.CheckTopicValue(key, value) == nil
}

// limitsOf returns the cleanup policy and the retention limits, without any value that does not parse.
func limitsOf(layers config.Layers) map[string]string {
	limits := map[string]string{}
	for key := range keepAll {
		if value, err := layers.Get(key); err == nil {
			limits[key] = value.Value
		}
	}
	return limits
}
