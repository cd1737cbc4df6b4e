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
	return NewResetter(v, nil).Plan(ctx, group, filters, target)
}

// Resetter plans the resets of several groups, and reads only once what they share.
type Resetter struct {
	view    *view.View
	known   []view.Group
	all     []store.TopicPartition // nil until it is read
	checked checkedPartitions
}

// NewResetter takes the groups that have been read already, in order. It reads any other when it needs it.
func NewResetter(v *view.View, known []view.Group) *Resetter {
	return &Resetter{view: v, known: known, checked: checkedPartitions{}}
}

// Plan is NewReset.
func (r *Resetter) Plan(
	ctx context.Context,
	group string,
	filters []filter.Filter,
	target func(scope []store.TopicPartition) Target,
) (*Reset, error) {
	var unwritable error
	if !r.view.Live() {
		unwritable = r.checked.check(r.view.Node(), group)
	}
	reset, err := r.lookAndPlan(ctx, group, filters, target)
	switch {
	case err != nil:
		return nil, cmp.Or(unwritable, err)
	case r.view.Live():
		return reset, reset.CheckIdle()
	}
	return reset, unwritable
}

func (r *Resetter) lookAndPlan(
	ctx context.Context,
	group string,
	filters []filter.Filter,
	target func(scope []store.TopicPartition) Target,
) (*Reset, error) {
	v := r.view
	if r.all == nil {
		all, err := v.AllPartitions(ctx)
		if err != nil {
			return nil, err
		}
		r.all = all
	}
	groups, gaps := r.known, view.Gaps(nil)
	if groupNamed(groups, group).Name == "" {
		groups, gaps = v.Groups(ctx, view.Selection{group})
	}
	if err := cmp.Or(gaps.Join(), checkCommitsVisible(ctx, v, filters)); err != nil {
		return nil, err
	}
	scope, err := resetScope(groupNamed(groups, group), group, filters, r.all)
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
		return CommitOnDisk(ctx, env, r)
	}
	moved, err := r.view.Client.Commit(ctx, r.Group, offsets)
	for _, tp := range moved {
		delete(offsets, tp)
	}
	r.Offsets = slices.DeleteFunc(r.Offsets, func(o ResetOffset) bool { _, failed := offsets[o.TopicPartition]; return failed })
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

// CommitOnDisk applies resets to a stopped node in one append. Each is one batch, so that a crash leaves all of it or none.
// After an error the resets list no change.
func CommitOnDisk(ctx context.Context, env change.Env, resets ...*Reset) (err error) {
	var batches []Batch
	for _, r := range resets {
		batch := Batch{Group: r.Group}
		for _, o := range r.Offsets {
			if o.Changed {
				batch.Records = append(batch.Records, Record(r.Group, o.TopicPartition, o.New, "", env.Now))
			}
		}
		if len(batch.Records) == 0 {
			continue
		}
		if batches = append(batches, batch); r.First != nil && err == nil {
			_, err = r.First.Apply(ctx, env)
		}
	}
	if err == nil {
		err = AppendCommits(env.Writer, batches, env.Now)
	}
	for _, r := range resets {
		r.Offsets = slices.DeleteFunc(r.Offsets, func(o ResetOffset) bool { return o.Changed && err != nil })
	}
	return err
}
