package store

import (
	"errors"
	"maps"
	"slices"

	"kdir/store/kraft"
	"kdir/store/record"
)

// RemovedTopic is a topic as it was when it was deleted.
type RemovedTopic struct {
	*kraft.Topic
	Configs map[string]string
	Time    record.Timestamp
}

// RemovedTopics returns the deletions that this copy of the metadata still shows, oldest first.
func (n *Node) RemovedTopics() (removed []RemovedTopic, err error) {
	newest, err := n.Metadata()
	if err != nil || newest.Log.Active() == nil {
		return nil, err
	}
	// The replay begins at the oldest snapshot from which the log goes on.
	log, first := *newest.Log, newest.Log.Segments[0].Base
	at := slices.IndexFunc(log.Files, func(f *File) bool { return f.Kind == MetadataSnapshot && f.Stage == InUse && f.Base >= first })
	log.Files = nil
	if first > 0 && at >= 0 {
		log.Files = newest.Log.Files[at : at+1]
	} else if first > 0 {
		log.Files = newest.Log.Files
	}
	m, decoder := &Metadata{Image: kraft.NewImage(), Log: &log}, log.NewDecoder()
	if err := m.replaySnapshot(decoder); err != nil {
		return nil, err
	}
	for batch, err := range newest.Log.Batches(m.end, Checked) {
		if err != nil {
			return nil, err
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return nil, err
		}
		// Before the batch, since the configs may be deleted one by one in the same batch.
		removed = append(removed, m.removedBy(batch.Batch, records)...)
		if err := m.Apply(batch.Batch, records); err != nil {
			return nil, damaged(batch.Segment.Log.Path(), batch.Position, record.BadRecords, "%v", err)
		}
	}
	return removed, nil
}

func (m *Metadata) removedBy(batch *record.Batch, records []record.Record) (removed []RemovedTopic) {
	if batch.Control {
		return nil
	}
	for _, r := range records {
		decoded, _ := kraft.Decode(r.Value) // the replay reports it
		if removal, is := decoded.(*kraft.RemoveTopicRecord); is && m.TopicByID(removal.ID) != nil {
			topic, configs := m.TopicByID(removal.ID), map[string]string{}
			maps.Copy(configs, m.TopicConfigs[topic.Name])
			removed = append(removed, RemovedTopic{topic, configs, batch.MaxTimestamp})
		}
	}
	return removed
}

// DisownedLog lists the directory of a topic that the broker has deleted or set aside,
// and returns where its log starts. Even a clean stop leaves its last segment unsealed,
// and the checkpoints have dropped it, but its first leader epoch begins at the log start.
func (p *Partition) DisownedLog() (_ *Log, start record.Offset, _ error) {
	alone := *p
	alone.Dir, alone.info = nil, p.model()
	l, err := alone.Log()
	if err != nil || l.Active() == nil {
		return l, 0, err
	}
	listed, _, listedErr := p.Checkpoint(LogStarts)
	end, err := l.EndOffset()
	start = max(listed, l.Segments[0].Base, l.startOfDisowned())
	return l, min(start, end), errors.Join(listedErr, err)
}

func (l *Log) startOfDisowned() record.Offset {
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

// CheckRevivable says why Revive would refuse a log from DisownedLog.
func (l *Log) CheckRevivable() error {
	if l.Active() == nil {
		return nil
	}
	return l.Active().readThrough()
}

// Revive makes disowned directories the partitions of a topic again, with their checkpoint
// entries, and lists the node again. It comes before the metadata has the topic: a broker
// that starts in between sets them aside as strays, and keeps them.
func (w *Writer) Revive(topic string, dirs []*Partition, config LogConfig) error {
	for _, p := range dirs {
		p.Topic = topic // a long name was cut short
		if p.Role != Deleting {
			continue
		}
		if err := w.giveRole(p, Stray); err != nil {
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
		if err := w.giveRole(p, Current); err != nil {
			return err
		}
	}
	return w.relist()
}

// seal rebuilds the last segment's indexes. After a clean stop the broker would read
// their zero padding as the year 1970, and retention would delete the records.
func (w *Writer) seal(p *Partition, config LogConfig) error {
	l, start, err := p.DisownedLog()
	if err != nil {
		return err
	}
	e := &Editor{writer: w, log: l, config: config}
	if err := errors.Join(e.finishSwaps(), p.Dir.dropCheckpoints(p.TopicPartition)); err != nil || e.log.Active() == nil {
		return err
	}
	if err := e.log.CheckRevivable(); err != nil {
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
