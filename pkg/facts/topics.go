package facts

import (
	"maps"
	"slices"

	"kdir/pkg/config"
	"kdir/pkg/filter"
	"kdir/store"
	"kdir/store/kraft"
)

// addTopics describes the selected topics, those without a replica here included.
func (s *Snapshot) addTopics(node *store.Node, request Request) error {
	known := map[string]*kraft.Topic{}
	for _, p := range node.Partitions() {
		known[p.Topic] = nil
	}
	metadata, err := node.Metadata()
	if s.TopicConfigsHidden = err != nil; err == nil {
		maps.Copy(known, metadata.Topics)
		s.Brokers = Known(int64(max(len(metadata.Brokers), 1)))
	} else if !store.IsMetadataAbsent(err) {
		s.note(err)
	}
	names, err := request.Filter.SelectTopics(slices.Sorted(maps.Keys(known)))
	if err != nil {
		return err
	}
	keys := slices.Concat(request.TopicKeys, []string{config.CleanupPolicy})
	s.Topics = store.Each(names, func(name string) Topic {
		topic := Topic{Name: name, Configs: make(map[string]Config, len(keys))}
		topic.layOut(known[name])
		for _, key := range keys {
			setting, err := request.Resolver.Get(name, key)
			if err != nil {
				setting = request.Resolver.Guess(name, key)
			}
			if !setting.Null {
				topic.Configs[key] = Config{Value: setting.Value.Value, Assumed: err != nil}
			}
		}
		return topic
	})
	s.BrokerConfigs = map[string]Config{}
	for _, key := range request.BrokerKeys {
		setting, err := request.Resolver.Broker(key)
		if s.note(err); err == nil && !setting.Null {
			s.BrokerConfigs[key] = Config{Value: setting.Value.Value, Assumed: setting.Assumed}
		}
	}
	return nil
}

func (t *Topic) layOut(from *kraft.Topic) {
	if from == nil {
		return
	}
	t.Partitions = Known(int64(len(from.Partitions)))
	for _, p := range from.Partitions {
		if replicas := int64(len(p.Replicas) - len(p.Adding)); !t.ReplicationFactor.Known || replicas < t.ReplicationFactor.Value {
			t.ReplicationFactor = Known(replicas)
		}
	}
}

// selectPartitions is Filter.Select, but a topic that the metadata knows need have no replica here.
func (s *Snapshot) selectPartitions(node *store.Node, f filter.Filter) ([]*store.Partition, error) {
	if s.Topics == nil || len(f.Partitions) > 0 {
		return f.Select(node)
	}
	return slices.DeleteFunc(slices.Clone(node.Partitions()), func(p *store.Partition) bool { return !f.MatchTopic(p.Topic) }), nil
}
