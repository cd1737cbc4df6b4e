// Package retention deletes old segments as a broker does, and explains why the others stay.
package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Plan is what a run would delete or, from Apply, what it did.
type Plan struct {
	Now time.Time `json:"now"`
	// Checked counts the partitions that were looked at.
	Checked int `json:"partitions_checked"`
	// Partitions are those that change.
	Partitions []Trim       `json:"partitions"`
	Skipped    change.Skips `json:"skipped"`
	// Spared are due, but stay for groups that have not read them.
	Spared []Spared `json:"kept_unread"`
	// Limits are the settings by which segments are deleted, and where each is set.
	Limits policy.Limits `json:"limits"`
	// Notes name limits that could not be applied.
	Notes []string `json:"notes"`

	SegmentCount int `json:"deleted_segments"`
	// UploadedCount are those of them that stay in remote storage.
	UploadedCount int   `json:"uploaded_segments,omitempty"`
	DeletedBytes  int64 `json:"deleted_bytes"` // of batches
	FreedBytes    int64 `json:"freed_bytes"`   // on disk, with indexes and leftovers
	MarkedBytes   int64 `json:"marked_bytes"`  // on disk, awaiting a later run

	// DeletedOffsets counts those by which the log starts rise.
	DeletedOffsets int64 `json:"deleted_offsets"`

	// These three are for a run with a FreeTarget.
	Volumes         []Volume    `json:"volumes,omitempty"`
	Directories     []Directory `json:"removed_directories,omitempty"`
	PastPolicyBytes int64       `json:"past_policy_bytes,omitempty"` // of DeletedBytes

	// Peers is set on a node whose partitions may have other replicas.
	Peers *Peers `json:"other_replicas,omitempty"`

	// Through is set if the node's broker is running, and does the deleting.
	Through *Through `json:"through_cluster,omitempty"`

	// NextUnlink is how long until the first file that stays marked is due, or 0 if none does.
	NextUnlink time.Duration `json:"-"`

	view  *view.View
	guard *removal.Guard
	// onCluster is set if there are no files to go by. The plan then deletes records, and knows no segment and no size.
	onCluster bool
	risks     []string
}

// Trim is the change to one partition.
type Trim struct {
	store.TopicPartition
	Path string `json:"path"`
	// Detail says why the records go, where there are no Segments to say it.
	Detail   string           `json:"detail,omitempty"`
	OldStart record.Offset    `json:"old_log_start_offset"`
	NewStart record.Offset    `json:"log_start_offset"`
	Segments []policy.Segment `json:"segments"`
	// Unread are the groups that lose records they have not read.
	Unread []removal.Unread `json:"unread"`
	// Leftovers are files that an earlier run or the broker had taken out of the log already.
	Leftovers   []string `json:"leftover_files"`
	FreedBytes  int64    `json:"freed_bytes"`
	MarkedBytes int64    `json:"marked_bytes"`

	cut           removal.Cut
	rules         policy.Rules
	lost          []change.Lost
	releasedBytes int64 // under Through
}

// Spared is what --keep-unread keeps of one partition.
type Spared struct {
	store.TopicPartition
	Offsets   *change.Offsets  `json:"offsets"`
	Segments  view.Fact[int]   `json:"segments"`
	SizeBytes view.Fact[int64] `json:"size_bytes"`
	Groups    []removal.Unread `json:"groups"`
}

// Decide plans what retention deletes from the selected partitions or, with a
// target, what frees that much space. It writes nothing.
func Decide(ctx context.Context, v *view.View, guard *removal.Guard, target *FreeTarget) (*Plan, error) {
	plan := &Plan{Now: v.Now.UTC(), view: v, guard: guard, onCluster: v.Mode == view.OnCluster}
	err := guard.Check()
	switch {
	case err != nil:
		return nil, err
	case !plan.onCluster:
		err = plan.decideOnDisk(ctx, target)
	case target != nil:
		return nil, errTargetNeedsFiles
	default:
		err = plan.decideOnCluster(ctx)
	}
	if plan.LosesRecords() && guard.Readers().Incomplete != nil {
		plan.note(fmt.Sprintf(unseenGroups, failure.Text(guard.Readers().Incomplete)))
	}
	return plan, cmp.Or(err, ctx.Err())
}

func (p *Plan) decideOnDisk(ctx context.Context, target *FreeTarget) error {
	v := p.view
	partitions, err := v.Partitions()
	if err != nil {
		return err
	}
	p.Peers = askPeers(ctx, v, target != nil)
	if v.Live() {
		p.Through = &Through{}
	}
	if target != nil {
		p.guard = p.guard.AtOnce()
		return (&freeing{*target, v, p}).decide(ctx)
	}
	p.decide(ctx, v, partitions)
	return nil
}

func (p *Plan) decide(ctx context.Context, v *view.View, partitions []*store.Partition) {
	type outcome struct {
		trim   Trim
		spared *Spared
		err    error
	}
	decideOne := func(partition *store.Partition) outcome {
		o, _ := store.Reread(func() (o outcome, _ error) {
			if ctx.Err() != nil {
				return o, nil
			}
			var due *policy.Due
			if due, o.spared, o.err = dueIn(v, p.guard, partition); o.err == nil {
				o.trim, o.err = newTrim(p.guard, due)
			}
			return o, o.err
		})
		return o
	}
	p.Checked = len(partitions)
	var unknowns []*policy.UnknownError
	for partition, o := range store.EachInParts(partitions, decideOne) {
		p.add(partition.TopicPartition, o.trim, o.spared, o.err)
		if len(p.Partitions) == len(partitions)/10+1 { // probably most change, and growing by steps leaves copies behind
			p.Partitions = slices.Grow(p.Partitions, len(partitions)-len(p.Partitions))
		}
		if unknown := o.trim.rules.Unknown; unknown != nil {
			unknowns = append(unknowns, unknown)
		}
	}
	skippedForFile := p.Skipped.Any(policy.ErrNoServerProperties)
	for _, unknown := range slices.Compact(unknowns) {
		if !skippedForFile || !errors.Is(unknown, policy.ErrNoServerProperties) {
			p.note("The broker may delete more. For some topics " + failure.Text(unknown) + ".")
		}
	}
}

