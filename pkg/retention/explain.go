package retention

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"kdir/pkg/config"
	"kdir/pkg/policy"
	"kdir/store"
	"kdir/store/record"
)

// Cause is why a partition's oldest surviving segment stays.
type Cause string

// The causes.
const (
	Empty          Cause = "empty"
	NoDelete       Cause = "cleanup_policy" // it lacks delete
	Unlimited      Cause = "unlimited"
	TooYoung       Cause = "time"
	StampedAhead   Cause = "future_timestamp"
	UnderSize      Cause = "size" // and no time limit
	AboveWatermark Cause = "high_watermark"
)

// Explanation says why the selected partitions hold what they hold.
type Explanation struct {
	Now        time.Time    `json:"now"`
	Partitions []Holding    `json:"partitions"`
	Skipped    policy.Skips `json:"skipped"`
	DueBytes   int64        `json:"due_bytes"`
	HeldBytes  int64        `json:"held_bytes"`

	scope []string
}

// Holding is what retention would leave of one partition, and why.
type Holding struct {
	store.TopicPartition
	// Due are the segments that a run would delete now.
	Due      []Segment `json:"due_segments"`
	DueBytes int64     `json:"due_bytes"`

	Cause    Cause     `json:"cause"`
	Blocker  *Blocker  `json:"blocking_segment"` // nil if the log would be empty
	Rule     *Setting  `json:"rule"`             // the setting that keeps the blocker
	Settings []Setting `json:"settings"`

	HeldBytes    int64 `json:"held_bytes"`
	HeldSegments int   `json:"held_segments"`
	// OverdueBytes are in later segments that have expired, but cannot pass the blocker.
	OverdueBytes int64 `json:"overdue_bytes"`
	// GoesAt is when the blocker expires, and AllGoneAt when everything has, if
	// nothing more is written. They are Unix milliseconds, or nil for never.
	GoesAt    *record.Timestamp `json:"goes_at"`
	AllGoneAt *record.Timestamp `json:"all_gone_at"`
	// GrowthBytes is how much the log must grow before the size limit takes the blocker.
	GrowthBytes   *int64        `json:"growth_until_deleted_bytes"`
	HighWatermark record.Offset `json:"high_watermark"`

	OddStamps []OddStamp `json:"odd_timestamps"`
	// Unknown names a limit that kdir cannot see.
	Unknown string `json:"unknown,omitempty"`

	rules rules
	now   record.Timestamp
}

// Blocker is the oldest segment that stays. All later ones wait for it.
type Blocker struct {
	BaseOffset record.Offset `json:"base_offset"`
	LastOffset record.Offset `json:"last_offset"`
	File       string        `json:"file"`
	SizeBytes  int64         `json:"size_bytes"`
	Active     bool          `json:"active"`
	// First is the timestamp of its first batch, from which segment.ms counts.
	First  record.Timestamp `json:"first_timestamp"`
	Newest record.Timestamp `json:"newest_timestamp"`
	// ByFileTime is set if Newest is the file's modification time, for want of timestamps.
	ByFileTime bool `json:"by_file_time"`
}

// Setting is a config and where it comes from.
type Setting struct {
	Name string `json:"name"`
	// Value is as Kafka prints it.
	Value string `json:"value"`
	// Source is Kafka's name for the level; Origin says it for people, with the synonym.
	Source  config.Source `json:"source"`
	Origin  string        `json:"origin"`
	Assumed bool          `json:"assumed"`

	number int64
}

func settingOf(s policy.Setting) Setting {
	setting := Setting{Name: s.Name, Value: s.Value.Value, Source: s.Source, Origin: s.Origin, Assumed: s.Assumed}
	if s.Name != config.CleanupPolicy {
		setting.number = s.Int()
	}
	return setting
}

