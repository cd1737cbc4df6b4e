package store

import (
	"errors"
	"fmt"
	"slices"

	"kdir/store/record"
)

// Repair is the work that fixes one log. Segments are named by their base offsets.
type Repair struct {
	// FirstSegment, if set, is the base of an empty segment to make in a log that has none, for a Cut to name.
	FirstSegment *record.Offset
	// Patches are faults with a Patch.
	Patches []*Fault
	// Cuts are in the order of the log.
	Cuts []Cut
	// Drop are the newest segments, which go whole.
	Drop []record.Offset
	// Split are segments with offsets that their indexes cannot name.
	Split []record.Offset
	// Reindex are segments that get new indexes. Those with a cut get them anyway.
	Reindex []record.Offset
	// Snapshots are the offsets of producer snapshots to make anew.
	Snapshots []record.Offset
	// Epochs, unless nil, replace leader-epoch-checkpoint.
	Epochs []LeaderEpoch
	// End is the log end afterwards.
	End record.Offset
	// Unclean removes the dir's clean-stop marker, so that the controller no
	// longer takes this replica to have all that it had.
	Unclean bool
}

// Cut is bytes that leave a log file. They are saved first.
type Cut struct {
	Base          record.Offset
	Position, End record.Position
	// Refill, if set, takes their place.
	Refill *Refill
	// Markers, if set, take their place otherwise.
	Markers *Markers
	// Blank is set for preallocated zeros, which are not worth saving.
	Blank bool
}

// Markers end the transactions whose own markers are among the bytes of a Cut.
type Markers struct{ Batches []record.Batch }

// CheckRepairable says why Writer.Repair would refuse a log of a node.
func (l *Log) CheckRepairable() error {
	if err := l.checkNoOtherCopy(); err != nil {
		return err
	}
	return l.checkPathAndCheckpoints()
}

