package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Peers is what a run means for the other replicas, on a node that has some.
type Peers struct {
	// Offsets counts those that the run deletes here and the leaders still hold.
	Offsets view.Fact[int64] `json:"offsets_lost_on_every_replica"`

	catchUp *view.CatchUp
}

// askPeers returns nil on a node that is alone, and where nothing depends on the answer.
func askPeers(ctx context.Context, v *view.View, freeing bool) *Peers {
	if !v.HasPeers() || v.Live() && !freeing {
		return nil
	}
	catchUp := v.CatchUp(ctx)
	return &Peers{view.Fact[int64]{Known: catchUp.Unknown == nil && !v.Live()}, catchUp}
}

// fresh returns the same answers with nothing counted yet.
func (p *Peers) fresh() *Peers {
	if p == nil {
		return nil
	}
	return &Peers{view.Fact[int64]{Known: p.Offsets.Known}, p.catchUp}
}

func (p *Peers) count(trim Trim) {
	if p == nil {
		return
	}
	if start, followed := p.catchUp.LeaderStarts[trim.TopicPartition]; followed {
		p.Offsets.Value += int64(max(trim.NewStart-max(start, trim.OldStart), 0))
	}
}

// spread says what the other replicas lose.
func (p *Peers) spread() string {
	if p.Offsets.Known && p.Offsets.Value > 0 {
		return fmt.Sprintf("%s They still hold %s of those that go here.", advice.TrimSpreads,
			ui.Count(p.Offsets.Value, "offset"))
	}
	return advice.TrimSpreads
}

// err fails a run that was given the cluster, and still could not size the backlog.
func (p *Peers) err() error {
	if p == nil || p.catchUp.Unknown == nil || errors.Is(p.catchUp.Unknown, view.ErrClusterUnseen) {
		return nil
	}
	return fmt.Errorf("the broker may need more room, as it is unknown how much it must fetch to catch up:\n%w",
		p.catchUp.Unknown)
}

// addBacklog raises a volume's target, so that the space is still free once the broker has caught up.
func (f *freeing) addBacklog(v *Volume) {
	if f.plan.Peers == nil {
		v.CatchUpBytes = view.Known[int64](0)
		return
	}
	c := f.plan.Peers.catchUp
	backlog := c.On(v.backlogDir())
	v.CatchUpBytes = view.Fact[int64]{Value: backlog.Bytes, Known: c.Unknown == nil}
	v.reserved = backlog.Needs()
	v.TargetBytes += v.reserved
	if errors.Is(c.Unknown, view.ErrClusterUnseen) && v.short() {
		f.plan.note(
			"The target leaves out what the broker must fetch to catch up, which can fill the disk again: " + failure.Text(
				c.Unknown,
			) + ".",
		)
	}
}

// backlogDir returns one of the volume's dirs that takes partitions, if any does.
func (v *Volume) backlogDir() *store.Dir {
	return v.dirs[max(slices.IndexFunc(v.dirs, (*store.Dir).ForPartitions), 0)]
}

// takeMoved plans the removal of the copies that other brokers have taken over, and returns the other partitions.
func (f *freeing) takeMoved(v *Volume, partitions []*store.Partition) (kept []*store.Partition) {
	if f.plan.Peers == nil || f.plan.Through != nil {
		return partitions
	}
	for _, p := range partitions {
		if !slices.Contains(f.plan.Peers.catchUp.Moved, p) {
			kept = append(kept, p)
		} else if log, err := p.Log(); err != nil {
			f.plan.Skipped.Add(p.TopicPartition, err)
		} else {
			v.FreeAfter += log.DiskBytes()
			f.plan.addDirectory(
				Directory{TopicPartition: p.TopicPartition, Path: p.Path, FreedBytes: log.DiskBytes(), Moved: true, partition: p},
			)
		}
	}
	return kept
}

// offerSteps is for a volume that policy alone does not bring to its target.
func (f *freeing) offerSteps(ctx context.Context, v *Volume) {
	if f.plan.Peers != nil {
		c := f.plan.Peers.catchUp
		v.Steps = advice.MovingSteps(ctx, f.view, c, c.On(v.backlogDir()))
	}
}

func (p *Plan) moved() (names []string) {
	for _, d := range p.Directories {
		if d.Moved {
			names = append(names, d.String())
		}
	}
	return names
}

func (p *Plan) movedRisks() []string {
	if len(p.moved()) == 0 {
		return nil
	}
	return []string{
		fmt.Sprintf("This removes this node's copy of %s. The cluster has moved that to other brokers, which are in sync.",
			ui.List(p.moved(), 8)),
	}
}

func (p *Plan) printPeers(page *ui.Page) {
	offered := slices.ContainsFunc(p.Volumes, func(v Volume) bool { return len(v.Steps) > 0 })
	nothingSpreads := p.Peers != nil && p.Peers.Offsets == view.Known[int64](0) || !p.LosesRecords()
	if p.Peers != nil && (offered || !nothingSpreads) && (p.Through == nil || p.SegmentCount == 0) {
		page.Styled(ui.Caution, "%s", p.Peers.spread())
	}
}

func (v *Volume) printBacklog(page *ui.Page) {
	if v.reserved > 0 {
		page.Line("  The target has %s of room for the %s that the broker must fetch to catch up.",
			units.FormatSize(v.reserved), units.FormatSize(v.CatchUpBytes.Value))
	}
}

func (v *Volume) name() string { return strings.Join(v.Dirs, ", ") }
