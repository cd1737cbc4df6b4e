package capacity

import (
	"maps"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

// The configs that a plan needs beside those that package config names.
const (
	segmentMsKey     = "segment.ms"
	deleteDelayKey   = "file.delete.delay.ms"
	indexBytesKey    = "segment.index.bytes"
	indexIntervalKey = "index.interval.bytes"
	checkIntervalKey = "log.retention.check.interval.ms"
	localBytesKey    = "local.retention.bytes"
	localMsKey       = "local.retention.ms"
)

// topicKeys returns the topic configs that bear on a plan.
func topicKeys() []string {
	return []string{
		config.CleanupPolicy, config.RetentionBytes, config.RetentionMs, config.SegmentBytes, config.RemoteStorageEnable,
		segmentMsKey, deleteDelayKey, indexBytesKey, indexIntervalKey, localBytesKey, localMsKey,
	}
}

// CheckConfigs refuses a what-if that Kafka would refuse, or that could not change a plan.
func CheckConfigs(configs map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if !slices.Contains(topicKeys(), key) {
			return failure.Invalid("%.80q has no bearing on a plan; these do: %s", key, strings.Join(topicKeys(), ", "))
		}
		// 3.9 allows the smaller segments.
		if err := config.CheckValue(config.Version39, key, configs[key]); err != nil {
			return err
		}
	}
	return nil
}

// policy is the settings that decide how much one replica holds.
type policy struct {
	RetentionBytes, RetentionMs    int64 // Unlimited if off
	SegmentBytes, SegmentMs        int64
	CheckIntervalMs, DeleteDelayMs int64
	IndexBytes, IndexIntervalBytes int64
}

// policyOf takes Kafka's default for a config that is absent, but no limit for an absent limit.
func policyOf(topic *view.TopicFacts, broker map[string]view.Config) policy {
	get := func(key string, otherwise int64) int64 { return topic.Configs[key].Int(otherwise) }
	limit := func(key, localKey string) int64 {
		const sameAsTotal = -2
		switch local := get(localKey, sameAsTotal); {
		case !topic.Has("delete"):
			return Unlimited
		case local != sameAsTotal && topic.Configs[config.RemoteStorageEnable].Value == "true":
			return local // only this much of a tiered topic is on the disk
		}
		return max(get(key, Unlimited), Unlimited)
	}
	return policy{
		RetentionBytes: limit(config.RetentionBytes, localBytesKey), RetentionMs: limit(config.RetentionMs, localMsKey),
		SegmentBytes: get(config.SegmentBytes, 1<<30), SegmentMs: get(segmentMsKey, 7*dayMs),
		CheckIntervalMs: broker[checkIntervalKey].Int(5 * 60_000), DeleteDelayMs: get(deleteDelayKey, 60_000),
		IndexBytes: get(indexBytesKey, 10<<20), IndexIntervalBytes: get(indexIntervalKey, 4096),
	}
}

// wholePolicyOf is the policy of a tiered topic if all of it were on the brokers' disks. It is nil for any other.
func wholePolicyOf(topic view.TopicFacts, broker map[string]view.Config) *policy {
	if topic.Configs[config.RemoteStorageEnable].Value != "true" {
		return nil
	}
	topic.Configs = maps.Clone(topic.Configs)
	delete(topic.Configs, config.RemoteStorageEnable)
	return new(policyOf(&topic, broker))
}

// indexSpacing is the fewest log bytes between index entries: never less than a batch.
func (p policy) indexSpacing() int64 {
	const smallestBatch = 68
	return max(p.IndexIntervalBytes, smallestBatch)
}
