package compact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
)

// engine is what the logs of one command share.
type engine struct {
	Options
	guard    *removal.Guard
	workers  []*worker
	topKeys  int
	progress func(bytes int64)
}

func newEngine(options Options, guard *removal.Guard, progress func(bytes int64)) *engine {
	options.chunkBytes = cmp.Or(options.chunkBytes, rewrite.ChunkBytes)
	options.Memory = cmp.Or(options.Memory, DefaultMemory)
	return &engine{Options: options, guard: guard, progress: progress}
}

// begin reads what the rules need, which must happen before the log changes.
func (e *engine) begin(part *Partition) (*cleaning, error) {
	for len(e.workers) < max(1, e.Workers) {
		e.workers = append(e.workers, &worker{Worker: rewrite.NewWorker(part.log.NewDecoder())})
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
		g := &group{
			segments: members,
			result:   Segment{BaseOffset: members[0].Base, LastOffset: c.end - 1, BytesBefore: sizeOf(members)},
		}
		g.changes = len(members) > 1 ||
			slices.ContainsFunc(c.chunksOf[members[0]], func(ch *chunk) bool { return !ch.unchanged() })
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

// Rehearse implements change.Rehearser.
func (p *Plan) Rehearse(ctx context.Context, env change.Env) (change.Report, error) {
	progress := env.Progress.Start("Scanning", p.Work())
	defer progress.Done()
	return p.rehearse(ctx, progress.Add)
}

func (p *Plan) rehearse(ctx context.Context, progress func(bytes int64)) (*Plan, error) {
	e := newEngine(p.options, p.guard, progress)
	return p.each(ctx, func(part *Partition) error {
		partition, stale := part.log.Partition, false
		groups, err := store.Reread(func() ([]*group, error) {
			if stale { // the broker's cleaner has been here since the plan was made
				fresh, err := p.planPartition(partition)
				if err != nil {
					return nil, err
				}
				*part = *fresh
				if part.blocker(Damage) != nil {
					return nil, errors.New(part.blocker(Damage).Detail + repairHint)
				}
			}
			stale = true
			if !part.Due {
				return nil, nil
			}
			return e.rehearse(ctx, part)
		})
		if err != nil || !part.Due {
			return err
		}
		if err = e.checkSpace(part, groups, part.cut.FreedBytes); err != nil {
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

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	progress := env.Progress.Start("Compacting", p.Work())
	defer progress.Done()
	return p.apply(ctx, env.Writer, progress.Add)
}

func (p *Plan) apply(ctx context.Context, writer *store.Writer, progress func(bytes int64)) (*Plan, error) {
	e := newEngine(p.options, p.guard, progress)
	for _, part := range p.Partitions {
		if part.Due {
			part.log.ExpectCleaning()
		}
	}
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
	done.Partitions, done.Skipped, done.applied = nil, slices.Clone(p.Skipped), true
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
			done.Skipped.Add(part.TopicPartition, err)
		}
		done.Partitions = append(done.Partitions, &part)
		done.FreedBytes += part.freed()
	}
	slices.SortStableFunc(done.Skipped, func(a, b change.Skip) int { return a.Compare(b.TopicPartition) })
	return &done, errors.Join(done.Skipped.Err(), ctx.Err())
}

const repairHint = "; see kdir segments verify"

// apply leaves in part what it has really done.
func (e *engine) apply(ctx context.Context, writer *store.Writer, part *Partition) (err error) {
	var c *cleaning
	if part.Due {
		c, err = e.begin(part)
	}
	expired, rolls := part.Retention, part.Rolls
	part.Retention, part.Rolls = nil, false
	if err != nil {
		return err
	}
	editor, did := e.guard.Begin(writer, part.cut)
	part.Retention = expired[:did.Segments]
	if did.Err != nil {
		return did.Err
	}
	err = editor.Recover()
	if err == nil && rolls {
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
		return c.guard.Replace(editor, g.segments)
	}, c.progress)
	if err != nil {
		if current > 0 {
			part.Result = c.sumUp(groups[:current])
			part.Result.Partial = true
		}
		return fmt.Errorf("stopped part-way, with the log whole; the next run completes it: %w", err)
	}
	c.result.Seconds = time.Since(started).Seconds()
	part.Result = c.sumUp(groups)
	return editor.EndCleaning(max(c.end, c.firstDirty))
}
