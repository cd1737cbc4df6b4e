package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/policy"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/record"
)

// Result is what cleaning a log did, or would do. It counts only the cleanable range.
type Result struct {
	BytesBefore   int64 `json:"bytes_before"`
	BytesAfter    int64 `json:"bytes_after"`
	RecordsBefore int64 `json:"records_before"` // without markers
	RecordsAfter  int64 `json:"records_after"`
	// Of the records that go, these were not replaced by a later one.
	AbortedRecords int64 `json:"aborted_records"`
	KeylessRecords int64 `json:"keyless_records"`
	DirtyKeys      int64 `json:"dirty_keys"`
	// Rounds is how often the keys were read: above 1, they did not fit in memory.
	Rounds   int       `json:"rounds"`
	Segments []Segment `json:"segments"`
	TopKeys  []HotKey  `json:"top_keys,omitzero"`
	// Seconds is the time that a real run took, and MarkSeconds its first phase.
	Seconds     float64 `json:"seconds,omitempty"`
	MarkSeconds float64 `json:"mark_seconds,omitempty"`
}

// Segment is a segment of the cleaned log.
type Segment struct {
	BaseOffset  record.Offset `json:"base_offset"`
	LastOffset  record.Offset `json:"last_offset"` // the one before the next segment's base
	Replaces    int           `json:"replaces"`    // old segments; 0 if it stays as it was
	BytesBefore int64         `json:"bytes_before"`
	BytesAfter  int64         `json:"bytes_after"`
}

// engine is what the logs of one command share.
type engine struct {
	Options
	workers  []*worker
	topKeys  int
	progress func(bytes int64)
}

func newEngine(options Options, progress func(bytes int64)) *engine {
	options.chunkBytes, options.Memory = cmp.Or(options.chunkBytes, chunkBytes), cmp.Or(options.Memory, DefaultMemory)
	return &engine{Options: options, progress: progress}
}

// begin reads what the rules need, which must happen before the log changes.
func (e *engine) begin(part *Partition) (*cleaning, error) {
	for len(e.workers) < max(1, e.Workers) {
		w := &worker{decoder: part.log.NewDecoder(), builder: record.NewBuilder()}
		// On what is left of a batch, zstd's default level saves only about 1% over its fastest.
		w.builder.SetLevels(record.Levels{Zstd: 1})
		e.workers = append(e.workers, w)
	}
	rules, err := newRules(part, e.Options)
	return &cleaning{engine: e, rules: rules, firstDirty: part.FirstDirtyOffset, end: part.CleanableEnd}, err
}

