package store

import (
	"fmt"
	"path/filepath"
	"strings"
)

// OpenEach opens each path by itself, so that even copies of one node stay apart.
// A path is a log dir, a server.properties, or the directory of one that is no log dir.
func OpenEach(paths []string, opts Options) (Cluster, error) {
	var nodes Cluster
	seen := map[string]string{}
	for _, path := range paths {
		node, err := Open(opts.at(path))
		if err != nil {
			return nil, err
		}
		for _, dir := range node.Dirs {
			if earlier, twice := seen[realPath(dir.Path)]; twice {
				return nil, fmt.Errorf("%s and %s both lead to %s; give each directory once (for a copied node, its log dir)", earlier, path, dir.Path)
			}
			seen[realPath(dir.Path)] = path
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

func (o Options) at(path string) Options {
	d := o.disk()
	o.LogDirs, o.ServerProperties = nil, d.serverPropertiesIn([]string{path})
	_, noIdentity := d.fs.Stat(filepath.Join(path, metaPropertiesName))
	switch {
	case strings.HasSuffix(path, ".properties"):
		o.ServerProperties = path
	case o.ServerProperties == "" || noIdentity == nil:
		o.LogDirs = []string{path}
	}
	return o
}

// Holds tells whether a file at path would lie within one of the node's dirs.
func (n *Node) Holds(path string) bool {
	parent := realPath(filepath.Dir(path))
	for _, dir := range n.Dirs {
		if relative, err := filepath.Rel(realPath(dir.Path), parent); err == nil && filepath.IsLocal(relative) {
			return true
		}
	}
	return false
}
