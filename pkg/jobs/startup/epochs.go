package startup

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"kdir/pkg/core/verify"
	"kdir/store"
	"kdir/store/kraft"
)

// maxEpoch is far above real use. A higher one is a damaged header, which no CRC covers.
const maxEpoch = 1 << 24

func (s *survey) checkEpochs(l *listing) *Finding {
	_, err := l.LeaderEpochs()
	damage := damageIn(err)
	switch {
	case err == nil:
		return nil
	case damage == nil:
		return s.unreadable(l.Path, err)
	}
	return &Finding{
		Kind:   MalformedCheckpoint,
		Effect: FailsDir,
		Path:   damage.Path,
		Detail: damage.Detail,
		fix: &fix{
			stage:  restorePartitionFiles,
			action: "rebuild_checkpoint",
			does:   "rebuild it from the epochs in the log's batches",
			run:    l.rebuildEpochs,
		},
	}
}

// rebuildEpochs verifies the log, since no CRC covers an epoch and a single wrong one would hide all that follow.
func (l *listing) rebuildEpochs(ctx context.Context, w *store.Writer) error {
	results, err := verify.Check(ctx, verify.Targets(l.Partition), verify.Options{})
	if err := cmp.Or(err, results[0].Err); err != nil {
		return err
	}
	return w.ReplaceEpochs(l.log, results[0].Epochs)
}

// checkLeaderEpoch finds batches from a later leader epoch than the partition's, as a
// backup in a new topic has. A client that has seen them takes the broker's metadata for stale.
func (s *survey) checkLeaderEpoch(l *listing) *Finding {
	if !s.knowsAssignments() || s.metadata.Partition(l.TopicPartition) == nil {
		return nil
	}
	highest, current := s.highestEpoch(l), s.metadata.Partition(l.TopicPartition).LeaderEpoch
	if highest <= current {
		return nil
	}
	f := &Finding{
		Kind:   EpochAhead,
		Effect: LosesRecords,
		Path:   l.Path,
		Detail: fmt.Sprintf(
			"it holds the leader epoch %d, but the metadata has %d, so Java consumers can hang and followers never catch up",
			highest,
			current,
		),
	}
	switch {
	case highest > maxEpoch:
		f.Advice, f.Command = "No partition gets that far, so the epoch is damaged.", s.segmentsRepair(l)
	case s.standalone() && s.metadataWritable() != nil:
		f.Advice = "Fix the node's other faults, then run repair again."
	case s.standalone():
		l.epochAhead = highest
		f.fix = &fix{
			stage:  appendMetadata,
			action: "raise_leader_epoch",
			does:   "raise the partition's leader epoch above it",
			run:    quick(s.raiseEpochs),
		}
	default:
		f.Effect = Warning
		f.Advice = "After a crash this node's copy of the metadata may only be behind, and then it catches up. If these files came from a backup, take them out again and send their records as new ones."
	}
	return f
}

// highestEpoch reads the checkpoint, the last batch and each segment's first. Other checks report what cannot be read.
func (s *survey) highestEpoch(l *listing) (highest int32) {
	if epochs, _ := l.LeaderEpochs(); len(epochs) > 0 {
		highest = epochs[len(epochs)-1].Epoch
	}
	for _, segment := range s.inspected(l.log.Segments) {
		if first, _ := segment.FirstBatch(); first != nil {
			highest = max(highest, first.LeaderEpoch)
		}
	}
	if end, err := l.log.EndOffset(); err == nil && l.log.Size() > 0 {
		for last, err := range l.log.Batches(end-1, store.HeadersOnly) {
			if err == nil {
				highest = max(highest, last.LeaderEpoch)
			}
		}
	}
	return highest
}

// inspected returns the segments whose batches a check may sample.
func (s *survey) inspected(segments []*store.Segment) []*store.Segment {
	if s.options.Quick {
		return nil
	}
	return segments
}

// raiseEpochs raises every partition that needs it at once, since each append replays the metadata.
func (s *survey) raiseEpochs(w *store.Writer) error {
	m, err := w.Metadata()
	if err != nil {
		return err
	}
	var batches [][]kraft.Encodable
	for _, l := range s.logs {
		if p := m.Partition(l.TopicPartition); l.epochAhead > 0 && l.epochAhead > p.LeaderEpoch {
			raised := &kraft.PartitionRecord{TopicID: m.Topics[l.Topic].ID, Partition: *p}
			raised.LeaderEpoch, raised.PartitionEpoch = l.epochAhead+1, p.PartitionEpoch+1
			batches = append(batches, []kraft.Encodable{raised})
		}
	}
	if len(batches) == 0 {
		return nil
	}
	return w.AppendMetadata(time.Now(), batches...)
}
