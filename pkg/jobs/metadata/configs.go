package metadata

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/kraft"
)

// internalTopic is how a coordinator creates its topic.
type internalTopic struct {
	fixed map[string]string
	// These name the broker's settings that give segment.bytes and min.insync.replicas. The second may be empty.
	segmentBytesKey, minISRKey string
}

var internalTopics = map[string]internalTopic{
	store.OffsetsTopic: {
		fixed:           map[string]string{config.CleanupPolicy: "compact", "compression.type": "producer"},
		segmentBytesKey: "offsets.topic.segment.bytes",
	},
	store.TransactionsTopic: {
		fixed: map[string]string{
			config.CleanupPolicy:             "compact",
			"compression.type":               "uncompressed",
			"unclean.leader.election.enable": "false",
		},
		segmentBytesKey: "transaction.state.log.segment.bytes",
		minISRKey:       "transaction.state.log.min.isr",
	},
	// Kafka leaves retention.bytes to the broker's default. Since that default is unknown, the safe value is no limit.
	store.ShareStateTopic: {
		fixed: map[string]string{
			config.CleanupPolicy:  "delete",
			"compression.type":    "producer",
			config.RetentionMs:    "-1",
			config.RetentionBytes: "-1",
		},
		segmentBytesKey: "share.coordinator.state.topic.segment.bytes",
		minISRKey:       "share.coordinator.state.topic.min.isr",
	},
}

// Kafka's defaults, which all three topics share.
const (
	internalSegmentBytes = 100 << 20
	internalMinISR       = 2
)

func isInternalTopicSetting(key string) bool {
	for _, topic := range internalTopics {
		if key != "" && (key == topic.segmentBytesKey || key == topic.minISRKey) {
			return true
		}
	}
	return false
}

// highestSetting returns the largest number that a broker's server.properties gives for a key, or 0.
func (p *Plan) highestSetting(key string) (most int64) {
	for _, s := range p.brokers {
		value, _ := strconv.ParseInt(s.Settings[key], 10, 32) // 0 if it is not set
		most = max(most, value)
	}
	return most
}

// keepEverything returns the configs under which a broker removes no record.
func keepEverything() map[string]string {
	return map[string]string{config.CleanupPolicy: "delete", config.RetentionMs: "-1", config.RetentionBytes: "-1"}
}

// internalConfigs returns the configs of a coordinator's topic, except for min.insync.replicas.
func (p *Plan) internalConfigs(name string) (_ map[string]string, isInternal bool) {
	const smallestSegment = 1 << 20 // that a topic may have from Kafka 4.0 on
	topic, isInternal := internalTopics[name]
	if !isInternal {
		return nil, false
	}
	segmentBytes := p.highestSetting(topic.segmentBytesKey)
	if segmentBytes < smallestSegment {
		segmentBytes = internalSegmentBytes
	}
	configs := maps.Clone(topic.fixed)
	configs[config.SegmentBytes] = ui.Int(segmentBytes)
	return configs, true
}

// setMinISR comes after the partitions, since Kafka's default must not exceed the replicas that are left.
func (p *Plan) setMinISR(topic *kraft.Topic) {
	key, configs := internalTopics[topic.Name].minISRKey, p.state.TopicConfigs[topic.Name]
	if key == "" || configs[config.MinInsyncReplicas] != "" {
		return
	}
	minISR := p.highestSetting(key)
	if minISR == 0 {
		minISR = internalMinISR
		for _, partition := range topic.Partitions {
			minISR = min(minISR, int64(len(partition.Replicas)))
		}
		if minISR < internalMinISR {
			p.warn(
				"%s gets min.insync.replicas=1, since it has partitions with one replica and no survivor shows %s. Raise it when you add replicas.",
				topic.Name,
				key,
			)
		}
	}
	configs[config.MinInsyncReplicas] = ui.Int(minISR)
}

// addLegibleConfigs adds the configs that were set after damage took the topic's creation. A retention limit
// is held back unless cleanup.policy is legible too: the topic may be compacted, and the limit would then empty it.
func (p *Plan) addLegibleConfigs(name string, configs map[string]string) {
	legible := p.state.TopicConfigs[name]
	_, knowsPolicy := legible[config.CleanupPolicy]
	var heldBack []string
	for _, key := range slices.Sorted(maps.Keys(legible)) {
		if isLimit := key == config.RetentionMs || key == config.RetentionBytes; isLimit && !knowsPolicy && legible[key] != "-1" {
			heldBack = append(heldBack, key+"="+legible[key])
		} else {
			configs[key] = legible[key]
		}
	}
	if len(heldBack) > 0 {
		p.warn("%s had %s, which is not set again, since its cleanup.policy is unknown.", name, strings.Join(heldBack, " and "))
	}
}
