package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// nodeOrigin reads a node's files, with the help of its cluster if that is given.
type nodeOrigin struct {
	*run
	sources  []*source
	replicas []*replica
	byTask   map[*task]*replica
	// cluster is set while the node's broker serves in a cluster that can be asked.
	cluster *clusterOrigin
	states  *transactionLogs
	running bool
}

// replica is a directory to copy, as it was last listed.
type replica struct {
	*source
	dir *store.Partition
	log *store.Log
	err error
	// inSync is set if the running cluster has it in the ISR.
	inSync bool
	// start and held are set only for a leftover directory.
	start record.Offset
	held  io.Closer
}

func (r *run) openNode() (*nodeOrigin, error) {
	sources, notes, err := selectSources(r.View, r.options.Deleted)
	if err != nil {
		return nil, err
	}
	node := r.Node()
	o := &nodeOrigin{run: r, sources: sources, byTask: map[*task]*replica{}, running: node.Running()}
	r.report.Notes = notes
	if metadata, err := node.Metadata(); err == nil && r.HasPeers() && !o.running {
		r.asOf = min(r.asOf, metadata.Time)
		r.report.note("This broker is stopped, so the copy is as of %s. Other replicas may have later records.",
			units.FormatTimestamp(int64(r.asOf)))
	}
	if r.Policy.Cluster().Serving() {
		o.cluster = r.newClusterOrigin(r.Policy.Cluster().Topics())
	} else if node.Standalone() {
		o.states = &transactionLogs{node: node}
	}
	for _, s := range sources {
		for _, dir := range s.longest() {
			o.replicas = append(o.replicas, &replica{source: s, dir: dir})
		}
	}
	store.Each(o.replicas, func(p *replica) error {
		if p.leftover {
			if p.log, p.start, p.err = p.dir.LeftoverLog(); p.err == nil {
				p.held = p.log.Hold()
			}
		} else if duplicate := node.Duplicate(p.dir); duplicate != nil {
			p.err = fmt.Errorf("it is in both %s and %s; run kdir log-dirs check", p.dir.Dir.Path, duplicate.Dir.Path)
		} else if p.log, p.err = p.dir.Log(); p.err == nil {
			p.inSync = r.Policy.Cluster().InSync(p.log)
		}
		return nil
	})
	return o, nil
}

func (o *nodeOrigin) logs() (logs []*store.Log) {
	for _, p := range o.replicas {
		if p.err == nil {
			logs = append(logs, p.log)
		}
	}
	return logs
}

func (o *nodeOrigin) release() {
	for _, p := range o.replicas {
		if p.held != nil {
			_ = p.held.Close() // they were only read
		}
	}
}

func (o *nodeOrigin) describe(ctx context.Context) (tasks []*task) {
	topics := map[*source]*repository.Topic{}
	for _, s := range o.sources {
		topics[s] = o.describeTopic(ctx, s)
	}
	for _, p := range o.replicas {
		t := &task{
			TopicPartition: store.TopicPartition{Topic: p.name, Partition: p.dir.Partition},
			topic:          topics[p.source],
			err:            p.err,
		}
		t.lagging = p.leftover || !p.inSync && !o.Standalone()
		t.open = func(context.Context) (*sourceLog, error) { return o.open(t, p) }
		if other := o.writer.Parent.Topic(p.name); other != nil && !other.SameTopic(t.topic) &&
			(p.leftover && !other.Deleted || o.isOutdated(other.Time)) {
			t.err = fmt.Errorf("the backup holds a later topic of that name, with the id %s; use another directory", other.ID)
		}
		if o.cluster != nil && !p.leftover && !p.inSync {
			o.report.note("Some of this broker's replicas of %s are not in sync, so the leaders have later records.", p.name)
		}
		tasks, o.byTask[t] = append(tasks, t), p
	}
	return tasks
}