// LosesRecords reports whether any record goes of which remote storage has no copy.
func (p *Plan) LosesRecords() bool { return p.SegmentCount > p.UploadedCount || p.DeletedOffsets > 0 }

// dueIn returns what retention deletes from a partition under the guard. Every plan and explanation starts here.
func dueIn(v *view.View, guard *removal.Guard, p *store.Partition) (*policy.Due, *Spared, error) {
	due, err := v.Policy.DueIn(p, v.Now)
	if err != nil {
		return nil, nil, err
	}
	return due, spare(guard, due), nil
}

// spare takes back the segments that the guard keeps. It returns nil if there are none.
func spare(guard *removal.Guard, due *policy.Due) *Spared {
	if due.Rules.Tiered {
		return nil // a group reads on from remote storage
	}
	tp, wanted := due.Log.TopicPartition, due.NewStart()
	kept := due.KeepFrom(guard.KeepsFrom(tp, due.Start))
	if len(kept) == 0 {
		return nil
	}
	return &Spared{
		tp, change.Span(due.NewStart(), wanted), view.Known(len(kept)), view.Known(policy.SizeOf(kept)),
		guard.Losing(tp, due.Start, wanted),
	}
}

func newTrim(guard *removal.Guard, due *policy.Due) (Trim, error) {
	log := due.Log
	var cut removal.Cut
	var err error
	if due.Rules.Tiered {
		cut, err = guard.PlanUploaded(log, due.Start, len(due.Segments))
	} else {
		cut, err = guard.Plan(log, due.Start, due.NewStart(), len(due.Segments))
	}
	trim := Trim{
		TopicPartition: log.TopicPartition,
		Path:           log.Path,
		Segments:       due.Segments,
		rules:          due.Rules,
		lost:           due.Lost(),
	}.as(guard, cut)
	trim.releasedBytes = store.DiskBytes(log.FilesOfOldest(cut.Segments)) - store.DiskBytes(log.FilesOfOldest(trim.belowStart()))
	return trim, err
}

// as returns the trim as far as a cut goes.
func (t Trim) as(guard *removal.Guard, cut removal.Cut) Trim {
	t.cut, t.OldStart, t.NewStart, t.FreedBytes, t.MarkedBytes = cut, cut.Start, cut.NewStart, cut.FreedBytes, cut.MarkedBytes
	t.Segments, t.Leftovers = t.Segments[:min(cut.Segments, len(t.Segments))], nil
	for _, f := range cut.Leftovers {
		t.Leftovers = append(t.Leftovers, f.Name())
	}
	t.Unread = guard.Losing(t.TopicPartition, t.OldStart, t.NewStart)
	return t
}

func (p *Plan) add(tp store.TopicPartition, trim Trim, spared *Spared, err error) {
	if err != nil {
		p.Skipped.Add(tp, err)
		return
	}
	if spared != nil {
		p.Spared = append(p.Spared, *spared)
	}
	p.NextUnlink = removal.Sooner(p.NextUnlink, trim.cut.NextUnlink)
	switch {
	case p.Through == nil && trim.cut.Changes():
		p.count(trim)
	case p.Through != nil && trim.NewStart > trim.OldStart:
		trim.Segments = trim.Segments[trim.belowStart():] // an earlier run has deleted those
		p.count(trim)
	}
}

func (p *Plan) count(trim Trim) {
	p.Partitions = append(p.Partitions, trim)
	p.Peers.count(trim)
	trim.rules.AddLimits(&p.Limits, trim.Topic, trim.Segments)
	if p.onCluster {
		p.Limits.Add(trim.Topic, *trim.rules.Millis)
	}
	p.DeletedOffsets += int64(trim.NewStart - trim.OldStart)
	p.SegmentCount += len(trim.Segments)
	if trim.rules.Tiered {
		p.UploadedCount += len(trim.Segments)
	}
	p.DeletedBytes += policy.SizeOf(trim.Segments)
	p.FreedBytes += trim.FreedBytes
	p.MarkedBytes += trim.MarkedBytes
	if p.Through != nil {
		p.Through.ReleasedBytes += trim.releasedBytes
	}
	for _, s := range trim.Segments {
		if s.Reason == policy.PastPolicy {
			p.PastPolicyBytes += s.SizeBytes
		}
	}
}

func (p *Plan) addDirectory(directory Directory) {
	p.Directories = append(p.Directories, directory)
	p.FreedBytes += directory.FreedBytes
}

func (p *Plan) note(text string) {
	if !slices.Contains(p.Notes, text) {
		p.Notes = append(p.Notes, text)
	}
}

// belowStart counts the segments that were out of consumers' reach before the trim.
func (t *Trim) belowStart() int {
	return sort.Search(len(t.Segments), func(i int) bool { return t.Segments[i].LastOffset >= t.OldStart })
}
