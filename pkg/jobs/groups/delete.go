package groups

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Deletion is what `groups delete` would do, or did.
type Deletion struct {
	Groups []Deleting `json:"groups"`

	view *view.View
}

// Deleting is one group that goes, or only some of its commits.
type Deleting struct {
	Group string `json:"group"`
	Whole bool   `json:"whole"`
	// Offsets are the commits that go, so that a reset can bring them back.
	Offsets []OldOffset `json:"offsets"`

	keys [][]byte // on disk, in the order in which they go
}

// OldOffset is a commit.
type OldOffset struct {
	store.TopicPartition
	Offset record.Offset `json:"offset"`
}

// NewDeletion plans deleting the selected groups or, if filters are given, their commits on those
// partitions. It fails unless it can list every commit that goes, since the list is the way back.
func NewDeletion(ctx context.Context, v *view.View, selection view.Selection, filters []filter.Filter) (*Deletion, error) {
	d, err := NewUnlistedDeletion(ctx, v, selection, filters)
	if err != nil {
		return nil, err
	}
	return d, checkCommitsVisible(ctx, v, filters)
}

// checkCommitsVisible fails if a group may have commits on hidden topics that the filters select. No filter selects all.
func checkCommitsVisible(ctx context.Context, v *view.View, filters []filter.Filter) error {
	if len(filters) == 0 {
		filters = []filter.Filter{{}}
	}
	for _, f := range filters {
		if err := v.TopicGaps(ctx, f).Err(); err != nil {
			return fmt.Errorf("some commits may be hidden, as %w; get that right, or name the topics with --topic", err)
		}
	}
	return nil
}

// NewUnlistedDeletion is NewDeletion for a caller that shows no commits, as Kafka's tool does.
func NewUnlistedDeletion(
	ctx context.Context,
	v *view.View,
	selection view.Selection,
	filters []filter.Filter,
) (*Deletion, error) {
	groups, gaps := v.Groups(ctx, selection)
	groups, err := Select(groups, gaps, selection)
	if err = cmp.Or(err, gaps.Join()); err != nil {
		return nil, err
	}
	return planDeletion(ctx, v, groups, filters)
}

// DeleteIdle plans deleting those of the groups that have no consumer connected, and returns the names of the others.
func DeleteIdle(ctx context.Context, v *view.View, groups []view.Group) (_ *Deletion, active []string, _ error) {
	var idle []view.Group
	for _, g := range groups {
		if v.Live() && g.Members > 0 {
			active = append(active, g.Name)
		} else {
			idle = append(idle, g)
		}
	}
	d, err := planDeletion(ctx, v, idle, nil)
	return d, active, err
}

