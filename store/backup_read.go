package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"kdir/store/manifest"
	"kdir/store/record"
)

// Backup is a directory to restore from.
type Backup struct {
	*manifest.Manifest
	Path string
	// Loose is set for the segments that were saved before their removal, to a Writer's
	// BackupDir. They have no manifest, so the one here was made from their names.
	Loose bool
	// Older counts the loose segments that a later one of the same name has pushed aside.
	Older int

	disk
	dirs map[TopicPartition]string // of loose segments
}

// OpenBackup reads what a backup holds. Check reads its files.
func OpenBackup(path string, opts Options) (_ *Backup, err error) {
	b := &Backup{Path: filepath.Clean(path), disk: opts.disk()}
	if b.Manifest, err = b.readManifest(path); isMissing(err) {
		err = b.listLoose()
	}
	if err == nil && b.fs.Locked(filepath.Join(path, lockName)) {
		err = fmt.Errorf("a backup is writing to %s; wait until it has ended", path)
	}
	if err == nil && len(b.Topics) == 0 {
		err = fmt.Errorf("%s holds no backup: it has no partition's directory with segments", path)
	}
	return b, err
}

func (b *Backup) listLoose() error {
	b.Manifest, b.Loose, b.dirs = &manifest.Manifest{}, true, map[TopicPartition]string{}
	entries, err := b.fs.List(b.Path)
	if err != nil {
		return err
	}
	var dirs []*Partition
	for _, entry := range entries {
		tp, _, isPartition := parsePartitionName(entry.Name)
		switch {
		case entry.Name == metaPropertiesName:
			return fmt.Errorf("%s is a node's log dir, and no backup; make a backup of it first", b.Path)
		case entry.Name == unfinishedName, entry.Name == string(HighWatermarks):
			return BackupDamaged.errorf("%s has no %s, so the backup is not whole", b.Path, manifest.Name)
		case isPartition && entry.Mode.IsDir():
			dirs = append(dirs, &Partition{TopicPartition: tp, Path: filepath.Join(b.Path, entry.Name), disk: b.disk})
		}
	}
	slices.SortStableFunc(dirs, func(x, y *Partition) int { return x.Compare(y.TopicPartition) })
	for _, dir := range dirs {
		if err := b.addLoose(dir); err != nil {
			return err
		}
	}
	return nil
}

func (b *Backup) addLoose(dir *Partition) error {
	entries, err := b.fs.List(dir.Path)
	if err != nil {
		return err
	}
	p := manifest.Partition{Number: dir.Partition}
	for _, entry := range entries {
		switch f := newFile(dir, entry); {
		case f.Kind == ProducerSnapshot:
			// Segments are saved without one, so this directory is from a backup with a manifest, or from a node.
			return BackupDamaged.errorf("%s has no %s, so the backup is not whole", b.Path, manifest.Name)
		case strings.Contains(f.Name(), string(LogFile)+".~"):
			b.Older++
		case f.Kind == LogFile && f.Stage == InUse && f.Base != noBase:
			p.Segments = append(p.Segments, manifest.Segment{Base: f.Base, Modified: record.TimestampOf(f.ModTime()), Log: manifest.File{Name: f.Name(), Size: f.Size()}})
		}
	}
	if len(p.Segments) == 0 {
		return nil
	}
	if other := b.dirs[dir.TopicPartition]; other != "" {
		return fmt.Errorf("%s and %s both hold %s; move one of them away", other, dir.Path, dir.TopicPartition)
	}
	if b.Topic(dir.Topic) == nil {
		b.Topics = append(b.Topics, manifest.Topic{Name: dir.Topic})
	}
	topic := b.Topic(dir.Topic)
	p.Start, b.dirs[dir.TopicPartition] = p.Segments[0].Base, dir.Path
	topic.Partitions = append(topic.Partitions, p)
	return nil
}
