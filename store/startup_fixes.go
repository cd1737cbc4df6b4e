package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"kdir/store/internal/checkpoint"
	"kdir/store/kraft"
	"kdir/store/record"
)

// This file fixes what keeps a broker from starting. Each method changes one
// name in one step and is durable when it returns, so a crash leaves either the fault or the complete fix.

// AsideSuffix ends the name of a file that was set aside. Kafka ignores such a file.
const AsideSuffix = ".ignored"

// ReplaceCheckpoint writes a checkpoint anew, whatever it held. A tiered
// log that is not among the entries keeps its start in remote storage.
func (w *Writer) ReplaceCheckpoint(d *Dir, name Checkpoint, entries map[TopicPartition]record.Offset) error {
	offsets := checkpoint.Offsets{}
	if name == LogStarts {
		offsets = d.remoteStarts()
	}
	for tp, offset := range entries {
		offsets[checkpoint.Key(tp)] = offset
	}
	d.checkpoints.Lock()
	defer d.checkpoints.Unlock()
	delete(d.checkpoints.files, name)
	return w.putDurably(d.CheckpointPath(name), d.fileModel(), offsets.Encode())
}

// BringCheckpoints gives a partition the log start that another dir lists for it.
// The high watermark comes too where it has none, or the broker would warn of one that falls.
func (w *Writer) BringCheckpoints(p *Partition, from *Dir) error {
	for _, name := range []Checkpoint{HighWatermarks, LogStarts} {
		offset, listed, _ := from.Checkpoint(name, p.TopicPartition) // a malformed checkpoint lists nothing
		if _, own, _ := p.Checkpoint(name); !listed || own && name == HighWatermarks {
			continue
		}
		if err := p.Dir.setCheckpoint(name, p.TopicPartition, offset); err != nil {
			return err
		}
	}
	return p.Dir.saveCheckpoints()
}

// SetTopicID writes partition.metadata, or removes it for the zero id.
func (w *Writer) SetTopicID(l *Log, id kraft.UUID) error {
	if id.IsZero() {
		return w.removeDurably(l.TopicIDPath())
	}
	return w.putDurably(l.TopicIDPath(), l.fileModel(), partitionMetadata(id))
}

// ReplaceEpochs writes leader-epoch-checkpoint anew, from the log start on, whatever it held.
// A tiered log keeps the epochs of its remote part, and is refused if those are lost.
func (w *Writer) ReplaceEpochs(l *Log, epochs []LeaderEpoch) (err error) {
	editor := &Editor{writer: w, log: l, untiered: !l.Tiered()}
	if !editor.untiered {
		if epochs, err = l.withRemoteEpochs(epochs); err != nil {
			return err
		}
	}
	if err := w.putDurably(l.join(leaderEpochsName), l.fileModel(), checkpoint.EncodeEpochs(epochs)); err != nil {
		return err
	}
	return editor.trimEpochs()
}

// SetAside renames a file so that Kafka ignores it. It overwrites nothing.
func (w *Writer) SetAside(path string) error {
	aside := path + AsideSuffix
	for {
		if _, err := w.fs.Stat(aside); isMissing(err) {
			break
		} else if err != nil {
			return err
		}
		aside += AsideSuffix
	}
	if err := w.fs.Rename(path, aside); err != nil {
		return err
	}
	return w.fs.SyncDir(filepath.Dir(path))
}

// RemoveForeign removes one of a dir's Foreign directories, and fails unless it is empty.
func (w *Writer) RemoveForeign(d *Dir, name string) error { return w.removeDurably(d.join(name)) }

// MarkUnclean makes the next start recover the dir's logs.
func (w *Writer) MarkUnclean(d *Dir) error { return w.removeDurably(d.join(cleanStopName)) }

const cleanStopWithoutEpoch = `{"version":0,"brokerEpoch":-1}`

// MarkRecovered lets the next start skip recovery. It looks at every log first,
// because over an unsealed index or a torn tail the marker costs records.
//
// The broker epoch -1 matches no registration, so for elections the stop still
// counts as unclean: the page cache may have been lost.
func (w *Writer) MarkRecovered(d *Dir) error {
	if err := d.saveCheckpoints(); err != nil {
		return err
	}
	if err := firstError(Each(d.LoadedLogs(), (*Partition).checkRecovered)); err != nil {
		return err
	}
	return w.putDurably(d.join(cleanStopName), d.fileModel(), []byte(cleanStopWithoutEpoch))
}

// LoadedLogs returns the directories that the broker recovers: all but those that it is about to delete.
func (d *Dir) LoadedLogs() []*Partition {
	return slices.DeleteFunc(slices.Concat(d.Partitions, d.Leftovers), func(p *Partition) bool { return p.Role == Deleting })
}

func (p *Partition) checkRecovered() error {
	l, err := p.Log()
	if err != nil || l.Active() == nil {
		return err
	}
	active := l.Active()
	end, err := active.EndOffset()
	if err != nil {
		return err
	}
	hasState := slices.ContainsFunc(l.snapshots, func(f *File) bool { return f.Base == end })
	if l.Unfinished() || l.ActiveUnsealed() || active.Size != active.Log.Size() || active.OffsetIndex == nil || !hasState {
		return fmt.Errorf("%s is not recovered", p.Path)
	}
	return nil
}

// BackUpTornTail copies to BackupDir, if that is set, the half-written batch that Edit cuts.
func (w *Writer) BackUpTornTail(l *Log) error {
	if w.BackupDir == "" {
		return nil
	}
	recovery, err := l.Recovery()
	if err != nil || recovery.TornBytes == 0 {
		return err
	}
	saver, active := &repairer{Editor: &Editor{writer: w, log: l}}, l.Active()
	return saver.save(active, record.Position(active.Size), record.Position(active.Log.Size()))
}

// Discard deletes one partition directory of any role, and keeps the checkpoint entries of other directories with the same name. A starting broker finishes an interrupted deletion.
func (w *Writer) Discard(p *Partition) error { return w.discardAll([]*Partition{p}) }

// discardAll is Discard for distinct directories.
func (w *Writer) discardAll(partitions []*Partition) error {
	if len(partitions) == 0 {
		return nil
	}
	marked, err := w.markDeleting(partitions)
	if err != nil {
		return err
	}
	w.forget(partitions)
	for i, p := range partitions {
		if err := w.emptyDirectory(marked[i]); err != nil {
			return err
		}
		// Only now, since a full disk has no room for new checkpoints before.
		if p.Role == Current {
			if err := errors.Join(p.Dir.dropCheckpoints(p.TopicPartition), p.Dir.saveCheckpoints()); err != nil {
				return err
			}
		}
		if err := w.removeDurably(marked[i].Path); err != nil {
			return err
		}
	}
	return nil
}

// forget takes directories out of the listing. Slices that callers hold stay as they were.
func (n *Node) forget(partitions []*Partition) {
	gone, changed := map[*Partition]bool{}, map[*[]*Partition]bool{}
	for _, p := range partitions {
		gone[p] = true
		for _, list := range []*[]*Partition{&n.partitions, &p.Dir.Partitions, &p.Dir.Leftovers} {
			if slices.Contains(directoriesOf(*list, p.TopicPartition), p) {
				changed[list] = true
			}
		}
	}
	for list := range changed {
		*list = slices.DeleteFunc(slices.Clone(*list), func(p *Partition) bool { return gone[p] })
	}
}
