package view

import (
	"strconv"

	"kdir/pkg/core/config"
	"kdir/pkg/core/live"
)

// EntityType is a value of --entity-type.
type EntityType string

// The kinds of entity.
const (
	TopicEntity  EntityType = "topics"
	BrokerEntity EntityType = "brokers"
)

// Entity is something that has configs. A broker without a name stands for the
// cluster's defaults.
type Entity struct {
	Type EntityType `json:"type"`
	Name string     `json:"name"`
}

// ClusterDefault is the entity whose configs every broker inherits.
var ClusterDefault = Entity{Type: BrokerEntity}

// OfTopic returns a topic's entity.
func OfTopic(name string) Entity { return Entity{TopicEntity, name} }

// OfBroker returns a broker's entity.
func OfBroker(id int32) Entity { return Entity{BrokerEntity, strconv.Itoa(int(id))} }

func (e Entity) String() string {
	switch {
	case e.Type == TopicEntity:
		return "topic " + e.Name
	case e == ClusterDefault:
		return "the cluster default"
	}
	return "broker " + e.Name
}

// OwnSource is the level of the configs that are set on the entity itself.
func (e Entity) OwnSource() config.Source {
	switch {
	case e.Type == TopicEntity:
		return config.SourceTopic
	case e == ClusterDefault:
		return config.SourceCluster
	}
	return config.SourceBroker
}

// EntityConfigs is the configs of one entity.
type EntityConfigs struct {
	Entity
	// Values may hold secrets, which rendering hides.
	Values []config.Value
	// Reason says why the entity's own configs are unknown, if they are.
	Reason error
}

// Own returns the configs that are set on the entity itself.
func (e EntityConfigs) Own() map[string]string {
	own := map[string]string{}
	for _, v := range e.Values {
		if v.Source == e.OwnSource() {
			own[v.Name] = v.Value
		}
	}
	return own
}

// TopicEntities returns the entities of topics.
func TopicEntities(names []string) []Entity {
	entities := make([]Entity, len(names))
	for i, name := range names {
		entities[i] = OfTopic(name)
	}
	return entities
}

// BrokerID returns a broker's id, or live.AnyBroker for the cluster default.
func (e Entity) BrokerID() int32 {
	id, err := strconv.ParseInt(e.Name, 10, 32)
	if err != nil {
		return live.AnyBroker
	}
	return int32(id)
}
