package retention

import (
	"cmp"
	"context"
	"slices"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
)

// FreeTarget makes a run delete only until each volume has some space free.
//
// On a volume that is short, leftovers and uploaded segments go first, then what any topic's policy
// allows, then closed segments that policy would keep. Segments go oldest first
// and no more than needed. Nothing goes past policy on a volume unless that
// reaches the target.
type FreeTarget struct {
	Free units.Space
	// PastPolicy selects the partitions that may lose more than policy allows.
	// Without topics it selects none.
	PastPolicy filter.Filter
	// MaxDelete limits the bytes deleted past policy, over all volumes. It is -1 for no limit.
	MaxDelete int64
	// MinAge spares from that any segment with a younger record.
	MinAge time.Duration
	// BackupDir is the run's, if it has one.
	BackupDir string
}

// Volume is what a run with a FreeTarget does for one file system.
type Volume struct {
	Dirs        []string `json:"dirs"`
	TotalBytes  int64    `json:"total_bytes"`
	TargetBytes int64    `json:"target_free_bytes"`
	// CatchUpBytes is what the broker must fetch into it. TargetBytes has room for that.
	CatchUpBytes view.Fact[int64] `json:"catch_up_bytes"`
	FreeBefore   int64            `json:"free_bytes_before"`
	// FreeAfter is expected in a plan, and measured after a run.
	FreeAfter int64 `json:"free_bytes_after"`
	Met       bool  `json:"met"`
	// Reachable is the most that could be free with deletion past policy, if that is not enough.
	Reachable int64 `json:"reachable_free_bytes,omitempty"`
	// Obstacles say what keeps the target out of reach.
	Obstacles []string `json:"obstacles"`
	// Steps make room without a loss, where policy alone does not meet the target.
	Steps []advice.Step `json:"lossless_steps,omitempty"`

	id   uint64
	dirs []*store.Dir
	// reserved is the part of TargetBytes that is for catching up.
	reserved int64
	// fellShort is set if the plan met the target and the run did not.
	fellShort bool
}

// measure replaces what the plan expected with what is so.
func (v *Volume) measure() error {
	space, err := v.dirs[0].Space()
	if err != nil {
		return err
	}
	v.FreeAfter = space.Free
	v.Met, v.fellShort = !v.short(), v.Met && v.short()
	return nil
}

func (v *Volume) short() bool { return v.FreeAfter < v.TargetBytes }

// Directory is what is left of a deleted partition, or of one that has Moved to other brokers.
type Directory struct {
	store.TopicPartition
	Path       string `json:"path"`
	FreedBytes int64  `json:"freed_bytes"`
	Moved      bool   `json:"moved_away,omitempty"`

	partition *store.Partition
}

// freeing plans for a FreeTarget.
type freeing struct {
	FreeTarget
	view *view.View
	plan *Plan
}

func (f *freeing) decide(ctx context.Context) error {
	volumes, err := f.volumes()
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		f.addBacklog(&volume)
		if volume.short() {
			f.free(ctx, &volume)
		}
		volume.Met = !volume.short()
		f.plan.Volumes = append(f.plan.Volumes, volume)
	}
	return nil
}

func (f *freeing) volumes() ([]Volume, error) {
	var volumes []Volume
	node := f.view.Node()
	for _, dir := range node.Dirs {
		space, err := dir.Space()
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(volumes, func(v Volume) bool { return v.id == space.Volume })
		if at < 0 {
			at = len(volumes)
			volumes = append(
				volumes,
				Volume{
					id:          space.Volume,
					TotalBytes:  space.Total,
					TargetBytes: f.Free.Of(space.Total),
					FreeBefore:  space.Free,
					FreeAfter:   space.Free,
				},
			)
		}
		volumes[at].Dirs, volumes[at].dirs = append(volumes[at].Dirs, dir.Path), append(volumes[at].dirs, dir)
	}
	if f.BackupDir == "" {
		return volumes, nil
	}
	backup, err := node.BackupSpace(f.BackupDir)
	if at := slices.IndexFunc(volumes, func(v Volume) bool { return v.id == backup.Volume && v.short() }); err == nil && at >= 0 {
		err = failure.Invalid("--backup-dir %s is on the same volume as %s, so nothing would be freed: choose another volume",
			f.BackupDir, volumes[at].Dirs[0])
	}
	return volumes, err
}

