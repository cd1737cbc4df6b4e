package verify

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/filter"
	"kdir/store"
)

// Select returns the partitions of a node that a filter selects. The metadata log counts as one.
func Select(node *store.Node, only filter.Filter) ([]Target, error) {
	return filter.Apply(only, nodeTargets(node))
}

func nodeTargets(node *store.Node) []Target {
	targets := Targets(node.Partitions()...)
	for _, dir := range node.Dirs {
		if log := dir.MetadataLog(); log != nil {
			targets = append(targets, Target{Partition: log})
		}
	}
	return targets
}

// Locate returns the targets that paths name: log dirs, partitions' directories and files.
func Locate(paths []string, only filter.Filter, opts store.Options) ([]Target, error) {
	l := locator{opts, map[string]*store.Node{}}
	var targets []Target
	seen := map[string]bool{}
	for _, path := range withoutOtherFiles(paths) {
		found, err := l.locate(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, failure.Invalid("%s does not exist", path)
		}
		if err != nil {
			return nil, err
		}
		for _, target := range found {
			if subject := target.subject(); !seen[subject] {
				targets, seen[subject] = append(targets, target), true
			}
		}
	}
	return filter.Apply(only, targets)
}

// withoutOtherFiles drops the files that a shell's * matches but that are no part of a segment, unless nothing else is named.
func withoutOtherFiles(paths []string) []string {
	rest := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		name := filepath.Base(path)
		return store.IsTextFile(name) || strings.HasPrefix(name, "kdir-cut-") && strings.HasSuffix(name, ".bin")
	})
	if len(rest) == 0 {
		return paths
	}
	return rest
}

// subject is the same for targets that would be checked alike, such as a segment's log file and its indexes.
func (t Target) subject() string {
	switch f := t.File; {
	case f == nil:
		return t.Partition.Path
	case f.Stage == store.InUse && slices.Contains([]store.FileKind{store.OffsetIndex, store.TimeIndex, store.TransactionIndex}, f.Kind):
		return strings.TrimSuffix(f.Path(), string(f.Kind)) + string(store.LogFile)
	}
	return t.File.Path()
}

type locator struct {
	opts  store.Options
	nodes map[string]*store.Node // by log dir; nil for a directory that is none
}

func (l locator) locate(path string) ([]Target, error) {
	file, err := store.OpenFile(filepath.Clean(path), l.opts)
	if err != nil {
		return nil, err
	}
	if !file.IsDir() {
		target := Target{l.inLogDir(file.Partition()), file}
		return []Target{target}, checkable(target)
	}
	p, err := store.OpenPartition(path, l.opts)
	if err != nil {
		return nil, err
	}
	log, err := p.Log()
	if err != nil {
		return nil, err
	}
	if len(log.Segments) > 0 {
		return Targets(l.inLogDir(p)), nil
	}
	node, err := l.open(path)
	if err != nil {
		return nil, err
	}
	return nodeTargets(node), nil
}

func checkable(t Target) error {
	switch t.File.Kind {
	case store.LogFile, store.ProducerSnapshot, store.MetadataSnapshot:
		return nil
	case store.OtherFile:
		return failure.Invalid(
			"%s is not named like a segment, an index or a snapshot; if it holds batches, give a copy the ending .log",
			t.File.Path(),
		)
	}
	log, err := t.Partition.Log()
	if err == nil && len((&Result{Target: t, Log: log}).segments()) == 0 {
		return failure.Invalid("%s has no .log file beside it to be checked against", t.File.Path())
	}
	return err
}

func (l locator) open(logDir string) (*store.Node, error) {
	return store.Open(store.Options{LogDirs: []string{logDir}, Limits: l.opts.Limits, FS: l.opts.FS, Pace: l.opts.Pace})
}

// inLogDir finds a partition in the log dir around it, if there is one, as that knows how the broker stopped.
func (l locator) inLogDir(p *store.Partition) *store.Partition {
	path := p.Path
	if name := filepath.Base(path); name == "." || name == ".." {
		path, _ = filepath.Abs(path) // without one, no log dir is found
	}
	parent := filepath.Dir(path)
	node, tried := l.nodes[parent]
	if !tried {
		if _, err := store.OpenFile(filepath.Join(parent, "meta.properties"), l.opts); err == nil {
			node, _ = l.open(parent) // then the partition is checked by itself
		}
		l.nodes[parent] = node
	}
	if node == nil {
		return p
	}
	all := nodeTargets(node)
	if i := slices.IndexFunc(all, func(t Target) bool { return t.Partition.Path == path }); i >= 0 {
		return all[i].Partition
	}
	return p
}

func totalSize(targets []Target) (total int64) {
	for _, size := range store.Each(targets, Target.size) {
		total += size
	}
	return total
}

func (t Target) size() int64 {
	if t.File != nil {
		return t.File.Size()
	}
	if log, err := t.Partition.Log(); err == nil {
		return log.Size()
	}
	return 0 // the check reports it
}

// Identify lets a filter select targets.
func (t Target) Identify() store.TopicPartition { return t.Partition.TopicPartition }
