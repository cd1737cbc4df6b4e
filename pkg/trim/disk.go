package trim

import (
	"cmp"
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
	var jobs []*job
	for _, cut := range p.Partitions {
		if ctx.Err() != nil {
			break
		}
		j := &job{planned: cut, done: cut.asFarAs(nil)}
		j.err, jobs = j.dropSegments(writer), append(jobs, j)
	}
	for _, j := range jobs {
		if j.err == nil {
			j.err = j.raiseStart()
		}
	}
	flushErr := writer.Flush()
	done := &Plan{Skipped: slices.Clone(p.Skipped)}
	var errs []error
	for _, j := range jobs {
		err := cmp.Or(j.err, flushErr)
		if err == nil || j.done.NewStart > j.done.OldStart || *j.done.Segments > 0 {
			done.Partitions = append(done.Partitions, j.done)
		}
		if err != nil {
			done.Skipped.Add(j.planned.TopicPartition, fmt.Errorf("stopped part-way, which the next run completes: %w", err))
		} else {
			errs = append(errs, j.editor.Close())
		}
	}
	return done, errors.Join(append(errs, writer.Flush(), done.Skipped.Err(), ctx.Err())...)
}

// job is a cut under way. The report and the audit log must name what is done of it, beside an error too.
type job struct {
	planned, done Cut
	editor        *store.Editor
	err           error
}

func (j *job) dropSegments(writer *store.Writer) (err error) {
	if j.editor, err = writer.Edit(j.planned.log, j.planned.config); err != nil {
		return err
	}
	marked, err := j.editor.MarkOldest(*j.planned.Segments)
	if j.done = j.planned.asFarAs(marked); err != nil {
		return err
	}
	if err := j.editor.Unlink(slices.Concat(j.planned.marked(), marked)); err != nil {
		return err
	}
	j.done.FreedBytes = j.planned.FreedBytes
	return nil
}

// raiseStart counts the records as gone at once, since even a flush that fails may have saved the new start.
func (j *job) raiseStart() error {
	if err := j.editor.RaiseStart(j.planned.NewStart); err != nil {
		return err
	}
	j.done.NewStart = j.planned.NewStart
	return nil
}

// asFarAs returns what is done of a cut once these files are out of the log, but not yet unlinked.
func (c *Cut) asFarAs(marked []*store.File) Cut {
	done, count := *c, store.SegmentsAmong(marked)
	done.Segments, done.FreedBytes = &count, new(int64)
	if count < len(c.log.Segments) {
		done.NewStart = max(c.OldStart, c.log.Segments[count].Base)
	}
	return done
}
