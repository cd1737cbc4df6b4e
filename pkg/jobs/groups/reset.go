package groups

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Target chooses a group's new offset on a partition, given the current one,
// which is nil if there is none. The choice is then brought inside the log.
type Target func(tp store.TopicPartition, current *record.Offset) (record.Offset, error)

// ToEarliest goes to the log start.
func ToEarliest() Target { return ToOffset(toStart) }

// ToLatest goes to the log end.
func ToLatest() Target { return ToOffset(toEnd) }

const toStart, toEnd record.Offset = math.MinInt64, view.PastTheEnd

// ToOffset goes to one offset on every partition.
func ToOffset(offset record.Offset) Target {
	return func(store.TopicPartition, *record.Offset) (record.Offset, error) { return offset, nil }
}

// ShiftBy goes forward, or back if n is negative.
func ShiftBy(n int64) Target {
	return func(_ store.TopicPartition, current *record.Offset) (record.Offset, error) {
		if current == nil {
			return 0, errors.New("the group has no commit there to shift; leave it out, or use --to-offset")
		}
		return *current + min(record.Offset(n), toEnd-1-*current), nil // short of overflow, and of meaning ToLatest
	}
}

// ToCurrent stays at the commit or, without one, goes to the log end.
func ToCurrent() Target {
	return func(_ store.TopicPartition, current *record.Offset) (record.Offset, error) {
		return *cmp.Or(current, new(toEnd)), nil
	}
}

// Reset is what `groups reset-offsets` would do, or did.
type Reset struct {
	Group string `json:"group"`
	// IsNew is true if the group did not exist.
	IsNew   bool          `json:"new_group"`
	Offsets []ResetOffset `json:"offsets"`

	// First, if set, is applied before the commits are written to disk.
	First change.Plan `json:"-"`

	members int
	view    *view.View
	state   string
}

// ResetOffset is the reset of one partition.
type ResetOffset struct {
	store.TopicPartition
	Old *record.Offset `json:"old_offset"`
	New record.Offset  `json:"offset"`
	Lag int64          `json:"lag"`
	// Clamped is true if the offset asked for lies outside the log.
	Clamped bool `json:"clamped"`
	// Changed is false if there is nothing to write.
	Changed bool `json:"changed"`
}

// resetScope returns the partitions to reset: those among all, which are in order, that any
// of the filters selects or, where they name no topic, those with a commit by the group.
func resetScope(g view.Group, name string, filters []filter.Filter, all []store.TopicPartition) ([]store.TopicPartition, error) {
	var scope []store.TopicPartition
	for _, f := range filters {
		candidates := candidatesFor(f, g, all)
		if len(f.Topics) == 0 && len(candidates) == 0 {
			return nil, failure.Invalid(
				`group %q has no commit to reset; check its name with "kdir groups list", or name its topics with --topic`,
				name,
			)
		}
		selected, err := filter.Apply(f, candidates)
		if err != nil {
			return nil, err
		}
		scope = append(scope, selected...)
	}
	return store.Distinct(scope), nil
}

// candidatesFor avoids a pass over all where it can, since a file gives a filter for each topic.
func candidatesFor(f filter.Filter, g view.Group, all []store.TopicPartition) (candidates []store.TopicPartition) {
	switch {
	case len(f.Topics) == 0:
		for _, c := range g.Commits {
			if _, exists := slices.BinarySearchFunc(all, c.TopicPartition, store.TopicPartition.Compare); exists {
				candidates = append(candidates, c.TopicPartition)
			}
		}
		return candidates
	case len(f.Topics) == 1:
		first := sort.Search(len(all), func(i int) bool { return all[i].Topic >= f.Topics[0] })
		if end := sort.Search(len(all), func(i int) bool { return all[i].Topic > f.Topics[0] }); first < end {
			return all[first:end]
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(tp store.TopicPartition) bool {
		return store.IsInternal(tp.Topic) && !f.NamesLiterally(tp.Topic)
	})
}

// groupNamed returns the zero Group if there is none of that name.
func groupNamed(groups []view.Group, name string) view.Group {
	if i, found := slices.BinarySearchFunc(groups, name,
		func(g view.Group, name string) int { return cmp.Compare(g.Name, name) }); found {
		return groups[i]
	}
	return view.Group{}
}

// PlanReset moves a group on the partitions of scope, whose ranges must be
// in facts. One partition that cannot be moved fails the plan: half a reset would
// leave the group at a point in its input that nobody chose.
func PlanReset(facts *view.GroupOffsets, group string, scope []store.TopicPartition, target Target) (*Reset, error) {
	g := groupNamed(facts.Groups, group)
	if g.Protocol == coordinator.Share {
		return nil, fmt.Errorf("%q is a share group, which has no commits; use kafka-share-groups.sh on the running broker",
			group)
	}
	reset := &Reset{Group: group, IsNew: g.Name == "", members: g.Members, state: g.State()}
	for _, tp := range scope {
		offset, err := planOffset(g, tp, facts.Ranges[tp], target)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tp, err)
		}
		reset.Offsets = append(reset.Offsets, offset)
	}
	return reset, nil
}

