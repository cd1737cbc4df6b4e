package doctor

import (
	"fmt"
	"slices"

	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
	"kdir/store"
	"kdir/store/record"
)

// hugeSegments of commits in one partition are far more than a working cleaner leaves.
const hugeSegments = 20

func (e *exam) switchedOff(id int32, setting config.Value, tp store.TopicPartition) Finding {
	return Finding{
		Kind:       kindCleanerStalled,
		Severity:   warning,
		Subject:    brokerName(id),
		Partitions: only(tp),
		Message:    fmt.Sprintf("Broker %d compacts nothing, as %s is %s.", id, setting.Name, setting.Value),
		Advice:     "Take that setting out, and restart the broker. This shows what waits:",
		Fix:        e.explain(id, "compact", "explain"),
	}
}

func (e *exam) checkCleaner(v *view.View) {
	setting, isOff := compact.SwitchedOff(compact.CleanerSwitches(v.Policy))
	for _, c := range e.Node.Compacted {
		switch {
		case len(c.Blockers) > 0 && c.Blockers[0].Kind == compact.Damage:
			e.add(Finding{
				Kind:       kindCleanerStalled,
				Severity:   warning,
				Subject:    c.Topic,
				Partitions: only(c.TopicPartition),
				Message:    fmt.Sprintf("The cleaner cannot compact %s: %s.", c.TopicPartition, c.Blockers[0].Detail),
				Fix:        e.Node.Command(about(c.TopicPartition, "segments", "verify")...),
			})
		case !c.Due:
		case isOff:
			e.add(e.switchedOff(e.own.Value, setting, c.TopicPartition))
		case e.Node.Start.Running && e.longDue(v, c):
			e.add(Finding{
				Kind:       kindCleanerStalled,
				Severity:   warning,
				Subject:    brokerName(e.own.Value),
				Partitions: only(c.TopicPartition),
				Message: fmt.Sprintf("The cleaner of broker %d leaves logs that have been due for over %s.", e.own.Value,
					units.FormatDuration(e.StalledAfter)),
				Advice: "It is behind, has died, or has given up on damage: see log-cleaner.log. This looks for damage:",
				Fix:    e.Node.Command(about(c.TopicPartition, "compact", "explain", "--scan")...),
			})
		}
	}
}

// longDue reports whether the segments that were cleanable a while ago make the log due by themselves.
func (e *exam) longDue(v *view.View, c *compact.Partition) bool {
	log, err := v.Node().Partition(c.TopicPartition).Log()
	if err != nil {
		e.unknown(err)
		return false
	}
	then := record.TimestampOf(v.Now.Add(-e.StalledAfter))
	dirty := slices.DeleteFunc(slices.Clone(log.Segments), func(s *store.Segment) bool {
		if s.Next() == nil || s.Next().Base <= c.FirstDirtyOffset || s.Base >= c.CleanableEnd {
			return true
		}
		// A quiet log's segment may be old, and have rolled only now.
		next, _ := s.Next().FirstBatch() // without one, the file's time tells
		return next != nil && next.WrittenAt() > then || next == nil && record.TimestampOf(s.Next().Log.ModTime()) > then
	})
	bytes := bytesBefore(dirty, then-record.Timestamp(min(v.Policy.Guess(c.Topic, "min.compaction.lag.ms").Int(), int64(then))))
	return float64(bytes) > c.MinDirtyRatio*float64(c.CleanBytes+bytes)
}

// checkCleaners finds what a cluster shows of them: a setting, or a __consumer_offsets that has grown huge.
func (e *exam) checkCleaners(configs []view.EntityConfigs, s *view.Snapshot) {
	e.checked("the cleaners' settings")
	off := map[int32]config.Value{}
	for _, broker := range configs {
		if setting, isOff := compact.SwitchedOff(broker.Values); isOff {
			off[broker.BrokerID()] = setting
		}
	}
	for _, replica := range s.Partitions {
		id, tp, topic := replica.Broker.Value, replica.TopicPartition, s.Topic(replica.Topic)
		segmentBytes := topic.Configs[config.SegmentBytes].Int(1 << 30)
		if !topic.Has("compact") || replica.SizeBytes.Value <= segmentBytes {
			continue // the active segment is never cleaned
		}
		huge := tp.Topic == store.OffsetsTopic && replica.SizeBytes.Value > max(hugeSegments*segmentBytes, 1<<30)
		setting, isOff := off[id]
		switch {
		case isOff:
			e.add(e.switchedOff(id, setting, tp))
		case e.hanging[tp] != nil:
			e.hanging[tp].causes(
				Finding{
					Kind:     kindCleanerStalled,
					Severity: warning,
					Subject:  tp.Topic,
					Message:  fmt.Sprintf("%s cannot be compacted past it.", tp),
				},
			)
		case huge:
			e.add(Finding{
				Kind:       kindCleanerStalled,
				Severity:   warning,
				Subject:    brokerName(id),
				Partitions: only(tp),
				Message: fmt.Sprintf("%s holds %s on broker %d, so its cleaner seems to have stalled.", tp,
					units.FormatSize(replica.SizeBytes.Value), id),
				Advice: "This shows what holds it back:",
				Fix:    e.explain(id, about(tp, "compact", "explain")...),
			})
		}
	}
}