// Explain applies the same rules as NewPlan, and looks at what they leave.
// With searchAll it reads every batch header for odd timestamps.
func Explain(ctx context.Context, resolver *policy.Resolver, now time.Time, searchAll bool) (*Explanation, error) {
	partitions, err := resolver.Partitions()
	if err != nil {
		return nil, err
	}
	rulesOf := rulesByTopic(resolver, partitions)
	holdings, errs := store.TryEach(partitions, func(p *store.Partition) (*Holding, error) {
		r, err := rulesOf(p.Topic)
		if err != nil || ctx.Err() != nil {
			return nil, err
		}
		return explainPartition(resolver, p, r, record.TimestampOf(now), searchAll)
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	explanation := &Explanation{Now: now.UTC(), scope: resolver.Flags()}
	for i, holding := range holdings {
		if errs[i] != nil {
			explanation.Skipped.Add(partitions[i].TopicPartition, errs[i])
			continue
		}
		explanation.Partitions = append(explanation.Partitions, *holding)
		explanation.DueBytes += holding.DueBytes
		explanation.HeldBytes += holding.HeldBytes
	}
	return explanation, nil
}

func explainPartition(resolver *policy.Resolver, p *store.Partition, r rules, now record.Timestamp, searchAll bool) (*Holding, error) {
	log, err := p.Log()
	if err != nil {
		return nil, err
	}
	c, err := checkedCut(resolver, log, r, now)
	if err != nil {
		return nil, err
	}
	h := &Holding{
		TopicPartition: p.TopicPartition, Due: c.gone, DueBytes: sizeOf(c.gone), Cause: Empty,
		HeldBytes: c.keptBytes(), HeldSegments: len(c.kept()), rules: r, now: now,
	}
	h.listSettings(resolver)
	if h.HighWatermark, err = log.HighWatermark(); err != nil {
		return nil, err
	}
	if _, timed := limit(r.millis); timed {
		if h.OddStamps, err = findOddStamps(log, now, searchAll); err != nil {
			return nil, err
		}
	}
	if h.HeldBytes == 0 {
		return h, nil
	}
	if h.Blocker, err = blockerOf(log, c.kept()[0]); err != nil {
		return nil, err
	}
	h.findCause(c)
	return h, h.forecast(c)
}

func (h *Holding) listSettings(resolver *policy.Resolver) {
	for _, s := range []*policy.Setting{&h.rules.cleanup, h.rules.millis, h.rules.bytes} {
		if s != nil {
			h.Settings = append(h.Settings, settingOf(*s))
		}
	}
	if h.rules.deletes() {
		h.Settings = append(h.Settings, settingOf(resolver.Guess(h.Topic, segmentMs)), settingOf(resolver.Guess(h.Topic, config.SegmentBytes)))
	}
	if h.rules.unknown != nil {
		h.Unknown = h.rules.unknown.Error()
	}
}

const segmentMs = "segment.ms"

func blockerOf(log *store.Log, s *store.Segment) (*Blocker, error) {
	b := &Blocker{BaseOffset: s.Base, File: s.Log.Path(), SizeBytes: s.Size, Active: s.Next() == nil, First: record.NoTimestamp}
	end, endErr := upperBound(log, s)
	first, firstErr := s.FirstBatch()
	if first != nil {
		b.First = first.MaxTimestamp
	}
	var err error
	b.LastOffset = end - 1
	b.Newest, b.ByFileTime, err = newestIn(s)
	return b, errors.Join(endErr, firstErr, err)
}

func (h *Holding) findCause(c *cut) {
	_, timed := limit(h.rules.millis)
	_, sized := limit(h.rules.bytes)
	rule := h.rules.millis
	switch {
	case c.heldByWatermark:
		h.Cause, rule = AboveWatermark, nil
	case !h.rules.deletes():
		h.Cause, rule = NoDelete, &h.rules.cleanup
	case timed && h.Blocker.Newest > h.now+allowedSkew:
		h.Cause = StampedAhead
	case timed:
		h.Cause = TooYoung
	case sized:
		h.Cause, rule = UnderSize, h.rules.bytes
	default:
		h.Cause, rule = Unlimited, cmp.Or(h.rules.millis, h.rules.bytes)
	}
	if rule != nil {
		h.Rule = new(settingOf(*rule))
	}
}

// forecast works out when the kept segments go, if nothing more is written.
func (h *Holding) forecast(c *cut) error {
	if bytes, sized := limit(h.rules.bytes); sized && h.HeldBytes-h.Blocker.SizeBytes < bytes {
		h.GrowthBytes = new(bytes - (h.HeldBytes - h.Blocker.SizeBytes))
	}
	millis, timed := limit(h.rules.millis)
	if !timed {
		return nil
	}
	latest := h.Blocker.Newest
	for _, s := range c.kept()[1:] {
		if s.Size == 0 {
			continue
		}
		newest, _, err := newestIn(s)
		if err != nil {
			return err
		}
		if latest = max(latest, newest); int64(h.now-newest) > millis {
			h.OverdueBytes += s.Size
		}
	}
	if h.Cause != AboveWatermark {
		h.GoesAt, h.AllGoneAt = expiry(h.Blocker.Newest, millis), expiry(latest, millis)
	}
	return nil
}

// expiry returns the first moment at which a segment is older than limit, or nil if no clock gets there.
func expiry(newest record.Timestamp, limit int64) *record.Timestamp {
	if int64(newest) >= math.MaxInt64-limit {
		return nil
	}
	return new(newest + record.Timestamp(limit) + 1)
}
