package groups

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// NewReset plans moving a group on the partitions that the filters select. It writes nothing.
// If the plan is sound but cannot be applied, it is returned beside the reason.
func NewReset(
	ctx context.Context,
	v *view.View,
	group string,
	filters []filter.Filter,
	target func(scope []store.TopicPartition) Target,
) (*Reset, error) {
	var unwritable error
	if !v.Live() {
		unwritable = CheckOffsetsTopic(v.Node(), group)
	}
	reset, err := lookAndPlan(ctx, v, group, filters, target)
	switch {
	case err != nil:
		return nil, cmp.Or(unwritable, err)
	case v.Live():
		return reset, reset.CheckIdle()
	}
	return reset, unwritable
}

func lookAndPlan(
	ctx context.Context,
	v *view.View,
	group string,
	filters []filter.Filter,
	target func(scope []store.TopicPartition) Target,
) (*Reset, error) {
	all, err := v.AllPartitions(ctx)
	if err != nil {
		return nil, err
	}
	groups, gaps := v.Groups(ctx, view.Selection{group})
	if err := cmp.Or(gaps.Join(), checkCommitsVisible(ctx, v, filters)); err != nil {
		return nil, err
	}
	scope, err := ResetScope(groups, group, filters, all)
	if err != nil {
		return nil, err
	}
	reset, err := PlanReset(&view.GroupOffsets{Groups: groups, Ranges: v.Ranges(ctx, scope)}, group, scope, target(scope))
	if err != nil {
		return nil, err
	}
	reset.view = v
	return reset, nil
}

// ToTime goes to the first record stamped at or after t in each partition of scope, or else to the log end.
func ToTime(ctx context.Context, v *view.View, scope []store.TopicPartition, t time.Time) Target {
	offsets := v.OffsetsAt(ctx, scope, t)
	return func(tp store.TopicPartition, _ *record.Offset) (record.Offset, error) {
		return offsets[tp].Value, offsets[tp].Reason
	}
}

// CheckIdle refuses, as Kafka does, to move a group whose consumers are connected.
func (r *Reset) CheckIdle() error {
	if r.members > 0 {
		return &ActiveError{r.Group, r.members, r.state}
	}
	return nil
}

// Apply implements change.Plan. Afterwards the Reset lists only the partitions that are where it says.
func (r *Reset) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	return change.Outcome(r, r.apply(ctx, env))
}

func (r *Reset) apply(ctx context.Context, env change.Env) error {
	offsets := map[store.TopicPartition]record.Offset{}
	for _, o := range r.Offsets {
		if o.Changed {
			offsets[o.TopicPartition] = o.New
		}
	}
	if len(offsets) == 0 {
		return nil
	}
	if !r.view.Live() {
		err := r.commitOnDisk(ctx, env)
		r.Offsets = slices.DeleteFunc(r.Offsets, func(o ResetOffset) bool { return o.Changed && err != nil })
		return err
	}
	moved, err := r.view.Client.Commit(ctx, r.Group, offsets)
	r.Offsets = slices.DeleteFunc(
		r.Offsets,
		func(o ResetOffset) bool { return o.Changed && !slices.Contains(moved, o.TopicPartition) },
	)
	return err
}

// ActiveError refuses a change to a group whose consumers are connected.
type ActiveError struct {
	Group   string
	Members int
	State   string
}

func (e *ActiveError) Error() string {
	return fmt.Sprintf("group %q has %s connected; stop its consumers first", e.Group, ui.Count(e.Members, "member"))
}

// commitOnDisk writes the reset as one batch, so that a crash leaves all of it or none.
func (r *Reset) commitOnDisk(ctx context.Context, env change.Env) error {
	batch := Batch{Group: r.Group}
	for _, o := range r.Offsets {
		if o.Changed {
			batch.Records = append(batch.Records, Record(r.Group, o.TopicPartition, o.New, "", env.Now))
		}
	}
	if len(batch.Records) == 0 {
		return nil
	}
	if r.First != nil {
		if _, err := r.First.Apply(ctx, env); err != nil {
			return err
		}
	}
	return AppendCommits(env.Writer, []Batch{batch}, env.Now)
}
