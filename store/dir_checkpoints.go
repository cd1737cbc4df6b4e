package store

import (
	"bytes"
	"errors"
	"slices"
	"sync"

	"kdir/store/internal/checkpoint"
	"kdir/store/record"
)

// Checkpoint names one of a log dir's four files of offsets by partition.
type Checkpoint string

// The checkpoints.
const (
	RecoveryPoints Checkpoint = "recovery-point-offset-checkpoint" // data below is flushed
	HighWatermarks Checkpoint = "replication-offset-checkpoint"
	LogStarts      Checkpoint = "log-start-offset-checkpoint" // listed only if above the first base offset, or tiered
	CleanerOffsets Checkpoint = "cleaner-offset-checkpoint"   // the first offset not yet compacted
)

var allCheckpoints = []Checkpoint{RecoveryPoints, HighWatermarks, LogStarts, CleanerOffsets}

// checkpoints holds a dir's checkpoints once read. Edits gather here until
// saveCheckpoints, since one file lists thousands of partitions.
type checkpoints struct {
	sync.Mutex
	files map[Checkpoint]*checkpointFile
	// expected are the logs that are soon to be cleaned.
	expected map[checkpoint.Key]bool
}

type checkpointFile struct {
	offsets checkpoint.Offsets
	err     error
	edited  bool
	// leftOut are entries that the file on disk is known to lack, whatever offsets has.
	leftOut map[checkpoint.Key]bool
}

// Checkpoint returns a partition's entry in one of the dir's checkpoints.
func (d *Dir) Checkpoint(name Checkpoint, tp TopicPartition) (offset record.Offset, listed bool, err error) {
	d.checkpoints.Lock()
	defer d.checkpoints.Unlock()
	file := d.checkpointFile(name)
	offset, listed = file.offsets[checkpoint.Key(tp)]
	return offset, listed, file.err
}

func (d *Dir) checkpointFile(name Checkpoint) *checkpointFile {
	if file := d.checkpoints.files[name]; file != nil {
		return file
	}
	file := &checkpointFile{}
	path := d.join(string(name))
	data, err := d.node.readFile(path, maxTextBytes)
	if err == nil || isMissing(err) {
		file.offsets, err = checkpoint.ParseOffsets(data)
	}
	file.err = InFile(path, err)
	if d.checkpoints.files == nil {
		d.checkpoints.files = map[Checkpoint]*checkpointFile{}
	}
	d.checkpoints.files[name] = file
	return file
}

// setCheckpoint stages a partition's entry.
func (d *Dir) setCheckpoint(name Checkpoint, tp TopicPartition, offset record.Offset) error {
	d.checkpoints.Lock()
	defer d.checkpoints.Unlock()
	file := d.checkpointFile(name)
	if old, listed := file.offsets[checkpoint.Key(tp)]; file.err == nil && (!listed || old != offset) {
		file.offsets[checkpoint.Key(tp)], file.edited = offset, true
	}
	return file.err
}

// dropCheckpoint stages the removal of a partition's entry.
func (d *Dir) dropCheckpoint(name Checkpoint, tp TopicPartition) error {
	d.checkpoints.Lock()
	defer d.checkpoints.Unlock()
	file := d.checkpointFile(name)
	if _, listed := file.offsets[checkpoint.Key(tp)]; listed {
		delete(file.offsets, checkpoint.Key(tp))
		file.edited = true
	}
	return file.err
}

// saveCheckpoints makes the staged entries durable.
func (d *Dir) saveCheckpoints() error {
	d.checkpoints.Lock()
	defer d.checkpoints.Unlock()
	var errs []error
	for _, name := range allCheckpoints {
		if file := d.checkpoints.files[name]; file != nil && file.edited {
			err := d.node.replaceFile(d.join(string(name)), temporarySuffix, d.fileModel(),
				bytes.NewReader(file.offsets.Encode()))
			file.edited, file.leftOut = err != nil, nil
			errs = append(errs, err)
		}
	}
	if len(errs) == 0 {
		return nil
	}
	return errors.Join(append(errs, d.node.fs.SyncDir(d.Path))...)
}

// Checkpoints returns the four checkpoints of a log dir.
func Checkpoints() []Checkpoint { return slices.Clone(allCheckpoints) }

// CheckpointPath returns where the dir keeps a checkpoint.
func (d *Dir) CheckpointPath(name Checkpoint) string { return d.join(string(name)) }

// CheckCheckpoint says why a checkpoint cannot be read.
func (d *Dir) CheckCheckpoint(name Checkpoint) error {
	_, _, err := d.Checkpoint(name, TopicPartition{})
	return err
}

// SalvageCheckpoint returns the entries that are still readable in a malformed checkpoint.
func (d *Dir) SalvageCheckpoint(name Checkpoint) map[TopicPartition]record.Offset {
	data, _ := d.node.readFile(d.CheckpointPath(name), maxTextBytes) // an unreadable file has no readable entries
	offsets := map[TopicPartition]record.Offset{}
	for key, offset := range checkpoint.SalvageOffsets(data) {
		offsets[TopicPartition(key)] = offset
	}
	return offsets
}

// CheckCheckpoints fails if a dir has a checkpoint that cannot be read, and so cannot be edited.
func (n *Node) CheckCheckpoints() error {
	for _, d := range n.Dirs {
		if err := d.checkCheckpoints(); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) checkCheckpoints() error {
	for _, name := range allCheckpoints {
		if err := d.CheckCheckpoint(name); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dir) dropCheckpoints(tp TopicPartition) error {
	for _, name := range allCheckpoints {
		if err := d.dropCheckpoint(name, tp); err != nil {
			return err
		}
	}
	return nil
}