func (f *freeing) free(ctx context.Context, v *Volume) {
	var partitions []*store.Partition
	for _, dir := range v.dirs {
		partitions = append(partitions, dir.Partitions...)
		f.takeDeletedDirectories(v, dir)
	}
	partitions = f.takeMoved(v, partitions)
	f.plan.Checked += len(partitions)
	sources := store.Each(partitions, func(p *store.Partition) *source {
		if ctx.Err() != nil {
			return &source{partition: p}
		}
		return f.examine(p)
	})
	for _, s := range sources {
		v.FreeAfter += s.leftoverBytes + s.leavingBytes
		if f.plan.Through != nil {
			f.plan.Through.LeavingBytes += s.leavingBytes
		}
	}
	needsSegments := v.short()
	for _, step := range oldestFirst(sources, false) {
		if v.short() {
			v.FreeAfter += step.take()
		}
	}
	if v.short() {
		f.offerSteps(ctx, v)
	}
	f.goPastPolicy(v, oldestFirst(sources, true))
	if v.short() {
		v.Obstacles = append(v.Obstacles, f.obstacles(v, sources)...)
	}
	for _, s := range sources {
		f.record(s, v, needsSegments)
	}
}

func (f *freeing) takeDeletedDirectories(v *Volume, dir *store.Dir) {
	for _, p := range dir.Leftovers {
		if p.Role != store.Deleting {
			continue
		}
		log, err := p.Log()
		if err != nil {
			f.plan.Skipped.Add(p.TopicPartition, err)
			continue
		}
		v.FreeAfter += log.DiskBytes()
		if f.plan.Through != nil {
			f.plan.Through.LeavingBytes += log.DiskBytes()
		} else {
			f.plan.addDirectory(Directory{p.TopicPartition, p.Path, log.DiskBytes(), false, p})
		}
	}
}

// goPastPolicy takes the fewest of the steps that reach the target, or none.
func (f *freeing) goPastPolicy(v *Volume, steps []step) {
	free, deleted, count := v.FreeAfter, f.plan.PastPolicyBytes, 0
	for _, step := range steps {
		if free >= v.TargetBytes {
			break
		}
		deleted += step.sizeBytes
		if f.MaxDelete >= 0 && deleted > f.MaxDelete {
			v.Obstacles = append(v.Obstacles, "--max-delete stops it at "+units.FormatSize(f.MaxDelete)+".")
			break
		}
		free, count = free+step.diskBytes, count+1
	}
	if free < v.TargetBytes {
		if count > 0 {
			v.Reachable = free
		}
		return
	}
	for _, step := range steps[:count] {
		v.FreeAfter += step.take()
	}
}

// record puts a source's part in the plan. A partition that had to be left out
// fails the run only if the user named it or the target is missed.
func (f *freeing) record(s *source, v *Volume, needsSegments bool) {
	switch {
	case s.err == nil || !needsSegments:
	case s.selected || v.short():
		f.plan.Skipped.Add(s.partition.TopicPartition, s.err)
	default:
		f.plan.note("Some other partitions were left alone; a run without --until-free says why.")
	}
	if s.due == nil || s.taken == 0 && !s.hasLeftovers && s.unread == nil {
		return
	}
	s.due.Segments = s.due.Segments[:s.taken]
	trim, err := newTrim(f.plan.guard, s.due)
	f.plan.add(s.partition.TopicPartition, trim, s.unread, err)
}

// oldestFirst merges the sources' steps that are within policy, or those past it. Uploaded segments come first.
func oldestFirst(sources []*source, pastPolicy bool) []step {
	var steps []step
	for _, s := range sources {
		if pastPolicy {
			steps = append(steps, s.steps[s.allowed:]...)
		} else {
			steps = append(steps, s.steps[:s.allowed]...)
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.loss(), b.loss()), cmp.Compare(a.newest, b.newest))
	})
	return steps
}
