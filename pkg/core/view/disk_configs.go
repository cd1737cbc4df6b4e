package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"kdir/pkg/core/config"
)

func (d disk) configs(_ context.Context, entities []Entity, _ bool) ([]EntityConfigs, error) {
	found := make([]EntityConfigs, len(entities))
	errs, allOf := distinctErrors{}, d.Policy.Layers().AllOfEachTopic()
	for i, entity := range entities {
		found[i] = EntityConfigs{Entity: entity, Reason: d.Policy.MetadataErr()}
		switch layers := d.LayersOf(entity); {
		case entity == ClusterDefault:
			found[i].Values = onlyFrom(config.SourceCluster, layers.AllBroker())
		case entity.Type == BrokerEntity && entity != OfBroker(d.id()): // its file and defaults are on another machine
			layers.Static = nil
			found[i].Values = slices.DeleteFunc(layers.AllBroker(),
				func(v config.Value) bool { return v.Source == config.SourceDefault })
		case entity.Type == BrokerEntity:
			found[i].Values = layers.AllBroker()
		case d.Image() != nil:
			values, err := allOf(layers.Topic)
			found[i].Values = slices.DeleteFunc(values, d.Policy.SetByOtherBrokers)
			errs.add(entity, err)
		}
	}
	return found, errs.join()
}

// LayersOf returns the levels of an entity's configs, as a node's files have them.
func (v *View) LayersOf(entity Entity) config.Layers {
	layers, image := v.Policy.Layers(), v.Image()
	switch {
	case image == nil:
	case entity.Type == TopicEntity:
		layers.Topic = image.TopicConfigs[entity.Name]
	case entity == ClusterDefault:
		layers.Broker, layers.Static = nil, nil
	default:
		layers.Broker = image.BrokerConfigs[entity.BrokerID()]
	}
	return layers
}

func onlyFrom(source config.Source, values []config.Value) []config.Value {
	values = slices.DeleteFunc(values, func(v config.Value) bool { return v.Source != source })
	for i := range values {
		values[i].Synonyms = values[i].Synonyms[:1]
	}
	return values
}

// distinctErrors names a bad inherited value once, not for every topic.
type distinctErrors map[string]error

func (seen distinctErrors) add(entity Entity, err error) {
	if err != nil && seen[err.Error()] == nil {
		seen[err.Error()] = fmt.Errorf("%s: %w", entity, err)
	}
}

func (seen distinctErrors) join() error {
	return errors.Join(slices.SortedFunc(maps.Values(seen), func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })...)
}
