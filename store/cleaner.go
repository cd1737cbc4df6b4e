package store

import (
	"kdir/store/record"
)

// BeginCleaning durably marks the whole log as dirty. A half-compacted log could
// otherwise fall below its dirty ratio, and neither a second run nor the broker
// would finish it. A full disk may do without.
func (e *Editor) BeginCleaning() error {
	if err := e.log.Dir.dropCheckpoint(CleanerOffsets, e.log.TopicPartition); err != nil {
		return err
	}
	if err := e.log.Dir.saveCheckpoints(); !isDiskFull(err) {
		return err
	}
	return nil
}

// EndCleaning notes that the log is compacted below an offset. Writer.Flush writes that.
func (e *Editor) EndCleaning(below record.Offset) error {
	return e.log.Dir.setCheckpoint(CleanerOffsets, e.log.TopicPartition, below)
}
