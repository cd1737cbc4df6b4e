package segments

import (
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/payload"
	"kdir/store"
	"kdir/store/record"
)

// Target is a file to inspect.
type Target struct {
	*store.File
	// named is true if the user gave this same file, and not its directory.
	named bool
}

// Find returns the files at the paths: each a file, a partition's directory or
// a log dir. Along with an error, it returns those that it did find.
func Find(paths []string, opts store.Options) ([]Target, error) {
	var targets []Target
	var problems failure.List
	for _, path := range paths {
		found, err := find(path, opts)
		targets = append(targets, found...)
		problems.Add(err)
	}
	return targets, problems.Err()
}

func find(path string, opts store.Options) ([]Target, error) {
	file, err := store.OpenFile(path, opts)
	if err != nil {
		return nil, err
	}
	if store.IsTextFile(file.Name()) {
		return nil, fmt.Errorf(
			"%s is plain text and holds no records: read it with cat, or have kdir log-dirs check look at it",
			path,
		)
	}
	if !file.IsDir() {
		return []Target{{file, true}}, nil
	}
	opts.LogDirs, opts.ServerProperties = []string{path}, ""
	if node, err := store.Open(opts); err == nil && len(node.Partitions()) > 0 {
		return FilesOf(node.Partitions())
	}
	partition, err := store.OpenPartition(path, opts)
	if err != nil {
		return nil, err
	}
	targets, err := FilesOf([]*store.Partition{partition})
	if err == nil && len(targets) == 0 {
		err = fmt.Errorf("%s holds no segments, indexes or snapshots: name a file, a partition's directory or a log dir", path)
	}
	return targets, err
}

// FilesOf returns the segments, indexes and snapshots of partitions.
func FilesOf(partitions []*store.Partition) ([]Target, error) {
	var targets []Target
	var problems failure.List
	for _, p := range partitions {
		log, err := p.Log()
		if err != nil {
			problems.Add(err)
			continue
		}
		for _, file := range log.Files {
			if file.Kind != store.OtherFile && !slices.Contains(log.Debris, file) {
				targets = append(targets, Target{File: file})
			}
		}
	}
	return targets, problems.Err()
}

// holdsBatches is true for a file of unknown kind too: a copy may have any name.
func (t Target) holdsBatches() bool {
	return t.Kind == store.LogFile || t.Kind == store.MetadataSnapshot || t.Kind == store.OtherFile
}

// harmless reports whether the error that ended a scan is part of a log's normal
// life: a running broker's unfinished write, or the zeros of preallocation.
func (t Target) harmless(err error) bool {
	damage, ok := errors.AsType[*store.DamageError](err)
	if !ok {
		return t.File.Partition().Vanished(err)
	}
	if t.Partition().State() == store.Stopped || damage.Damage != record.Zeros && t.Partition().State() != store.Running {
		return false
	}
	log, err := t.Partition().Log()
	if err != nil || log.Active() == nil {
		return false
	}
	if log.Active().Base != t.Base {
		// A roll since the listing has cut off what was preallocated.
		return t.Size() > int64(damage.Position) && t.Partition().State() == store.Running &&
			slices.ContainsFunc(log.Segments,
				func(s *store.Segment) bool { return s.Base == t.Base && s.Log.Size() == int64(damage.Position) })
	}
	_, err = log.Active().EndOffset()
	return err == nil && log.Active().Size >= int64(damage.Position) &&
		(damage.Damage == record.Zeros || damage.Damage == record.Truncated)
}

// isMetadata recognises KRaft records by their content too, so that the
// secrets in a copy of the metadata log stay hidden wherever it lies.
func (t Target) isMetadata() bool {
	if t.Partition().Topic == store.MetadataTopic || t.Kind == store.MetadataSnapshot {
		return true
	}
	for batch, err := range t.Batches(0, store.Unchecked) {
		if err != nil || batch.ProducerID != record.NoProducer || batch.Magic < 2 {
			return false
		}
		found, err := t.NewDecoder().Records(batch)
		if err != nil || len(found) == 0 {
			continue
		}
		if batch.Control {
			return true // markers have a producer
		}
		decoded, err := payload.DecoderOf(store.MetadataTopic)(found[0].Key, found[0].Value)
		return found[0].Key == nil && err == nil && string(decoded.Data) != "null"
	}
	return false
}
