package trim

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/config"
	"kdir/pkg/policy"
	"kdir/store"
	"kdir/store/record"
)

// OnDisk plans the deletion in the selected partitions of a node. It writes nothing.
func OnDisk(resolver *policy.Resolver, bound Bound) (*Plan, error) {
	partitions, err := resolver.Partitions()
	if err != nil {
		return nil, err
	}
	plan := &Plan{}
	for _, partition := range partitions {
		switch cut, err := planCut(resolver, partition, bound); {
		case err != nil:
			plan.Skipped.Add(partition.TopicPartition, err)
		case cut != nil:
			plan.Partitions = append(plan.Partitions, *cut)
		}
	}
	return plan, nil
}

// planCut returns nil if there is nothing to do.
func planCut(resolver *policy.Resolver, partition *store.Partition, bound Bound) (*Cut, error) {
	if err := policy.SoleReplica(resolver.Node(), partition.TopicPartition); err != nil {
		return nil, err
	}
	err := checkTopic(partition.Topic, func() (config.Value, error) {
		setting, err := resolver.Get(partition.Topic, config.CleanupPolicy)
		return setting.Value, err
	})
	if err != nil {
		return nil, err
	}
	log, err := partition.Log()
	if err == nil {
		err = resolver.CheckLog(log)
	}
	if err != nil {
		return nil, err
	}
	cut := &Cut{TopicPartition: log.TopicPartition, log: log, config: resolver.LogConfig(log.Topic)}
	if cut.OldStart, cut.NewStart, err = startsOf(log, bound); err != nil {
		return nil, err
	}
	segments, err := log.SegmentsBelow(cut.NewStart)
	if err != nil || cut.NewStart == cut.OldStart && segments == 0 && len(cut.marked()) == 0 {
		return nil, err
	}
	cut.Segments, cut.FreedBytes = &segments, new(store.DiskBytes(slices.Concat(log.FilesOfOldest(segments), cut.marked())))
	return cut, nil
}

// marked returns the files that an interrupted run, or the broker, has left to be unlinked.
func (c *Cut) marked() []*store.File {
	return slices.DeleteFunc(slices.Clone(c.log.Debris), func(f *store.File) bool { return f.Stage != store.Deleted })
}

func startsOf(log *store.Log, bound Bound) (old, raised record.Offset, err error) {
	watermark, err := log.HighWatermark()
	if err != nil {
		return 0, 0, err
	}
	old, _ = log.StartOffset() // HighWatermark has read it
	var byTime record.Offset
	if !bound.Time.IsZero() {
		if byTime, err = offsetByTime(log, record.TimestampOf(bound.Time)); err != nil {
			return 0, 0, err
		}
	}
	raised, err = bound.newStart(old, watermark, byTime)
	return old, raised, err
}

// offsetByTime is Log.OffsetAt, but takes no segment's age on trust.
func offsetByTime(log *store.Log, t record.Timestamp) (record.Offset, error) {
	offset, err := log.OffsetAt(t)
	if err != nil {
		return 0, err
	}
	start, _ := log.StartOffset() // OffsetAt has read it
	for _, s := range log.Segments {
		if s.Base >= offset || s.Next() != nil && s.Next().Base <= start {
			continue
		}
		if err := s.CheckTimeIndex(); err != nil {
			return 0, fmt.Errorf("%w; run kdir segments repair first", err)
		}
		first, err := s.FirstBatch()
		if err != nil {
			return 0, err
		}
		if first != nil && first.MaxTimestamp == record.NoTimestamp && first.LastOffset >= start && first.BaseOffset < offset {
			return 0, fmt.Errorf("the records from offset %d have no timestamps; use --before-offset", first.BaseOffset)
		}
	}
	return offset, nil
}

// Apply carries out a plan that OnDisk made under the writer's locks, and
// returns what was done. Whole segments go first, as that needs no free space.
func (p *Plan) Apply(ctx context.Context, writer *store.Writer) (*Plan, error) {
	done := &Plan{Skipped: slices.Clone(p.Skipped)}
	fail := func(cut Cut, err error) {
		done.Skipped.Add(cut.TopicPartition, fmt.Errorf("stopped part-way, which the next run completes: %w", err))
	}
	editors := make([]*store.Editor, len(p.Partitions))
	for i, cut := range p.Partitions {
		if ctx.Err() != nil {
			break
		}
		var err error
		if editors[i], err = cut.dropSegments(writer); err != nil {
			editors[i] = nil
			fail(cut, err)
		}
	}
	for i, cut := range p.Partitions {
		if editors[i] == nil {
			continue
		}
		if err := editors[i].RaiseStart(cut.NewStart); err != nil {
			editors[i] = nil
			fail(cut, err)
		}
	}
	flushErr := writer.Flush()
	var errs []error
	for i, cut := range p.Partitions {
		switch {
		case editors[i] == nil:
		case flushErr != nil:
			fail(cut, flushErr)
		default:
			done.Partitions, errs = append(done.Partitions, cut), append(errs, editors[i].Close())
		}
	}
	return done, errors.Join(append(errs, writer.Flush(), done.Skipped.Err(), ctx.Err())...)
}

func (c *Cut) dropSegments(writer *store.Writer) (*store.Editor, error) {
	editor, err := writer.Edit(c.log, c.config)
	if err != nil {
		return nil, err
	}
	marked, err := editor.MarkOldest(*c.Segments)
	if err != nil {
		return nil, err
	}
	return editor, editor.Unlink(slices.Concat(c.marked(), marked))
}
