package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/pkg/core/placement"
	"kdir/store"
	"kdir/store/kraft"
	"kdir/store/record"
	"kdir/store/repository"
)

// A running broker that is given a new partition loads the segments that already lie in its directory.
// So a restore puts them there, creates the topic with that broker as its only replica, reads the
// records back through the cluster, and only then has Kafka copy them to the other replicas.

// runningBroker is the broker on this machine.
type runningBroker struct {
	id   int32
	node *store.Node
	// paths are the broker's own for its dirs that take new partitions. In a container they differ from kdir's.
	paths map[*store.Dir]string
	// severalDirs is set if the broker must be told in which dir a partition is.
	severalDirs bool
	inherited   config.Layers

	// arrivals are the topics that the broker is to load, or loaded in an interrupted run.
	arrivals []*arrival
}

// arrival is the work on one topic.
type arrival struct {
	*journal
	// abandoned are the directories that an interrupted run placed, and the broker never loaded.
	abandoned []*store.Partition
}

func (p *restorePlanner) readBroker(ctx context.Context) error {
	client, node := p.view.Client, p.Broker
	identity, err := node.Identity()
	if err = cmp.Or(err, client.CheckMember(node)); err != nil {
		return err
	}
	b := &runningBroker{id: identity.NodeID, node: node}
	switch serving, err := client.Serving(ctx); {
	case err != nil:
		return err
	case !slices.Contains(serving, b.id):
		return fmt.Errorf("%w, but broker %d does not serve; wait until it has started", store.ErrInUse, b.id)
	}
	topics, err := p.view.LiveTopics(ctx)
	if err != nil {
		return err
	}
	dirs, dirsErr := client.LogDirs(ctx, []int32{b.id}, topics)
	b.inherited, err = client.BrokerLayers(ctx, b.id)
	if err := cmp.Or(dirsErr, err); err != nil {
		return err
	}
	b.paths, b.severalDirs, p.broker = matchDirs(node, dirs), len(dirs) > 1, b
	p.room, err = newRoom(node, func() ([]*store.Dir, error) {
		open := slices.DeleteFunc(slices.Clone(node.Dirs), func(d *store.Dir) bool { return b.paths[d] == "" })
		if len(open) == 0 {
			return nil, fmt.Errorf(
				"none of the directories given is a log dir in which broker %d takes new partitions; pass its --server-properties",
				b.id,
			)
		}
		return open, nil
	})
	return err
}

// matchDirs finds a node's dirs among those that its broker lists: by a partition in it, by its path,
// by the last part of that if no other has it, or as the only one left.
func matchDirs(node *store.Node, listed []live.LogDir) map[*store.Dir]string {
	paths, listed := map[*store.Dir]string{}, slices.Clone(listed)
	local, _ := node.DirsForNewPartitions() // without any, nothing matches
	holdsPartition := func(d *store.Dir, l live.LogDir) bool {
		return slices.ContainsFunc(l.Replicas, func(r live.Replica) bool {
			p := node.Partition(r.TopicPartition)
			return !r.Future && p != nil && p.Dir == d
		})
	}
	samePath := func(d *store.Dir, l live.LogDir) bool {
		path, _ := filepath.Abs(d.Path) // it fails only without a working directory
		return path == filepath.Clean(l.Path)
	}
	sameName := func(d *store.Dir, l live.LogDir) bool {
		name := filepath.Base(d.Path)
		return name == filepath.Base(l.Path) &&
			!slices.ContainsFunc(listed,
				func(other live.LogDir) bool { return other.Path != l.Path && filepath.Base(other.Path) == name })
	}
	onlyOne := func(*store.Dir, live.LogDir) bool { return len(listed) == 1 && len(local) == 1 }
	for _, match := range []func(*store.Dir, live.LogDir) bool{holdsPartition, samePath, sameName, onlyOne} {
		local = slices.DeleteFunc(slices.Clone(local), func(d *store.Dir) bool {
			at := slices.IndexFunc(listed, func(l live.LogDir) bool { return match(d, l) })
			if at < 0 {
				return false
			}
			if listed[at].Err == nil && !listed[at].Cordoned {
				paths[d] = listed[at].Path
			}
			listed = slices.Delete(listed, at, at+1)
			return true
		})
	}
	return paths
}