func (o *nodeOrigin) describeTopic(ctx context.Context, s *source) *repository.Topic {
	t := o.startTopic(s.name, s.id)
	// What another broker has saved since this one stopped is newer.
	outdated := o.isOutdated(t.Time) && !s.leftover
	if t.Deleted = s.removed != nil || s.leftover && s.shape == nil; !o.MayBeStale() {
		t.Time = record.TimestampOf(o.Now)
	} else {
		t.Time = max(t.Time, o.asOf)
	}
	if s.shape != nil {
		t.PartitionCount = max(t.PartitionCount, int32(len(s.shape.Partitions)))
		if first := s.shape.Partitions[0]; first != nil {
			t.ReplicationFactor = int32(len(first.Replicas) - len(first.Adding))
		}
	}
	if !outdated {
		o.describeConfigs(ctx, s, t)
	} else if t.CommitsComplete {
		return t
	}
	commits, gaps := o.commitsOf(ctx, s)
	if outdated {
		commits = repository.JoinCommits(t.Commits, commits)
	}
	o.setCommits(t, commits, gaps)
	switch {
	case !s.leftover:
		o.reportHiddenGroups(gaps)
	case gaps.Whole():
	case store.IsNotLocal(gaps[0]):
		o.report.note("Some groups' commits are on other brokers. Run this there too, into the same place.")
	default:
		o.report.note("Some groups' commits may be missing: %s.", failure.Text(gaps.Err()))
	}
	return t
}

// commitsOf returns a topic's commits, and why there may be more.
func (o *nodeOrigin) commitsOf(ctx context.Context, s *source) (commits []repository.Commit, gaps view.Gaps) {
	switch {
	case s.removed != nil:
		return commitsBefore(ctx, o.View, s.removed)
	case s.leftover && s.shape == nil:
		if o.Node().Partition(store.TopicPartition{Topic: s.name}) == nil {
			all, _ := o.commits() // a stray keeps its commits
			commits = all[s.name]
		}
		return commits, view.Gaps{errors.New("the metadata no longer shows when it was deleted")}
	}
	all, gaps := o.commits()
	return all[s.name], gaps
}

func (o *nodeOrigin) describeConfigs(ctx context.Context, s *source, t *repository.Topic) {
	layers := o.LayersOf(view.OfTopic(s.name))
	switch {
	case s.removed != nil:
		t.Configs, layers.Topic = s.removed.Configs, s.removed.Configs
	case s.shape != nil:
		t.Configs = copyOf(layers.Topic)
		if o.Mode.HasCluster() && !s.leftover && !o.running {
			o.askConfigs(ctx, t)
		}
	case s.leftover:
		return
	case o.Mode.HasCluster():
		o.askConfigs(ctx, t)
	}
	t.InForce = copyOf(t.InForce)
	for _, key := range config.TopicKeys(o.Policy.Version()) {
		if s.removed == nil {
			if setting, err := o.Policy.Get(s.name, key); err == nil && !setting.Null {
				t.InForce[key] = setting.Value.Value
			}
		} else if value, err := layers.Get(key); err == nil && !value.Null && (o.Node().ServerProperties != nil || !value.YieldsToFile()) {
			t.InForce[key] = value.Value
		}
	}
}

// copyOf never returns nil, since a nil map means that the configs are unknown.
func copyOf(configs map[string]string) map[string]string {
	clone := map[string]string{}
	maps.Copy(clone, configs)
	return clone
}

// askConfigs is for a node whose metadata is old, or in ZooKeeper. Configs that the cluster does not return stay unknown.
func (o *nodeOrigin) askConfigs(ctx context.Context, t *repository.Topic) {
	if told, known := o.Policy.Cluster().TopicConfigs(t.Name); known {
		t.Configs = copyOf(told)
	}
	topics, _ := o.LiveTopics(ctx)
	if at := slices.IndexFunc(topics, func(topic live.Topic) bool { return topic.Name == t.Name }); at >= 0 {
		setShape(t, topics[at])
	}
}

// existing prefers the node's metadata, since no ACL hides a topic there.
func (o *nodeOrigin) existing(ctx context.Context) (map[string]*kraft.Topic, func(string) bool) {
	if image := o.Image(); image != nil {
		return image.Topics, func(string) bool { return o.running || !o.HasPeers() }
	}
	if o.Policy.Cluster() == nil {
		return nil, func(string) bool { return false }
	}
	return o.newClusterOrigin(o.Policy.Cluster().Topics()).existing(ctx)
}

// relist lists a replica's files again if its broker is running.
func (o *nodeOrigin) relist(p *replica) (err error) {
	if o.running && !p.leftover {
		p.log, err = p.dir.Log()
	}
	return err
}

// readEnds takes the leader's high watermark only for a replica that is in sync: another may hold records that the leader never had.
func (o *nodeOrigin) readEnds(ctx context.Context, tasks []*task) {
	var inSync []*task
	for _, t := range tasks {
		if o.byTask[t].inSync {
			inSync = append(inSync, t)
		}
	}
	if len(inSync) > 0 {
		o.cluster.readEnds(ctx, inSync)
	}
	store.Each(tasks, func(t *task) error {
		if p := o.byTask[t]; p.leftover {
			t.end, t.err = p.log.EndOffset()
		} else if !p.inSync {
			t.end, t.err = store.Reread(func() (record.Offset, error) {
				if err := o.relist(p); err != nil {
					return 0, err
				}
				return p.log.HighWatermark()
			})
			t.endLags = t.err == nil && p.log.IsSetBack(t.end)
		}
		return nil
	})
}

