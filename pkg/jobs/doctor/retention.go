package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
	"kdir/store"
	"kdir/store/record"
)

func stampedAhead(tp store.TopicPartition, stamp int64, fix string) Finding {
	return Finding{
		Kind:       kindRetentionBlocked,
		Severity:   warning,
		Subject:    tp.Topic,
		Partitions: only(tp),
		Fix:        fix,
		Message: fmt.Sprintf(
			"%s has a record stamped %s. Retention by time stops at its segment, and keeps all that follows.",
			tp,
			units.FormatTimestamp(stamp),
		),
		Advice: fixClock + " Deleting its records frees the log only once that segment has rolled. This names the producer and the offsets:",
	}
}

const fixClock = "Fix the producer's clock, or the unit of its timestamps."

// rollFirst is for a timestamp in the active segment. A broker keeps that segment even if all its
// records are deleted, and segment.ms never runs out if the first batch has the timestamp.
func (e *exam) rollFirst(f Finding, active *store.Segment) Finding {
	const leastSegmentBytes = 1 << 20 // of Kafka 4
	size := max(active.Size, leastSegmentBytes)
	f.Advice = fmt.Sprintf(
		"%s The segment is still active, so deleting its records does not remove it. Have it roll at %s, then put segment.bytes back and run this again:",
		fixClock,
		units.FormatSize(size),
	)
	f.Fix = e.throughCluster("configs", "alter", "--topic", f.Subject, "--add-config", config.SegmentBytes+"="+ui.Int(size))
	return f
}

// checkStamps goes by the largest timestamp that each leader has. Only the topics with one far ahead are explained.
func (e *exam) checkStamps(ctx context.Context, v *view.View, s *view.Snapshot) {
	e.checked("timestamps that block retention")
	var blocked []*view.Replica
	suspects := *v
	suspects.Filter = filter.Filter{}
	for r := range view.OnePerPartition(s.Partitions) {
		topic := s.Topic(r.Topic)
		if r.Newest.Known && topic.Has("delete") &&
			view.StampBlocksRetention(r.Newest.Value, s.Time, topic.Configs[config.RetentionMs].Int(-1)) {
			blocked, suspects.Filter.Topics = append(blocked, r), slices.Compact(append(suspects.Filter.Topics, r.Topic))
		}
	}
	if len(blocked) == 0 {
		return
	}
	culprits := map[store.TopicPartition]string{}
	// Without the explanation, a finding only lacks its producer.
	if explained, err := retention.Explain(ctx, &suspects, removal.New(ctx, v, removal.Options{}), false); err == nil {
		for _, h := range explained.Partitions {
			culprits[h.TopicPartition] = describeCulprit(h.OddStamps)
		}
	}
	for _, r := range blocked {
		fix := e.explain(r.Broker.Value, about(r.TopicPartition, "retention", "explain")...)
		f := stampedAhead(r.TopicPartition, r.Newest.Value, fix)
		f.Message += culprits[r.TopicPartition]
		e.add(f)
	}
}

func describeCulprit(stamps []retention.OddStamp) string {
	for _, stamp := range stamps {
		if stamp.LooksLike != retention.Seconds && stamp.ProducerID.Known && stamp.ProducerID.Value != record.NoProducer {
			return fmt.Sprintf(" Producer %d wrote the first such batch, at offset %d.", stamp.ProducerID.Value, stamp.BaseOffset)
		}
	}
	return ""
}

// checkRetention checks a node's logs as the broker does. Only a running broker is expected to delete.
func (e *exam) checkRetention(ctx context.Context, v *view.View) {
	v = v.Assuming()
	maxWait := e.StalledAfter
	if interval, err := v.Policy.Broker("log.retention.check.interval.ms"); err == nil {
		maxWait += time.Duration(min(interval.Int(), (24*time.Hour).Milliseconds())) * time.Millisecond
	}
	earlier := v.Now.Add(-maxWait)
	findings, errs := store.TryEach(v.Node().Partitions(), func(p *store.Partition) (*Finding, error) {
		if ctx.Err() != nil || v.Policy.CheckTopic(p.Topic) != nil { // it is tiered, or a stray
			return nil, nil
		}
		f, err := store.Reread(func() (*Finding, error) { return e.checkRetentionOf(v, p, earlier) })
		if p.Vanished(err) {
			return nil, nil
		}
		return f, err
	})
	for i, f := range findings {
		if f != nil {
			e.add(*f)
		}
		if errors.As(errs[i], new(*policy.UnknownError)) {
			e.skip("this node's retention and compaction, where a topic's configs are not on its disk")
		} else {
			e.unknown(errs[i])
		}
	}
}

// checkRetentionOf goes by an earlier time, so that what is due then has been due for long.
func (e *exam) checkRetentionOf(v *view.View, p *store.Partition, earlier time.Time) (*Finding, error) {
	if rules, err := v.Policy.Rules(p.Topic); err != nil || !rules.Deletes() {
		return nil, err
	}
	log, err := p.Log()
	if err != nil {
		return nil, err
	}
	due, err := v.Policy.Forecast(log, earlier)
	if err != nil {
		return nil, err
	}
	explain := func() string { return e.Node.Command(about(p.TopicPartition, "retention", "explain")...) }
	if e.Node.Start.Running && wasAlreadyDue(due, earlier) {
		return &Finding{
			Kind:       kindRetentionBlocked,
			Severity:   warning,
			Subject:    brokerName(e.own.Value),
			Partitions: only(p.TopicPartition),
			Fix:        explain(),
			Message:    fmt.Sprintf("Broker %d does not delete segments that have long been due.", e.own.Value),
			Advice:     "Unless it has just started, or a limit was just lowered, look for errors in its log. Its cleaner does the deleting in a compact,delete topic.",
		}, nil
	}
	millis, timed := policy.InForce(due.Rules.Millis)
	if kept := due.Kept(); timed && len(kept) > 0 && kept[0].Size > 0 {
		newest, _, err := policy.NewestIn(kept[0])
		if err != nil || !view.StampBlocksRetention(int64(newest), v.Now, millis) {
			return nil, err
		}
		f := stampedAhead(p.TopicPartition, int64(newest), explain())
		if kept[0].Next() == nil {
			f = e.rollFirst(f, kept[0])
		}
		return &f, nil
	}
	return nil, nil
}

// wasAlreadyDue reports whether the oldest segment was already due at a time, by the files that were complete then.
func wasAlreadyDue(due *policy.Due, then time.Time) bool {
	if len(due.Segments) == 0 || due.Log.Segments[0].Log.ModTime().After(then) {
		return false
	}
	if due.Segments[0].Reason != policy.OverSize {
		return due.Segments[0].Reason == policy.Expired
	}
	return bytesBefore(due.Log.Segments[1:], record.TimestampOf(then)) >= due.Rules.Bytes.Int()
}

// bytesBefore sums the segments that were last written before a time.
func bytesBefore(segments []*store.Segment, then record.Timestamp) (bytes int64) {
	for _, s := range segments {
		if record.TimestampOf(s.Log.ModTime()) <= then {
			bytes += s.Size
		}
	}
	return bytes
}
