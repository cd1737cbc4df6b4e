package store

import (
	"bytes"
	"maps"

	"kdir/store/internal/checkpoint"
	"kdir/store/record"
)

// ExpectCleaning says that the log is soon to be cleaned. The first BeginCleaning
// in its dir then marks it too, as the checkpoint lists every partition and must
// not be written once for each. Writer.Flush removes the mark if the log was not cleaned after all.
func (l *Log) ExpectCleaning() {
	c := &l.Dir.checkpoints
	c.Lock()
	defer c.Unlock()
	if c.expected == nil {
		c.expected = map[checkpoint.Key]bool{}
	}
	c.expected[checkpoint.Key(l.TopicPartition)] = true
}

// BeginCleaning durably marks the whole log as dirty. A half-compacted log could
// otherwise fall below its dirty ratio, and neither a second run nor the broker
// would finish it. On a full disk the mark is skipped. Until EndCleaning, change the log only by Replace.
func (e *Editor) BeginCleaning() error {
	e.cleaning = true
	if err := e.log.Dir.dropCheckpoint(CleanerOffsets, e.log.TopicPartition); err != nil {
		return err
	}
	if err := e.log.Dir.saveAsDirty(checkpoint.Key(e.log.TopicPartition)); !isDiskFull(err) {
		return err
	}
	return nil
}

// saveAsDirty writes the cleaner's checkpoint without the expected logs, unless it is known to lack key.
func (d *Dir) saveAsDirty(key checkpoint.Key) error {
	c := &d.checkpoints
	c.Lock()
	defer c.Unlock()
	file := d.checkpointFile(CleanerOffsets)
	if !file.edited || file.leftOut[key] {
		return nil
	}
	offsets := maps.Clone(file.offsets)
	maps.DeleteFunc(offsets, func(key checkpoint.Key, _ record.Offset) bool { return c.expected[key] })
	file.leftOut = nil
	if err := d.node.replaceFile(d.CheckpointPath(CleanerOffsets), temporarySuffix, d.fileModel(),
		bytes.NewReader(offsets.Encode())); err != nil {
		return err
	}
	if err := d.node.fs.SyncDir(d.Path); err != nil {
		return err
	}
	file.leftOut = maps.Clone(c.expected)
	return nil
}

// EndCleaning notes that the log is compacted below an offset. Writer.Flush writes that.
func (e *Editor) EndCleaning(below record.Offset) error {
	e.cleaning = false
	if err := e.refresh(); err != nil {
		return err
	}
	return e.log.Dir.setCheckpoint(CleanerOffsets, e.log.TopicPartition, below)
}
