package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kdir/store/kraft"
	"kdir/store/record"
)

// LogPoint is a place in the metadata log.
type LogPoint struct {
	Offset record.Offset    `json:"offset"`
	Epoch  int32            `json:"epoch"`
	Time   record.Timestamp `json:"timestamp"`
}

// Compare orders points as Raft does: by epoch, and then by offset.
func (p LogPoint) Compare(other LogPoint) int {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), cmp.Compare(p.Offset, other.Offset))
}

// MetadataCopy is all that one copy of the metadata log knows, as far as it can be read.
type MetadataCopy struct {
	*kraft.State
	// Start is the snapshot that the replay began with, and End is after the last record that it took.
	Start, End LogPoint
	// HighestEpoch includes elections that left no record.
	HighestEpoch int32
	// StaticVoters are those of quorum-state, which lists none for a dynamic quorum.
	StaticVoters []int32
	// Damage is what was skipped, or what ended the replay early.
	Damage error
}

// MetadataLog returns the node's __cluster_metadata-0, or an error for which IsMetadataAbsent is true.
func (n *Node) MetadataLog() (*Partition, error) {
	dir := n.metadataHolder()
	switch {
	case !n.IsKRaft() && dir != nil:
		return nil, errMigrating
	case dir != nil:
		return dir.metadataLog, nil
	case n.IsKRaft() || n.mayHaveMigrated():
		return nil, errNoMetadata
	}
	return nil, ErrZooKeeper
}

// MetadataCopy replays a metadata log from its newest sound snapshot. Unlike
// Node.Metadata it keeps what precedes damage, and fails only if nothing does.
func (p *Partition) MetadataCopy(ctx context.Context) (*MetadataCopy, error) {
	return Reread(func() (*MetadataCopy, error) {
		log, err := p.Log()
		if err != nil {
			return nil, err
		}
		starts := log.replayStarts()
		slices.Reverse(starts)
		return log.replayFromFirst(ctx, starts, nil)
	})
}

// MetadataHistory is MetadataCopy from as far back as the log reaches without
// a gap. It calls watch for each change after that.
func (p *Partition) MetadataHistory(ctx context.Context, watch func(LogPoint, kraft.Change)) (*MetadataCopy, error) {
	log, err := p.Log()
	if err != nil {
		return nil, err
	}
	return log.replayFromFirst(ctx, log.replayStarts(), watch)
}

// replayStarts returns the snapshots to start from, oldest first. A nil entry means offset 0 of a complete log. Snapshots that the log no longer reaches are left out, except for the newest.
func (l *Log) replayStarts() []*File {
	starts := l.metadataSnapshots()
	for len(starts) > 1 && (l.Active() == nil || starts[0].Base < l.Segments[0].Base) {
		starts = starts[1:]
	}
	if l.Active() != nil && l.Segments[0].Base == 0 && (len(starts) == 0 || starts[0].Base > 0) {
		return slices.Insert(starts, 0, nil)
	}
	return starts
}

func (l *Log) replayFromFirst(ctx context.Context, starts []*File, watch func(LogPoint, kraft.Change)) (*MetadataCopy, error) {
	var skipped error
	for _, snapshot := range starts {
		c, err := l.replayCopy(ctx, snapshot, maxOffset, watch)
		if IsDamage(err) {
			skipped = errors.Join(skipped, err)
			continue
		}
		if err != nil {
			return nil, err
		}
		c.Damage = errors.Join(skipped, c.Damage)
		if c.MetadataVersion() == 0 {
			return nil, cmp.Or(c.Damage, l.errNoRecords())
		}
		l.readElections(c)
		return c, nil
	}
	return nil, cmp.Or(skipped, l.errNoRecords())
}

func (l *Log) errNoRecords() error {
	return fmt.Errorf("%s holds no metadata: it has no snapshot, and no log from offset 0, that sets metadata.version", l.Path)
}

// replayCopy fails on damage in the snapshot, and stops at damage in the log.
func (l *Log) replayCopy(
	ctx context.Context,
	snapshot *File,
	until record.Offset,
	watch func(LogPoint, kraft.Change),
) (*MetadataCopy, error) {
	c, decoder := &MetadataCopy{State: kraft.NewState(), End: LogPoint{Time: record.NoTimestamp}}, l.NewDecoder()
	if err := c.loadSnapshot(snapshot, decoder); err != nil {
		return nil, err
	}
	c.Start = c.End
	var at LogPoint
	if watch != nil {
		c.Watch = func(change kraft.Change) { watch(at, change) }
	}
	for batch, err := range l.metadataBatches(c.End.Offset) {
		if IsDamage(err) {
			c.Damage = err
			break
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		if batch.BaseOffset >= until {
			break
		}
		if c.Start.Time < 0 {
			c.Start.Time = batch.MaxTimestamp
		}
		at = LogPoint{batch.BaseOffset, batch.LeaderEpoch, batch.MaxTimestamp}
		if damage := batch.Segment.Log.replayBatch(batch.Batch, decoder, c.Apply); damage != nil {
			// Half of the batch is in the state, so start again and stop before it.
			if c, err = l.replayCopy(ctx, snapshot, batch.BaseOffset, nil); err == nil {
				c.Damage = damage
			}
			return c, err
		}
		c.End = LogPoint{batch.LastOffset + 1, batch.LeaderEpoch, batch.MaxTimestamp}
	}
	return c, nil
}

func (c *MetadataCopy) loadSnapshot(snapshot *File, decoder *record.Decoder) error {
	if snapshot == nil {
		return nil
	}
	c.End.Offset, c.End.Epoch = snapshot.Base, snapshotEpoch(snapshot)
	return snapshot.replaySnapshot(decoder, func(batch *record.Batch, records []record.Record) error {
		c.End.Time = batch.MaxTimestamp
		return c.Apply(batch, records)
	})
}

func snapshotName(at LogPoint) string {
	return fmt.Sprintf("%020d-%010d%s", at.Offset, at.Epoch, MetadataSnapshot)
}

func snapshotEpoch(f *File) int32 {
	_, digits, _ := strings.Cut(strings.TrimSuffix(f.Name(), string(MetadataSnapshot)), "-")
	epoch, _ := strconv.ParseInt(digits, 10, 32) // 0 for a name that Kafka would not read either
	return int32(epoch)
}

// readElections skips files that it cannot read: they only add to what the log shows.
func (l *Log) readElections(c *MetadataCopy) {
	elected, voters, _ := l.readQuorumState()
	c.StaticVoters, c.HighestEpoch = voters, max(c.End.Epoch, elected)
	if epochs, _ := l.LeaderEpochs(); len(epochs) > 0 {
		c.HighestEpoch = max(c.HighestEpoch, epochs[len(epochs)-1].Epoch)
	}
}