func (o *nodeOrigin) coordinators(ctx context.Context) (map[int64]coordinator.Transaction, error) {
	switch {
	case o.cluster != nil:
		return o.cluster.coordinators(ctx)
	case o.states != nil:
		return o.states.read(ctx), nil
	}
	return nil, nil // a coordinator's log and a checkpointed high watermark are of different times
}

func (o *nodeOrigin) prepare(context.Context, []*task) {}

func (o *nodeOrigin) recheck(context.Context, []*task) {}

func (o *nodeOrigin) open(t *task, p *replica) (*sourceLog, error) {
	if err := o.relist(p); err != nil {
		return nil, err
	}
	log := p.log
	s := &sourceLog{start: p.start, local: p.start, lastEpoch: -1}
	var endErr, localErr, startErr error
	s.end, endErr = log.EndOffset()
	if t.earlier != nil && s.end < t.earlier.End || p.leftover {
		if epochs, _ := log.LeaderEpochs(); len(epochs) > 0 { // without them, a shorter replica counts as behind
			if s.lastEpoch = epochs[len(epochs)-1].Epoch; p.leftover && isTiered(t.topic.Configs) {
				s.start = epochs[0].Start
			}
		}
	}
	if !p.leftover {
		s.local, localErr = log.LocalStartOffset()
		s.start, startErr = o.Policy.Cluster().Start(log)
		s.local, s.startLags = max(s.local, s.start), o.running && o.cluster == nil
		s.authoritative = p.inSync || !o.HasPeers() || policy.SoleReplica(o.Node(), t.TopicPartition) == nil
		s.lostOldest, s.unchanged = log.LostOldest, func() error { return p.checkID() }
	}
	if t.earlier != nil && log.LastErased().After(t.earlier.Time.Time()) {
		s.erased, _ = log.Erased() // without the list, the batches tell
	}
	_, cleaned, _ := log.Checkpoint(store.CleanerOffsets) // it matters only where the policy is unknown
	s.compacted = o.mayBeCompacted(t.topic, cleaned)
	s.batches = func(_ context.Context, from, to record.Offset, headersOnly bool) iter.Seq2[store.Batch, error] {
		return batchesOf(log, from, to, headersOnly)
	}
	s.holds = func(from, to record.Offset, bytes int64) (bool, bool) {
		held, err := log.BytesBetween(from, to)
		return err == nil && held == bytes, true
	}
	s.currentStart = func(context.Context) record.Offset {
		if fresh, err := p.dir.Log(); err == nil && len(fresh.Segments) > 0 && !p.leftover {
			return fresh.Segments[0].Base
		}
		return s.local
	}
	return s, cmp.Or(endErr, localErr, startErr)
}

// checkID notices a topic that was deleted and made again under the same path.
func (p *replica) checkID() error {
	id, err := p.dir.TopicID()
	if err == nil && !id.IsZero() && id != p.id {
		return errRecreated
	}
	return err
}

func batchesOf(log *store.Log, from, to record.Offset, headersOnly bool) iter.Seq2[store.Batch, error] {
	return func(yield func(store.Batch, error) bool) {
		if from >= to {
			return
		}
		mode := store.Checked
		if headersOnly {
			mode = store.HeadersOnly
		}
		next := record.Offset(0)
		for batch, err := range log.Batches(from, mode) {
			if err == nil {
				err = batch.Segment.CheckPlace(batch.Batch, next)
			}
			if err != nil {
				yield(store.Batch{}, err)
				return
			}
			if next = batch.LastOffset + 1; batch.BaseOffset >= to || !yield(batch, nil) || next >= to {
				return
			}
		}
	}
}

func (o *nodeOrigin) acls(ctx context.Context) ([]kraft.ACL, bool, error) {
	if acls, err := o.ACLs(ctx); err == nil && (o.running || !o.Mode.HasCluster()) {
		return acls, true, nil
	}
	if !o.Mode.HasCluster() {
		return nil, false, nil
	}
	return o.newClusterOrigin(nil).acls(ctx)
}

func isTiered(configs map[string]string) bool {
	return config.Canonical(config.RemoteStorageEnable, configs[config.RemoteStorageEnable]) == "true"
}
