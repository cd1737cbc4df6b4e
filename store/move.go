package store

import (
	"context"
	"errors"
	"time"

	"kdir/store/kraft"
)

// MoveOptions are what Writer.Move needs beside the partition and the dir.
type MoveOptions struct {
	Config LogConfig
	Now    time.Time
	// Progress is told of bytes copied and of bytes read back.
	Progress func(bytes int64)
}

// Move brings a partition to the dir at targetPath, with its checkpoint
// entries, and lists the node afresh. It needs no space where the partition is.
func (w *Writer) Move(ctx context.Context, tp TopicPartition, targetPath string, opts MoveOptions) error {
	m, err := w.PlanMove(tp, w.DirAt(targetPath))
	if err != nil {
		return err
	}
	for _, p := range m.Obsolete {
		if err := w.Discard(p); err != nil {
			return err
		}
	}
	switch {
	case m.Source != nil:
		err = w.copyAndSwitch(ctx, m, opts)
	case m.arrived.Role == Future:
		err = w.giveRole(m.arrived, Current)
	}
	if err := errors.Join(err, w.relist()); err != nil {
		return err
	}
	return w.tidyAfterMove(tp, opts.Now)
}

// copyAndSwitch ends with the copy current and the source under a -delete name.
func (w *Writer) copyAndSwitch(ctx context.Context, m *Move, opts MoveOptions) error {
	copied, err := w.stageCopy(ctx, m.Source, m.target, opts)
	if err != nil {
		return err
	}
	source, change := m.Source.Partition, w.reassignment(copied, m.target)
	if !w.canHandOver(copied, change) {
		// A crash between the two leaves twins: the broker refuses to start, and nothing is lost.
		if err := w.giveRole(copied, Current); err != nil {
			return err
		}
		return w.giveRole(source, Deleting)
	}
	// Until the record is in, the broker goes by the source. From then on it adopts the copy.
	if err := w.giveRole(copied, Future); err != nil {
		return err
	}
	if change != nil {
		if err := w.AppendMetadata(opts.Now, []kraft.Encodable{change}); err != nil {
			return err
		}
	}
	if err := w.giveRole(source, Deleting); err != nil {
		return err
	}
	return w.giveRole(copied, Current)
}

// canHandOver tells whether the broker could finish the move from a -future copy.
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

func (w *Writer) giveRole(p *Partition, role Role) error {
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

// tidyAfterMove frees the source, and then does what needs space there.
func (w *Writer) tidyAfterMove(tp TopicPartition, now time.Time) error {
	moved := w.Partition(tp)
	for _, p := range w.copiesOf(tp) {
		if p.Role == Deleting {
			if err := w.Discard(p); err != nil {
				return err
			}
		}
	}
	for _, d := range w.Dirs {
		if d != moved.Dir {
			_ = d.dropCheckpoints(tp) // a malformed checkpoint in a third dir is no concern of the move
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	// Without the record the broker tells the controller where it found the partition.
	if change := w.reassignment(moved, moved.Dir); change != nil && w.hasRoomToAppend() {
		return w.AppendMetadata(now, []kraft.Encodable{change})
	}
	return nil
}
