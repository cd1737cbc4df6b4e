package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
	"kdir/store"
	"kdir/store/record"
)

// snapshot gives every replica its own size. Only the leader tells offsets and
// timestamps, which hold for the replicas in sync with it. The protocol does not
// tell segments, disk use, leftovers or the backlog.
func (c cluster) snapshot(ctx context.Context, request Request) (*Snapshot, error) {
	client := c.Client
	topics, err := c.selected(ctx)
	if err != nil {
		return nil, err
	}
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Time: c.Now, ClusterID: client.ClusterID}
	replicas := s.askDirs(ctx, client, live.IDsOf(brokers), topics)
	logs, tiers := s.askLogs(ctx, client, topics, request, c.Limits), c.tiers(ctx, topics, sizesOf(replicas), request.Topics)
	for tp, p := range live.EachPartition(topics) {
		for _, broker := range slices.Sorted(slices.Values(p.Replicas)) {
			replica, held := logs[tp], replicas[ReplicaOn{tp, broker}]
			if !slices.Contains(p.ISR, broker) ||
				slices.ContainsFunc(brokers, func(b live.Broker) bool { return b.ID == broker && b.Down }) {
				replica = Replica{
					TopicPartition: tp,
					StartOffset:    Unknown[int64](errOutOfSync),
					EndOffset:      Unknown[int64](errOutOfSync),
				}
			}
			replica.Broker, replica.Dir, replica.SizeBytes, replica.Tier = Known(broker), held.Dir, held.SizeBytes, tiers[tp]
			written := replica.SizeBytes
			if replica.Tier != nil { // its oldest record is a remote one
				written = Add(replica.Tier.RemoteBytes, replica.Tier.LagBytes)
			}
			if request.Writes && written.Known && replica.Oldest.Value >= int64(beforeKafka) {
				replica.Writes = Known(Writes{Bytes: written.Value, Since: replica.Oldest.Value})
			}
			s.Partitions = append(s.Partitions, replica)
		}
	}
	if request.Topics {
		s.Brokers, s.Racks = Known(int64(len(brokers))), map[int32]string{}
		for _, b := range brokers {
			s.Racks[b.ID] = b.Rack
		}
		c.addTopics(ctx, s, live.NamesOf(topics), request)
		s.askBrokerConfigs(ctx, client, brokers, request)
	}
	return s, ctx.Err()
}

var errOutOfSync = errors.New("the replica is not in sync, and only its leader tells offsets")

// dirSizes needs no leader. A dir that is offline is a fact here, not a problem.
func (c cluster) dirSizes(ctx context.Context, wantsBroker func(int32) bool, wantsTopic func(string) bool) (*Snapshot, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := c.liveTopics(ctx)
	if err != nil {
		return nil, err
	}
	brokers = slices.DeleteFunc(slices.Clone(brokers), func(b live.Broker) bool { return b.Down || !wantsBroker(b.ID) })
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return wantsTopic(tp.Topic) })
	s := &Snapshot{}
	s.Partitions = slices.SortedFunc(maps.Values(s.askDirs(ctx, c.Client, live.IDsOf(brokers), topics)), func(a, b Replica) int {
		return cmp.Or(a.Compare(b.TopicPartition), cmp.Compare(a.Broker.Value, b.Broker.Value))
	})
	s.Gaps = slices.DeleteFunc(s.Gaps, func(err error) bool { return errors.Is(err, kerr.KafkaStorageError) })
	return s, nil
}

func sizesOf(replicas map[ReplicaOn]Replica) func(store.TopicPartition, int32) Fact[int64] {
	return func(tp store.TopicPartition, broker int32) Fact[int64] {
		return replicas[ReplicaOn{tp, broker}].SizeBytes
	}
}

