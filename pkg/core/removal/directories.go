package removal

import (
	"context"
	"errors"

	"kdir/store"
	"kdir/store/kraft"
)

// DeleteTopic has the running cluster delete a topic: by its id if that is
// known, so that a new one of the same name is spared.
func (g *Guard) DeleteTopic(ctx context.Context, name string, id *kraft.UUID) error {
	if err := g.Check(); err != nil {
		return err
	}
	return g.Client.DeleteTopic(ctx, name, id)
}

// DeletePartitions removes the directories of topics that commit deletes from the
// metadata. Before commit nothing is lost, and after it the broker or a second run finishes.
func (g *Guard) DeletePartitions(w *store.Writer, partitions []*store.Partition, commit func() error) error {
	g.arm(w)
	var due, delayed []*store.Partition
	for _, p := range partitions {
		if p.Role == store.Current {
			if err := w.BackUp(p); err != nil {
				return err
			}
		}
		if g.DelayUnlink && (p.Role != store.Deleting || g.wait(p.Topic, p.Renamed()) > 0) {
			delayed = append(delayed, p)
		} else {
			due = append(due, p)
		}
	}
	if err := commit(); err != nil {
		return err
	}
	return errors.Join(w.RemovePartitions(due), w.MarkPartitions(delayed))
}

// Discard removes a directory that is no part of any log: one that is deleted, stray or a duplicate.
func Discard(w *store.Writer, p *store.Partition) error { return w.Discard(p) }

// DiscardCopy removes a stray, a duplicate or a replica that has moved away, once it is backed up. beforeRemoval runs in between.
func (g *Guard) DiscardCopy(w *store.Writer, p *store.Partition, beforeRemoval func() error) error {
	g.arm(w)
	if err := w.BackUp(p); err != nil {
		return err
	}
	if err := beforeRemoval(); err != nil {
		return err
	}
	return w.Discard(p)
}

// Settle removes from a log what a starting broker would: a torn tail, which it backs up
// first, and the files that are no part of the log. The caller closes the editor.
func (g *Guard) Settle(w *store.Writer, log *store.Log, config store.LogConfig) (*store.Editor, error) {
	g.arm(w)
	if err := w.BackUpTornTail(log); err != nil {
		return nil, err
	}
	editor, err := w.Edit(log, config)
	if err != nil {
		return nil, err
	}
	return editor, editor.Unlink(editor.Log().Debris)
}
