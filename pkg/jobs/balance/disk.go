package balance

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/placement"
	"kdir/pkg/jobs/logdirs"
	"kdir/store"
)

// DiskPlan is moves between the log dirs of a stopped node. Package move makes them, one target after the other.
type DiskPlan struct {
	// Report leaves out the moves that would be skipped.
	*Report

	all     *Report
	steps   []*step
	targets []*logdirs.MovePlan
}

// PlanOnDisk is PlanDirs for a node's files. It writes nothing.
func PlanOnDisk(node *store.Node, drain []string, options Options) (*DiskPlan, error) {
	before, err := readDirs(node, drain)
	if err != nil {
		return nil, err
	}
	unfinished, err := readPartitions(node, before, options.Filter)
	if err != nil {
		return nil, err
	}
	placed, err := placement.Dirs(before, options.placement())
	if err != nil {
		return nil, err
	}
	p := &Plan{Report: newReport(options), concerns: func(int32) bool { return true }}
	p.dirsOnly, p.levels = true, len(drain) == 0
	p.schedule(before, before, placed)
	if len(options.Filter.Topics) == 0 {
		p.skipWhatStays(node, drain)
	}
	// These include the partitions of which an interrupted move has left a second copy.
	arrivals := map[string][]store.TopicPartition{}
	for _, m := range p.Moves {
		arrivals[m.ToDir] = append(arrivals[m.ToDir], m.TopicPartition)
		if log, err := node.Partition(m.TopicPartition).Log(); err == nil && log.Tiered() && !slices.Contains(p.Tiered, m.Topic) {
			p.Tiered = append(p.Tiered, m.Topic)
		}
	}
	for _, partition := range unfinished {
		if !slices.ContainsFunc(p.Moves, func(m Move) bool { return m.TopicPartition == partition.TopicPartition }) {
			dir := partition.Replicas[0].Dir
			arrivals[dir] = append(arrivals[dir], partition.TopicPartition)
			p.Resumed++
		}
	}
	plan := &DiskPlan{all: p.Report, steps: p.steps()}
	var skipped change.Skips
	for _, dir := range slices.Sorted(maps.Keys(arrivals)) {
		target, err := logdirs.PlanMoveOf(node, arrivals[dir], dir)
		if err != nil {
			return nil, err
		}
		plan.targets, skipped = append(plan.targets, target), append(skipped, target.Skipped...)
	}
	plan.Report = plan.leave(skipped)
	return plan, nil
}

// Loss implements change.Plan.
func (p *DiskPlan) Loss() (loss change.Loss) {
	for _, target := range p.targets {
		loss = change.Join(loss, target.Loss())
	}
	return loss
}

// Apply implements change.Plan.
func (p *DiskPlan) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	var bytes int64
	for _, target := range p.targets {
		bytes += target.Bytes
	}
	progress := logdirs.StartProgress(env, bytes)
	defer progress.Done()
	var skipped change.Skips
	for _, target := range p.targets {
		done, _ := target.Run(ctx, env, progress) // each failure is among the skipped
		skipped = append(skipped, done.Skipped...)
	}
	report := p.leave(skipped)
	return report, report.Verdict()
}

// readDirs returns a cluster of one broker, as yet without partitions.
func readDirs(node *store.Node, drain []string) (*placement.Cluster, error) {
	if err := node.CheckAllDirs(); err != nil {
		return nil, err
	}
	identity, err := node.Identity()
	if err != nil {
		return nil, err
	}
	open, _ := node.DirsForNewPartitions() // if there is none, all are closed
	b := placement.Broker{ID: identity.NodeID}
	for _, d := range node.Dirs {
		if d.Blank() {
			return nil, fmt.Errorf(
				"%s holds no Kafka data: mount its disk or, if it is new, format it with kafka-storage format --ignore-formatted",
				d.Path,
			)
		}
		space, err := d.Space()
		if err != nil {
			return nil, err
		}
		// A disk that was added since the broker last ran is not yet in the metadata.
		isOpen := slices.Contains(open, d) || d.InLogDirs() && d.HasIdentity() && !d.Registered()
		if d.ForPartitions() {
			b.Dirs = append(
				b.Dirs,
				placement.Dir{
					Path:       d.Path,
					Volume:     space.Volume,
					TotalBytes: space.Total,
					FreeBytes:  space.Free,
					Closed:     !isOpen,
				},
			)
		}
	}
	for _, path := range drain {
		d := node.DirAt(path)
		if d == nil || b.Dir(d.Path) == nil {
			return nil, failure.Invalid("--drain %s is not one of the node's log dirs", path)
		}
		b.Dir(d.Path).Draining = true
	}
	return &placement.Cluster{Brokers: []placement.Broker{b}}, nil
}

