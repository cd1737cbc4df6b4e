package retention

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"

	"kdir/pkg/groups"
	"kdir/pkg/policy"
	"kdir/store"
	"kdir/store/record"
)

// Options adjust a run.
type Options struct {
	Now time.Time
	// DelayUnlink leaves deleted segments marked .deleted, and unlinks only
	// those marked at least Delay ago.
	DelayUnlink bool
	// Delay is each topic's file.delete.delay.ms if zero.
	Delay time.Duration
	// Audience, if set, names the groups that lose unread records, or spares those.
	Audience *Audience
	// WallClock is the real time. Files are marked by that clock, so the delay counts up to it if it is later than Now.
	WallClock time.Time
	// UntilFree, if set, decides how much goes. Files are then unlinked at once.
	UntilFree *FreeTarget
}

// Plan is what a run would delete or, from Apply, what it did.
type Plan struct {
	Now time.Time `json:"now"`
	// Checked counts the partitions that were looked at.
	Checked int `json:"partitions_checked"`
	// Partitions are those that change.
	Partitions []Trim       `json:"partitions"`
	Skipped    policy.Skips `json:"skipped"`
	// Spared are due, but stay for groups that have not read them.
	Spared []Spared `json:"kept_unread"`
	// Notes name limits that could not be applied.
	Notes []string `json:"notes"`

	SegmentCount int   `json:"deleted_segments"`
	DeletedBytes int64 `json:"deleted_bytes"` // of batches
	FreedBytes   int64 `json:"freed_bytes"`   // on disk, with indexes and leftovers
	MarkedBytes  int64 `json:"marked_bytes"`  // on disk, awaiting a later run

	// These three are for a run with a FreeTarget.
	Volumes         []Volume    `json:"volumes,omitempty"`
	Directories     []Directory `json:"removed_directories,omitempty"`
	PastPolicyBytes int64       `json:"past_policy_bytes,omitempty"` // of DeletedBytes

	// Through is set if the node's broker is running, and does the deleting.
	Through *Through `json:"through_cluster,omitempty"`

	// NextUnlink is how long until the first file that stays marked is due, or 0 if none does.
	NextUnlink time.Duration `json:"-"`
}

// Trim is the change to one partition.
type Trim struct {
	store.TopicPartition
	Path     string        `json:"path"`
	OldStart record.Offset `json:"old_log_start_offset"`
	NewStart record.Offset `json:"log_start_offset"`
	Segments []Segment     `json:"segments"`
	// Unread are the groups that lose records they have not read.
	Unread []groups.Unread `json:"unread"`
	// Leftovers are files that an earlier run or the broker had taken out of the log already.
	Leftovers   []string `json:"leftover_files"`
	FreedBytes  int64    `json:"freed_bytes"`
	MarkedBytes int64    `json:"marked_bytes"`

	partition *store.Partition
	// log is kept only if the plan has read it through. A listing of each would be most of a plan's memory.
	log           *store.Log
	config        store.LogConfig
	leftovers     []*store.File
	delayUnlink   bool
	releasedBytes int64 // under Through
}

// NewPlan decides what retention deletes from the selected partitions. It writes nothing.
func NewPlan(ctx context.Context, resolver *policy.Resolver, options Options) (*Plan, error) {
	if options.UntilFree != nil {
		return planFreeing(ctx, resolver, options)
	}
	partitions, err := resolver.Partitions()
	if err != nil {
		return nil, err
	}
	type outcome struct {
		trim    *Trim
		wait    time.Duration
		unknown *policy.UnknownError
		err     error
	}
	rulesOf := rulesByTopic(resolver, partitions)
	outcomes := store.Each(partitions, func(p *store.Partition) outcome {
		r, err := rulesOf(p.Topic)
		if err != nil || ctx.Err() != nil {
			return outcome{err: err}
		}
		trim, wait, err := planTrim(resolver, p, r, options)
		return outcome{trim, wait, r.unknown, err}
	})
	plan := newPlan(resolver, options)
	plan.Checked = len(partitions)
	for i, o := range outcomes {
		switch {
		case o.err != nil:
			plan.Skipped.Add(partitions[i].TopicPartition, o.err)
		case o.trim != nil:
			plan.add(*o.trim)
		}
		plan.NextUnlink = sooner(plan.NextUnlink, o.wait)
		if o.unknown != nil {
			plan.note("The broker may delete more. For some topics " + o.unknown.Error() + ".")
		}
	}
	options.Audience.annotate(plan)
	return plan, ctx.Err()
}

// rulesByTopic resolves each topic once, and only when it is asked for.
func rulesByTopic(resolver *policy.Resolver, partitions []*store.Partition) func(topic string) (rules, error) {
	byTopic := map[string]func() (rules, error){}
	for _, p := range partitions {
		if byTopic[p.Topic] == nil {
			byTopic[p.Topic] = sync.OnceValues(func() (rules, error) { return rulesFor(resolver, p.Topic) })
		}
	}
	return func(topic string) (rules, error) { return byTopic[topic]() }
}