// loaded returns the dir of each of a topic's logs that the broker has open, whether or not the topic exists.
func (r *Restore) loaded(ctx context.Context, t NewTopic) (map[int32]string, error) {
	topic := live.Topic{Name: t.Name}
	for number := range t.Partitions {
		topic.Partitions = append(topic.Partitions, kraft.Partition{Index: number})
	}
	dirs, err := r.view.Client.LogDirs(ctx, []int32{r.broker.id}, []live.Topic{topic})
	paths := map[int32]string{}
	for _, dir := range dirs {
		for _, replica := range dir.Replicas {
			if !replica.Future {
				paths[replica.Partition] = dir.Path
			}
		}
	}
	return paths, err
}

func (p *restorePlanner) besideBroker(ctx context.Context, t *savedTopic) error {
	topic, exists, err := p.liveTopic(ctx, t)
	if err != nil {
		return err
	}
	earlier, err := readJournal(p.Broker, t.as)
	if err != nil {
		return err
	}
	if !exists {
		return p.intoBroker(ctx, t, earlier != nil)
	}
	switch ours, err := p.wasCreatedBy(ctx, earlier, topic); {
	case err != nil:
		return err
	case ours:
		return p.resume(t, earlier)
	}
	return p.checkInCluster(ctx, t, topic)
}

// wasCreatedBy reports whether a topic is the one that an interrupted run created. The journal may be nil.
func (p *restorePlanner) wasCreatedBy(ctx context.Context, j *journal, topic live.Topic) (bool, error) {
	switch {
	case j == nil || int32(len(topic.Partitions)) < j.Topic.Partitions:
		return false, nil
	case !j.ID.IsZero() || j.Checked:
		return j.ID == topic.ID, nil
	}
	told, err := p.view.TopicLayers(ctx, topic.Name)
	for key, value := range interimConfigs {
		if told[topic.Name].Topic[key] != value {
			return false, err
		}
	}
	return !slices.ContainsFunc(topic.Partitions,
		func(partition kraft.Partition) bool { return !slices.Equal(partition.Replicas, []int32{p.broker.id}) }), nil
}

func (p *restorePlanner) requestFor(t *savedTopic) request {
	from := p.source.Path
	if !p.source.InBucket() {
		from, _ = filepath.Abs(from) // it fails only without a working directory
	}
	return request{From: from, Topic: t.Name, Snapshot: p.source.Snapshot, ToTime: p.source.ToTimeText}
}

func (p *restorePlanner) intoBroker(ctx context.Context, t *savedTopic, interrupted bool) error {
	replicas, err := p.replicationFactor(ctx, t)
	if err != nil {
		return err
	}
	if replicas == 0 {
		usual, _ := p.broker.inherited.GetBroker("default.replication.factor") // the broker has taken it
		replicas = max(int32(usual.Int()), 1)
	}
	layers := p.create(t, replicas, p.broker.inherited)
	a := &arrival{
		journal: &journal{
			Version:  journalVersion,
			Request:  p.requestFor(t),
			Snapshot: p.Snapshot,
			Topic:    p.Created[len(p.Created)-1],
		},
	}
	if err := p.fillNewTopic(ctx, t, layers); err != nil {
		return err
	}
	first := len(p.Commits)
	if err := p.planCommits(t, false, nil); err != nil {
		return err
	}
	for _, c := range p.Commits[first:] {
		a.Commits = append(a.Commits,
			repository.Commit{Group: c.Group, Partition: c.Partition, Offset: c.Offset, Metadata: c.metadata})
	}
	p.broker.arrivals = append(p.broker.arrivals, a)
	// A broker takes a moment to set the directories of a deleted topic aside.
	return p.await(ctx, func() (err error) {
		a.abandoned, err = p.findAbandoned(ctx, a.Topic, interrupted)
		return err
	})
}

