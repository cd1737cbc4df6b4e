package policy

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/record"
)

// checkAgainstStored compares what is due with the topic's stored policy. It fails if the
// limit is evidently not the broker's, and notes what is deleted only because of the user's values.
func (p *Policy) checkAgainstStored(d *Due) error {
	first := slices.IndexFunc(d.Segments, func(s Segment) bool { return s.Reason != BelowLogStart })
	if first < 0 || d.Rules.Tiered {
		return nil
	}
	if err := CheckKeepsNoState(d.Log.Topic); err != nil {
		return err
	}
	for _, reason := range []Reason{OverSize, Expired} {
		if !slices.ContainsFunc(d.Segments, func(s Segment) bool { return s.Reason == reason }) {
			continue
		}
		limit := d.Rules.limitOf(reason)
		if limit.Replaces || d.Rules.Cleanup.Replaces {
			d.allowed, d.cause = min(d.allowed, p.allowedByStored(d)), replacementCause(d.Rules.Cleanup, *limit)
			continue
		}
		switch o, found := p.contradiction(d.Log.Topic, d.Rules, reason); {
		case found && !limit.Stated && limit.fromStartUp():
			return o
		case found && o.survived:
			d.allowed = d.Start
			d.cause = fmt.Sprintf("the broker kept such segments while it ran, so %s (%s) is not its policy",
				Pair(limit.Name, limit.Value.Value), limit.Origin)
		}
	}
	if cause := p.BlanketPolicy(d.Log.Topic); cause != "" {
		d.allowed, d.cause = d.Start, cause
	}
	return nil
}

// BlanketPolicy says, as the cause of a loss, that a topic's cleanup.policy is unknown and that
// --config gives it one without naming it. One value seldom fits all topics. Otherwise it returns "".
func (p *Policy) BlanketPolicy(topic string) string {
	typed, place, given := p.given(topic, config.CleanupPolicy)
	_, told := p.options.Cluster.TopicConfigs(topic)
	if !given || place != "--config" || told || p.MetadataErr() == nil || keepsState(topic) ||
		p.options.Filter.NamesLiterally(topic) {
		return ""
	}
	return fmt.Sprintf(
		"its own cleanup.policy is unknown, and may not be %s; name the topics that have it with --topic, or in kdir.toml",
		typed,
	)
}

// CheckKeepsNoState refuses to let retention delete from a coordinator's topic.
func CheckKeepsNoState(topic string) error {
	if !keepsState(topic) {
		return nil
	}
	return fmt.Errorf(
		"its cleanup.policy has delete, so retention would delete the state of groups or transactions, and a running broker does; "+
			"run kdir configs alter --topic %s --add-config cleanup.policy=compact",
		topic,
	)
}

// keepsState reports whether a topic is one that Kafka creates as compacted, for its coordinators.
func keepsState(topic string) bool {
	return topic == store.OffsetsTopic || topic == store.TransactionsTopic
}

func (p *Policy) allowedByStored(d *Due) record.Offset {
	stored, err := p.Stored().Due(d.Log, d.Now.Time())
	if err != nil {
		return d.Start
	}
	return stored.allowed
}

func replacementCause(cleanup, limit Setting) string {
	if cleanup.Replaces {
		limit = cleanup
	}
	return limit.Replacing()
}

// Replacing says, as the cause of a loss, that the user's setting takes the place of the topic's own.
func (s Setting) Replacing() string {
	return fmt.Sprintf("%s (%s) is not the topic's stored policy", Pair(s.Name, s.Value.Value), s.Origin)
}

// Lost returns the records of the due segments that the topic's stored policy keeps.
func (d *Due) Lost() (lost []change.Lost) {
	if d.Rules.Tiered {
		return nil // remote storage has them
	}
	for _, s := range d.Segments {
		offsets, cause := change.Span(max(s.BaseOffset, d.allowed), s.LastOffset+1), d.cause
		if s.Reason == PastPolicy {
			cause = "--until-free goes past the topic's policy"
		}
		switch last := len(lost) - 1; {
		case offsets == nil:
		case last >= 0 && lost[last].Cause == cause:
			lost[last].Offsets.Last, lost[last].Bytes = offsets.Last, lost[last].Bytes+s.SizeBytes
		default:
			lost = append(lost,
				change.Lost{TopicPartition: d.Log.TopicPartition, Offsets: offsets, Bytes: s.SizeBytes, Cause: cause})
		}
	}
	return lost
}

// keepingMore returns whichever of two values of a key removes fewer records. For a key that removes none it is the first.
func keepingMore(stored, typed config.Value) (value config.Value, isTyped bool) {
	const sameAsTotal = -2
	switch stored.Name {
	case config.CleanupPolicy:
		shared := slices.DeleteFunc([]string{"compact", "delete"},
			func(policy string) bool { return !stored.Has(policy) || !typed.Has(policy) })
		if isTyped = stored.Has("compact") && !typed.Has("compact") || stored.Has("delete") && !typed.Has("delete"); isTyped {
			typed.Value = strings.Join(shared, ",")
		}
	case config.RetentionMs, config.RetentionBytes, "local." + config.RetentionMs, "local." + config.RetentionBytes:
		isTyped = stored.Int() != -1 && typed.Int() != sameAsTotal &&
			(typed.Int() < 0 || stored.Int() >= 0 && typed.Int() > stored.Int())
	case "min.compaction.lag.ms", "delete.retention.ms":
		isTyped = typed.Int() > stored.Int()
	}
	if isTyped {
		return typed, true
	}
	return stored, false
}