func planDeletion(ctx context.Context, v *view.View, groups []view.Group, filters []filter.Filter) (*Deletion, error) {
	d, checked := &Deletion{view: v}, checkedPartitions{}
	for _, g := range groups {
		one := Deleting{Group: g.Name, Whole: len(filters) == 0}
		for _, c := range g.Commits {
			if one.Whole || slices.ContainsFunc(filters, func(f filter.Filter) bool { return f.Match(c.Topic, c.Partition) }) {
				one.Offsets = append(one.Offsets, OldOffset{c.TopicPartition, c.Offset})
			}
		}
		if !one.Whole && len(one.Offsets) == 0 {
			continue
		}
		if err := one.check(v, g, checked); err != nil {
			return nil, err
		}
		d.Groups = append(d.Groups, one)
	}
	if !v.Live() && len(filters) == 0 {
		if err := d.listKeys(ctx); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *Deleting) check(v *view.View, g view.Group, checked checkedPartitions) error {
	isRead := func(o OldOffset) bool {
		commit, _ := find(g.Commits, o.TopicPartition)
		return commit.Consumer != nil
	}
	switch {
	case v.Live() && g.Members > 0 && (d.Whole || slices.ContainsFunc(d.Offsets, isRead)):
		return &ActiveError{g.Name, g.Members, g.State()}
	case v.Live():
		return nil
	case g.Members > 0 || len(g.Pending) > 0 || g.Protocol == coordinator.Share || g.Protocol == coordinator.Streams:
		return fmt.Errorf(
			"group %q had members or an open transaction when the broker stopped, or is no consumer group; delete it through the running broker",
			g.Name,
		)
	}
	if err := checked.check(v.Node(), g.Name); err != nil {
		return err
	}
	for _, o := range d.Offsets {
		d.keys = append(d.keys, coordinator.CommitKey(g.Name, o.Topic, o.Partition))
	}
	return nil
}

// listKeys finds every key of the groups, and reads each of their partitions once.
// A group's own record comes last: a coordinator refuses to load a group that goes before its parts.
func (d *Deletion) listKeys(ctx context.Context) error {
	var partitions []store.TopicPartition
	keys := map[string]map[coordinator.Kind][][]byte{}
	for _, one := range d.Groups {
		partitions = append(partitions, PartitionOf(d.view.Node(), one.Group))
		keys[one.Group] = map[coordinator.Kind][][]byte{}
	}
	for _, tp := range store.Distinct(partitions) {
		log, err := d.view.Nodes.RequireLog(tp)
		if err != nil {
			return err
		}
		table, err := log.Table(ctx, func(int64) {})
		if err != nil {
			return err
		}
		for _, raw := range slices.Sorted(maps.Keys(table.Values)) {
			key, _ := coordinator.ParseKey([]byte(raw))
			if byKind := keys[key.Group]; byKind != nil && table.Values[raw] != nil &&
				PartitionOf(d.view.Node(), key.Group) == tp {
				byKind[key.Kind] = append(byKind[key.Kind], []byte(raw))
			}
		}
	}
	for i, one := range d.Groups {
		byKind := keys[one.Group]
		d.Groups[i].keys = slices.Concat(
			byKind[coordinator.KindCommit],
			byKind[coordinator.KindDetail],
			byKind[coordinator.KindGroup],
		)
	}
	return nil
}

// Loss implements change.Plan.
func (d *Deletion) Loss() change.Loss {
	if len(d.Groups) == 0 {
		return change.Loss{}
	}
	return change.Risky(
		"A consumer that comes back without its commit starts where its auto.offset.reset says, and so skips or repeats records.",
	)
}

// Verdict implements change.Plan.
func (d *Deletion) Verdict() error { return nil }

// Apply implements change.Plan. Afterwards the Deletion lists only what has gone.
func (d *Deletion) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	return change.Outcome(d, d.apply(ctx, env))
}

func (d *Deletion) apply(ctx context.Context, env change.Env) (err error) {
	if d.view.Live() {
		d.Groups = slices.DeleteFunc(d.Groups, func(one Deleting) bool {
			failed := one.send(ctx, d.view.Client)
			err = errors.Join(err, failed)
			return failed != nil
		})
		return err
	}
	batches := make([]Batch, len(d.Groups))
	for i, one := range d.Groups {
		batches[i].Group = one.Group
		for _, key := range one.keys {
			batches[i].Records = append(batches[i].Records, record.Record{Key: key})
		}
	}
	if err = AppendCommits(env.Writer, batches, env.Now); err != nil {
		d.Groups = nil
	}
	return err
}

func (d *Deleting) send(ctx context.Context, client *live.Client) error {
	if d.Whole {
		return client.DeleteGroup(ctx, d.Group)
	}
	var partitions []store.TopicPartition
	for _, o := range d.Offsets {
		partitions = append(partitions, o.TopicPartition)
	}
	return client.DeleteCommits(ctx, d.Group, partitions)
}

// Changes implements change.Report.
func (d *Deletion) Changes() (changes []change.Change) {
	for _, one := range d.Groups {
		for _, o := range one.Offsets {
			changes = append(
				changes,
				change.Change{
					Action:    "delete_offset",
					Topic:     o.Topic,
					Partition: &o.Partition,
					Detail:    fmt.Sprintf("group %s: was %d", one.Group, o.Offset),
				},
			)
		}
		if one.Whole {
			changes = append(changes, change.Change{Action: "delete_group", Detail: one.Group})
		}
	}
	return changes
}

// Print implements ui.Result.
func (d *Deletion) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("GROUP"), ui.Left("PARTITION"), ui.Right("OFFSET"))
	for _, one := range d.Groups {
		for _, o := range one.Offsets {
			table.Row(one.Group, o.String(), ui.Int(o.Offset))
		}
	}
	page.Table(table)
	for _, one := range d.Groups {
		if verb := page.Tense("Deleted", "Would delete"); one.Whole {
			page.Line("%s group %s.", verb, one.Group)
		} else {
			page.Line("%s %s of group %s.", verb, ui.Count(len(one.Offsets), "commit"), one.Group)
		}
	}
	if len(d.Groups) == 0 {
		page.Line("No selected group has a commit there.")
	}
}
