package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// DefaultMemory holds about ten million keys at once.
const DefaultMemory = 256 << 20

// Options adjust a run.
type Options struct {
	// Now decides what has expired. New delete horizons count from the later of it and Clock.
	Now, Clock time.Time
	Filter     filter.Filter
	Force      bool  // ignore the dirty ratio
	Roll       bool  // include the active segment
	Memory     int64 // for the key map, in bytes
	Workers    int
	// ScratchDir takes the keys that outgrow Memory, while it has room. Without it they cost more readings of the log.
	ScratchDir string

	chunkBytes int // 0 for the default
}

// Plan says for each compacted partition what may be cleaned and whether it is
// due. Rehearse and Apply add the results.
type Plan struct {
	Now        time.Time    `json:"now"`
	Partitions []*Partition `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`
	// Limits are the settings by which records are removed, and where each is set.
	Limits policy.Limits `json:"limits"`
	// FreedBytes counts the batches that retention and compaction remove.
	FreedBytes int64 `json:"freed_bytes"`

	policy  *policy.Policy
	guard   *removal.Guard
	options Options
	// applied is set once the partitions say what was done, or rehearsed.
	applied bool
}

// Partition is one log's part of a Plan.
type Partition struct {
	store.TopicPartition
	Path string `json:"path"`
	// Retention is the segments that go whole, before the rest is planned.
	Retention []policy.Segment `json:"deleted_segments"`

	// Keys from FirstDirtyOffset up to CleanableEnd replace their older records.
	FirstDirtyOffset record.Offset `json:"first_dirty_offset"`
	CleanableEnd     record.Offset `json:"first_uncleanable_offset"`
	CleanBytes       int64         `json:"clean_bytes"`
	DirtyBytes       int64         `json:"dirty_bytes"`
	UncleanableBytes int64         `json:"uncleanable_bytes"`
	DirtyRatio       float64       `json:"dirty_ratio"`
	MinDirtyRatio    float64       `json:"min_cleanable_dirty_ratio"`

	Due      bool      `json:"due"`
	Trigger  Trigger   `json:"trigger,omitempty"`
	Rolls    bool      `json:"rolls"`
	Blockers []Blocker `json:"blockers"`
	// Result is null without a scan.
	Result *Result `json:"result"`

	log      *store.Log
	settings settings
	cut      removal.Cut
	lost     []change.Lost // by Retention
	// keptFrom is the first offset that the guard keeps, and unread the groups that it is kept for.
	keptFrom record.Offset
	unread   []removal.Unread
}

// Trigger is why a log is due.
type Trigger string

// The triggers.
const (
	ByRatio  Trigger = "dirty_ratio"
	ByMaxLag Trigger = "max_compaction_lag"
	ByForce  Trigger = "force"
)

// Blocker is something that keeps bytes from being cleaned.
type Blocker struct {
	Kind   BlockerKind `json:"kind"`
	Detail string      `json:"detail"`
	// Bytes is how much of the log it holds back.
	Bytes      int64          `json:"bytes"`
	Offset     *record.Offset `json:"offset,omitempty"`
	ProducerID *int64         `json:"producer_id,omitempty"`
}

// BlockerKind tells blockers apart.
type BlockerKind string

// The kinds.
const (
	LowRatio        BlockerKind = "dirty_ratio"
	MinLag          BlockerKind = "min_compaction_lag"
	OpenTransaction BlockerKind = "open_transaction"
	HighWatermark   BlockerKind = "high_watermark"
	KeptUnread      BlockerKind = "keep_unread"
	ActiveSegment   BlockerKind = "active_segment"
	Damage          BlockerKind = "damage"
	CleanerDisabled BlockerKind = "cleaner_disabled"
)

// settings are a topic's configs that bear on compaction.
type settings struct {
	minRatio, minLag         policy.Setting
	maxLag, deleteRetention  int64
	segmentBytes, indexBytes int64
	producerExpiry           int64
	// before44 is set unless the broker is known to be Kafka 4.4.
	before44 bool
	log      store.LogConfig
}

var errNotCompacted = errors.New("its cleanup.policy lacks compact")

// Decide plans the selected partitions whose policy has compact. It writes nothing.
func Decide(ctx context.Context, v *view.View, guard *removal.Guard, options Options) (*Plan, error) {
	partitions, err := v.Partitions()
	if err = cmp.Or(err, guard.Check()); err != nil {
		return nil, err
	}
	plan := &Plan{Now: options.Now.UTC(), policy: v.Policy, guard: guard, options: options}
	parts, errs := store.TryEach(partitions, func(p *store.Partition) (*Partition, error) {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return store.Reread(func() (*Partition, error) { return plan.planPartition(p) })
	})
	for i, err := range errs {
		tp := partitions[i].TopicPartition
		switch {
		case err == nil:
			plan.Partitions = append(plan.Partitions, parts[i])
			plan.addLimits(parts[i])
		case !errors.Is(err, errNotCompacted) || options.Filter.NamesLiterally(tp.Topic):
			plan.Skipped.Add(tp, err)
		}
	}
	return plan, ctx.Err()
}

// planPartition returns a damaged log as a partition with a blocker, as that is an answer for explain.
func (p *Plan) planPartition(partition *store.Partition) (*Partition, error) {
	s, err := p.settingsOf(partition.Topic)
	if err != nil {
		return nil, err
	}
	part := &Partition{
		TopicPartition: partition.TopicPartition,
		Path:           partition.Path,
		MinDirtyRatio:  s.minRatio.Float(),
		settings:       s,
	}
	if part.log, err = partition.Log(); err == nil {
		err = p.planRetention(part)
	}
	if err == nil {
		err = part.findRange(p.options)
	}
	if err == nil && part.writes() {
		err = p.policy.CheckLog(part.log)
	}
	// CheckLog has read a killed node's segments through, and may have found newer timestamps.
	if err == nil && part.Due && len(part.log.Unrecovered()) > 0 {
		err = part.findRange(p.options)
	}
	return part, part.blockIfDamaged(err)
}

