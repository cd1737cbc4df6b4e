package view

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"kdir/pkg/core/config"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

// snapshot reads a few bytes at each end of a log, never all of it.
func (d disk) snapshot(ctx context.Context, request Request) (*Snapshot, error) {
	node := d.node
	s := &Snapshot{Time: d.Now, ServerProperties: &node.Static}
	if request.Topics {
		if err := d.addTopics(s, request); err != nil {
			return nil, err
		}
	}
	selected, err := s.selectPartitions(node, d.Filter)
	if err != nil {
		return nil, err
	}
	identity, err := node.Identity()
	s.ClusterID = identity.ClusterID
	s.Gaps.Add(err)
	broker := Fact[int32]{Value: identity.NodeID, Known: err == nil}
	for _, dir := range node.Dirs {
		s.addDir(node, dir, broker, d.Filter)
	}
	d.addReplicas(ctx, s, selected, broker, request)
	return s, ctx.Err()
}

func (d disk) addReplicas(ctx context.Context, s *Snapshot, selected []*store.Partition, broker Fact[int32], request Request) {
	assuming := d.Assuming()
	read := func(p *store.Partition) *reading {
		r, _ := store.Reread(func() (*reading, error) {
			r := &reading{Replica: Replica{TopicPartition: p.TopicPartition, Broker: broker, Dir: p.Dir.Path}}
			if ctx.Err() == nil {
				r.readAll(assuming, p, request, request.Backlog && s.Topic(p.Topic).Has("compact"))
			}
			return r, r.err
		})
		return r
	}
	s.Partitions = make([]Replica, 0, len(selected))
	for p, r := range store.EachInParts(selected, read) {
		if p.Vanished(r.err) && !store.IsOutdated(r.err) {
			continue // the broker has deleted it
		}
		s.Partitions = append(s.Partitions, r.Replica)
		s.Gaps.Add(r.err)
		if r.debris.Files > 0 {
			dir := &s.Dirs[slices.Index(d.node.Dirs, p.Dir)]
			dir.Leftovers = append(dir.Leftovers, r.debris)
		}
	}
}

func (r *reading) readAll(v *View, p *store.Partition, request Request, withDirtyRatio bool) {
	log, err := p.Log()
	if err != nil {
		r.err = err
		return
	}
	r.read(log, Times)
	if r.err != nil {
		return
	}
	start := record.Offset(r.StartOffset.Value)
	r.Tier = v.TierOf(log)
	if request.Writes && r.Oldest.Known && r.Newest.Known {
		writes, err := recentWrites(log, r.Oldest, min(record.Timestamp(r.Newest.Value), record.TimestampOf(v.Now)))
		r.Writes, r.err = Fact[Writes]{writes, writes.Since > 0, err}, err
	}
	if request.Writes && r.Newest.Known {
		r.Largest = r.timestamp(largestTimestamp(log))
	}
	local, _ := log.LocalStartOffset() // remote records cannot be counted
	if request.Records && r.IsEmpty() {
		r.Records = Known[int64](0)
	} else if request.Records && local == start {
		r.Records = r.fact(countRecords(log.CheckedBatches(start), log.NewDecoder(), start))
	}
	if request.Backlog {
		due, err := v.Policy.Forecast(log, v.Now)
		if r.OverdueBytes = Unknown[int64](err); err == nil {
			r.OverdueBytes = Known(policy.SizeOf(due.Segments))
		}
	}
	if withDirtyRatio && r.err == nil {
		r.DirtyRatio = FactOf(dirtyRatio(log, record.TimestampOf(v.Now), v.Policy.Guess(p.Topic, "min.compaction.lag.ms").Int()))
		r.MinDirtyRatio = Known(v.Policy.Guess(p.Topic, "min.cleanable.dirty.ratio").Float())
		r.err = r.DirtyRatio.Reason
	}
}

