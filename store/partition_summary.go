package store

import (
	"errors"
	"slices"

	"kdir/store/kraft"
	"kdir/store/record"
)

// restoredProducers is where the ids begin that a restore gives to old batches. No controller gave those out.
const restoredProducers = 1 << 62

// PartitionSummary is a replica's end offset, leader epochs and size, by which replicas are compared.
// It comes from the ends of the files, so it is cheap for a log of any size.
type PartitionSummary struct {
	TopicID kraft.UUID    `json:"topic_id"`
	End     record.Offset `json:"log_end_offset"`
	// HighWatermark is the checkpoint's, which lags.
	HighWatermark record.Offset `json:"high_watermark"`
	Bytes         int64         `json:"size_bytes"`
	// LastEpoch is the leader epoch of the last batch, or -1.
	LastEpoch int32 `json:"last_epoch"`
	// HighestEpoch includes those in which nothing was written.
	HighestEpoch int32 `json:"highest_epoch"`
	// Producer is the highest id among the last batches or, if they have none, in the newest snapshot; or -1.
	Producer int64 `json:"producer_id"`
	// Tiered means that the log begins in remote storage.
	Tiered bool `json:"tiered,omitempty"`
	// Unsealed means that the dir claims a clean stop which this log did not have.
	Unsealed bool `json:"unsealed,omitempty"`
}

// Summary reads a PartitionSummary. Along with an error it returns what could be read.
func (p *Partition) Summary() (PartitionSummary, error) {
	s := PartitionSummary{LastEpoch: -1, HighestEpoch: -1, Producer: record.NoProducer}
	l, err := p.Log()
	if err != nil {
		return s, err
	}
	var idErr, tailErr error
	s.TopicID, idErr = p.TopicID()
	for _, segment := range slices.Backward(l.Segments) {
		var tail *segmentTail
		tail, tailErr = segment.tail()
		s.End, s.LastEpoch, s.Producer = max(s.End, tail.end), tail.epoch, tail.producer
		if segment.Size > 0 {
			break
		}
	}
	if s.Producer == record.NoProducer && len(l.snapshots) > 0 {
		producers, _ := l.snapshots[len(l.snapshots)-1].Producers() // the broker, too, ignores a bad snapshot
		for _, producer := range producers {
			s.Producer = higherProducer(s.Producer, producer.ID)
		}
	}
	epochs, epochsErr := p.LeaderEpochs()
	if s.HighestEpoch = s.LastEpoch; len(epochs) > 0 {
		if s.End > 0 && l.Size() == 0 {
			s.LastEpoch = epochs[0].Epoch // retention has taken every batch
		}
		s.HighestEpoch = max(s.LastEpoch, epochs[len(epochs)-1].Epoch)
		s.Tiered = l.Active() != nil && epochs[0].Start < l.Segments[0].Base && p.Dir.node.showsTiering()
	}
	// A sealed time index is smaller than its log, which spares reading nearly all of them.
	if active := l.Active(); p.State() == Stopped && active != nil && active.TimeIndex != nil &&
		active.TimeIndex.Size() > active.Size {
		s.Unsealed = l.ActiveUnsealed()
	}
	s.Bytes = l.Size()
	s.HighWatermark, _, _ = p.Checkpoint(HighWatermarks) // 0 if unreadable
	return s, errors.Join(idErr, tailErr, epochsErr)
}

func higherProducer(highest, id int64) int64 {
	if id >= restoredProducers {
		return highest
	}
	return max(highest, id)
}