// Repair fixes a log that was listed under the writer's locks. After an
// interruption the log is no worse than it was, and a new check finds what is left.
func (w *Writer) Repair(l *Log, config LogConfig, r Repair) error {
	if err := l.CheckRepairable(); err != nil {
		return err
	}
	m := &repairer{&Editor{writer: w, log: l, config: config}, r}
	for _, step := range []func() error{
		m.finishSwaps, m.patchHeaders, m.putEpochs, m.saveCuts, m.markUnclean, m.makeFirstSegment,
		m.lowerCheckpoints, m.dropSegments, m.cutSegments, m.rebuild,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

type repairer struct {
	*Editor
	Repair
}

func (m *repairer) segment(base record.Offset) *Segment { return m.log.Segments[m.log.segmentAt(base)] }

// patchHeaders writes in place. That needs no space, and a torn write leaves a fault of the same kind.
func (m *repairer) patchHeaders() error {
	for _, fault := range m.Patches {
		log := m.segment(fault.Segment.Base).Log
		file, err := m.log.fs.Update(log.Path())
		if err != nil {
			return err
		}
		_, err = file.WriteAt(fault.Patch.bytes, int64(fault.Patch.at))
		if err = errors.Join(err, m.log.fs.SetModTime(log.Path(), log.ModTime()), file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return m.commit()
}

func (m *repairer) putEpochs() error {
	if m.Epochs == nil {
		return nil
	}
	return m.writer.ReplaceEpochs(m.log, m.Epochs)
}

// markUnclean comes before any cut: a shortened replica that counted as clean could be elected.
func (m *repairer) markUnclean() error {
	if !m.Unclean {
		return nil
	}
	return m.writer.MarkUnclean(m.log.Dir)
}

// makeFirstSegment leaves a log that ends below its recovery point, which a new check finds.
func (m *repairer) makeFirstSegment() error {
	if m.FirstSegment == nil {
		return nil
	}
	// Indexes that have outlived their log files must not be mistaken for those of the new segments.
	if err := m.Unlink(m.log.Debris); err != nil {
		return err
	}
	return m.startSegment(*m.FirstSegment)
}

// lowerCheckpoints also comes before the cuts. From the lowered recovery point
// on, a broker that starts without the marker finishes an interrupted truncation itself.
func (m *repairer) lowerCheckpoints() error {
	if len(m.Cuts) == 0 {
		return nil
	}
	for _, name := range allCheckpoints {
		offset, _, err := m.log.Checkpoint(name)
		if err == nil && offset > m.End {
			err = m.log.Dir.setCheckpoint(name, m.log.TopicPartition, m.End)
		}
		if err != nil {
			return err
		}
	}
	if err := m.log.Dir.saveCheckpoints(); !isDiskFull(err) { // Writer.Close tries again
		return err
	}
	return nil
}

// dropSegments goes newest first, so that an interruption leaves no hole.
func (m *repairer) dropSegments() error {
	if len(m.Drop) == 0 {
		return nil
	}
	for _, base := range slices.Backward(m.Drop) {
		s := m.segment(base)
		if err := m.setAside(s); err != nil {
			return err
		}
		for _, index := range s.Files()[1:] {
			if err := m.log.fs.Remove(index.Path()); err != nil {
				return err
			}
		}
	}
	return m.commit()
}

// cutSegments goes oldest first, as a segment's transaction index is built on the segments before it.
func (m *repairer) cutSegments() error {
	bases := slices.Clone(m.Split)
	for _, cut := range m.Cuts {
		bases = append(bases, cut.Base)
	}
	slices.Sort(bases)
	for _, base := range slices.Compact(bases) {
		var err error
		s := m.segment(base)
		cuts := slices.DeleteFunc(slices.Clone(m.Cuts), func(cut Cut) bool { return cut.Base != base })
		if len(cuts) == 1 && cuts[0].Refill == nil && cuts[0].Markers == nil && int64(cuts[0].End) == s.Log.Size() &&
			!slices.Contains(m.Split, base) {
			err = m.shorten(s, cuts[0].Position)
			m.Reindex = append(m.Reindex, base)
		} else {
			err = m.rewrite(s, cuts)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// shorten needs no space. The offset index goes first: without it the broker
// recovers this one segment, and cuts it at the same place.
func (m *repairer) shorten(s *Segment, at record.Position) error {
	if s.Log.info.Link {
		return fmt.Errorf("%s is a link, and kdir follows no link when it writes", s.Log.Path())
	}
	if err := m.log.removeDurably(m.log.join(fileName(s.Base, OffsetIndex, InUse))); err != nil {
		return err
	}
	if err := m.log.cutFile(s.Log, int64(at)); err != nil {
		return err
	}
	if s.next == nil {
		if err := m.log.dropStateAfter(m.End, nil); err != nil {
			return err
		}
	}
	return m.commit()
}

// rebuild makes the snapshots and indexes that were asked for, from a log that is sound by now.
func (m *repairer) rebuild() error {
	// Indexes without a log file were the sign of a loss, which is dealt with now.
	orphans := slices.DeleteFunc(slices.Clone(m.log.Debris), func(f *File) bool { return f.Stage != InUse })
	if err := m.Unlink(orphans); err != nil {
		return err
	}
	for _, at := range m.Snapshots {
		if err := m.rebuildSnapshot(at); err != nil {
			return err
		}
	}
	if err := m.commit(); err != nil || len(m.Reindex) == 0 {
		return err
	}
	stale := slices.DeleteFunc(slices.Clone(m.log.Segments), func(s *Segment) bool { return !slices.Contains(m.Reindex, s.Base) })
	return m.reindex(stale)
}

func (m *repairer) rebuildSnapshot(at record.Offset) error {
	if len(m.log.Segments) == 0 || at <= m.log.Segments[0].Base || at > m.End {
		return m.log.removeIfPresent(m.log.join(fileName(at, ProducerSnapshot, InUse))) // as the loader would
	}
	producers, err := m.log.producersAt(at)
	if err != nil {
		return err
	}
	return m.log.putSnapshot(at, producers)
}
