package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/rewrite"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
)

func (p *restorePlanner) readNode() (err error) {
	node := p.view.Node()
	if node == nil {
		return nil
	}
	if p.room, err = newRoom(node, node.DirsForNewPartitions); err != nil {
		return err
	}
	metadata, err := node.Metadata()
	if errors.Is(err, store.ErrZooKeeper) {
		return nil
	}
	identity, identityErr := node.Identity()
	p.metadata, p.nodeID = metadata, identity.NodeID
	return cmp.Or(err, identityErr)
}

// isWhole reports whether the target is a cluster by itself, so that topics and commits can be written to its files.
func (p *restorePlanner) isWhole() bool { return p.view.Node() == nil || p.view.Standalone() }

// isOriginal reports whether the target on disk is the same topic that was backed up, whose groups have gone on since.
func (p *restorePlanner) isOriginal(t *savedTopic) bool {
	return p.metadata != nil && p.metadata.Topics[t.as].ID == t.ID
}

func (p *restorePlanner) onDisk(ctx context.Context, t *savedTopic) (err error) {
	node := p.view.Node()
	exists := p.metadata != nil && p.metadata.Topics[t.as] != nil ||
		p.metadata == nil && node != nil &&
			slices.ContainsFunc(node.Partitions(), func(dir *store.Partition) bool { return dir.Topic == t.as })
	switch {
	case exists:
		err = p.intoTopic(ctx, t)
	case isInternal(t.as):
		err = fmt.Errorf("%s is Kafka's own topic, so its segments can only be put back into the log that they came from", t.as)
	case p.isWhole():
		err = p.intoNewTopic(ctx, t)
	default:
		err = fmt.Errorf(
			"this node is only a part of a cluster, and does not have the topic %s; with its broker running, run: %s",
			t.as,
			p.source.command(t, "--server-properties", "FILE", "--bootstrap-server", "HOST:PORT"),
		)
	}
	if err != nil || exists && p.isOriginal(t) || len(t.Commits) == 0 {
		return err
	}
	if !p.isWhole() {
		p.NextSteps = append(
			p.NextSteps,
			"With all brokers back, and before the consumers start, check the records and the groups' commits: "+p.source.command(
				t,
				"--bootstrap-server",
				"HOST:PORT",
			),
		)
		return nil
	}
	return p.planCommits(t, exists, func(number int32) record.Offset {
		tp := store.TopicPartition{Topic: t.as, Partition: number}
		return p.view.Ranges(ctx, []store.TopicPartition{tp})[tp].Value.End
	})
}

func (p *restorePlanner) intoNewTopic(ctx context.Context, t *savedTopic) error {
	if p.ReplicationFactor > 1 {
		return failure.Invalid("--replication-factor %d needs a cluster, and this is a single node", p.ReplicationFactor)
	}
	return p.fillNewTopic(ctx, t, p.create(t, 1, p.view.LayersOf(view.OfTopic(t.as))))
}

func (p *restorePlanner) intoTopic(ctx context.Context, t *savedTopic) error {
	var shape *kraft.Topic
	if p.metadata != nil {
		shape = p.metadata.Topics[t.as]
		if err := p.checkExisting(t, int32(len(shape.Partitions)), p.metadata.TopicConfigs[t.as]); err != nil {
			return err
		}
	}
	first, others, layers := len(p.Partitions), map[int32]bool{}, p.view.LayersOf(view.OfTopic(t.as))
	plans, errs := store.TryEach(t.logs, func(log *savedLog) (*store.Restoration, error) { return p.planLog(ctx, t, log, shape) })
	for i, log := range t.logs {
		if errs[i] != nil {
			errs[i] = explainRefusal(t, log, errs[i])
		} else if plans[i] != nil {
			errs[i] = p.addPartition(t, log, plans[i], layers, p.dirOf(store.TopicPartition{Topic: t.as, Partition: log.number}))
		}
		if plans[i] != nil && plans[i].Kind == store.Fill && shape != nil {
			for _, id := range shape.Partitions[log.number].Replicas {
				others[id] = true
			}
		}
	}
	if err := failure.Join(errs...); err != nil {
		return err
	}
	if len(p.Partitions) == first {
		return fmt.Errorf("no partition of %s that the backup holds is on this node; run this on the brokers that have them",
			t.as)
	}
	delete(others, p.nodeID)
	p.warnOfTarget(t, p.Partitions[first:], slices.Sorted(maps.Keys(others)))
	p.warnOfContent(t, p.Partitions[first:])
	return nil
}

