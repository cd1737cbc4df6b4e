package store

import (
	"context"
	"errors"
	"time"

	"kdir/store/kraft"
)

// MoveOptions are what Writer.Move needs besides the partition and the dir.
type MoveOptions struct {
	Config LogConfig
	Now    time.Time
	// Progress gets the number of bytes copied and of bytes read back.
	Progress func(bytes int64)
}

// A batch shares one rewrite of the checkpoints, one metadata append and one listing
// of the node. Those cost as much as the node is large, so a large move gets larger batches, not more of them.
// A batch ends early at moveBatchBytes, so that a full disk gets relief soon.
const (
	minMoveBatch   = 1000
	maxMoveBatches = 3
	moveBatchBytes = 1 << 30
)

// Move brings a partition to the dir at targetPath, with its checkpoint
// entries, and lists the node again. It needs no space where the partition is.
func (w *Writer) Move(ctx context.Context, tp TopicPartition, targetPath string, opts MoveOptions) error {
	return w.MoveAll(ctx, []TopicPartition{tp}, targetPath, func(TopicPartition) MoveOptions { return opts })[0]
}

// MoveAll is Move for distinct partitions, and returns an error or nil for each.
func (w *Writer) MoveAll(
	ctx context.Context,
	partitions []TopicPartition,
	targetPath string,
	optionsOf func(TopicPartition) MoveOptions,
) []error {
	errs := make([]error, len(partitions))
	batchSize := max(minMoveBatch, len(partitions)/maxMoveBatches+1)
	for next := 0; next < len(partitions); {
		var batch []*Move
		var members []int
		target := w.DirAt(targetPath)
		for bytes := int64(0); next < len(partitions) && len(batch) < batchSize && bytes < moveBatchBytes; next++ {
			var m *Move
			if m, errs[next] = w.stageMove(ctx, partitions[next], target, optionsOf(partitions[next])); errs[next] == nil {
				batch, members, bytes = append(batch, m), append(members, next), bytes+m.Bytes()
			}
		}
		if len(batch) == 0 {
			continue
		}
		now := optionsOf(batch[0].tp).Now
		err := errors.Join(w.switchOver(batch, target, now), w.relist())
		if err == nil {
			err = w.cleanUpAfterMoves(batch, now)
		}
		for _, i := range members {
			errs[i] = err
		}
	}
	return errs
}

// stageMove ends with the partition's copy in the target, where no broker would use it yet.
func (w *Writer) stageMove(ctx context.Context, tp TopicPartition, target *Dir, opts MoveOptions) (*Move, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m, err := w.PlanMove(tp, target)
	if err != nil {
		return nil, err
	}
	if err := w.discardAll(m.Obsolete); err != nil {
		return nil, err
	}
	if m.Source != nil {
		m.arrived, err = w.stageCopy(ctx, m.Source, target, opts)
	}
	return m, err
}

// switchOver ends with each copy current, and each source under a -delete name.
func (w *Writer) switchOver(batch []*Move, target *Dir, now time.Time) error {
	if err := target.saveCheckpoints(); err != nil {
		return err
	}
	var handedOver []*Move
	var changes []kraft.Encodable
	for _, m := range batch {
		var err error
		switch change := w.reassignment(m.arrived, target); {
		case m.arrived.Role == Current:
		case m.Source == nil:
			err = w.renameToRole(m.arrived, Current)
		case w.canHandOver(m.arrived, change):
			// Until the record is in, the broker uses the source. From then on it adopts the copy.
			handedOver, err = append(handedOver, m), w.renameToRole(m.arrived, Future)
			if change != nil {
				changes = append(changes, change)
			}
		default:
			// A crash between the two leaves two current directories: the broker refuses to start, and nothing is lost.
			if err = w.renameToRole(m.arrived, Current); err == nil {
				err = w.renameToRole(m.Source.Partition, Deleting)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		if err := w.AppendMetadata(now, changes); err != nil {
			return err
		}
	}
	for _, m := range handedOver {
		if err := w.renameToRole(m.Source.Partition, Deleting); err != nil {
			return err
		}
		if err := w.renameToRole(m.arrived, Current); err != nil {
			return err
		}
	}
	return nil
}

// canHandOver reports whether the broker could finish the move from a -future copy.
func (w *Writer) canHandOver(copied *Partition, change *kraft.PartitionChangeRecord) bool {
	// A topic's name may be too long to survive the suffix.
	if tp, _, _ := parsePartitionName(nameInRole(copied.TopicPartition, Future, kraft.UUID{})); tp != copied.TopicPartition {
		return false
	}
	if change == nil {
		return w.Standalone() && w.adopts(copied)
	}
	return w.hasRoomToAppend()
}

func (n *Node) hasRoomToAppend() bool {
	m, err := n.Metadata()
	if err != nil {
		return false
	}
	space, err := m.Log.Dir.Space()
	return err == nil && space.Free >= roomToAppend
}

func (w *Writer) renameToRole(p *Partition, role Role) error {
	path := p.Dir.join(p.String())
	if role != Current {
		path = p.Dir.join(nameInRole(p.TopicPartition, role, kraft.NewUUID()))
	}
	if err := w.fs.Rename(p.Path, path); err != nil {
		return err
	}
	p.Role, p.Path = role, path
	return w.fs.SyncDir(p.Dir.Path)
}

// cleanUpAfterMoves frees the sources, and then does what needs space there.
func (w *Writer) cleanUpAfterMoves(batch []*Move, now time.Time) error {
	var sources []*Partition
	seen := map[*Partition]bool{} // two long names can share a shortened one
	for _, m := range batch {
		for _, p := range w.copiesOf(m.tp) {
			if p.Role == Deleting && !seen[p] {
				sources, seen[p] = append(sources, p), true
			}
		}
	}
	if err := w.discardAll(sources); err != nil {
		return err
	}
	var changes []kraft.Encodable
	for _, m := range batch {
		moved := w.Partition(m.tp)
		for _, d := range w.Dirs {
			if d != moved.Dir {
				_ = d.dropCheckpoints(m.tp) // a malformed checkpoint in a third dir is no concern of the move
			}
		}
		if change := w.reassignment(moved, moved.Dir); change != nil {
			changes = append(changes, change)
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	// Without the record the broker tells the controller where it found the partition.
	if len(changes) > 0 && w.hasRoomToAppend() {
		return w.AppendMetadata(now, changes)
	}
	return nil
}
