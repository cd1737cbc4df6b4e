package doctor

import (
	"fmt"
	"strconv"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
)

const (
	dirtyRatioKey = "min.cleanable.dirty.ratio"
	// leastOversized keeps quiet about topics with tiny segments, where a replica is many segments behind between two passes.
	leastOversized = 256 << 20
)

// checkReplicaSizes finds a replica that is much larger than the rest, as retention explain and compact explain do.
func (e *exam) checkReplicaSizes(s *view.Snapshot) {
	for rest := s.Partitions; len(rest) > 0; {
		first := rest[0]
		var sizes []view.ReplicaSize
		for ; len(rest) > 0 && rest[0].TopicPartition == first.TopicPartition; rest = rest[1:] {
			r := &rest[0] // only one that is in sync has its leader's offsets
			sizes = append(sizes, view.ReplicaSize{Broker: r.Broker.Value, SizeBytes: r.SizeBytes, InSync: r.EndOffset.Known})
		}
		topic := s.Topic(first.Topic)
		kind, noun, stalled, ratio := kindRetentionBlocked, "retention", "its retention", 0.0
		if topic.Has("compact") {
			kind, noun, stalled = kindCleanerStalled, "compact", "its cleaner"
			ratio, _ = strconv.ParseFloat(topic.Configs[dirtyRatioKey].Value, 64) // 0 if it is unknown
		}
		if first.Tier != nil || !view.MarkOversized(sizes, topic.Configs[config.SegmentBytes].Int(1<<30), ratio) {
			continue
		}
		for _, r := range sizes {
			if r.Oversized && r.InSync && r.SizeBytes.Value >= leastOversized {
				e.add(Finding{
					Kind:       kind,
					Severity:   warning,
					Subject:    brokerName(r.Broker),
					Partitions: only(first.TopicPartition),
					Message: fmt.Sprintf("%s holds %s on broker %d, much more than on the others, so %s seems to have stalled.",
						first.TopicPartition, units.FormatSize(r.SizeBytes.Value), r.Broker, stalled),
					Advice: "Look for errors in that broker's log. This compares the replicas and their settings:",
					Fix:    e.explain(r.Broker, about(first.TopicPartition, noun, "explain")...),
				})
			}
		}
	}
}