// dirOf returns the dir that holds a partition or that the metadata assigns it to, or nil.
func (p *restorePlanner) dirOf(tp store.TopicPartition) *store.Dir {
	node := p.view.Node()
	if partition := node.Partition(tp); partition != nil {
		return partition.Dir
	}
	assigned := p.metadata.Partition(tp).Directory(p.nodeID)
	if at := slices.IndexFunc(node.Dirs, func(d *store.Dir) bool { return !assigned.IsZero() && d.ID() == assigned }); at >= 0 {
		return node.Dirs[at]
	}
	return nil
}

// planLog returns nil for a partition that is on other nodes.
func (p *restorePlanner) planLog(
	ctx context.Context,
	t *savedTopic,
	saved *savedLog,
	shape *kraft.Topic,
) (*store.Restoration, error) {
	node, tp := p.view.Node(), store.TopicPartition{Topic: t.as, Partition: saved.number}
	dir := node.Partition(tp)
	switch {
	case shape == nil && dir == nil, shape != nil && !slices.Contains(shape.Partitions[tp.Partition].Replicas, p.nodeID):
		return nil, nil
	case shape != nil && shape.Partitions[tp.Partition].Reassigning():
		return nil, errors.New("it is being reassigned; wait until that has ended")
	}
	replicated := shape != nil && len(shape.Partitions[tp.Partition].Replicas) > 1
	log, id, err := p.openLog(dir, shape)
	if err != nil {
		return nil, err
	}
	sameID := !id.IsZero() && id == t.ID
	own, from := sameID || p.source.isRemovedSegments() && t.ID.IsZero() && t.as == t.Name, saved.SavedLog
	if own {
		from = saved.asWritten
	}
	if own && log != nil { // or it would take the erased records for ones to put back
		erased, err := log.Erased()
		if err != nil {
			return nil, err
		}
		from = from.Without(erased, func() record.Thinner { return rewrite.NewThinner(p.view.Limits) })
	}
	plan, err := from.PlanInto(ctx, log, own)
	switch {
	case err != nil:
		return nil, err
	case plan.Kind == store.Fill && isInternal(t.as):
		return nil, errors.New("it is Kafka's own topic, so its segments can only be put back into the log that they came from")
	case plan.Kind == store.Fill && sameID && replicated:
		return nil, errors.New(
			"this is an empty replica of the same topic that was backed up, and restored files would differ from the other replicas'; start the broker to let it copy from the leader, or restore under another name with --as",
		)
	case plan.Kind == store.PutBack && replicated:
		return nil, fmt.Errorf("%w, and has other replicas, from which it takes its log start", store.ErrHoldsRecords)
	case own && plan.Later > 0 && (p.ToTime != nil || p.source.Snapshot != "" && plan.Kind != store.PutBack): // a user who asks for an earlier state does not want the later records
		return nil, fmt.Errorf("%w, from offset %d on", store.ErrHoldsRecords, saved.End)
	}
	return plan, nil
}

// openLog returns a nil log for a partition that has no directory yet.
func (p *restorePlanner) openLog(dir *store.Partition, shape *kraft.Topic) (*store.Log, kraft.UUID, error) {
	if dir == nil {
		return nil, shape.ID, p.view.Node().CheckAllDirs()
	}
	log, err := dir.Log()
	if err != nil {
		return nil, kraft.UUID{}, err
	}
	id, err := log.TopicID()
	if err = cmp.Or(err, policy.CheckTopicID(p.view.Node(), log)); err == nil && log.Tiered() {
		err = store.ErrTiered
	}
	return log, id, err
}

// prepareCommits asks for __consumer_offsets, as the broker would make it, if no group has needed it yet.
func (p *restorePlanner) prepareCommits() error {
	if len(p.Commits) == 0 {
		return nil
	}
	missing, err := groups.MissingOffsetsTopic(p.view)
	if missing == nil {
		return cmp.Or(err, checkCommittable(p.view.Node(), p.Commits))
	}
	p.Created = append(p.Created,
		NewTopic{Name: store.OffsetsTopic, Partitions: missing.Partitions, ReplicationFactor: 1, Configs: missing.Configs})
	return err
}
