package store

import (
	"slices"

	"kdir/store/internal/index"
	"kdir/store/internal/producer"
	"kdir/store/record"
)

// reindex rebuilds the indexes of segments from their batches, and the snapshot after each.
func (e *Editor) reindex(segments []*Segment) error {
	l := e.log
	end, err := l.EndOffset()
	if err != nil {
		return err
	}
	var producers *producer.State
	var seen []LeaderEpoch
	for i, s := range segments {
		if i == 0 || segments[i-1].next != s {
			if producers, err = l.producersAt(s.Base); err != nil {
				return err
			}
		}
		if seen, err = e.reindexSegment(s, producers, seen); err != nil {
			return err
		}
		after := end
		if s.next != nil {
			after = s.next.Base
		}
		producers.Reach(after)
		if err := l.putSnapshot(after, producers); err != nil {
			return err
		}
	}
	if err := l.dropStateAfter(end, seen); err != nil {
		return err
	}
	return e.commit()
}

// reindexSegment applies the segment's batches to producers, and returns epochs with the segment's leader epochs added.
func (e *Editor) reindexSegment(s *Segment, producers *producer.State, epochs []LeaderEpoch) ([]LeaderEpoch, error) {
	indexes := index.NewBuilder(s.Base, e.config.IndexIntervalBytes)
	for batch, err := range s.Batches(0, HeadersOnly) {
		if err != nil {
			return nil, err
		}
		indexes.Add(batch, batch.Position)
		abort, err := producers.Apply(batch)
		if err != nil {
			return nil, InFile(s.Log.Path(), err)
		}
		if abort != nil {
			indexes.AddAbort(*abort)
		}
		epochs = withEpoch(epochs, batch.LeaderEpoch, batch.BaseOffset)
	}
	indexes.Seal()
	// A killed broker's last writes may be in the page cache alone.
	if err := e.log.cutFile(s.Log, s.Size); err != nil {
		return nil, err
	}
	return epochs, e.log.putIndexes(s.Base, indexes)
}

// putIndexes writes the offset index last, as its presence tells the broker that all three are good.
func (l *Log) putIndexes(base record.Offset, indexes *index.Builder) error {
	var err error
	if len(indexes.Aborts) > 0 {
		err = l.putFile(base, TransactionIndex, indexes.Aborts)
	} else {
		err = l.removeIfPresent(l.join(fileName(base, TransactionIndex, InUse)))
	}
	if err != nil {
		return err
	}
	if err := l.putFile(base, TimeIndex, indexes.Times); err != nil {
		return err
	}
	return l.putFile(base, OffsetIndex, indexes.Offsets)
}

// dropStateAfter drops the snapshots and leader epochs that lie past the log end,
// and lists the epochs seen in batches.
func (l *Log) dropStateAfter(end record.Offset, seen []LeaderEpoch) error {
	for _, snapshot := range l.snapshots {
		if snapshot.Base > end {
			if err := l.removeIfPresent(snapshot.Path()); err != nil {
				return err
			}
		}
	}
	return l.editEpochs(func(epochs []LeaderEpoch) []LeaderEpoch {
		epochs = slices.DeleteFunc(epochs, func(e LeaderEpoch) bool { return e.Start > end })
		for _, e := range seen {
			epochs = withEpoch(epochs, e.Epoch, e.Start)
		}
		return epochs
	})
}