// readPartitions adds the node's partitions to c, and returns those that are half way through a move.
func readPartitions(
	node *store.Node,
	c *placement.Cluster,
	selection filter.Filter,
) (unfinished []placement.Partition, err error) {
	b := &c.Brokers[0]
	copies := map[store.TopicPartition][]*store.Partition{}
	var all []store.TopicPartition
	for _, d := range node.Dirs {
		for _, p := range slices.Concat(d.Partitions, d.Leftovers) {
			if p.Role != store.Stray && b.Dir(d.Path) != nil {
				copies[p.TopicPartition] = append(copies[p.TopicPartition], p)
			}
			if p.Role == store.Current || p.Role == store.Future {
				all = append(all, p.TopicPartition)
			}
		}
	}
	all = slices.DeleteFunc(store.Distinct(all), func(tp store.TopicPartition) bool { return homeOf(b, copies[tp]) == nil })
	if _, err := filter.Apply(selection, all); err != nil {
		return nil, err
	}
	sizes, errs := store.TryEach(all, func(tp store.TopicPartition) (int64, error) {
		log, err := homeOf(b, copies[tp]).Log()
		if err != nil {
			return 0, err
		}
		return log.Size(), nil
	})
	for i, tp := range all {
		home, selected := homeOf(b, copies[tp]), selection.Match(tp.Topic, tp.Partition)
		p := placement.Partition{
			TopicPartition: tp,
			Replicas:       []placement.Replica{{Broker: b.ID, Dir: home.Dir.Path, Bytes: sizes[i]}},
			Pinned:         !selected,
		}
		if selected && (home.Role == store.Future || len(copies[tp]) > 1) {
			// Of two whole copies one must be chosen, before it can move on.
			p.Pinned = slices.ContainsFunc(copies[tp],
				func(other *store.Partition) bool { return other != home && other.Role == store.Current }) ||
				home.Role == store.Future
			unfinished = append(unfinished, p)
		}
		c.Partitions = append(c.Partitions, p)
	}
	return unfinished, failure.Join(errs...)
}

// homeOf chooses the copy of a partition that is to stay: a whole one, and
// rather one that an interrupted move has made than the one that it was to replace.
func homeOf(b *placement.Broker, copies []*store.Partition) (home *store.Partition) {
	merit := func(p *store.Partition) []int64 {
		d := b.Dir(p.Dir.Path)
		return []int64{oneIf(!d.Draining), oneIf(p.Role == store.Future), d.FreeBytes}
	}
	for _, p := range copies {
		if p.Role != store.Deleting && (home == nil || slices.Compare(merit(p), merit(home)) > 0) {
			home = p
		}
	}
	return home
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// leave returns the report without the partitions that were, or would be, skipped.
func (p *DiskPlan) leave(skipped change.Skips) *Report {
	if len(skipped) == 0 {
		return p.all
	}
	left := map[store.TopicPartition]bool{}
	for _, skip := range skipped {
		left[skip.TopicPartition] = true
	}
	return p.all.outcome(slices.DeleteFunc(slices.Clone(p.steps), func(st *step) bool { return left[st.TopicPartition] }),
		slices.Concat(p.all.Skipped, skipped))
}
