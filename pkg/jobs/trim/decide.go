package trim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Decide plans the deletion in the selected partitions. It writes nothing.
func Decide(ctx context.Context, v *view.View, guard *removal.Guard, bound Bound) (*Plan, error) {
	return decide(ctx, v, guard, v.Filter, func(store.TopicPartition) (Bound, bool) { return bound, true }, bound.Time)
}

// DecideEach is Decide with an offset for each partition.
func DecideEach(
	ctx context.Context,
	v *view.View,
	guard *removal.Guard,
	offsets map[store.TopicPartition]record.Offset,
) (*Plan, error) {
	unseen := maps.Clone(offsets)
	plan, err := decide(ctx, v, guard, filter.Filter{}, func(tp store.TopicPartition) (Bound, bool) {
		offset, wanted := offsets[tp]
		delete(unseen, tp)
		return Bound{Offset: offset}, wanted
	}, time.Time{})
	if err != nil {
		return nil, err
	}
	for _, tp := range slices.SortedFunc(maps.Keys(unseen), store.TopicPartition.Compare) {
		plan.Skipped.Add(tp, errors.New("there is no such partition here"))
	}
	return plan, nil
}

// bounder returns a partition's bound, or false to leave it alone.
type bounder func(store.TopicPartition) (Bound, bool)

func decide(
	ctx context.Context,
	v *view.View,
	guard *removal.Guard,
	only filter.Filter,
	boundOf bounder,
	before time.Time,
) (*Plan, error) {
	if err := guard.Check(); err != nil {
		return nil, err
	}
	plan := &Plan{guard: guard, risks: v.Policy.Risks(v.Now)}
	if v.Live() {
		return plan, plan.decideLive(ctx, v, only, boundOf, before)
	}
	partitions, err := only.Select(v.Node())
	for _, partition := range partitions {
		if bound, wanted := boundOf(partition.TopicPartition); wanted {
			cut, hidden, err := planCut(v, guard, partition, bound)
			plan.add(partition.TopicPartition, cut, hidden, err)
		}
	}
	return plan, err
}

func planCut(
	v *view.View,
	guard *removal.Guard,
	partition *store.Partition,
	bound Bound,
) (none removal.Cut, hidden *Hidden, err error) {
	if err := policy.SoleReplica(v.Node(), partition.TopicPartition); err != nil {
		return none, nil, err
	}
	err = checkTopic(partition.Topic, func() (config.Value, error) {
		setting, err := v.Policy.Get(partition.Topic, config.CleanupPolicy)
		return setting.Value, err
	})
	if err != nil {
		return none, nil, err
	}
	log, err := partition.Log()
	if err == nil {
		err = v.Policy.CheckLog(log) // first, as it finds a killed node's true timestamps
	}
	if err != nil {
		return none, nil, err
	}
	start, newStart, err := startsOf(log, bound)
	if err != nil {
		return none, nil, err
	}
	segments, err := log.SegmentsBelow(newStart)
	if err == nil && newStart > start {
		hidden, err = hiddenOnDisk(v, log, newStart)
	}
	if err != nil {
		return none, nil, err
	}
	cut, err := guard.Plan(log, start, newStart, segments)
	return cut, hidden, err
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

func (p *Plan) decideLive(ctx context.Context, v *view.View, only filter.Filter, boundOf bounder, before time.Time) error {
	all, err := v.AllPartitions(ctx)
	if err != nil {
		return err
	}
	partitions, err := filter.Apply(only, all)
	if err != nil {
		return err
	}
	partitions = slices.DeleteFunc(partitions, func(tp store.TopicPartition) bool {
		_, wanted := boundOf(tp)
		return !wanted
	})
	var names []string
	for _, tp := range partitions {
		names = append(names, tp.Topic)
	}
	layers, err := v.TopicLayers(ctx, slices.Compact(names)...)
	if err != nil {
		return err
	}
	// The watermarks first, so that a record which arrives in between stays.
	ranges := v.Ranges(ctx, partitions)
	var byTime map[store.TopicPartition]view.Fact[record.Offset]
	if !before.IsZero() {
		byTime = v.OffsetsAt(ctx, partitions, before)
	}
	for _, tp := range partitions {
		held := ranges[tp].Value
		bound, _ := boundOf(tp)
		refused := checkTopic(tp.Topic, func() (config.Value, error) { return layers[tp.Topic].Get(config.CleanupPolicy) })
		newStart, beyond := bound.newStart(held.Start, held.End, byTime[tp].Value)
		cut, guarded := p.guard.PlanLive(tp, held.Start, newStart)
		p.add(tp, cut, nil, cmp.Or(refused, ranges[tp].Reason, byTime[tp].Reason, beyond, guarded))
	}
	p.boundHidden(ctx, v, layers)
	return ctx.Err()
}

func (p *Plan) add(tp store.TopicPartition, cut removal.Cut, hidden *Hidden, err error) {
	if err != nil {
		p.Skipped.Add(tp, err)
	} else if cut.Changes() {
		p.list(cut, hidden)
	}
}

func (p *Plan) list(cut removal.Cut, hidden *Hidden) {
	listed := Cut{TopicPartition: cut.TopicPartition, OldStart: cut.Start, NewStart: cut.NewStart, MarkedBytes: cut.MarkedBytes}
	if listed.Hidden = hidden; p.guard.Client == nil {
		listed.Segments, listed.FreedBytes = &cut.Segments, &cut.FreedBytes
	}
	p.Partitions, p.cuts = append(p.Partitions, listed), append(p.cuts, cut)
}

// Apply implements change.Plan.
func (p *Plan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	done := &Plan{Skipped: slices.Clone(p.Skipped), guard: p.guard}
	cuts, err := p.guard.Apply(ctx, env.Writer, p.cuts)
	for i, cut := range cuts {
		if planned := p.Partitions[i]; cut.Changes() && cut.NewStart == planned.NewStart {
			done.list(cut, planned.Hidden)
		} else if cut.Changes() {
			done.list(cut, nil)
		}
		if cut.Err != nil {
			done.Skipped.Add(cut.TopicPartition, cut.Err)
		}
	}
	return done, errors.Join(err, done.Skipped.Err(), ctx.Err())
}
