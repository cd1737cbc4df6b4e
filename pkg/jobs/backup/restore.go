package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/store"
	"kdir/store/record"
)

// RestoreOptions shape the topics that a restore creates.
type RestoreOptions struct {
	Configs           map[string]string // normalized
	ReplicationFactor int32             // 0 for the backup's
	// Broker is the node of a running broker on this machine, through which the View's cluster gets the records.
	Broker *store.Node
}

// restorePlanner makes a Restore.
type restorePlanner struct {
	*Restore
	RestoreOptions
	// metadata is nil for a cluster, for a node that is yet to be made, and under ZooKeeper.
	metadata  *store.Metadata
	nodeID    int32
	positions func() (positions, error)
	// room is nil unless records are written to a node that exists.
	room *room
}

// PlanRestore decides how the records get into a stopped node, or into a running cluster by way of one
// broker's files. With a cluster alone, it plans only the topics and the commits. It writes nothing.
func PlanRestore(
	ctx context.Context,
	v *view.View,
	guard *removal.Guard,
	from *Source,
	opts RestoreOptions,
) (_ *Restore, err error) {
	r := &Restore{From: from.Path, Snapshot: from.snapshot, source: from, view: v, guard: guard}
	r.Notes, r.risks = slices.Clone(from.Notes), slices.Clone(from.risks)
	if !from.ToTime.IsZero() {
		r.ToTime = new(record.TimestampOf(from.ToTime))
	}
	if v.Live() {
		v.Filter = filter.Filter{} // it has picked from the backup, by names that the user may have no right to in the cluster
	}
	p := &restorePlanner{Restore: r, RestoreOptions: opts}
	p.positions = sync.OnceValues(func() (positions, error) { return readPositions(ctx, v, from.groups()) })
	plan := p.onDisk
	switch {
	case opts.Broker != nil:
		plan, err = p.besideBroker, p.readBroker(ctx)
	case v.Live():
		plan = p.throughCluster
	default:
		err = p.readNode()
	}
	if err != nil {
		return nil, err
	}
	var problems failure.List
	for _, t := range from.topics {
		problems.Add(plan(ctx, t))
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	if !v.Live() {
		if err := p.prepareCommits(); err != nil {
			return nil, err
		}
	}
	if err := p.validateCreation(ctx); err != nil {
		return nil, err
	}
	if opts.Broker != nil {
		if err := p.planReplicas(ctx); err != nil {
			return nil, err
		}
	}
	p.reportACLs()
	return r, nil
}

// validateCreation checks the new topics against the rules of topics create.
func (p *restorePlanner) validateCreation(ctx context.Context) error {
	var topics []admin.NewTopic
	for _, t := range p.Created {
		if !t.resumed {
			topics = append(
				topics,
				admin.NewTopic{
					Name:              t.Name,
					Partitions:        t.Partitions,
					ReplicationFactor: t.ReplicationFactor,
					Configs:           t.Configs,
				},
			)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	creation, err := admin.PlanCreate(ctx, admin.NewEditor(p.view, p.guard, nil), topics, false)
	if err == nil {
		p.risks = append(p.risks, creation.Loss().Risks...)
	}
	return err
}

// Loss implements change.Plan. A restore overwrites no record, so there are only risks.
func (r *Restore) Loss() change.Loss { return change.Risky(r.risks...) }

// Verdict implements change.Plan. It fails a run that only checks a cluster, and finds the records missing.
func (r *Restore) Verdict() error {
	if len(r.unfilled) == 0 || len(r.Changes()) > 0 {
		return nil
	}
	return fmt.Errorf("the records of %s are not in the cluster", ui.List(r.unfilled, maxNamed))
}

// Rehearse implements change.Rehearser. It reads all that the restore would, and so checks the backup.
func (r *Restore) Rehearse(ctx context.Context, env change.Env) (change.Report, error) {
	if err := r.readThrough(ctx, env); err != nil {
		return nil, err
	}
	return r, r.Verdict()
}

func (r *Restore) readThrough(ctx context.Context, env change.Env) error {
	var bytes int64
	for _, log := range r.unread {
		bytes += log.Bytes
	}
	progress := env.Progress.Start("Checking the backup", bytes)
	defer progress.Done()
	return nothingRestored(store.Each(r.unread, func(log *savedLog) error {
		for batch, err := range log.Batches(ctx, log.Start, log.End) {
			if err != nil {
				return err
			}
			progress.Add(batch.Size)
		}
		return nil
	})...)
}

func nothingRestored(errs ...error) error {
	if err := failure.Join(errs...); err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	return nil
}

// Apply implements change.Plan. Afterwards the plan lists only what was done. The backup is read
// whole before any topic changes, and the records come before the commits, so no group is ever ahead of its log.
func (r *Restore) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	switch {
	case r.broker != nil:
		return change.Outcome(r, r.applyBesideBroker(ctx, env))
	case r.view.Live():
		if verdict := r.Verdict(); verdict != nil {
			return r, verdict
		}
		return change.Outcome(r, r.applyThroughCluster(ctx, env))
	}
	return change.Outcome(r, r.applyOnDisk(ctx, env))
}

// forget removes a failed topic from the report. An empty name removes all topics.
func (r *Restore) forget(topic string) {
	is := func(name string) bool { return topic == "" || name == topic }
	r.Created = slices.DeleteFunc(r.Created, func(t NewTopic) bool { return is(t.Name) })
	r.Partitions = slices.DeleteFunc(r.Partitions, func(p RestoredPartition) bool { return is(p.Topic) })
	r.Commits = slices.DeleteFunc(r.Commits, func(c Commit) bool { return is(c.Topic) })
}

// stage writes every log that is to be filled, where no broker looks.
func (r *Restore) stage(ctx context.Context, env change.Env, staging *store.Staging) error {
	var fills []*RestoredPartition
	var bytes int64
	for i, p := range r.Partitions {
		if p.Action == store.Fill {
			fills, bytes = append(fills, &r.Partitions[i]), bytes+p.Bytes
		}
	}
	progress := env.Progress.Start("Restoring", bytes)
	defer progress.Done()
	// One failure ends all, since nothing of the others would be used.
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	store.Each(fills, func(p *RestoredPartition) (err error) {
		if ctx.Err() != nil {
			return nil
		}
		if p.staged, err = staging.Write(ctx, p.dir, p.TopicPartition, p.saved.SavedLog, p.config, progress.Add); err != nil {
			stop(fmt.Errorf("%s: %w", p.TopicPartition, err))
		} else {
			p.Markers = p.staged.Markers
		}
		return err
	})
	return nothingRestored(context.Cause(ctx))
}

// addPartition plans one log. A Fill that has no dir yet gets one with room.
func (p *restorePlanner) addPartition(
	t *savedTopic,
	log *savedLog,
	plan *store.Restoration,
	layers config.Layers,
	dir *store.Dir,
) (err error) {
	restored := RestoredPartition{
		TopicPartition: store.TopicPartition{Topic: t.as, Partition: log.number},
		Action:         plan.Kind, Start: plan.Start, End: log.End, Bytes: plan.Bytes, plan: plan, saved: log,
	}
	if restored.config, err = policy.AppendConfig(layers); err != nil {
		return fmt.Errorf("%s: %w", t.as, err)
	}
	if plan.Kind == store.Fill {
		restored.Markers, p.unread = log.open, append(p.unread, log)
	}
	if p.room != nil && plan.Kind != store.Present {
		if restored.dir, err = p.room.take(dir, restored.Bytes); err != nil {
			return fmt.Errorf("%s: %w", restored.TopicPartition, err)
		}
	}
	p.Partitions = append(p.Partitions, restored)
	return nil
}

// fillNewTopic plans the logs of a topic that is yet to be created.
func (p *restorePlanner) fillNewTopic(ctx context.Context, t *savedTopic, layers config.Layers) error {
	first := len(p.Partitions)
	for _, log := range t.logs {
		plan, err := log.PlanInto(ctx, nil, false)
		if err != nil {
			return err
		}
		if err := p.addPartition(t, log, plan, layers, nil); err != nil {
			return err
		}
	}
	p.warnOfContent(t, p.Partitions[first:])
	return nil
}

// checkExisting refuses a topic that cannot take the backup as it is.
func (p *restorePlanner) checkExisting(t *savedTopic, partitions int32, configs map[string]string) error {
	switch want := t.Count(); {
	case partitions < want, partitions > want && t.PartitionCount > 0 && !p.isOriginal(t):
		return fmt.Errorf(
			"the topic %s has %s and the backup %d, so keys would go to other partitions; restore under another name with --as",
			t.as,
			ui.Count(partitions, "partition"),
			want,
		)
	case isTiered(configs):
		return fmt.Errorf(
			"%s uses tiered storage, whose remote part a restore would contradict; restore under another name with --as, and turn it on afterwards",
			t.as,
		)
	}
	for key, value := range p.Configs {
		if held, set := configs[key]; !set || config.Canonical(key, held) != config.Canonical(key, value) {
			return failure.Invalid("the topic %s exists, so --config does not apply; set %s with kdir configs alter", t.as, key)
		}
	}
	return nil
}

func explainRefusal(t *savedTopic, log *savedLog, err error) error {
	if errors.Is(err, store.ErrHoldsRecords) {
		err = fmt.Errorf("%w; a restore never overwrites records, so give it a new name with --as", err)
	}
	return fmt.Errorf("%s-%d: %w", t.as, log.number, err)
}

// room shares a node's free space among the partitions of a restore.
type room struct {
	// open returns the dirs that take new partitions.
	open    func() ([]*store.Dir, error)
	volumes map[*store.Dir]uint64
	free    map[uint64]int64
	added   map[*store.Dir]int
}

// newRoom leaves a running broker 5% of each volume, up to 5 GB, since a full disk would end it.
func newRoom(node *store.Node, open func() ([]*store.Dir, error)) (*room, error) {
	r := &room{
		open:    sync.OnceValues(open),
		volumes: map[*store.Dir]uint64{},
		free:    map[uint64]int64{},
		added:   map[*store.Dir]int{},
	}
	for _, dir := range node.Dirs {
		space, err := dir.Space()
		if err != nil {
			return nil, err
		}
		if node.Running() {
			space.Free -= min(space.Total/20, 5e9)
		}
		r.volumes[dir], r.free[space.Volume] = space.Volume, space.Free
	}
	return r, nil
}

// take reserves space in a dir. If dir is nil, it chooses as the broker does: the dir with the fewest partitions, among those with room.
func (r *room) take(dir *store.Dir, bytes int64) (*store.Dir, error) {
	lacks := func(d *store.Dir) int64 { return max(bytes-max(r.free[r.volumes[d]], 0), 0) }
	if dir == nil {
		dirs, err := r.open()
		if err != nil {
			return nil, err
		}
		dir = slices.MinFunc(dirs, func(a, b *store.Dir) int {
			return cmp.Or(cmp.Compare(lacks(a), lacks(b)), len(a.Partitions)+r.added[a]-len(b.Partitions)-r.added[b])
		})
		r.added[dir]++
	}
	if lacks(dir) > 0 {
		return nil, fmt.Errorf("it needs %s more than %s has room for; free some space, or restore fewer topics at a time",
			units.FormatSize(lacks(dir)), dir.Path)
	}
	r.free[r.volumes[dir]] -= bytes
	return dir, nil
}
