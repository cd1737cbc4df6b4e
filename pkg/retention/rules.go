// Package retention deletes old segments as a broker does, and explains why the others stay.
//
// The rules are those of Kafka's UnifiedLog.deleteOldSegments. Three passes run
// in turn: log start, size, time. Each goes oldest first and stops at the first
// segment that it must keep, so one young segment holds all that follow it.
package retention

import (
	"errors"
	"fmt"
	"time"

	"kdir/pkg/config"
	"kdir/pkg/policy"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// Reason is the rule by which a segment goes.
type Reason string

// The reasons, in the order of the passes.
const (
	BelowLogStart Reason = "log_start"
	OverSize      Reason = "size"
	Expired       Reason = "time"
	// PastPolicy is not one of the broker's: it is for a FreeTarget.
	PastPolicy Reason = "until_free"
)

// rules are a topic's settings that decide deletion.
type rules struct {
	cleanup policy.Setting
	// A limit is nil if it is unknown, or if cleanup lacks delete.
	millis, bytes *policy.Setting
	// unknown is the limit that could not be applied, if the other one could.
	// Leaving it out is safe: a limit can only make the broker delete more.
	unknown *policy.UnknownError
	// cluster, if set, knows the offsets better than the checkpoints do.
	cluster *policy.ClusterView
}

func rulesFor(resolver *policy.Resolver, topic string) (r rules, err error) {
	r.cluster = resolver.Cluster()
	if err = resolver.CheckTopic(topic); err != nil {
		return r, err
	}
	if r.cleanup, err = resolver.Get(topic, config.CleanupPolicy); err != nil || !r.deletes() {
		return r, err
	}
	for _, limit := range []struct {
		key    string
		target **policy.Setting
	}{{config.RetentionMs, &r.millis}, {config.RetentionBytes, &r.bytes}} {
		setting, err := resolver.Get(topic, limit.key)
		unknown, isUnknown := errors.AsType[*policy.UnknownError](err)
		switch {
		case err == nil:
			*limit.target = &setting
		case !isUnknown:
			return r, err
		case r.unknown != nil:
			return r, r.unknown
		default:
			r.unknown = unknown
		}
	}
	return r, nil
}

func (r rules) deletes() bool { return r.cleanup.Has("delete") }

// limit returns a limit's value if it is in force.
func limit(setting *policy.Setting) (int64, bool) {
	if setting == nil {
		return 0, false
	}
	return setting.Int(), setting.Int() >= 0
}

// Segment is a segment that goes.
type Segment struct {
	BaseOffset record.Offset `json:"base_offset"`
	// LastOffset is the one before the next segment's base, or before the log end.
	LastOffset record.Offset `json:"last_offset"`
	File       string        `json:"file"`
	SizeBytes  int64         `json:"size_bytes"`
	Active     bool          `json:"active"`
	Reason     Reason        `json:"reason"`
	Detail     string        `json:"detail"`
}

// cut works out how many of a log's oldest segments go.
type cut struct {
	log   *store.Log
	rules rules
	now   record.Timestamp

	start record.Offset
	gone  []Segment
	// heldByWatermark is set if a rule wanted a segment that is not wholly committed.
	heldByWatermark bool
}

// verdict says why a segment goes, or "" if it stays.
type verdict func(*store.Segment) (detail string, err error)

func cutLog(log *store.Log, r rules, now record.Timestamp) (c *cut, err error) {
	c = &cut{log: log, rules: r, now: now}
	if c.start, err = r.cluster.Start(log); err != nil {
		return nil, err
	}
	if err = c.pass(BelowLogStart, c.belowLogStart); err != nil {
		return nil, err
	}
	if bytes, limited := limit(r.bytes); limited {
		if err = c.pass(OverSize, c.overSize(bytes)); err != nil {
			return nil, err
		}
	}
	if millis, limited := limit(r.millis); limited {
		err = c.pass(Expired, c.expired(millis))
	}
	return c, err
}

// kept returns the segments that stay.
func (c *cut) kept() []*store.Segment { return c.log.Segments[len(c.gone):] }

func (c *cut) keptBytes() int64 { return c.log.Size() - sizeOf(c.gone) }

func sizeOf(segments []Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.SizeBytes
	}
	return bytes
}

func (c *cut) pass(reason Reason, goes verdict) error {
	for _, s := range c.kept() {
		if s.Next() == nil && s.Size == 0 {
			return nil
		}
		detail, err := goes(s)
		if detail == "" || err != nil {
			return err
		}
		end, err := upperBound(c.log, s)
		if err != nil {
			return err
		}
		if committed, err := c.committed(end); !committed {
			c.heldByWatermark = err == nil
			return err
		}
		c.gone = append(c.gone, Segment{s.Base, end - 1, s.Log.Path(), s.Size, s.Next() == nil, reason, detail})
	}
	return nil
}

func upperBound(log *store.Log, s *store.Segment) (record.Offset, error) {
	if next := s.Next(); next != nil {
		return next.Base, nil
	}
	return log.EndOffset()
}

func (c *cut) committed(end record.Offset) (bool, error) {
	watermark, err := c.rules.cluster.Watermark(c.log)
	return err == nil && end <= watermark, err
}

func (c *cut) belowLogStart(s *store.Segment) (string, error) {
	if s.Next() == nil || s.Next().Base > c.start {
		return "", nil
	}
	return fmt.Sprintf("below the log start %d", c.start), nil
}

// overSize keeps at least limit bytes: the limit is a floor, not a ceiling.
func (c *cut) overSize(limit int64) verdict {
	size := c.keptBytes()
	return func(s *store.Segment) (string, error) {
		if size-s.Size < limit {
			return "", nil
		}
		detail := fmt.Sprintf("log of %s, limit %s", units.FormatSize(size), units.FormatSize(limit))
		size -= s.Size
		return detail, nil
	}
}

func (c *cut) expired(limit int64) verdict {
	return func(s *store.Segment) (string, error) {
		newest, byFileTime, err := newestIn(s)
		age := int64(c.now - newest)
		if err != nil || age <= limit {
			return "", err
		}
		detail := fmt.Sprintf("%s old, limit %s", units.FormatRoughly(age), units.FormatMillis(limit))
		switch {
		case byFileTime:
			detail += ", by file time"
		case unitOf(newest, c.now) == Seconds:
			detail += ", but stamped in seconds?"
		}
		return detail, s.CheckTimeIndex()
	}
}

// newestIn returns the time that a segment's age counts from.
func newestIn(s *store.Segment) (newest record.Timestamp, byFileTime bool, err error) {
	if newest, err = s.LargestTimestamp(); err == nil && newest < 0 {
		return record.TimestampOf(s.Log.ModTime()), true, nil
	}
	return newest, false, err
}

// CheckInterval is the time between the broker's passes, or Kafka's default if the node is nil or does not say.
func CheckInterval(node *store.Node) time.Duration {
	const key, longest = "log.retention.check.interval.ms", 365 * 24 * time.Hour
	var layers config.Layers
	if node != nil {
		layers, _ = config.ForNode(node) // server.properties is there even without metadata
	}
	value, err := layers.GetBroker(key)
	if err != nil {
		value, _ = config.Layers{}.GetBroker(key) // a default always parses
	}
	return time.Duration(min(max(value.Int(), 1), longest.Milliseconds())) * time.Millisecond
}
