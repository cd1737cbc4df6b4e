package policy

import (
	"fmt"
	"sync"
	"time"

	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/record"
)

// A broker's command line leaves no trace on disk, but its effect does. A segment that
// was long overdue while the broker ran shows that the broker applied another limit.

// overdue is a segment that the broker kept although a limit made it due.
type overdue struct {
	store.TopicPartition
	reason Reason
	limit  *Setting
	// survived is set if the segment was on disk and due for several of the broker's passes.
	// Without it, the segment was written shortly before the stop, with timestamps that were long expired.
	survived bool
}

// evidence is the overdue segments of a node.
type evidence struct {
	// ofTopic has one for each topic, and inherited one for each of the broker's own limits.
	ofTopic   map[topicRule]overdue
	inherited map[Reason]overdue
}

type topicRule struct {
	topic  string
	reason Reason
}

func (o overdue) Error() string {
	remedy := fmt.Sprintf("pass the broker's own value as --override %s=VALUE", config.BrokerKey(o.limit.Name))
	if o.limit.Assumed {
		remedy += fmt.Sprintf(", or the topic's as --config %s=VALUE", o.limit.Name)
	}
	return fmt.Sprintf("the broker did not apply %s (%s): it kept a segment of %s that was long overdue by that limit; %s",
		Pair(o.limit.Name, o.limit.Value.Value), o.limit.Origin, o.TopicPartition, remedy)
}

// limitOf returns the limit behind a reason, or nil if the reason has none.
func (r Rules) limitOf(reason Reason) *Setting {
	switch reason {
	case OverSize:
		return r.Bytes
	case Expired:
		return r.Millis
	}
	return nil
}

// unverified reports whether the disk cannot confirm that the broker deletes by a limit.
func (r Rules) unverified(limit *Setting) bool {
	return limit != nil && (limit.fromStartUp() || limit.Stated || r.Cleanup.Stated)
}

// contradiction returns an overdue segment which shows that the broker does not delete from a topic for a reason.
func (p *Policy) contradiction(topic string, rules Rules, reason Reason) (overdue, bool) {
	limit := rules.limitOf(reason)
	if p.options.Cluster.Serving() || rules.Tiered || !rules.unverified(limit) {
		return overdue{}, false
	}
	all := p.evidence()
	found, ok := all.ofTopic[topicRule{topic, reason}]
	if other, inherited := all.inherited[reason]; inherited && limit.fromStartUp() && !found.survived {
		return other, true
	}
	return found, ok
}

// gatherEvidence looks at every log of the node, selected or not, since they share the broker's limits.
func (p *Policy) gatherEvidence() evidence {
	all := evidence{map[topicRule]overdue{}, map[Reason]overdue{}}
	lastServed := map[*store.Dir]time.Time{}
	for _, dir := range p.node.Dirs {
		if at, served := dir.LastServed(); served {
			lastServed[dir] = at
		}
	}
	margin := 2*p.CheckInterval() + time.Minute // a running broker certainly makes a retention pass in that time
	var adding sync.Mutex
	_ = store.Each(p.node.Partitions(), func(part *store.Partition) error { // a log that cannot be read shows nothing
		stop, served := lastServed[part.Dir]
		if !served {
			return nil
		}
		for _, o := range p.overdueIn(part, stop, margin) {
			adding.Lock()
			keepStronger(all.ofTopic, topicRule{part.Topic, o.reason}, o)
			if o.limit.fromStartUp() && p.MetadataErr() == nil { // otherwise the topic may have a limit of its own
				keepStronger(all.inherited, o.reason, o)
			}
			adding.Unlock()
		}
		return nil
	})
	return all
}

// keepStronger breaks ties by name, so that each run reports the same partition.
func keepStronger[K comparable](found map[K]overdue, key K, o overdue) {
	if old, ok := found[key]; !ok || o.survived && !old.survived ||
		o.survived == old.survived && o.Compare(old.TopicPartition) < 0 {
		found[key] = o
	}
}

// CheckInterval is the time between the broker's retention passes.
func (p *Policy) CheckInterval() time.Duration {
	const key, longest = "log.retention.check.interval.ms", 365 * 24 * time.Hour
	value, err := p.Layers().GetBroker(key)
	if err != nil {
		value, _ = config.Layers{}.GetBroker(key) // a default always parses
	}
	return time.Duration(min(max(value.Int(), 1), longest.Milliseconds())) * time.Millisecond
}

// overdueIn checks a log's oldest segment as of the broker's stop.
func (p *Policy) overdueIn(part *store.Partition, stop time.Time, margin time.Duration) (found []overdue) {
	rules, err := p.Rules(part.Topic)
	// The cleaner trims a compacted topic, and an upload holds back a tiered one.
	if err != nil || rules.Tiered || rules.Cleanup.Has("compact") ||
		!rules.unverified(rules.Millis) && !rules.unverified(rules.Bytes) {
		return nil
	}
	log, err := part.Log()
	if err != nil || len(log.Segments) == 0 || log.Segments[0].Size == 0 {
		return nil
	}
	oldest, passed := log.Segments[0], stop.Add(-margin)
	end, err := EndOf(log, oldest)
	if watermark, unknown := log.HighWatermark(); err != nil || unknown != nil || end > watermark {
		return nil
	}
	if limit, limited := InForce(rules.Bytes); limited && rules.unverified(rules.Bytes) && oldest.Next() != nil &&
		sizeBefore(log.Segments[1:], passed) > limit {
		found = append(found, overdue{part.TopicPartition, OverSize, rules.Bytes, true})
	}
	newest, _, err := NewestIn(oldest)
	if limit, limited := InForce(rules.Millis); limited && rules.unverified(rules.Millis) && err == nil {
		const longExpired = 24 * time.Hour
		late, written := int64(record.TimestampOf(passed)-newest)-limit, oldest.Log.ModTime()
		survived := late > 0 && written.Before(passed)
		stopped := stop.Add(time.Minute)
		if survived || late > longExpired.Milliseconds() && (written.Before(stopped) || part.Dir.CopiedAfter(stopped)) {
			found = append(found, overdue{part.TopicPartition, Expired, rules.Millis, survived})
		}
	}
	return found
}

// sizeBefore adds up the segments that were last written before a time.
func sizeBefore(segments []*store.Segment, t time.Time) (bytes int64) {
	for _, s := range segments {
		if s.Log.ModTime().Before(t) {
			bytes += s.Size
		}
	}
	return bytes
}
