package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"kdir/internal/commits"
	"kdir/internal/view"
	"kdir/pkg/config"
	"kdir/pkg/failure"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

// RestoreOptions shape the topics that a restore creates.
type RestoreOptions struct {
	Configs           map[string]string // normalized
	ReplicationFactor int32             // 0 for the backup's
}

// NewTopic is a topic that must be created before Apply.
type NewTopic struct {
	Name              string            `json:"name"`
	Partitions        int32             `json:"partitions"`
	ReplicationFactor int32             `json:"replication_factor"` // 0 for the cluster's default
	Configs           map[string]string `json:"configs"`
}

// planner makes a Restore.
type planner struct {
	*Restore
	*Checked
	RestoreOptions
	// metadata is nil for a cluster, for a node that is yet to be made, and under ZooKeeper.
	metadata  *store.Metadata
	nodeID    int32
	positions func() (positions, error)
}

// PlanRestore decides how a backup gets into a node, or what a running cluster can do for
// it. A view of neither stands for a node that is yet to be made. It writes nothing.
func PlanRestore(ctx context.Context, v *view.View, from *Checked, opts RestoreOptions) (*Restore, error) {
	p := &planner{Restore: &Restore{From: from.backup.Path, view: v}, Checked: from, RestoreOptions: opts}
	p.positions = sync.OnceValues(func() (positions, error) { return readPositions(ctx, v) })
	plan := p.onDisk
	if v.Live() {
		plan = p.throughCluster
	} else if err := p.readNode(); err != nil {
		return nil, err
	}
	var errs []error
	for _, t := range from.topics {
		errs = append(errs, plan(ctx, t))
	}
	if err := failure.Join(errs...); err != nil {
		return nil, err
	}
	if from.backup.Older > 0 {
		p.note("Left out: %s named NAME.~N~, which an earlier run saved. To restore those, move them to another directory and drop the suffix.", ui.Count(from.backup.Older, "segment"))
	}
	if v.Live() {
		return p.Restore, nil
	}
	return p.Restore, cmp.Or(p.prepareCommits(), p.checkSpace())
}

func (p *planner) readNode() error {
	node := p.view.Node()
	if node == nil {
		return nil
	}
	metadata, err := node.Metadata()
	if errors.Is(err, store.ErrZooKeeper) {
		return nil
	}
	identity, identityErr := node.Identity()
	p.metadata, p.nodeID = metadata, identity.NodeID
	return cmp.Or(err, identityErr)
}

// isWhole tells whether the target is a cluster by itself, so that topics and commits can be written to its files.
func (p *planner) isWhole() bool { return p.view.Node() == nil || p.view.Node().Standalone() }

// command returns a line that restores the topic elsewhere.
func (p *planner) command(t *checkedTopic, target ...string) string {
	words := []string{"kdir", "topics", "restore", "--from", p.From, "--topic", t.Name}
	if t.as != t.Name {
		words = append(words, "--as", t.as)
	}
	return ui.ShellLine(append(words, target...)...)
}

func (p *planner) onDisk(ctx context.Context, t *checkedTopic) error {
	node := p.view.Node()
	exists := p.metadata != nil && p.metadata.Topics[t.as] != nil ||
		p.metadata == nil && node != nil && slices.ContainsFunc(node.Partitions(), func(dir *store.Partition) bool { return dir.Topic == t.as })
	first := len(p.Partitions)
	var err error
	switch {
	case exists:
		err = p.intoTopic(t)
	case isInternal(t.as):
		err = fmt.Errorf("%s is Kafka's own topic, so its segments can only be put back into the log that they came from", t.as)
	case p.isWhole():
		err = p.intoNewTopic(t)
	default:
		err = fmt.Errorf("this node is only a part of a cluster, and does not have the topic %s; with the brokers running, create it first: %s",
			t.as, p.command(t, "--bootstrap-server", "HOST:PORT"))
	}
	if err != nil {
		return err
	}
	p.warnOfContent(t, p.Partitions[first:])
	if exists && p.isOriginal(t) || len(t.Commits) == 0 {
		return nil
	}
	if !p.isWhole() {
		p.NextSteps = append(p.NextSteps, "With all brokers back, and before the consumers start, check the groups' commits: "+p.command(t, "--bootstrap-server", "HOST:PORT"))
		return nil
	}
	return p.planCommits(t, func(number int32) record.Offset {
		tp := store.TopicPartition{Topic: t.as, Partition: number}
		return p.view.Ranges(ctx, []store.TopicPartition{tp})[tp].Value.End // 0 for a partition that is yet to be made
	})
}

