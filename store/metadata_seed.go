package store

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
)

// This file starts a cluster's metadata again from one snapshot.

// Seed is all that a new controller's metadata log holds.
type Seed struct {
	At       LogPoint
	Snapshot []byte
	// StaticVoters is empty for a dynamic quorum, whose voters are in the snapshot.
	StaticVoters []int32
}

func (s Seed) quorumState() []byte { return quorumState(s.At.Epoch, s.StaticVoters) }

// ReplacedBy returns the files of the dir's metadata log that Kafka would read, except the seed's own. Finished means that there are none, and that the seed's last file is there.
func (d *Dir) ReplacedBy(seed Seed) (old []*File, finished bool, err error) {
	if d.metadataLog == nil {
		return nil, false, nil
	}
	log, err := d.metadataLog.Log()
	if err != nil {
		return nil, false, err
	}
	state, _ := log.readFile(log.join(quorumStateName), maxTextBytes) // an unreadable file is replaced
	hasState := bytes.Equal(state, seed.quorumState())
	old = slices.DeleteFunc(slices.Clone(log.Files), func(f *File) bool {
		name := f.Name()
		return strings.HasPrefix(name, snapshotName(seed.At)) || strings.HasSuffix(name, AsideSuffix) ||
			name == quorumStateName && hasState || name == quorumStateName+temporarySuffix
	})
	return old, hasState && len(old) == 0, nil
}

// SnapshotPath returns where the dir would keep the metadata snapshot at a point.
func (d *Dir) SnapshotPath(at LogPoint) string {
	return filepath.Join(d.Path, metadataPartition.String(), snapshotName(at))
}

// PutSeed makes a seed, which must be ahead of the dir's metadata log,
// all that the log holds. The files that it replaces are set aside.
//
// The snapshot comes first. A node that starts after a crash drops a log that is
// behind it, and at no point finds an empty log, on which it would mark its partitions as strays.
func (w *Writer) PutSeed(d *Dir, seed Seed) error {
	if err := w.ensureDir(d); err != nil {
		return err
	}
	old, _, err := d.ReplacedBy(seed)
	if err != nil {
		return err
	}
	path := d.SnapshotPath(seed.At)
	if err := w.makeDirs(filepath.Dir(path), d.directoryModel()); err != nil {
		return err
	}
	if err := w.putDurably(path, d.fileModel(), seed.Snapshot); err != nil {
		return err
	}
	for _, f := range old {
		if err := w.SetAside(f.Path()); err != nil {
			return err
		}
	}
	// Without this file a controller warns that its election state is behind its log.
	return w.putDurably(filepath.Join(filepath.Dir(path), quorumStateName), d.fileModel(), seed.quorumState())
}
