package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"kdir/store/kraft"
)

const maxFileName = 255

// NewPartition is an empty partition to be made in a log dir.
type NewPartition struct {
	TopicPartition
	TopicID kraft.UUID
	DirPath string // the Path of one of the node's Dirs
}

func partitionMetadata(id kraft.UUID) []byte {
	return fmt.Appendf(nil, "version: 0\ntopic_id: %s", id)
}

// nameInRole returns the name that a partition's directory takes when it is not current.
func nameInRole(tp TopicPartition, role Role, unique kraft.UUID) string {
	suffix := fmt.Sprintf("-%d.%x-%s", tp.Partition, unique[:], role)
	return tp.Topic[:min(len(tp.Topic), maxFileName-len(suffix))] + suffix
}

// ClearNames prepares the node for partitions that the metadata is about to
// get. As the broker would, it marks a directory of an earlier topic with the same name as stray. It also drops that directory's checkpoint entries, which the new partition would inherit.
func (w *Writer) ClearNames(partitions []NewPartition) error {
	for _, created := range partitions {
		for i, _ := w.search(created.TopicPartition); i < len(w.partitions) && w.partitions[i].TopicPartition == created.TopicPartition; i++ {
			old := w.partitions[i]
			if err := w.fs.Rename(old.Path, old.Dir.join(nameInRole(old.TopicPartition, Stray, kraft.NewUUID()))); err != nil {
				return err
			}
			if err := w.fs.SyncDir(old.Dir.Path); err != nil {
				return err
			}
		}
		for _, d := range w.Dirs {
			if err := d.dropCheckpoints(created.TopicPartition); err != nil {
				return err
			}
		}
	}
	return w.Flush()
}

// CreatePartitions makes the directories of partitions that the metadata has,
// and lists the node again. The broker makes any that a crash leaves out.
func (w *Writer) CreatePartitions(partitions []NewPartition) error {
	if len(partitions) == 0 {
		return nil
	}
	return errors.Join(firstError(Each(partitions, w.createPartition)), w.syncDirs(), w.relist())
}

// createPartition builds under a -delete name, which a starting broker removes.
// Under its own name, a directory without a topic id would become a stray.
func (w *Writer) createPartition(p NewPartition) error {
	at := slices.IndexFunc(w.Dirs, func(d *Dir) bool { return d.Path == p.DirPath })
	if at < 0 {
		return fmt.Errorf("%s is not one of the node's log dirs", p.DirPath)
	}
	dir := w.Dirs[at]
	staging := dir.join(nameInRole(p.TopicPartition, Deleting, p.TopicID))
	if _, err := w.fs.Stat(staging); isMissing(err) { // else an interrupted run made it
		if err := w.fs.Mkdir(staging, dir.directoryModel()); err != nil {
			return err
		}
	}
	for _, kind := range []FileKind{OffsetIndex, TimeIndex, LogFile} {
		file, err := w.fs.Create(filepath.Join(staging, fileName(0, kind, InUse)), dir.fileModel())
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	}
	if err := w.putDurably(filepath.Join(staging, partitionMetadataName), dir.fileModel(),
		partitionMetadata(p.TopicID)); err != nil {
		return err
	}
	return w.fs.Rename(staging, dir.join(p.String()))
}

// RemovePartitions deletes directories that the metadata no longer has, with
// their checkpoint entries, and lists the node again.
//
// All are first renamed to -delete, which a starting broker finishes. The
// emptied directories go last, so that a second run finds what is left to do.
func (w *Writer) RemovePartitions(partitions []*Partition) error {
	if len(partitions) == 0 {
		return nil
	}
	marked, err := w.markDeleting(partitions)
	if err != nil {
		return err
	}
	if err := firstError(Each(marked, w.emptyDirectory)); err != nil {
		return err
	}
	if err := w.dropCheckpointsOf(partitions); err != nil {
		return err
	}
	errs := Each(marked, func(p *Partition) error { return w.fs.Remove(p.Path) })
	return errors.Join(firstError(errs), w.syncDirs(), w.relist())
}

// MarkPartitions is RemovePartitions, but leaves the directories under their -delete names.
func (w *Writer) MarkPartitions(partitions []*Partition) error {
	if len(partitions) == 0 {
		return nil
	}
	if _, err := w.markDeleting(partitions); err != nil {
		return err
	}
	return errors.Join(w.dropCheckpointsOf(partitions), w.relist())
}

func (w *Writer) dropCheckpointsOf(partitions []*Partition) error {
	for _, p := range partitions {
		for _, d := range w.Dirs {
			if err := d.dropCheckpoints(p.TopicPartition); err != nil {
				return err
			}
		}
	}
	return w.Flush()
}

func (w *Writer) markDeleting(partitions []*Partition) ([]*Partition, error) {
	marked := make([]*Partition, len(partitions))
	for i, p := range partitions {
		marked[i] = new(*p)
		if p.Role == Deleting {
			continue
		}
		marked[i].Role, marked[i].Path = Deleting, p.Dir.join(nameInRole(p.TopicPartition, Deleting, kraft.NewUUID()))
		if err := w.fs.Rename(p.Path, marked[i].Path); err != nil {
			return nil, err
		}
	}
	return marked, w.syncDirs()
}

func (w *Writer) syncDirs() error {
	return firstError(Each(w.Dirs, func(d *Dir) error { return w.fs.SyncDir(d.Path) }))
}

// emptyDirectory leaves what a link points at alone: only the link will go.
func (d disk) emptyDirectory(p *Partition) error {
	if p.info.Link {
		return nil
	}
	entries, err := d.fs.List(p.Path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := p.join(entry.Name)
		if entry.Mode.IsDir() {
			if err := d.emptyDirectory(&Partition{Path: path, info: entry}); err != nil {
				return err
			}
		}
		if err := d.fs.Remove(path); err != nil {
			return err
		}
	}
	return d.fs.SyncDir(p.Path)
}