// prepare marks the survivors among segments and groups them.
func (c *cleaning) prepare(ctx context.Context, segments []*store.Segment, s settings) ([]*group, error) {
	c.segments = below(segments, c.end)
	if err := c.mark(ctx); err != nil {
		return nil, err
	}
	var groups []*group
	for _, members := range groupSegments(c.segments, c.end, s) {
		g := &group{segments: members, result: Segment{BaseOffset: members[0].Base, LastOffset: c.end - 1, BytesBefore: sizeOf(members)}}
		g.changes = len(members) > 1 || slices.ContainsFunc(c.chunksOf[members[0]], func(ch *chunk) bool { return !ch.unchanged() })
		if g.changes {
			g.result.Replaces = len(members)
		}
		if len(groups) > 0 {
			groups[len(groups)-1].result.LastOffset = members[0].Base - 1
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// sumUp returns the result for groups that have been rewritten.
func (c *cleaning) sumUp(groups []*group) *Result {
	result := c.result
	for _, g := range groups {
		result.Segments = append(result.Segments, g.result)
		result.BytesBefore += g.result.BytesBefore
		result.BytesAfter += g.result.BytesAfter
		for _, s := range g.segments {
			for _, ch := range c.chunksOf[s] {
				result.RecordsBefore += int64(ch.records + ch.aborted)
				result.RecordsAfter += int64(ch.kept)
				result.AbortedRecords += int64(ch.aborted)
				result.KeylessRecords += int64(ch.keyless)
			}
		}
	}
	return &result
}

// nowhere is the output of a rehearsal.
type nowhere struct{}

func (nowhere) Append(*record.Batch) error { return nil }
func (nowhere) AddAbort(store.Abort)       {}
func (nowhere) Commit() error              { return nil }
func (nowhere) Discard()                   {}

func openNowhere(*group) (output, error) { return nowhere{}, nil }

// Work returns the total of what Rehearse or Apply will pass to progress.
func (p *Plan) Work() (bytes int64) {
	for _, part := range p.Partitions {
		if part.Due {
			bytes += part.work()
		}
	}
	return bytes
}

func (part *Partition) work() int64 { return 2 * (part.CleanBytes + part.DirtyBytes) }

// Rehearse does all of Apply but the writing, and returns the same report.
func (p *Plan) Rehearse(ctx context.Context, progress func(bytes int64)) (*Plan, error) {
	e := newEngine(p.options, progress)
	return p.each(ctx, func(part *Partition) error {
		if !part.Due {
			return nil
		}
		groups, err := e.rehearse(ctx, part)
		if err != nil {
			return err
		}
		if err = part.checkSpace(groups, store.DiskBytes(slices.Concat(part.log.FilesOfOldest(len(part.Retention)), part.log.Debris))); err != nil {
			part.Result = nil
		}
		return err
	})
}

func (e *engine) rehearse(ctx context.Context, part *Partition) ([]*group, error) {
	c, err := e.begin(part)
	if err != nil {
		return nil, err
	}
	groups, err := c.prepare(ctx, part.log.Segments[len(part.Retention):], part.settings)
	if err != nil {
		return nil, err
	}
	if err := c.rewrite(ctx, groups, openNowhere, e.progress); err != nil {
		return nil, err
	}
	part.Result = c.sumUp(groups)
	if e.topKeys > 0 {
		part.Result.TopKeys, err = c.nameHottest(part.Topic)
	}
	return groups, err
}

// Apply carries out a plan that was made under the writer's locks, and returns what was done.
func (p *Plan) Apply(ctx context.Context, writer *store.Writer, progress func(bytes int64)) (*Plan, error) {
	e := newEngine(p.options, progress)
	done, err := p.each(ctx, func(part *Partition) error {
		if !part.writes() {
			return nil
		}
		return e.apply(ctx, writer, part)
	})
	return done, errors.Join(err, writer.Flush())
}

// each returns a copy of the plan with what do has made of each partition.
func (p *Plan) each(ctx context.Context, do func(*Partition) error) (*Plan, error) {
	done := *p
	done.Partitions, done.Skipped = nil, slices.Clone(p.Skipped)
	for _, planned := range p.Partitions {
		if ctx.Err() != nil {
			break
		}
		part := *planned
		if damage := part.blocker(Damage); damage != nil {
			done.Skipped.Add(part.TopicPartition, errors.New(damage.Detail+repairHint))
			continue
		}
		if err := do(&part); err != nil && !errors.Is(err, context.Canceled) {
			if store.IsDamage(err) {
				err = fmt.Errorf("%w%s", err, repairHint)
			}
			done.Skipped.Add(part.TopicPartition, err)
		}
		done.Partitions = append(done.Partitions, &part)
		done.FreedBytes += part.freed()
	}
	slices.SortStableFunc(done.Skipped, func(a, b policy.Skip) int { return a.Compare(b.TopicPartition) })
	return &done, errors.Join(done.Skipped.Err(), ctx.Err())
}

const repairHint = "; see kdir segments verify"

func (part *Partition) freed() (bytes int64) {
	for _, s := range part.Retention {
		bytes += s.SizeBytes
	}
	if part.Result != nil {
		bytes += part.Result.BytesBefore - part.Result.BytesAfter
	}
	return bytes
}

// apply leaves in part what it has really done.
func (e *engine) apply(ctx context.Context, writer *store.Writer, part *Partition) (err error) {
	var c *cleaning
	if part.Due {
		c, err = e.begin(part)
	}
	expired, rolls := part.Retention, part.Rolls
	if part.Retention, part.Rolls = nil, false; err != nil {
		return err
	}
	editor, err := writer.Edit(part.log, part.settings.log)
	if err != nil {
		return err
	}
	marked, err := editor.MarkOldest(len(expired))
	if part.Retention = expired[:store.SegmentsAmong(marked)]; err != nil {
		return err
	}
	// What a broker marked .deleted goes too: it may be the room that cleaning needs.
	if err := editor.Unlink(slices.Concat(marked, part.log.Debris)); err != nil {
		return err
	}
	if err = editor.Recover(); err == nil && rolls {
		err = editor.Roll()
		part.Rolls = err == nil
	}
	if err == nil && part.Due {
		err = c.clean(ctx, editor, part)
	}
	if err != nil {
		return err
	}
	return editor.Close()
}

func (c *cleaning) clean(ctx context.Context, editor *store.Editor, part *Partition) error {
	started := time.Now()
	groups, err := c.prepare(ctx, editor.Log().Segments, part.settings)
	if err != nil {
		return err
	}
	c.result.MarkSeconds = time.Since(started).Seconds()
	if err := c.ensureSpace(ctx, part, groups); err != nil {
		return err
	}
	if slices.ContainsFunc(groups, func(g *group) bool { return g.changes }) {
		if err := editor.BeginCleaning(); err != nil {
			return err
		}
	}
	current := 0 // groups before this one are in place
	err = c.rewrite(ctx, groups, func(g *group) (output, error) {
		current = slices.Index(groups[current:], g) + current
		return editor.Replace(g.segments)
	}, c.progress)
	if err != nil {
		if current > 0 {
			part.Result = c.sumUp(groups[:current])
		}
		return fmt.Errorf("stopped part-way, with the log whole; the next run completes it: %w", err)
	}
	c.result.Seconds = time.Since(started).Seconds()
	part.Result = c.sumUp(groups)
	return editor.EndCleaning(max(c.end, c.firstDirty))
}

// ensureSpace rehearses the rewrite only if the old sizes leave room for doubt.
func (c *cleaning) ensureSpace(ctx context.Context, part *Partition, groups []*group) error {
	for _, g := range groups {
		g.result.BytesAfter = g.result.BytesBefore + g.result.BytesBefore/2 // horizons can make batches grow
	}
	if part.checkSpace(groups, 0) == nil {
		return nil
	}
	if err := c.rewrite(ctx, groups, openNowhere, func(int64) {}); err != nil {
		return err
	}
	return part.checkSpace(groups, 0)
}

// checkSpace follows the free space through the groups, each of which must fit
// beside what it replaces. coming is what will have been freed by then.
func (part *Partition) checkSpace(groups []*group, coming int64) error {
	space, err := part.log.Dir.Space()
	if err != nil {
		return err
	}
	var used, peak int64
	for _, g := range groups {
		if size := g.result.BytesAfter; g.changes {
			peak = max(peak, used+withIndexes(size, part.settings.log.IndexIntervalBytes))
			used += size - g.result.BytesBefore
		}
	}
	if peak > space.Free+coming {
		return fmt.Errorf("compacting needs %s of spare disk for one new segment, and %s has %s; free some with kdir retention run, or compact another partition first",
			units.FormatSize(peak), part.log.Dir.Path, units.FormatSize(space.Free+coming))
	}
	return nil
}

// withIndexes bounds the disk that a segment of size bytes takes.
func withIndexes(size, indexInterval int64) int64 {
	const entryBytes, files, block = store.OffsetEntrySize + store.TimeEntrySize, 4, 4096
	if size == 0 {
		return 0
	}
	return size + size/max(indexInterval, record.HeaderSize)*entryBytes + files*block
}