func (s *Snapshot) addDir(node *store.Node, from *store.Dir, broker Fact[int32], f filter.Filter) {
	dir := Dir{
		Path:          from.Path,
		Broker:        broker,
		State:         from.State,
		MetadataOnly:  from.MetadataOnly(),
		MetadataBytes: Known[int64](0),
	}
	space, err := from.Space()
	if from.Blank() { // the free space would be that of the volume below the mount point
		dir.State, dir.Offline, err = StateOffline, true, errNotMounted(from)
	}
	s.Gaps.Add(err)
	dir.Volume = space.Volume
	dir.TotalBytes = FactOf(space.Total, err)
	dir.FreeBytes = FactOf(space.Free, err)
	dir.Foreign = from.ForeignFiles()
	if metadata := from.MetadataLog(); metadata != nil {
		if log, err := metadata.Log(); err == nil {
			dir.MetadataBytes = Known(log.DiskBytes())
		} else {
			dir.MetadataBytes = Fact[int64]{}
			s.Gaps.Add(err)
		}
	}
	for _, p := range from.Leftovers {
		if !f.Match(p.Topic, p.Partition) {
			continue
		}
		if leftover, err := readLeftover(node, p); err == nil {
			dir.Leftovers = append(dir.Leftovers, leftover)
		} else if !errors.Is(err, fs.ErrNotExist) {
			s.Gaps.Add(err)
		}
	}
	s.Dirs = append(s.Dirs, dir)
}

func readLeftover(node *store.Node, p *store.Partition) (Leftover, error) {
	log, err := p.Log()
	if err != nil {
		return Leftover{}, err
	}
	leftover := Leftover{
		Kind:           LeftoverKind(p.Role),
		TopicPartition: p.TopicPartition,
		Path:           p.Path,
		Files:          len(log.Files),
		DiskBytes:      log.DiskBytes(),
	}
	if p.Role != store.Future {
		return leftover, nil
	}
	leftover.SizeBytes = log.Size()
	current := node.Partition(p.TopicPartition)
	if current == nil {
		return leftover, nil
	}
	source, err := current.Log()
	if err != nil {
		return leftover, err
	}
	sourceEnd, err := source.EndOffset()
	end, _ := log.EndOffset() // a copy that cannot be read lags by everything
	leftover.OffsetLag = int64(max(0, sourceEnd-end))
	return leftover, err
}

// addTopics describes the selected topics, those without a replica here included.
func (d disk) addTopics(s *Snapshot, request Request) error {
	metadata, err := d.node.Metadata()
	if s.ConfigGaps.Add(err); d.Policy.ControllerOnly() {
		s.ConfigGaps.Add(policy.ErrController)
	}
	if err == nil {
		s.Brokers = Known(int64(max(len(metadata.Brokers), 1)))
	}
	s.Gaps.Add(d.damage())
	names, _ := d.topicNames(context.Background()) // a disk never fails to give them
	names = slices.Compact(slices.Sorted(slices.Values(append(names, d.topicsWithDirectories()...))))
	if names, err = d.Filter.SelectTopics(names); err != nil {
		return err
	}
	keys := slices.Concat(request.TopicKeys, []string{config.CleanupPolicy})
	unseenDirs := cmp.Or(d.DirGaps().Join(), d.node.CheckAllDirs())
	s.Topics = store.Each(names, func(name string) TopicFacts {
		layout := d.topic(name)
		topic := factsOf(layout)
		topic.Gaps.Add(d.missingReplicas(layout, unseenDirs))
		for _, key := range keys {
			setting, err := d.Policy.Get(name, key)
			if err != nil {
				setting = d.Policy.Guess(name, key)
			}
			if !setting.Null {
				topic.Configs[key] = Config{Value: setting.Value.Value, Assumed: err != nil}
			}
		}
		return topic
	})
	s.BrokerConfigs = map[string]Config{}
	for _, key := range request.BrokerKeys {
		setting, err := d.Policy.Broker(key)
		s.Gaps.Add(err)
		if err == nil && !setting.Null && (!setting.Assumed || !d.Policy.ControllerOnly()) {
			s.BrokerConfigs[key] = Config{Value: setting.Value.Value, Assumed: setting.Assumed}
		}
	}
	return nil
}

// missingReplicas says why this node may hold more of a topic than the given dirs show.
func (d disk) missingReplicas(topic Topic, unseenDirs error) error {
	if d.Policy.ControllerOnly() {
		return policy.ErrController
	}
	isMissing := func(p Partition) bool {
		return !p.State.Known || slices.Contains(p.State.Value.Replicas, d.id()) && d.node.Partition(p.TopicPartition) == nil
	}
	if unseenDirs != nil && slices.ContainsFunc(topic.Partitions, isMissing) {
		return unseenDirs
	}
	return nil
}

// selectPartitions is Filter.Select, but a topic that the metadata knows need have no replica here.
func (s *Snapshot) selectPartitions(node *store.Node, f filter.Filter) ([]*store.Partition, error) {
	if s.Topics == nil || len(f.Partitions) > 0 {
		return f.Select(node)
	}
	return slices.DeleteFunc(slices.Clone(node.Partitions()),
		func(p *store.Partition) bool { return !f.MatchTopic(p.Topic) }), nil
}