// findAbandoned fails if anything but an interrupted run's directories has the names of a topic's partitions.
func (p *restorePlanner) findAbandoned(
	ctx context.Context,
	t NewTopic,
	interrupted bool,
) (abandoned []*store.Partition, _ error) {
	const advice = "though the cluster shows no such topic; restore on another broker or under another name, or stop this broker and run kdir log-dirs repair"
	loaded, err := p.loaded(ctx, t)
	if err != nil {
		return nil, err
	}
	for number, dir := range loaded {
		return nil, fmt.Errorf("broker %d has a log of %s-%d in %s, %s", p.broker.id, t.Name, number, dir, advice)
	}
	node := p.Broker
	isInTheWay := func(dir *store.Partition) bool { return dir.Topic == t.Name && dir.Partition < t.Partitions }
	if slices.ContainsFunc(node.Partitions(), isInTheWay) {
		nodes, err := p.view.Reopen()
		if err != nil {
			return nil, err
		}
		node = nodes[0]
	}
	for _, dir := range node.Partitions() {
		if !isInTheWay(dir) {
			continue
		}
		if id, err := dir.TopicID(); err != nil || !id.IsZero() || !interrupted {
			return nil, fmt.Errorf("%s exists, %s", dir.Path, advice)
		}
		abandoned = append(abandoned, dir)
	}
	return abandoned, nil
}

// resume plans the rest of a restore whose topic is created. Only the configs and the replication factor can still change.
func (p *restorePlanner) resume(t *savedTopic, j *journal) error {
	if j.Request != p.requestFor(t) {
		return fmt.Errorf(
			"another restore of %s is unfinished, of the topic %s from %s; finish it with the same --snapshot and --to-time, or delete the topic",
			t.as,
			j.Request.Topic,
			j.Request.From,
		)
	}
	j.Topic.resumed, j.Topic.ReplicationFactor = true, cmp.Or(p.ReplicationFactor, j.Topic.ReplicationFactor)
	maps.Copy(j.Topic.Configs, p.Configs)
	p.Created, p.broker.arrivals = append(p.Created, j.Topic), append(p.broker.arrivals, &arrival{journal: j})
	if len(p.source.topics) == 1 {
		p.Snapshot = j.Snapshot
	}
	for _, placed := range j.Partitions {
		p.Partitions = append(p.Partitions, RestoredPartition{
			TopicPartition: store.TopicPartition{Topic: t.as, Partition: placed.Number}, Action: store.Finish,
			Start: placed.Start, End: placed.End - record.Offset(placed.Markers), Bytes: placed.Bytes,
		})
	}
	if len(j.Commits) == 0 {
		return nil
	}
	current, err := p.positions()
	for _, c := range j.Commits {
		tp := store.TopicPartition{Topic: t.as, Partition: c.Partition}
		if _, has := current.commits[tp][c.Group]; !has || !j.Checked {
			p.Commits = append(p.Commits, Commit{Group: c.Group, TopicPartition: tp, Offset: c.Offset, metadata: c.Metadata})
		}
	}
	return err
}