func newPlan(resolver *policy.Resolver, options Options) *Plan {
	plan := &Plan{Now: options.Now.UTC()}
	if resolver.Cluster().Serving() {
		plan.Through = &Through{topics: resolver.Cluster().Topics()}
	}
	return plan
}

func (p *Plan) add(trim Trim) {
	if p.Through != nil {
		p.addThrough(trim)
	} else {
		p.count(trim)
	}
}

func (p *Plan) count(trim Trim) {
	p.Partitions = append(p.Partitions, trim)
	p.SegmentCount += len(trim.Segments)
	p.DeletedBytes += sizeOf(trim.Segments)
	p.FreedBytes += trim.FreedBytes
	p.MarkedBytes += trim.MarkedBytes
	for _, s := range trim.Segments {
		if s.Reason == PastPolicy {
			p.PastPolicyBytes += s.SizeBytes
		}
	}
}

func (p *Plan) addDirectory(directory Directory) {
	p.Directories = append(p.Directories, directory)
	p.FreedBytes += directory.FreedBytes
}

// sooner returns the shorter of two waits, of which 0 means none.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func (p *Plan) note(text string) {
	if !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

// planTrim returns nil if nothing changes, and the wait until a marked file is due.
func planTrim(resolver *policy.Resolver, p *store.Partition, r rules, options Options) (*Trim, time.Duration, error) {
	log, err := p.Log()
	if err != nil {
		return nil, 0, err
	}
	c, err := checkedCut(resolver, log, r, record.TimestampOf(options.Now))
	if err != nil {
		return nil, 0, err
	}
	options.Audience.spare(c)
	leftovers, wait := dueLeftovers(resolver, c, options)
	if len(c.gone) == 0 && len(leftovers) == 0 {
		return nil, wait, nil
	}
	if err := log.CheckEditable(); err != nil {
		return nil, 0, err
	}
	return newTrim(c, leftovers, resolver.LogConfig(p.Topic), options.DelayUnlink), wait, nil
}

// checkedCut is cutLog for a log that may really be cut. The checks cost more than the
// cut, so they are made only where something goes.
func checkedCut(resolver *policy.Resolver, log *store.Log, r rules, now record.Timestamp) (*cut, error) {
	c, err := cutLog(log, r, now)
	if err != nil || len(c.gone) == 0 {
		return c, err
	}
	if err := resolver.CheckLog(log); err != nil {
		return nil, err
	}
	if len(log.Unrecovered()) == 0 {
		return c, nil
	}
	return cutLog(log, r, now) // CheckLog has read them through, and may have found newer timestamps
}

func dueLeftovers(resolver *policy.Resolver, c *cut, options Options) (due []*store.File, wait time.Duration) {
	if resolver.Cluster().Serving() {
		return nil, 0 // they are the broker's to remove
	}
	if !options.DelayUnlink || len(c.log.Debris)+len(c.gone) == 0 {
		return c.log.Debris, 0
	}
	delay := options.Delay
	if delay == 0 {
		delay = time.Duration(min(resolver.Guess(c.log.Topic, "file.delete.delay.ms").Int(), foreverMillis)) * time.Millisecond
	}
	if len(c.gone) > 0 {
		wait = max(delay, time.Millisecond)
	}
	for _, f := range c.log.Debris {
		if marked := max(options.Now.Sub(f.Renamed()), options.WallClock.Sub(f.Renamed())); f.Stage == store.Deleted && marked < delay {
			wait = sooner(wait, max(delay-max(marked, 0), time.Millisecond))
		} else {
			due = append(due, f)
		}
	}
	return due, wait
}

func newTrim(c *cut, leftovers []*store.File, config store.LogConfig, delayUnlink bool) *Trim {
	trim := &Trim{
		TopicPartition: c.log.TopicPartition, Path: c.log.Path, OldStart: c.start, NewStart: c.start,
		Segments: c.gone, FreedBytes: store.DiskBytes(leftovers),
		partition: c.log.Partition, config: config, leftovers: leftovers, delayUnlink: delayUnlink,
	}
	if len(c.log.Unrecovered()) > 0 {
		trim.log = c.log
	}
	if n := len(c.gone); n > 0 {
		trim.NewStart = max(c.start, c.gone[n-1].LastOffset+1)
	}
	for _, f := range leftovers {
		trim.Leftovers = append(trim.Leftovers, f.Name())
	}
	bytes := store.DiskBytes(c.log.FilesOfOldest(len(c.gone)))
	trim.releasedBytes = bytes - store.DiskBytes(c.log.FilesOfOldest(trim.belowStart()))
	if delayUnlink {
		trim.MarkedBytes = bytes
	} else {
		trim.FreedBytes += bytes
	}
	return trim
}

// belowStart counts the segments that were out of consumers' reach before the trim.
func (t *Trim) belowStart() int {
	return sort.Search(len(t.Segments), func(i int) bool { return t.Segments[i].LastOffset >= t.OldStart })
}