// isOriginal tells whether the target is the same topic that was backed up, whose groups have gone on since.
func (p *planner) isOriginal(t *checkedTopic) bool {
	return p.metadata != nil && p.metadata.Topics[t.as].ID == t.ID
}

func (p *planner) intoNewTopic(t *checkedTopic) error {
	if p.ReplicationFactor > 1 {
		return failure.Invalid("--replication-factor %d needs a cluster, and this is a single node", p.ReplicationFactor)
	}
	layers := p.view.LayersOf(view.OfTopic(t.as))
	layers.Topic = p.create(t, 1, &layers)
	for _, log := range t.logs {
		plan, err := log.PlanInto(nil, false)
		if err != nil {
			return err
		}
		p.add(t, log, plan)
	}
	p.warnOfLimits(t, limitsOf(layers), "--config")
	return nil
}

func (p *planner) intoTopic(t *checkedTopic) error {
	var shape *kraft.Topic
	if p.metadata != nil {
		shape = p.metadata.Topics[t.as]
		if err := p.checkExisting(t, int32(len(shape.Partitions)), p.metadata.TopicConfigs[t.as]); err != nil {
			return err
		}
	}
	first, others := len(p.Partitions), map[int32]bool{}
	plans, errs := store.TryEach(t.logs, func(log *store.SavedLog) (*store.Restoration, error) { return p.planLog(t, log, shape) })
	for i, log := range t.logs {
		if errs[i] != nil {
			errs[i] = p.explain(t, log, errs[i])
		} else if plans[i] != nil {
			p.add(t, log, plans[i])
		}
		if plans[i] != nil && plans[i].Kind == store.Fill && shape != nil {
			for _, id := range shape.Partitions[log.Number].Replicas {
				others[id] = true
			}
		}
	}
	if err := failure.Join(errs...); err != nil {
		return err
	}
	if len(p.Partitions) == first {
		return fmt.Errorf("no partition of %s that the backup holds is on this node; run this on the brokers that have them", t.as)
	}
	delete(others, p.nodeID)
	p.warnOfTarget(t, p.Partitions[first:], slices.Sorted(maps.Keys(others)))
	return nil
}

// checkExisting refuses a topic that cannot take the backup as it is.
func (p *planner) checkExisting(t *checkedTopic, partitions int32, configs map[string]string) error {
	original := p.metadata != nil && p.isOriginal(t)
	switch want := partitionCount(t.Topic); {
	case partitions < want, partitions > want && t.PartitionCount > 0 && !original:
		return fmt.Errorf("the topic %s has %s and the backup %d, so keys would go to other partitions; restore under another name with --as", t.as, ui.Count(partitions, "partition"), want)
	case isTiered(configs):
		return fmt.Errorf("%s uses tiered storage, whose remote part a restore would contradict; restore under another name with --as, and turn it on afterwards", t.as)
	}
	for key, value := range p.Configs {
		if held, set := configs[key]; !set || config.Canonical(key, held) != config.Canonical(key, value) {
			return failure.Invalid("the topic %s exists, so --config does not apply; set %s with kdir configs alter", t.as, key)
		}
	}
	return nil
}

// planLog returns nil for a partition that is on other nodes.
func (p *planner) planLog(t *checkedTopic, saved *store.SavedLog, shape *kraft.Topic) (*store.Restoration, error) {
	node, tp := p.view.Node(), store.TopicPartition{Topic: t.as, Partition: saved.Number}
	dir := node.Partition(tp)
	switch {
	case shape == nil && dir == nil, shape != nil && !slices.Contains(shape.Partitions[tp.Partition].Replicas, p.nodeID):
		return nil, nil
	case shape != nil && shape.Partitions[tp.Partition].Reassigning():
		return nil, errors.New("it is being reassigned; wait until that has ended")
	case dir == nil:
		if err := node.CheckAllDirs(); err != nil {
			return nil, err
		}
		return saved.PlanInto(nil, false)
	}
	log, err := dir.Log()
	if err != nil {
		return nil, err
	}
	id, err := log.TopicID()
	if err := cmp.Or(err, view.CheckTopicID(node, log)); err != nil {
		return nil, err
	}
	if log.Tiered() {
		return nil, store.ErrTiered
	}
	plan, err := saved.PlanInto(log, p.backup.Loose && t.as == t.Name || !id.IsZero() && id == t.ID)
	switch {
	case err != nil:
		return nil, err
	case plan.Kind == store.Fill && isInternal(t.as):
		return nil, errors.New("it is Kafka's own topic, so its segments can only be put back into the log that they came from")
	case plan.Kind == store.Fill && !id.IsZero() && id == t.ID && shape != nil && len(shape.Partitions[tp.Partition].Replicas) > 1:
		return nil, errors.New("this is an empty replica of the same topic that was backed up, and restored files would differ from the other replicas'; start the broker to let it copy from the leader, or restore under another name with --as")
	case plan.Kind == store.PutBack && shape != nil && len(shape.Partitions[tp.Partition].Replicas) > 1:
		return nil, fmt.Errorf("%w, and has other replicas, from which it takes its log start", store.ErrHoldsRecords)
	}
	return plan, nil
}

