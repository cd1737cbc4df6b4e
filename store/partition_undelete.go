package store

import (
	"errors"

	"kdir/store/record"
)

// LeftoverLog lists the directory of a topic that the broker has deleted or marked as stray,
// and returns where its log starts. Even a clean stop leaves its last segment unsealed,
// and the checkpoints have dropped it, but its first leader epoch begins at the log start.
func (p *Partition) LeftoverLog() (_ *Log, start record.Offset, _ error) {
	alone := *p
	alone.Dir, alone.info = nil, p.model()
	l, err := alone.Log()
	if err != nil || l.Active() == nil {
		return l, 0, err
	}
	listed, _, listedErr := p.Checkpoint(LogStarts)
	end, err := l.EndOffset()
	start = max(listed, l.Segments[0].Base, l.startOfDeleted())
	return l, min(start, end), errors.Join(listedErr, err)
}

func (l *Log) startOfDeleted() record.Offset {
	epochs, _ := l.LeaderEpochs() // whoever copies or revives the log reports a bad file
	if len(epochs) == 0 {
		return 0
	}
	// A start exactly between two epochs looks the same as an epoch file that was once lost.
	// It counts only in the first segment, where a log start normally is.
	if first, _ := l.Segments[0].FirstBatch(); first != nil && first.Magic >= 2 && l.segmentAt(epochs[0].Start-1) == 0 {
		return epochs[0].Start
	}
	return l.movedStart(epochs[0])
}

// CheckUndelete says why Undelete would refuse a log from LeftoverLog.
func (l *Log) CheckUndelete() error {
	if l.Active() == nil {
		return nil
	}
	return l.Active().readThrough()
}

// Undelete makes deleted or stray directories the partitions of a topic again, with their checkpoint
// entries, and lists the node again. It comes before the metadata has the topic: a broker
// that starts in between marks them as strays, and keeps them.
func (w *Writer) Undelete(topic string, dirs []*Partition, config LogConfig) error {
	for _, p := range dirs {
		p.Topic = topic // a long name was cut short
		if p.Role != Deleting {
			continue
		}
		if err := w.renameToRole(p, Stray); err != nil {
			return err
		}
	}
	if err := firstError(Each(dirs, func(p *Partition) error { return w.seal(p, config) })); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	for _, p := range dirs {
		if p.Role == Current {
			continue
		}
		if err := w.renameToRole(p, Current); err != nil {
			return err
		}
	}
	return w.relist()
}

// seal rebuilds the last segment's indexes. After a clean stop the broker would read
// their zero padding as the year 1970, and retention would delete the records.
func (w *Writer) seal(p *Partition, config LogConfig) error {
	l, start, err := p.LeftoverLog()
	if err != nil {
		return err
	}
	e := &Editor{writer: w, log: l, config: config}
	if err := errors.Join(e.finishSwaps(), p.Dir.dropCheckpoints(p.TopicPartition)); err != nil || e.log.Active() == nil {
		return err
	}
	if err := e.log.CheckUndelete(); err != nil {
		return err
	}
	if err := e.reindex([]*Segment{e.log.Active()}); err != nil {
		return err
	}
	end, err := e.log.EndOffset()
	errs := []error{err, p.Dir.setCheckpoint(HighWatermarks, p.TopicPartition, end)}
	if p.Dir.State == Stopped { // else the broker recovers all of it, as the older segments may not be synced
		errs = append(errs, p.Dir.setCheckpoint(RecoveryPoints, p.TopicPartition, end))
	}
	if start > e.log.Segments[0].Base {
		errs = append(errs, p.Dir.setCheckpoint(LogStarts, p.TopicPartition, start))
	}
	return errors.Join(errs...)
}

// Reinstate gives a stray its name back. A current directory of that name becomes a stray in its place.
//
// The name comes last, so a crash leaves a stray, which the next run finds.
func (w *Writer) Reinstate(p *Partition) error {
	log, err := p.Log()
	if err != nil {
		return err
	}
	// A clean stop does not seal a stray's indexes, and retention reads an unsealed one as 1970.
	if err := w.MarkUnclean(p.Dir); err != nil {
		return err
	}
	if err := w.ClearNames([]NewPartition{{TopicPartition: p.TopicPartition}}); err != nil {
		return err
	}
	// The broker dropped the log start with the name, and deleted records would come back.
	if start, known := log.startOfStray(); known {
		if err := errors.Join(p.Dir.setCheckpoint(LogStarts, p.TopicPartition, start), p.Dir.saveCheckpoints()); err != nil {
			return err
		}
	}
	if err := w.fs.Rename(p.Path, p.Dir.join(p.String())); err != nil {
		return err
	}
	return w.fs.SyncDir(p.Dir.Path)
}

// startOfStray reads a log start that is not the first base offset from the leader epochs.
func (l *Log) startOfStray() (start record.Offset, known bool) {
	epochs, _ := l.LeaderEpochs() // without epochs, the start is the first base offset
	switch {
	case len(epochs) == 0 || l.Active() == nil:
		return 0, false
	case epochs[0].Start <= l.Segments[0].Base:
		return epochs[0].Start, epochs[0].Start < l.Segments[0].Base && l.Dir.node.showsTiering()
	}
	// The epochs also begin late after batches in an old format, or where their file was lost.
	first := epochs[0]
	for batch, err := range l.Batches(first.Start-1, HeadersOnly) {
		return first.Start, err == nil && batch.Magic == 2 && batch.BaseOffset < first.Start && batch.LeaderEpoch == first.Epoch
	}
	return 0, false
}
