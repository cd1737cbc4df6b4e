package backup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/config"
)

// keepAll stands in for the limits that a backup does not know.
var keepAll = map[string]string{config.CleanupPolicy: "delete", config.RetentionMs: "-1", config.RetentionBytes: "-1"}

// create plans a topic with the backup's configs, and returns those. inherited is nil
// where it is not known what a topic would inherit, and then every limit is set.
func (p *planner) create(t *checkedTopic, replicas int32, inherited *config.Layers) map[string]string {
	configs, version := map[string]string{}, config.VersionUnknown
	if inherited != nil {
		version = inherited.Version
	}
	var dropped, unknown []string
	for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
		if value := t.Configs[key]; suits(key, value, replicas, version) {
			configs[key] = value
		} else {
			dropped = append(dropped, key+"="+value)
		}
	}
	for _, key := range limitKeys {
		_, own := configs[key]
		_, given := p.Configs[key]
		value, known := t.Limits[key]
		if !known {
			value = keepAll[key]
		}
		if own || given || inherited != nil && limitsOf(*inherited)[key] == value {
			continue
		}
		configs[key] = value
		if !known {
			unknown = append(unknown, key+"="+value)
		}
	}
	maps.Copy(configs, p.Configs)
	if len(dropped) > 0 {
		p.note("%s does not get %s, which may not suit this target; --config sets them.", t.as, strings.Join(dropped, ", "))
	}
	if len(unknown) > 0 {
		p.note("The backup does not know all limits of %s, so it gets %s and keeps every record until you change that.", t.as, strings.Join(unknown, ", "))
	}
	if t.PartitionCount == 0 {
		p.note("The backup does not know how many partitions %s had, so it gets %d. If it had more, add them before a client writes.", t.as, partitionCount(t.Topic))
	}
	p.Created = append(p.Created, NewTopic{Name: t.as, Partitions: partitionCount(t.Topic), ReplicationFactor: replicas, Configs: configs})
	return configs
}

// suits leaves out what belongs to the old cluster: its remote storage, its brokers, and its release.
func suits(key, value string, replicas int32, version config.Version) bool {
	switch {
	case strings.HasPrefix(key, "remote."), strings.HasPrefix(key, "local.retention."), strings.HasSuffix(key, ".throttled.replicas"):
		return false
	case key == config.MinInsyncReplicas:
		least, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 32) // a broker has taken it
		return replicas == 0 || int32(least) <= replicas
	}
	return version.CheckTopicValue(key, value) == nil
}

// limitsOf leaves out a value that does not parse.
func limitsOf(layers config.Layers) map[string]string {
	limits := map[string]string{}
	for _, key := range limitKeys {
		if value, err := layers.Get(key); err == nil {
			limits[key] = value.Value
		}
	}
	return limits
}
