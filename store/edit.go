package store

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"

	"kdir/store/internal/checkpoint"
	"kdir/store/internal/producer"
	"kdir/store/record"
)

// LogConfig is what store needs to know of a topic's configs.
type LogConfig struct {
	IndexIntervalBytes int64
}

// Editor changes one log. Each method that returns leaves a log on which a broker starts.
type Editor struct {
	// KeepReplaced makes a Replacement leave the old segments marked .deleted.
	KeepReplaced bool
	// ReplaceDirect makes the Replacement of a large segment bypass the page cache. It suits a job that keeps most bytes.
	ReplaceDirect bool

	writer *Writer
	log    *Log
	config LogConfig
	// recovered is set once no index is left for the broker to rebuild.
	recovered bool
	// untiered is decided before any change: half way through a deletion, a log may look tiered.
	untiered bool
	// cleaning postpones listing the log after each Replacement, and stale is set while a listing is due.
	cleaning, stale bool
	// buffer serves one Replacement after another.
	buffer *bufio.Writer
}

// CheckEditable says why Edit would refuse the log, so that a plan can say it too.
func (l *Log) CheckEditable() error {
	if l.Dir == nil {
		return fmt.Errorf("%s was opened outside its log dir", l.Path)
	}
	if err := l.checkNoOtherCopy(); err != nil {
		return err
	}
	return l.checkWritable()
}

// checkWritable is CheckEditable for the log by itself.
func (l *Log) checkWritable() error {
	// On a running node only a dry run asks, and the broker's own log needs no recovery.
	if err := l.checkPathAndCheckpoints(); err != nil || l.State() == Running {
		return err
	}
	_, err := l.Recovery()
	return err
}

// checkPathAndCheckpoints is the part of checkWritable that does not depend on the segments.
func (l *Log) checkPathAndCheckpoints() error {
	if l.info.Link {
		return fmt.Errorf("%s is a link, and kdir follows no link out of a log dir when it writes", l.Path)
	}
	for _, name := range allCheckpoints {
		if _, _, err := l.Checkpoint(name); err != nil {
			return err
		}
	}
	return nil
}

// Edit begins changing a log that was listed under the writer's locks. It first
// does the part of the broker's recovery that needs no free space: it finishes
// an interrupted swap and cuts a torn tail. It refuses a log from which that
// recovery would cut more.
func (w *Writer) Edit(l *Log, config LogConfig) (*Editor, error) {
	if err := l.CheckEditable(); err != nil {
		return nil, err
	}
	e := &Editor{writer: w, log: l, config: config, recovered: len(l.recovery.segments) == 0, untiered: !l.Tiered()}
	if l.recovery.TornBytes > 0 {
		if err := l.cutFile(l.Active().Log, l.Active().Size); err != nil {
			return nil, err
		}
	}
	return e, e.finishSwaps()
}

// Log returns the log as it is now.
func (e *Editor) Log() *Log {
	_ = e.refresh() // Close tries again, and reports
	return e.log
}

// commit makes the directory's entries durable and lists them again.
func (e *Editor) commit() error {
	if err := e.log.fs.SyncDir(e.log.Path); err != nil {
		return err
	}
	e.stale = true
	return e.refresh()
}

func (e *Editor) refresh() error {
	if !e.stale {
		return nil
	}
	log, err := e.log.Log()
	if err == nil {
		e.log, e.stale = log, false
	}
	return err
}

// putFile replaces a numbered file, by way of a .cleaned one, which a starting broker deletes.
func (l *Log) putFile(base record.Offset, kind FileKind, data []byte) error {
	return l.replaceFile(l.join(fileName(base, kind, InUse)), string(Cleaned), l.fileModel(), bytes.NewReader(data))
}

