package repository

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"

	"kdir/store/manifest"
	"kdir/store/record"
)

// A backup of version 1 is a manifest beside partitions in Kafka's layout. It stays where it is, as the
// oldest snapshot, and later snapshots use its segments as extents.
const (
	// retiredName is the manifest once that snapshot is pruned. It tells which files a prune may still delete.
	retiredName    = manifest.Name + ".pruned"
	unfinishedName = "kdir-backup.unfinished"
	lockName       = ".lock"
	// fenceName turns the lock file into a directory, on which a kdir that writes version 1 fails before it changes a file.
	fenceName = lockName + "/needs-a-newer-kdir"
)

var version1ID = id{0, "version1"}

// version1Extras let the backup be read as a log dir.
var version1Extras = []string{
	"log-start-offset-checkpoint",
	"replication-offset-checkpoint",
	"recovery-point-offset-checkpoint",
	".kafka_cleanshutdown",
	unfinishedName,
}

func partitionDir(topic string, number int32) string { return fmt.Sprintf("%s-%d", topic, number) }

func (r *Repository) loadVersion1(ctx context.Context, content []byte, whole bool) (*Snapshot, error) {
	m, err := manifest.Parse(content)
	if err != nil {
		return nil, r.damage(manifest.Name, "cannot be used: "+err.Error())
	}
	s := &Snapshot{Summary: Summary{Version: 1, ID: version1ID.String(), Source: "a backup of version 1"}}
	for _, old := range m.Topics {
		t := Topic{
			Name:              old.Name,
			ID:                old.ID,
			Time:              old.Time,
			PartitionCount:    old.PartitionCount,
			ReplicationFactor: old.ReplicationFactor,
			Configs:           old.Configs,
			InForce:           old.Limits,
			CommitsComplete:   old.CommitsComplete,
		}
		for _, c := range old.Commits {
			t.Commits = append(t.Commits, Commit(c))
		}
		for _, p := range old.Partitions {
			name := func(f manifest.File) string { return path.Join(partitionDir(old.Name, p.Number), f.Name) }
			if whole {
				if name, err = r.version1Names(ctx, m, old.Name, p); err != nil {
					return nil, err
				}
			}
			t.Partitions = append(t.Partitions, version1Partition(p, name))
		}
		s.Topics, s.Time = append(s.Topics, t), max(s.Time, t.Time)
	}
	s.complete()
	s.NewBytes = s.Bytes
	return s, nil
}

// version1Names finds a partition's files. A run that was interrupted after it wrote the manifest left some under staged names.
func (r *Repository) version1Names(
	ctx context.Context,
	m *manifest.Manifest,
	topic string,
	p manifest.Partition,
) (_ func(manifest.File) string, err error) {
	var files []File
	dir := partitionDir(topic, p.Number)
	if r.has(unfinishedName) {
		files, err = r.storage.List(ctx, dir)
	}
	return func(f manifest.File) string {
		staged := fmt.Sprintf("%s/%s.%d%s", dir, f.Name, m.Generation, temporarySuffix)
		if slices.ContainsFunc(files, func(f File) bool { return f.Name == staged }) {
			return staged
		}
		return path.Join(dir, f.Name)
	}, err
}

func version1Partition(old manifest.Partition, name func(manifest.File) string) Partition {
	p := Partition{
		Number:        old.Number,
		Start:         old.Start,
		End:           old.End,
		Time:          old.Time,
		Run:           version1ID.String(),
		RemoteOffsets: old.RemoteOffsets,
	}
	for _, producer := range old.Committed {
		p.Producers = append(p.Producers, Producer{ID: producer, Open: true, Committed: true})
	}
	for _, s := range old.Segments {
		if s.Log.Size > 0 {
			p.listed = append(p.listed, Extent{
				File:   name(s.Log),
				Length: s.Log.Size,
				CRC:    s.Log.CRC,
				First:  s.Base,
				End:    s.Last.LastOffset + 1,
				Bytes:  s.Log.Size,
				// The manifest knows only the last batch's timestamp, and nothing of transactions.
				MaxTimestamp:  s.Last.Timestamp,
				Transactional: true,
				Segment:       &Segment{s.Base, s.Modified},
			})
		}
	}
	return p
}

// version1Files returns every file that a backup of version 1 wrote in its partitions' directories, pruned or not.
func (r *Repository) version1Files(ctx context.Context) (files []Extent, err error) {
	at := slices.IndexFunc(r.top, func(f File) bool { return f.Name == manifest.Name || f.Name == retiredName })
	if at < 0 || r.top[at].Size > maxSnapshotBytes {
		return nil, nil
	}
	content := make([]byte, r.top[at].Size)
	if err := r.read(ctx, r.top[at].Name, 0, content); err != nil {
		return nil, err
	}
	m, err := manifest.Parse(content)
	if err != nil {
		return nil, r.damage(r.top[at].Name, "cannot be used: "+err.Error())
	}
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			name, err := r.version1Names(ctx, m, t.Name, p)
			if err != nil {
				return nil, err
			}
			for _, f := range p.AllFiles() {
				files = append(files, Extent{File: name(f), Length: f.Size, CRC: f.CRC})
			}
		}
	}
	return files, nil
}

// fenceVersion1 shuts out an older kdir, which would delete segments that later snapshots share.
func (run *Run) fenceVersion1() error {
	_, isDir := run.storage.(*Dir)
	if !isDir || run.dryRun || !run.has(manifest.Name) && !run.has(unfinishedName) {
		return nil
	}
	if slices.ContainsFunc(run.top, func(f File) bool { return f.Name == lockName && !f.IsDir }) {
		if err := run.storage.Remove(run.writing, lockName); err != nil {
			return err
		}
	}
	return run.put(fenceName, nil)
}

// adopt reads a partition of version 1 once, for what a run needs to go on from it.
func (run *Run) adopt(ctx context.Context, p *Partition) error {
	tally, sound := NewTally(nil, false), true
	for i, e := range p.listed {
		read := e
		read.Bytes, read.Digest, read.Transactional, read.MaxTimestamp = 0, 0, false, record.NoTimestamp
		for batch, err := range run.Read(ctx, p, e) {
			if err == nil {
				read.count(batch, false)
				err = tally.Add(batch)
			}
			if IsDamage(err) {
				read, sound = e, false // without a digest it matches no log, and so is copied again
				break
			}
			if err != nil {
				return err
			}
		}
		p.listed[i] = read
	}
	producers := tally.Producers(p.Time)
	for i := range producers {
		producers[i].Committed = p.Committed(producers[i].ID)
	}
	p.Producers, p.Resume.Last = producers, tally.Last(Mark{})
	err := run.SetExtents(ctx, p, p.listed)
	if !sound {
		p.Resume.Last, p.Resume.Bytes = Mark{}, math.MaxInt64/2
	}
	return err
}
