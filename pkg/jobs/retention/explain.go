package retention

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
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
	KeptUnread     Cause = "keep_unread"
	// These keep a segment of a tiered log that is past its local limit.
	NotUploaded     Cause = "not_uploaded"
	CopyDisabled    Cause = "copy_disabled"
	StillActive     Cause = "active"
	OpenTransaction Cause = "open_transaction" // in a running cluster, it also stops a run on any topic
	// Unseen is for a running cluster, where the cause may depend on where the segments end.
	Unseen Cause = "unknown"
)

// Explanation says why the selected partitions hold what they hold.
type Explanation struct {
	Now        time.Time        `json:"now"`
	Partitions []Holding        `json:"partitions"`
	Skipped    change.Skips     `json:"skipped"`
	DueBytes   view.Fact[int64] `json:"due_bytes"`
	HeldBytes  view.Fact[int64] `json:"held_bytes"`

	scope     []string
	onCluster bool
	gaps      view.Gaps
	// changer writes the commands that change a topic. beside is set for a node that was named with its cluster.
	changer ui.Suggester
	beside  *ui.Suggester
}

// Err returns what could not be seen, for a command to end with after it has shown the rest.
func (e *Explanation) Err() error { return errors.Join(e.gaps.Join(), e.Skipped.Err()) }

func (e *Explanation) add(tp store.TopicPartition, h *Holding, err error) {
	if err != nil {
		e.Skipped.Add(tp, err)
		e.DueBytes.Known, e.HeldBytes.Known = e.DueBytes.Known && !e.onCluster, e.HeldBytes.Known && !e.onCluster
		return
	}
	e.Partitions = append(e.Partitions, *h)
	e.DueBytes, e.HeldBytes = view.Add(e.DueBytes, h.DueBytes), view.Add(e.HeldBytes, h.HeldBytes)
}

