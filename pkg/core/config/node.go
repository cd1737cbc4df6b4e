package config

import (
	"errors"

	"kdir/store"
	"kdir/store/kraft"
)

// ForNode returns the levels that a node's broker obeys, for keys of its own.
// Where the metadata cannot be read, as in a ZooKeeper-era directory, it
// returns that error together with what server.properties says.
func ForNode(node *store.Node) (Layers, error) {
	layers := Layers{Static: node.Static.Values, started: node.Static}
	metadata, err := node.Metadata()
	if err != nil {
		if errors.Is(err, store.ErrZooKeeper) {
			layers.Version = between("", "3.9")
		}
		return layers, err
	}
	identity, err := node.Identity()
	if err != nil {
		return layers, err
	}
	layers.Broker, layers.Cluster = metadata.BrokerConfigs[identity.NodeID], metadata.ClusterConfigs
	layers.metadataVersion = metadata.MetadataVersion()
	layers.Version = layers.versionOf(metadata.Image, identity.NodeID)
	if layers.Version == between("3.9", "") && node.ServerProperties != nil && node.Holds(node.Static.Path) {
		layers.Version = VersionUnknown // kdir made it: its own server.properties lies inside
	}
	return layers, nil
}

// ForTopic is ForNode with a topic's own configs. A topic that the metadata
// does not know has none.
func ForTopic(node *store.Node, topic string) (Layers, error) {
	layers, err := ForNode(node)
	if err == nil {
		metadata, _ := node.Metadata() // ForNode has read it
		layers.Topic = metadata.TopicConfigs[topic]
	}
	return layers, err
}

// versionOf infers the release from the software that last ran, which may be newer than the cluster's metadata.version.
func (l Layers) versionOf(image *kraft.Image, node int32) Version {
	known := image.ControllerFeatures[node][kraft.FeatureMetadataVersion].Max
	if broker := image.Brokers[node]; broker != nil {
		known = broker.Features[kraft.FeatureMetadataVersion].Max
	}
	if known == 0 || known < image.MetadataVersion() { // no broker has run here, or none on this level
		return versionRunningOn(image.MetadataVersion())
	}
	v := VersionKnowing(known)
	for _, key := range []string{"unstable.feature.versions.enable", "unstable.metadata.versions.enable"} {
		if Canonical(key, l.Static[key]) == "true" {
			v |= releasesWhere(func(r release) bool { return r.testingLevel == known })
		}
	}
	return v
}