// planRetention comes first, as in the broker.
func (p *Plan) planRetention(part *Partition) error {
	due, err := p.policy.Due(part.log, p.Now)
	if err != nil {
		return err
	}
	part.keptFrom = p.guard.KeepsFrom(part.TopicPartition, due.Start)
	if p.guard.KeepUnread {
		end, _ := part.log.EndOffset() // findRange reports it
		part.unread = p.guard.Losing(part.TopicPartition, due.Start, end)
	}
	due.KeepFrom(part.keptFrom)
	part.Retention, part.lost = due.Segments, due.Lost()
	part.cut, err = p.guard.Plan(part.log, due.Start, due.NewStart(), len(due.Segments))
	return err
}

func (p *Plan) addLimits(part *Partition) {
	rules, _ := p.policy.Rules(part.Topic) // planPartition has resolved them
	rules.AddLimits(&p.Limits, part.Topic, part.Retention)
	if !part.Due {
		return
	}
	for _, key := range []string{config.CleanupPolicy, "min.compaction.lag.ms", "delete.retention.ms"} {
		p.Limits.Add(part.Topic, p.policy.Guess(part.Topic, key))
	}
}

func (part *Partition) blockIfDamaged(err error) error {
	if !store.IsDamage(err) {
		return err
	}
	blocker := Blocker{Kind: Damage, Detail: failure.Text(err), Bytes: part.CleanBytes + part.DirtyBytes}
	part.Due, part.Trigger, part.Blockers = false, "", slices.Insert(part.Blockers, 0, blocker)
	return nil
}

func (part *Partition) blocker(kind BlockerKind) *Blocker {
	if i := slices.IndexFunc(part.Blockers, func(b Blocker) bool { return b.Kind == kind }); i >= 0 {
		return &part.Blockers[i]
	}
	return nil
}

func (part *Partition) writes() bool {
	return part.blocker(Damage) == nil && (part.Due || len(part.Retention) > 0 || part.log.Unfinished())
}

func (p *Plan) settingsOf(topic string) (s settings, err error) {
	r := p.policy
	cleanup, err := r.Get(topic, config.CleanupPolicy)
	if err != nil {
		return s, err
	}
	if !cleanup.Has("compact") {
		return s, fmt.Errorf("%w (it is %q, from %s)", errNotCompacted, cleanup.Value.Value, cleanup.Origin)
	}
	if err = r.CheckTopic(topic); err != nil {
		return s, err
	}
	if s.minLag, err = r.Get(topic, "min.compaction.lag.ms"); err != nil {
		return s, err
	}
	deleteRetention, err := r.Get(topic, "delete.retention.ms")
	if err != nil {
		return s, err
	}
	const ratioKey = "min.cleanable.dirty.ratio"
	if p.options.Force {
		s.minRatio = r.Guess(topic, ratioKey)
	} else if s.minRatio, err = r.Get(topic, ratioKey); err != nil {
		return s, err
	}
	// A wrong guess at the rest keeps more, or only cuts segments differently.
	s.deleteRetention, s.maxLag = deleteRetention.Int(), r.Guess(topic, "max.compaction.lag.ms").Int()
	s.segmentBytes, s.indexBytes = r.Guess(topic, config.SegmentBytes).Int(), r.Guess(topic, "segment.index.bytes").Int()
	s.log, s.producerExpiry = r.LogConfig(topic), math.MaxInt64
	if expiry, err := r.Broker("producer.id.expiration.ms"); err == nil && !expiry.Assumed {
		s.producerExpiry = expiry.Int()
	}
	s.before44 = r.Version() != config.Version44
	return s, nil
}

// Loss implements change.Plan.
func (p *Plan) Loss() (loss change.Loss) {
	if !slices.ContainsFunc(p.Partitions, (*Partition).writes) {
		return loss
	}
	for _, part := range p.Partitions {
		if !part.writes() {
			continue
		}
		loss.Records = append(loss.Records, part.lost...)
		offsets := change.Span(part.cut.NewStart, part.CleanableEnd)
		if cause := p.cleansPastPolicy(part.Topic); part.Due && offsets != nil && cause != "" {
			loss.Records = append(loss.Records,
				change.Lost{TopicPartition: part.TopicPartition, Offsets: offsets, Cause: cause, AtMost: true})
		}
	}
	loss.Risks = p.policy.Risks(p.Now)
	return loss
}

// cleansPastPolicy says which of the user's settings removes records that the topic's stored policy keeps, or returns "".
func (p *Plan) cleansPastPolicy(topic string) string {
	stored := p.policy.Stored()
	if cleanup := p.policy.Guess(topic, config.CleanupPolicy); cleanup.Replaces &&
		!stored.Guess(topic, config.CleanupPolicy).Has("compact") {
		return cleanup.Replacing() + ", which keeps older values and records without a key"
	}
	for _, key := range []string{"min.compaction.lag.ms", "delete.retention.ms"} {
		if given := p.policy.Guess(topic, key); given.Replaces && given.Int() < stored.Guess(topic, key).Int() {
			return given.Replacing()
		}
	}
	return p.policy.BlanketPolicy(topic)
}

// Verdict implements change.Plan.
func (p *Plan) Verdict() error { return p.Skipped.Err() }
