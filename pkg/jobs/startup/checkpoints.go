package startup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/store"
	"kdir/store/record"
)

type offsets = map[store.TopicPartition]record.Offset

func (s *survey) checkCheckpoints(d *store.Dir) {
	for _, name := range store.Checkpoints() {
		if err := d.CheckCheckpoint(name); store.IsDamage(err) {
			s.addAt(
				d,
				&Finding{
					Kind:   MalformedCheckpoint,
					Effect: FailsDir,
					Path:   d.CheckpointPath(name),
					Detail: describe(err),
					fix:    s.rebuild(d, name),
				},
			)
		} else if err != nil {
			s.addAt(d, s.unreadable(d.CheckpointPath(name), err))
		}
	}
}

// rebuild gives each checkpoint the value that is safe if it is wrong.
func (s *survey) rebuild(d *store.Dir, name store.Checkpoint) *fix {
	m := &fix{stage: restoreCheckpoints, action: "rebuild_checkpoint"}
	var value func(context.Context, *store.Log) (offset record.Offset, listed bool)
	switch name {
	case store.LogStarts:
		return s.rebuildLogStarts(d)
	case store.CleanerOffsets:
		m.does, value = "rebuild it, so that compaction starts over at each log start", s.cleanerOffset
	case store.HighWatermarks:
		m.does, value = "rebuild it with each log start, from which the leader's high watermark takes over", s.highWatermark
		if s.standalone() {
			m.does = "rebuild it with each log end, as this node is the only replica"
		}
	default:
		m.does, value = "rebuild it with the offsets up to which each log's checksums hold", verifiedOffset
	}
	m.run = func(ctx context.Context, w *store.Writer) error {
		type entry struct {
			offset record.Offset
			listed bool
		}
		logs, rebuilt := s.currentLogs(d), offsets{}
		for i, e := range store.Each(logs, func(l *store.Log) entry { offset, listed := value(ctx, l); return entry{offset, listed} }) {
			if e.listed {
				rebuilt[logs[i].TopicPartition] = e.offset
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return w.ReplaceCheckpoint(d, name, rebuilt)
	}
	return m
}

func (s *survey) currentLogs(d *store.Dir) []*store.Log {
	var logs []*store.Log
	for _, l := range s.logs {
		if l.Dir == d && l.holdsTopic() && l.log != nil {
			logs = append(logs, l.log)
		}
	}
	return logs
}

// cleanerOffset lists compacted topics only, as the broker does. No entry means the log start too.
func (s *survey) cleanerOffset(_ context.Context, l *store.Log) (record.Offset, bool) {
	start, err := l.LocalStartOffset()
	configs, configsErr := s.configs()
	return start, err == nil && configsErr == nil && configs.Guess(l.Topic, config.CleanupPolicy).Has("compact")
}

func (s *survey) highWatermark(_ context.Context, l *store.Log) (record.Offset, bool) {
	if end, err := l.EndOffset(); err == nil && s.standalone() {
		return end, true
	}
	start, err := l.LocalStartOffset()
	return start, err == nil
}

// verifiedOffset stops at the first damage. After a kill the indexes are in
// doubt too, so nothing counts until the log has been recovered.
func verifiedOffset(ctx context.Context, l *store.Log) (verified record.Offset, listed bool) {
	if l.Active() == nil {
		return 0, false
	}
	verified = l.Segments[0].Base
	if l.State() != store.Stopped {
		return verified, true
	}
	for batch, err := range l.Batches(0, store.Checked) {
		if err != nil || ctx.Err() != nil || batch.BaseOffset < verified {
			return verified, true
		}
		verified = batch.LastOffset + 1
	}
	return max(verified, l.Active().Base), true
}

// rebuildLogStarts keeps the lines that are legible. It hides no record on a guess.
func (s *survey) rebuildLogStarts(d *store.Dir) *fix {
	legible, kept := d.SalvageCheckpoint(store.LogStarts), offsets{}
	var hints []string
	for _, l := range s.currentLogs(d) {
		if l.Active() == nil {
			continue
		}
		end, err := l.Active().EndOffset()
		if start, listed := legible[l.TopicPartition]; listed && err == nil && start <= end {
			kept[l.TopicPartition] = start
		} else if epochs, _ := l.LeaderEpochs(); len(epochs) > 0 && epochs[0].Start > l.Segments[0].Base && !isLegacy(l) {
			hints = append(hints, fmt.Sprintf("%s at %d", l.TopicPartition, epochs[0].Start))
		}
	}
	m := &fix{
		stage:  restoreLogStarts,
		action: "rebuild_checkpoint",
		does:   "rebuild it, so that each log starts at its first segment, local or remote",
		loss: change.Risky(
			fmt.Sprintf(
				"In %s, the offsets at which logs start are no longer known, so records that were deleted from a first segment come back.",
				d.Path,
			),
		),
		run: quick(func(w *store.Writer) error { return w.ReplaceCheckpoint(d, store.LogStarts, kept) }),
	}
	if len(kept) > 0 {
		m.does = fmt.Sprintf("rebuild it from its %s; any other log starts at its first segment, local or remote",
			ui.Count(len(kept), "legible line"))
	}
	if len(hints) > 0 {
		// The broker trims the leader epochs to the log start, but other things shorten that file too.
		m.does += fmt.Sprintf(" (by their leader epochs these began later, which kdir records delete can restore: %s)",
			strings.Join(hints, ", "))
	}
	return m
}

// isLegacy reports whether the log begins in a format that has no leader epochs.
func isLegacy(l *store.Log) bool {
	first, _ := l.Segments[0].FirstBatch()
	return first == nil || first.LeaderEpoch < 0
}

func (s *survey) checkLogStart(l *listing) *Finding {
	start, listed, _ := l.Checkpoint(store.LogStarts) // checkCheckpoints reports an unreadable one
	if active := l.log.Active(); listed && active != nil {
		if end, err := active.EndOffset(); err == nil && end < start && l.log.Size() > 0 {
			return &Finding{
				Kind:   LogStartPastEnd,
				Effect: LosesRecords,
				Path:   l.Path,
				Detail: fmt.Sprintf("it ends at offset %d, below its log start %d, so the broker would delete every segment",
					end, start),
				Advice: fmt.Sprintf(
					"If those records were deleted on purpose, start the broker. To keep them, remove the partition's line from %s and lower the count on line 2.",
					l.Dir.CheckpointPath(store.LogStarts),
				),
			}
		}
	}
	elsewhere, from := l.log.StartInOtherDir()
	if from == nil ||
		slices.ContainsFunc(from.Partitions, func(p *store.Partition) bool { return p.TopicPartition == l.TopicPartition }) {
		return nil
	}
	return &Finding{
		Kind:   LogStartLeftBehind,
		Effect: LosesRecords,
		Path:   l.Path,
		Detail: fmt.Sprintf("its log start %d stayed in %s, as after a plain mv, so deleted records would come back",
			elsewhere, from.Path),
		fix: &fix{
			stage:  restorePartitionFiles,
			action: "set_log_start",
			does:   fmt.Sprintf("checkpoint the log start %d here", elsewhere),
			loss:   lossOfStart(l.log),
			run:    quick(func(w *store.Writer) error { return w.BringCheckpoints(l.Partition, from) }),
		},
	}
}
