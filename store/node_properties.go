package store

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// This file compares a node with its server.properties.

// ServerProperties is a broker's configuration file, with the overrides of its command line.
type ServerProperties struct {
	Path string
	// Values are the settings in force, Overrides included.
	Values    map[string]string
	Overrides map[string]string
}

// Place names, for a message, where the first of the keys that has a value is set.
func (s *ServerProperties) Place(keys ...string) string {
	if at := slices.IndexFunc(keys, func(key string) bool { _, set := s.Values[key]; return set }); at >= 0 {
		if _, overridden := s.Overrides[keys[at]]; overridden {
			return "the override of " + keys[at]
		}
	}
	return cmp.Or(s.Path, serverPropertiesName)
}

// property returns a static setting, or "".
func (n *Node) property(key string) string { return strings.TrimSpace(n.Static.Values[key]) }

// ConfiguredID returns the node id in server.properties.
func (n *Node) ConfiguredID() (id int32, set bool) {
	number, err := strconv.ParseInt(cmp.Or(n.property("node.id"), n.property("broker.id")), 10, 32)
	return int32(number), err == nil && number >= 0
}

// ConfiguredMetadataDir returns the dir in which server.properties puts the
// metadata log, or nil if that is unknown or was not given.
func (n *Node) ConfiguredMetadataDir() *Dir {
	return n.configuredDir(cmp.Or(n.property("metadata.log.dir"), n.logDirNames()[0]))
}

// InLogDirs reports whether server.properties lists the dir among those for partitions.
func (d *Dir) InLogDirs() bool {
	return slices.ContainsFunc(d.node.logDirNames(), func(name string) bool { return d.node.configuredDir(name) == d })
}

// ForPartitions reports whether the broker loads partitions from the dir, as far as can be told.
func (d *Dir) ForPartitions() bool {
	if d.node.property("metadata.log.dir") != "" && d == d.node.ConfiguredMetadataDir() {
		return d.InLogDirs()
	}
	return d.InLogDirs() || !d.MetadataOnly()
}

func (n *Node) logDirNames() []string {
	return strings.Split(cmp.Or(n.property("log.dirs"), n.property("log.dir")), ",")
}

// NamesNoNode reports whether this is a file that no broker could start on,
// because it names no node. An empty file and a client's properties are such files.
func (s *ServerProperties) NamesNoNode() bool {
	for _, key := range []string{"node.id", "broker.id", "process.roles", "zookeeper.connect"} {
		if s.Values[key] != "" {
			return false
		}
	}
	for _, key := range []string{"log.dirs", "log.dir"} {
		if _, overridden := s.Overrides[key]; s.Values[key] != "" && !overridden {
			return false
		}
	}
	return true
}

// configuredDir returns the open dir that a name in server.properties stands for, or nil.
func (n *Node) configuredDir(name string) *Dir {
	name = strings.TrimSpace(name)
	if name == "" {
		return nil
	}
	path, err := n.resolve(name, n.Static.Path)
	for _, d := range n.Dirs {
		if err == nil && realPath(d.Path) == realPath(path) {
			return d
		}
	}
	return nil
}