func planOffset(g view.Group, tp store.TopicPartition, held view.Fact[view.Range], target Target) (ResetOffset, error) {
	o, log := ResetOffset{TopicPartition: tp}, held.Value
	if held.Reason != nil {
		return o, held.Reason
	}
	if commit, found := find(g.Commits, tp); found && commit.Offset >= 0 {
		o.Old = &commit.Offset
	}
	wanted, err := target(tp, o.Old)
	o.New = min(max(wanted, log.Start), log.End)
	o.Lag, o.Clamped = int64(log.End-o.New), o.New != wanted && wanted != toStart && wanted != toEnd
	_, pending := find(g.Pending, tp) // only a later commit keeps it from taking effect
	o.Changed = o.Old == nil || *o.Old != o.New || pending
	return o, err
}

// Loss implements change.Plan.
func (r *Reset) Loss() change.Loss {
	if r.members == 0 || len(r.Changes()) == 0 {
		return change.Loss{}
	}
	return change.Risky(
		fmt.Sprintf(
			"Group %s had %s when the broker stopped. Any that is still running will commit its own position over this one.",
			r.Group,
			ui.Count(r.members, "member"),
		),
	)
}

// Verdict implements change.Plan.
func (r *Reset) Verdict() error { return nil }

// Changes implements change.Report.
func (r *Reset) Changes() []change.Change {
	var changes []change.Change
	for _, o := range r.Offsets {
		if o.Changed {
			changes = append(changes, change.Change{
				Action: "reset_offset", Topic: o.Topic, Partition: &o.Partition,
				Detail: fmt.Sprintf("group %s: %s to %d", r.Group, orDash(o.Old, ui.Int), o.New),
			})
		}
	}
	return changes
}

// Print implements ui.Result.
func (r *Reset) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("OLD OFFSET"),
		ui.Right("NEW OFFSET"),
		ui.Right("LAG").Drop(1),
		ui.Left("EFFECT"),
	)
	for _, o := range r.Offsets {
		table.Row(o.String(), orDash(o.Old, ui.Int), ui.Int(o.New), units.FormatCount(o.Lag), o.effect())
	}
	page.Table(table)
	switch changed := len(r.Changes()); {
	case changed == 0:
		page.Line("Group %s is there already.", r.Group)
	case r.IsNew:
		page.Line("%s group %s, with offsets on %s.", page.Tense("Created", "Would create"), r.Group,
			ui.Count(changed, "partition"))
	default:
		page.Line("%s group %s on %s.", page.Tense("Moved", "Would move"), r.Group, ui.Count(changed, "partition"))
	}
}

func (o ResetOffset) effect() string {
	var effect string
	switch {
	case o.Old == nil:
		effect = "starts here"
	case o.New < *o.Old:
		effect = "goes back " + ui.Count(*o.Old-o.New, "record")
	case o.New > *o.Old:
		effect = "skips " + ui.Count(o.New-*o.Old, "record")
	default:
		effect = "stays"
	}
	if o.Clamped {
		effect += "; the log goes no further"
	}
	return effect
}