func (p *planner) explain(t *checkedTopic, log *store.SavedLog, err error) error {
	if errors.Is(err, store.ErrHoldsRecords) {
		err = fmt.Errorf("%w; a restore never overwrites records, so give it a new name with --as", err)
	}
	return fmt.Errorf("%s-%d: %w", t.as, log.Number, err)
}

func (p *planner) add(t *checkedTopic, log *store.SavedLog, plan *store.Restoration) {
	restored := RestoredPartition{
		TopicPartition: store.TopicPartition{Topic: t.as, Partition: log.Number},
		Action:         plan.Kind, Start: plan.Start, End: log.End, Bytes: plan.Bytes, plan: plan, saved: log,
	}
	if plan.Kind == store.Fill {
		restored.Markers = log.OpenTransactions()
	}
	p.Partitions = append(p.Partitions, restored)
}

// planCommits gives the groups their positions. One that a group has already stays, unless it
// is outside the records or at their very start, as after reading the topic while it was empty.
func (p *planner) planCommits(t *checkedTopic, endNow func(partition int32) record.Offset) error {
	current, err := p.positions()
	if err != nil {
		return err
	}
	var kept, active []string
	for _, c := range t.Commits {
		saved, tp := t.Partition(c.Partition), store.TopicPartition{Topic: t.as, Partition: c.Partition}
		if saved == nil {
			continue
		}
		offset := min(max(c.Offset, saved.Start), saved.End)
		switch held, has := current.commits[tp][c.Group]; {
		case has && held == offset:
		case has && held > saved.Start && held <= max(saved.End, endNow(c.Partition)):
			kept = append(kept, c.Group)
		case current.active[c.Group]:
			active = append(active, c.Group)
		default:
			p.Commits = append(p.Commits, Commit{Group: c.Group, TopicPartition: tp, Offset: offset, metadata: c.Metadata})
		}
	}
	if active = slices.Compact(active); len(active) > 0 {
		if t.as == t.Name {
			return fmt.Errorf("these groups have members, so their commits on %s cannot be restored; stop their consumers first: %s", t.as, ui.List(active, maxNamed))
		}
		p.note("These groups have members, so they get no commits on %s: %s. If they are to read it, stop their consumers and run this again.", t.as, ui.List(active, maxNamed))
	}
	if kept = slices.Compact(kept); len(kept) > 0 {
		p.note("These groups keep the commits that they have on %s: %s.", t.as, ui.List(kept, maxNamed))
	}
	return nil
}

// prepareCommits asks for __consumer_offsets, as the broker would make it, if no group has needed it yet.
func (p *planner) prepareCommits() error {
	if len(p.Commits) == 0 {
		return nil
	}
	missing, err := commits.MissingTopic(p.view)
	if missing == nil {
		return cmp.Or(err, checkCommittable(p.view.Node(), p.Commits))
	}
	p.Created = append(p.Created, NewTopic{Name: store.OffsetsTopic, Partitions: missing.Partitions, ReplicationFactor: 1, Configs: missing.Configs})
	return err
}

// checkSpace compares with the volume of each partition that exists, and for all of them with all volumes.
func (p *planner) checkSpace() error {
	node := p.view.Node()
	if node == nil {
		return nil
	}
	free, volumes, total, totalFree := map[uint64]int64{}, map[*store.Dir]uint64{}, int64(0), int64(0)
	for _, dir := range node.Dirs {
		space, err := dir.Space()
		if err != nil {
			return err
		}
		if _, counted := free[space.Volume]; !counted {
			totalFree += space.Free
		}
		free[space.Volume], volumes[dir] = space.Free, space.Volume
	}
	for _, restored := range p.Partitions {
		total += restored.Bytes
		dir := node.Partition(restored.TopicPartition)
		if dir == nil {
			continue
		}
		if free[volumes[dir.Dir]] -= restored.Bytes; free[volumes[dir.Dir]] < 0 {
			return fmt.Errorf("%s has no room for %s; free some space first", dir.Dir.Path, restored.TopicPartition)
		}
	}
	if total > totalFree {
		return fmt.Errorf("the restore needs %s, and the log dirs have %s free", units.FormatSize(total), units.FormatSize(totalFree))
	}
	return nil
}
