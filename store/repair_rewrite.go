package store

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"

	"kdir/store/internal/producer"
	"kdir/store/record"
)

// Refill is a range of offsets in another replica's log.
type Refill struct {
	Donor *Log
	// Remote replaces Donor, for a replica whose files are on another host.
	Remote      RemoteLog
	First, Next record.Offset
	// Erased are the records that were erased from this log. Thinner takes them out of the donor's batches.
	Erased  record.ErasedRanges
	Thinner record.Thinner
	// DonorHasErased is set once Batches has left one of them out.
	DonorHasErased bool
}

// RemoteLog is a replica that is not read from files.
type RemoteLog interface {
	fmt.Stringer
	// Batches yields the batches that reach into a range of offsets, with their CRCs checked.
	Batches(first, next record.Offset) iter.Seq2[*record.Batch, error]
}

// Source names the donor.
func (r *Refill) Source() string {
	if r.Remote != nil {
		return r.Remote.String()
	}
	return r.Donor.Path
}

// Batches yields the donor's batches that reach into the range, with their CRCs checked, and without the erased records.
func (r *Refill) Batches() iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for batch, err := range r.donorBatches() {
			if whole := batch.Batch; err == nil {
				batch.Batch, err = r.Erased.TakeFrom(whole, r.Thinner)
				r.DonorHasErased = r.DonorHasErased || batch.Batch != whole
			}
			if (batch.Batch != nil || err != nil) && !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

func (r *Refill) donorBatches() iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		if r.Remote != nil {
			r.Remote.Batches(r.First,
				r.Next)(func(batch *record.Batch, err error) bool { return yield(Batch{Batch: batch}, err) })
			return
		}
		// Unchecked, because the donor's damage outside the range does not matter.
		for batch, err := range r.Donor.Batches(r.First, Unchecked) {
			if err == nil {
				if batch.BaseOffset >= r.Next {
					return
				}
				err = InFile(batch.Segment.Log.Path(), batch.CheckCRC())
			}
			if !yield(batch, err) || err != nil || batch.LastOffset+1 >= r.Next {
				return
			}
		}
	}
}

// rewrite replaces a segment by its batches outside the cuts, and what takes their place.
func (m *repairer) rewrite(s *Segment, cuts []Cut) error {
	producers, err := m.log.producersAt(s.Base)
	if err != nil {
		return err
	}
	replacement, err := m.Replace([]*Segment{s})
	if err != nil {
		return err
	}
	defer replacement.Discard()
	out, size := rewriter{replacement, producers}, record.Position(s.Log.Size())
	from := record.Position(0)
	for _, cut := range append(cuts, Cut{Position: size}) {
		if err := out.copy(s.Log, from, cut.Position); err != nil {
			return err
		}
		if err := out.refill(cut.Refill); err != nil {
			return err
		}
		for i := 0; cut.Markers != nil && i < len(cut.Markers.Batches); i++ {
			if err := out.add(&cut.Markers.Batches[i]); err != nil {
				return err
			}
		}
		from = cut.End
	}
	if s.next != nil {
		return replacement.swapIn()
	}
	// Before the swap, since a broker that starts cleanly does not look for producers in the log.
	if err := m.log.putSnapshot(m.End, producers); err != nil {
		return err
	}
	if err := m.log.dropStateAfter(m.End, nil); err != nil {
		return err
	}
	return replacement.swapIn()
}

// rewriter follows the transactions of the batches that it writes, so that they are swapped in with a true index.
type rewriter struct {
	to        *Replacement
	producers *producer.State
}

func (w rewriter) copy(log *File, from, end record.Position) error {
	for batch, err := range log.batches(from, end, Checked) {
		if err == nil {
			err = w.add(batch)
		}
		if err != nil {
			return InFile(log.Path(), err)
		}
	}
	return nil
}

func (w rewriter) refill(from *Refill) error {
	if from == nil {
		return nil
	}
	end := from.First
	for batch, err := range from.Batches() {
		if err == nil {
			err = w.add(batch.Batch)
		}
		if err != nil {
			return err
		}
		end = batch.LastOffset + 1
	}
	if end == from.First {
		return fmt.Errorf("%s no longer has offset %d; run the repair again", from.Source(), from.First)
	}
	return nil
}

func (w rewriter) add(batch *record.Batch) error {
	if err := w.to.Append(batch); err != nil {
		return err
	}
	abort, err := w.producers.Apply(batch)
	if abort != nil {
		w.to.AddAbort(*abort)
	}
	return err
}

const savedPrefix, savedSuffix = "kdir-cut-", ".bin"

// SavedPath returns where Repair saves what it cuts from a position of the
// segment on: under backupDir or, without one, next to the segment. The name has
// neither a leading number nor one of Kafka's endings, so the broker leaves it
// alone. It has the file's size, so that a later repair does not overwrite it.
func (s *Segment) SavedPath(backupDir string, at record.Position) string {
	dir := s.Log.in.Path
	if backupDir != "" {
		dir = filepath.Join(backupDir, filepath.Base(dir))
	}
	return filepath.Join(dir, fmt.Sprintf(savedPrefix+"%d-at-%d-of-%d"+savedSuffix, s.Base, at, s.Log.Size()))
}

func (m *repairer) saveCuts() error {
	for _, cut := range m.Cuts {
		if cut.Blank || cut.End == cut.Position {
			continue
		}
		if err := m.save(m.segment(cut.Base), cut.Position, cut.End); err != nil {
			return err
		}
	}
	return nil
}

func (m *repairer) save(s *Segment, from, end record.Position) (err error) {
	var target savedDir
	if m.writer.BackupDir != "" {
		if target, err = m.makeBackupDir(); err != nil {
			return err
		}
	}
	path := s.SavedPath(m.writer.BackupDir, from)
	if err := s.Log.copyVerified(context.Background(), int64(from), int64(end-from), path,
		target.restrict(writable(s.Log.model())), nil); err != nil {
		return CutBytesNotSaved.errorf("save the bytes to be cut: %w", err)
	}
	return m.log.fs.SyncDir(filepath.Dir(path))
}

// setAside takes a whole log file out of the log. Without a BackupDir a rename saves the file, which needs no space.
func (m *repairer) setAside(s *Segment) error {
	if s.Log.Size() > 0 && m.writer.BackupDir == "" {
		return m.log.fs.Rename(s.Log.Path(), s.SavedPath("", 0))
	}
	if s.Log.Size() > 0 {
		if err := m.save(s, 0, record.Position(s.Log.Size())); err != nil {
			return err
		}
	}
	return m.log.fs.Remove(s.Log.Path())
}