// planReplicas decides where the replicas go, and has the cluster validate the topics as they are first created.
func (p *restorePlanner) planReplicas(ctx context.Context) error {
	if len(p.broker.arrivals) == 0 {
		return nil
	}
	brokers, err := p.view.LiveBrokers(ctx)
	if err != nil {
		return err
	}
	layout, err := p.view.LayoutOf(ctx, nil, live.IDsUp(brokers))
	if err != nil {
		return err
	}
	layout.Brokers = slices.DeleteFunc(slices.Clone(brokers), func(b live.Broker) bool { return b.Down })
	sizes := map[store.TopicPartition]int64{}
	for _, restored := range p.Partitions {
		sizes[restored.TopicPartition] = restored.Bytes
	}
	cluster := layout.Placement()
	for _, b := range cluster.Brokers {
		for i := range b.Dirs {
			b.Dirs[i].Volume = uint64(i) // spread counts the space of each dir by itself
		}
	}
	for _, a := range p.broker.arrivals {
		isStale := func(replicas []int32) bool {
			return int32(len(replicas)) != a.Topic.ReplicationFactor ||
				slices.ContainsFunc(replicas, func(id int32) bool { return cluster.Broker(id) == nil })
		}
		if a.Topic.resumed && !slices.ContainsFunc(a.Replicas, isStale) {
			continue
		}
		if cluster, err = p.spread(cluster, a, sizes); err != nil {
			return fmt.Errorf("the replicas of %s: %w; --replication-factor sets fewer", a.Topic.Name, err)
		}
		if a.Topic.resumed {
			continue
		}
		if err := p.checkRights(ctx, a.Topic); err != nil {
			return err
		}
		if _, err := p.view.Client.CreateTopic(ctx, p.firstShape(a.journal), true); err != nil {
			return fmt.Errorf("the cluster does not let %s begin with one replica: %w", a.Topic.Name, err)
		}
	}
	return nil
}

// checkRights asks for those that are first used once the topic exists, with one replica and without its own configs.
func (p *restorePlanner) checkRights(ctx context.Context, t NewTopic) error {
	client, effect := p.view.Client, "the restore of "+t.Name+" could not be finished"
	err := client.CheckTopicRights(ctx, effect, t.Name, kmsg.ACLOperationRead, kmsg.ACLOperationAlterConfigs)
	if err == nil && (t.ReplicationFactor > 1 || p.broker.severalDirs) {
		return client.CheckClusterRight(ctx, effect, kmsg.ACLOperationAlter)
	}
	return err
}

// spread gives a topic its replicas. It returns the brokers with the space that is left.
func (p *restorePlanner) spread(
	cluster *placement.Cluster,
	a *arrival,
	sizes map[store.TopicPartition]int64,
) (*placement.Cluster, error) {
	here := cluster.Broker(p.broker.id)
	if here == nil || len(here.Dirs) == 0 {
		return nil, errors.New("this broker has stopped serving")
	}
	for number := range a.Topic.Partitions {
		tp := store.TopicPartition{Topic: a.Topic.Name, Partition: number}
		replica := placement.Replica{Broker: here.ID, Dir: here.Dirs[int(number)%len(here.Dirs)].Path, Bytes: max(sizes[tp], 1)}
		cluster.Partitions = append(cluster.Partitions,
			placement.Partition{TopicPartition: tp, Replicas: []placement.Replica{replica}})
	}
	// The first plan adds the replicas, and the second takes this broker's surplus away.
	for _, factor := range []int32{a.Topic.ReplicationFactor, 0} {
		plan, err := placement.Brokers(cluster,
			placement.Options{ReplicationFactor: int(factor), Tolerance: placement.DefaultTolerance})
		if err != nil {
			return nil, err
		}
		cluster = &placement.Cluster{Brokers: cluster.Brokers, Partitions: plan.After.Partitions}
	}
	a.Replicas = nil
	for _, partition := range cluster.Partitions {
		var ids []int32
		for _, replica := range partition.Replicas {
			ids = append(ids, replica.Broker)
			dirs := cluster.Broker(replica.Broker).Dirs
			if at := slices.IndexFunc(dirs, func(d placement.Dir) bool { return d.Path == replica.Dir }); at >= 0 {
				dirs[at].FreeBytes -= replica.Bytes
			}
		}
		a.Replicas = append(a.Replicas, ids)
	}
	return &placement.Cluster{Brokers: cluster.Brokers}, nil
}

// firstShape is the topic as it is created. An empty replica would be in sync from the start, and could lead.
func (r *Restore) firstShape(j *journal) live.NewTopic {
	return live.NewTopic{
		Name:       j.Topic.Name,
		Assignment: slices.Repeat([][]int32{{r.broker.id}}, int(j.Topic.Partitions)),
		Configs:    settingAll(j.firstConfigs()),
	}
}