// Roll closes the active segment and opens an empty one at the log end. An
// empty active segment stays as it is; a log without any gets its first.
func (e *Editor) Roll() error {
	if active := e.log.Active(); active != nil && active.Size == 0 {
		return nil
	}
	if err := e.Recover(); err != nil {
		return err
	}
	producers, end, err := e.log.producersAtEnd()
	if err != nil {
		return err
	}
	if err := e.log.putSnapshot(end, producers); err != nil {
		return err
	}
	return e.startSegment(end)
}

func (l *Log) putSnapshot(at record.Offset, producers *producer.State) error {
	if l.Active() == nil {
		return nil // a new log starts without a snapshot
	}
	return l.putFile(at, ProducerSnapshot, producers.Snapshot())
}

func (e *Editor) startSegment(base record.Offset) error {
	if err := e.log.createSegment(base); err != nil {
		return err
	}
	return e.commit()
}

// createSegment makes an empty segment, which takes no data block. The log file
// comes last, since the loader deletes indexes without one.
func (l *Log) createSegment(base record.Offset) error {
	for _, kind := range []FileKind{OffsetIndex, TimeIndex, LogFile} {
		if err := l.writeFile(l.join(fileName(base, kind, InUse)), l.fileModel(), bytes.NewReader(nil)); err != nil {
			return err
		}
	}
	return nil
}

// Close recovers what is left to recover, and brings the leader epochs and the
// checkpoints in line with the log. Writer.Flush writes the checkpoints.
func (e *Editor) Close() error {
	if err := e.refresh(); err != nil {
		return err
	}
	if err := e.Recover(); err != nil {
		return err
	}
	if err := e.trimEpochs(); err != nil {
		return err
	}
	return e.stageCheckpoints()
}

func (e *Editor) stageCheckpoints() error {
	l := e.log
	if l.Topic == MetadataTopic || l.Active() == nil {
		return nil
	}
	watermark, err := l.HighWatermark()
	if err != nil {
		return err
	}
	end, _ := l.EndOffset() // HighWatermark has read both
	start, _ := l.LocalStartOffset()
	if e.untiered && start == l.Segments[0].Base {
		err = l.Dir.dropCheckpoint(LogStarts, l.TopicPartition)
	}
	// Recover has synced whatever lay above the old recovery point.
	return errors.Join(err,
		l.Dir.setCheckpoint(RecoveryPoints, l.TopicPartition, end),
		l.Dir.setCheckpoint(HighWatermarks, l.TopicPartition, watermark))
}

// trimEpochs drops the leader epochs below the log start, as Kafka's LeaderEpochFileCache does.
// Only the broker may drop the epochs of a tiered log.
func (e *Editor) trimEpochs() error {
	start, err := e.log.LocalStartOffset()
	if err != nil || !e.untiered {
		return err
	}
	return e.log.editEpochs(func(epochs []LeaderEpoch) []LeaderEpoch {
		for len(epochs) > 1 && epochs[1].Start <= start {
			epochs = epochs[1:]
		}
		if len(epochs) > 0 {
			epochs[0].Start = max(epochs[0].Start, start)
		}
		return epochs
	})
}

// editEpochs rewrites leader-epoch-checkpoint, durably, if edit changes it.
func (l *Log) editEpochs(edit func([]LeaderEpoch) []LeaderEpoch) error {
	old, err := l.LeaderEpochs()
	if err != nil {
		return err
	}
	edited := edit(slices.Clone(old))
	if slices.Equal(old, edited) {
		return nil
	}
	return l.putDurably(l.join(leaderEpochsName), l.fileModel(), checkpoint.EncodeEpochs(edited))
}

// withEpoch lists epoch as starting at start, unless it or a later one is listed.
func withEpoch(epochs []LeaderEpoch, epoch int32, start record.Offset) []LeaderEpoch {
	if epoch < 0 || len(epochs) > 0 && epochs[len(epochs)-1].Epoch >= epoch {
		return epochs
	}
	epochs = slices.DeleteFunc(epochs, func(e LeaderEpoch) bool { return e.Start >= start })
	return append(epochs, LeaderEpoch{Epoch: epoch, Start: start})
}