// askDirs returns the dir and the size of each replica that a broker reports.
func (s *Snapshot) askDirs(ctx context.Context, client *live.Client, brokers []int32, topics []live.Topic) map[ReplicaOn]Replica {
	dirs, err := client.LogDirs(ctx, brokers, topics)
	s.Gaps.Add(err)
	for _, id := range brokers {
		if !slices.ContainsFunc(dirs, func(dir live.LogDir) bool { return dir.Broker == id }) {
			s.DirGaps.Add(BrokerError{id})
		}
	}
	replicas := map[ReplicaOn]Replica{}
	for i, from := range dirs {
		dir := Dir{Path: from.Path, Broker: Known(from.Broker), State: store.Running, Volume: uint64(i), Offline: from.Err != nil}
		if dir.Offline {
			dir.State = StateOffline
			s.Gaps.Add(fmt.Errorf("%s on broker %d: %w", from.Path, from.Broker, from.Err))
		} else if from.TotalBytes >= 0 {
			dir.TotalBytes, dir.FreeBytes = Known(from.TotalBytes), Known(from.FreeBytes)
		}
		for _, r := range from.Replicas {
			if r.Future {
				dir.Leftovers = append(
					dir.Leftovers,
					Leftover{
						Kind:           FutureCopy,
						TopicPartition: r.TopicPartition,
						Path:           from.Path,
						DiskBytes:      r.SizeBytes,
						SizeBytes:      r.SizeBytes,
						OffsetLag:      r.OffsetLag,
					},
				)
			} else {
				replicas[ReplicaOn{r.TopicPartition, from.Broker}] = Replica{
					TopicPartition: r.TopicPartition,
					Broker:         Known(from.Broker),
					Dir:            from.Path,
					SizeBytes:      Known(r.SizeBytes),
				}
			}
		}
		s.Dirs = append(s.Dirs, dir)
	}
	return replicas
}

// askLogs returns what each partition's leader tells of its log.
func (s *Snapshot) askLogs(
	ctx context.Context,
	client *live.Client,
	topics []live.Topic,
	request Request,
	limits record.Limits,
) map[store.TopicPartition]Replica {
	starts, ends := client.Range(ctx, topics)
	s.Gaps.Add(ends.Err())
	filled := live.Keep(topics,
		func(tp store.TopicPartition) bool { return ends[tp].Err == nil && ends[tp].Offset > starts[tp].Offset })
	oldest, newest := client.Offsets(ctx, filled, 0), client.Offsets(ctx, filled, live.NewestRecord)
	s.Gaps.Add(oldest.Err()) // a broker too old to find the newest record is no fault
	timestamp := func(listed live.Offsets, tp store.TopicPartition) Fact[int64] {
		if found, asked := listed[tp]; asked && found.Err == nil && found.Timestamp >= 0 {
			return Known(int64(found.Timestamp))
		}
		return Fact[int64]{}
	}
	logs := map[store.TopicPartition]Replica{}
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			tp := store.TopicPartition{Topic: topic.Name, Partition: p.Index}
			log := Replica{TopicPartition: tp, Oldest: timestamp(oldest, tp), Newest: timestamp(newest, tp)}
			if ends[tp].Err == nil {
				log.StartOffset, log.EndOffset = Known(int64(starts[tp].Offset)), Known(int64(ends[tp].Offset))
			}
			if request.Records && log.EndOffset.Known {
				count, err := countRecords(client.Batches(ctx, topic, p, starts[tp].Offset, ends[tp].Offset),
					record.NewDecoder(limits), starts[tp].Offset)
				s.Gaps.Add(err)
				log.Records = FactOf(count, err)
			}
			logs[tp] = log
		}
	}
	return logs
}

func (c cluster) addTopics(ctx context.Context, s *Snapshot, names []string, request Request) {
	whole, err := c.topics(ctx, names) // with the partitions that the filter leaves out
	s.Gaps.Add(err)
	layouts := map[string]Topic{}
	for _, t := range whole {
		layouts[t.Name] = t
	}
	keys := slices.Concat(request.TopicKeys, []string{config.CleanupPolicy})
	layers, err := c.Client.TopicSettings(ctx, names, keys)
	s.Gaps.Add(err)
	s.ConfigGaps.Add(err)
	for _, name := range names {
		topic := factsOf(Topic{Name: name, Partitions: layouts[name].Partitions})
		own, seen := layers[name]
		for _, key := range keys {
			value, err := own.Get(key)
			s.Gaps.Add(err)
			if err == nil && !value.Null {
				topic.Configs[key] = Config{Value: value.Value, Assumed: !seen}
			}
		}
		s.Topics = append(s.Topics, topic)
	}
}

func (s *Snapshot) askBrokerConfigs(ctx context.Context, client *live.Client, brokers []live.Broker, request Request) {
	s.ConfigsOfBrokers = map[int32]map[string]Config{}
	for _, broker := range brokers {
		configs := map[string]Config{}
		s.ConfigsOfBrokers[broker.ID] = configs
		if broker.Down || len(request.BrokerKeys) == 0 || s.BrokerConfigs != nil && !request.EachBroker {
			continue
		}
		layers, unseen := client.BrokerLayers(ctx, broker.ID)
		for _, key := range request.BrokerKeys {
			value, err := layers.GetBroker(key)
			s.Gaps.Add(cmp.Or(unseen, err))
			if err == nil && !value.Null {
				configs[key] = Config{Value: value.Value, Assumed: unseen != nil}
			}
		}
		if s.BrokerConfigs == nil {
			s.BrokerConfigs = configs
		}
	}
}