// Holding is what retention would leave of one partition, and why. A running cluster
// does not tell its segments, so there a run goes by records, and the facts about segments are unknown.
type Holding struct {
	store.TopicPartition
	// Due are the segments that a run would delete now.
	Due        view.Fact[[]policy.Segment] `json:"due_segments"`
	DueBytes   view.Fact[int64]            `json:"due_bytes"`
	DueOffsets *change.Offsets             `json:"due_offsets"`

	Cause    Cause     `json:"cause"`
	Blocker  *Blocker  `json:"blocking_segment"` // nil if the log would be empty, and in a running cluster
	Rule     *Setting  `json:"rule"`             // the setting that keeps the blocker
	Settings []Setting `json:"settings"`

	HeldBytes    view.Fact[int64] `json:"held_bytes"`
	HeldSegments view.Fact[int]   `json:"held_segments"`
	// OverdueBytes are in later segments that have expired, but cannot pass the blocker.
	OverdueBytes view.Fact[int64] `json:"overdue_bytes"`
	// GoesAt is when the blocker expires, and AllGoneAt when everything has, if
	// nothing more is written. They are Unix milliseconds, or nil for never.
	GoesAt    *record.Timestamp `json:"goes_at"`
	AllGoneAt *record.Timestamp `json:"all_gone_at"`
	// GrowthBytes is how much the log must grow before the size limit takes the blocker.
	GrowthBytes   *int64        `json:"growth_until_deleted_bytes"`
	HighWatermark record.Offset `json:"high_watermark"`

	// Spared is what is due, but stays for groups that have not read it.
	Spared *Spared `json:"kept_unread,omitempty"`

	Tier      *view.Tier `json:"tier,omitempty"`
	OddStamps []OddStamp `json:"odd_timestamps"`
	// Unknown names a limit that kdir cannot see, or says why the Cause is Unseen.
	Unknown string `json:"unknown,omitempty"`

	// Served is what only a running cluster tells.
	Served *Served `json:"cluster,omitempty"`

	rules           policy.Rules
	now             record.Timestamp
	start, newStart record.Offset

	rollMillis, rollBytes int64 // the limits of the active segment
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

// Explain looks at what a run under the guard would leave of the selected partitions.
// With searchAll it reads every batch header for odd timestamps.
func Explain(ctx context.Context, v *view.View, guard *removal.Guard, searchAll bool) (*ExplanationWithLosses, error) {
	if err := guard.Check(); err != nil {
		return nil, err
	}
	e := &Explanation{
		Now: v.Now.UTC(), DueBytes: view.Known[int64](0), HeldBytes: view.Known[int64](0),
		scope: v.Policy.Flags(), onCluster: v.Mode == view.OnCluster, changer: v.ChangeSuggester(),
	}
	if v.Mode.HasCluster() && !e.onCluster {
		e.beside = &v.Suggest.Both
	}
	if guard.KeepUnread {
		e.scope = append(e.scope, "--keep-unread")
	}
	fill := e.fillFromDisk
	if e.onCluster {
		fill = e.fillFromCluster
	}
	if err := cmp.Or(fill(ctx, v, guard, searchAll), ctx.Err()); err != nil {
		return nil, err
	}
	return e.withLosses(guard), nil
}

func (e *Explanation) fillFromDisk(ctx context.Context, v *view.View, guard *removal.Guard, searchAll bool) error {
	partitions, err := v.Partitions()
	if err != nil {
		return err
	}
	holdings, errs := store.TryEach(partitions, func(p *store.Partition) (*Holding, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return store.Reread(func() (*Holding, error) { return explainPartition(v, guard, p, searchAll) })
	})
	for i, holding := range holdings {
		e.add(partitions[i].TopicPartition, holding, errs[i])
	}
	return nil
}

func explainPartition(v *view.View, guard *removal.Guard, p *store.Partition, searchAll bool) (*Holding, error) {
	c, spared, err := dueIn(v, guard, p)
	if err != nil {
		return nil, err
	}
	log, r, now := c.Log, c.Rules, c.Now
	h := &Holding{
		TopicPartition: p.TopicPartition,
		Cause:          Empty,
		Spared:         spared,
		Tier:           v.TierOf(log),
		Due:            view.Known(c.Segments),
		DueBytes:       view.Known(policy.SizeOf(c.Segments)),
		DueOffsets:     change.Span(c.Start, c.NewStart()),
		HeldBytes:      view.Known(c.KeptBytes()),
		HeldSegments:   view.Known(len(c.Kept())),
		OverdueBytes:   view.Known[int64](0),
		rules:          r,
		now:            now,
		start:          c.Start,
		newStart:       c.NewStart(),
	}
	h.listSettings(v.Policy)
	if h.HighWatermark, err = v.Policy.Cluster().Watermark(log); err != nil {
		return nil, err
	}
	if _, timed := policy.InForce(r.Millis); timed {
		if h.OddStamps, err = findOddStamps(log, now, searchAll); err != nil {
			return nil, err
		}
	}
	if h.HeldBytes.Value == 0 {
		return h, nil
	}
	if h.Blocker, err = blockerOf(log, c.Kept()[0]); err != nil {
		return nil, err
	}
	h.findCause(stopOf(c), h.Blocker.Newest)
	return h, h.forecast(c)
}

func (h *Holding) listSettings(p *policy.Policy) {
	for _, s := range []*policy.Setting{&h.rules.Cleanup, h.rules.Millis, h.rules.Bytes} {
		if s != nil {
			h.Settings = append(h.Settings, settingOf(*s))
		}
	}
	if h.rules.Deletes() {
		byAge, bySize := settingOf(p.Guess(h.Topic, segmentMs)), settingOf(p.Guess(h.Topic, config.SegmentBytes))
		h.Settings, h.rollMillis, h.rollBytes = append(h.Settings, byAge, bySize), byAge.number, bySize.number
	}
	if h.rules.Unknown != nil {
		h.Unknown = failure.Text(h.rules.Unknown)
	}
}

const segmentMs = "segment.ms"

func blockerOf(log *store.Log, s *store.Segment) (*Blocker, error) {
	b := &Blocker{BaseOffset: s.Base, File: s.Log.Path(), SizeBytes: s.Size, Active: s.Next() == nil, First: record.NoTimestamp}
	end, endErr := policy.EndOf(log, s)
	first, firstErr := s.FirstBatch()
	if first != nil {
		b.First = first.MaxTimestamp
	}
	var err error
	b.LastOffset = end - 1
	b.Newest, b.ByFileTime, err = policy.NewestIn(s)
	return b, errors.Join(endErr, firstErr, err)
}

// stopOf returns what keeps a segment that a limit would delete, or "".
func stopOf(c *policy.Due) Cause {
	switch {
	case c.HeldForUpload:
		return uploadCause(c)
	case c.HeldByWatermark:
		return AboveWatermark
	}
	return ""
}

// findCause takes what stops a limit, if anything does, and the timestamp from which the blocker's age counts.
func (h *Holding) findCause(stop Cause, newest record.Timestamp) {
	_, timed := policy.InForce(h.rules.Millis)
	_, sized := policy.InForce(h.rules.Bytes)
	rule := h.rules.Millis
	switch {
	case h.Spared != nil:
		h.Cause, rule = KeptUnread, nil
	case stop != "":
		h.Cause, rule = stop, nil
	case !h.rules.Deletes():
		h.Cause, rule = NoDelete, &h.rules.Cleanup
	case timed && newest > h.now+allowedSkew:
		h.Cause = StampedAhead
	case timed:
		h.Cause = TooYoung
	case sized:
		h.Cause, rule = UnderSize, h.rules.Bytes
	default:
		h.Cause, rule = Unlimited, cmp.Or(h.rules.Millis, h.rules.Bytes)
	}
	if rule != nil {
		h.Rule = new(settingOf(*rule))
	}
}

// forecast works out when the kept segments go, if nothing more is written.
func (h *Holding) forecast(c *policy.Due) error {
	rest := h.HeldBytes.Value - h.Blocker.SizeBytes
	if bytes, sized := policy.InForce(h.rules.Bytes); sized && rest < bytes {
		h.GrowthBytes = new(bytes - rest)
	}
	millis, timed := policy.InForce(h.rules.Millis)
	if !timed {
		return nil
	}
	latest := h.Blocker.Newest
	for _, s := range c.Kept()[1:] {
		if s.Size == 0 {
			continue
		}
		newest, _, err := policy.NewestIn(s)
		if err != nil {
			return err
		}
		latest = max(latest, newest)
		if int64(h.now-newest) > millis {
			h.OverdueBytes.Value += s.Size
		}
	}
	if h.Cause != AboveWatermark && h.Cause != KeptUnread && !c.HeldForUpload {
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
