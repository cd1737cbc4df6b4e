package store

import (
	"bufio"
	"math"

	"kdir/store/internal/index"
	"kdir/store/record"
)

const (
	replacementBuffer = 512 << 10
	// directBuffer is larger, since a direct write waits for the disk.
	directBuffer = 4 << 20
)

// Replacement writes the segment that will replace a group of adjacent segments,
// by the steps of Kafka's LocalLog.replaceSegments. Until Commit its files are
// .cleaned ones, which a starting broker deletes. Finish one before the next
// begins: the loader deletes everything between two swaps.
type Replacement struct {
	// MaxBytes is the size past which Append begins a further segment.
	MaxBytes int64

	editor *Editor
	group  []*Segment
	out    segmentWriter
}

// Replace begins a segment at the base offset of the group's first member. The
// caller defers Discard.
func (e *Editor) Replace(group []*Segment) (*Replacement, error) {
	size, direct := replacementBuffer, e.ReplaceDirect && group[0].Size > directBuffer
	if direct {
		size = directBuffer
	}
	if e.buffer == nil || e.buffer.Size() < size {
		e.buffer = bufio.NewWriterSize(nil, size)
	}
	model := writable(group[len(group)-1].Log.model())
	r := &Replacement{
		math.MaxInt32,
		e,
		group,
		segmentWriter{
			dir:           e.log.Partition,
			model:         model,
			stage:         Cleaned,
			indexInterval: e.config.IndexIntervalBytes,
			buffer:        e.buffer,
			direct:        direct,
		},
	}
	return r, r.out.open(group[0].Base)
}

// Append adds a batch, which must have its Raw bytes. One that the indexes
// could not name begins a further segment.
func (r *Replacement) Append(batch *record.Batch) error {
	if s := r.out.segment; !index.Fits(s.base, batch.LastOffset) || s.size+batch.Size > r.MaxBytes && s.size > 0 {
		if err := r.splitAt(batch); err != nil {
			return err
		}
	}
	return r.out.write(batch)
}

func (r *Replacement) splitAt(batch *record.Batch) error {
	base := batch.BaseOffset
	if batch.Count < 0 { // a legacy wrapper's header has only its last offset
		records, err := r.editor.log.NewDecoder().Records(batch)
		if err != nil {
			return err
		}
		base = records[0].Offset
	}
	if base <= r.out.segment.base {
		return damaged(r.group[0].Log.Path(), batch.Position, record.BadHeader,
			"offset %d is out of place in a segment at %d", base, r.out.segment.base)
	}
	if err := r.seal(); err != nil {
		return err
	}
	return r.out.open(base)
}

// AddAbort lists an aborted transaction. Call it after appending the marker.
func (r *Replacement) AddAbort(abort Abort) { r.out.segment.indexes.AddAbort(abort) }

// BackdateIfEmpty keeps a broker's search by time from ending at a segment without batches, which it dates by the mtime.
func (r *Replacement) BackdateIfEmpty() {
	if r.out.segment.size == 0 {
		r.out.model.ModTime = record.ErasedTimestamp.Time()
	}
}

// seal gives the open segment the mtime of the group's last member.
func (r *Replacement) seal() error { return r.out.seal(r.out.model.ModTime) }

// Commit puts the new segment in the group's place, after copying the group to
// the writer's BackupDir. Editor.Log then lists the log anew.
func (r *Replacement) Commit() error {
	if err := r.editor.backUp(r.group); err != nil {
		return err
	}
	return r.swapIn()
}

func (r *Replacement) swapIn() error {
	if err := r.seal(); err != nil {
		return err
	}
	l, written := r.editor.log, r.out.written
	r.out.written = nil // from the first rename on, leftovers are for the loader or the next Edit
	swaps, err := l.markComplete(written)
	if err != nil {
		return err
	}
	if err := r.removeGroup(); err != nil {
		return err
	}
	if err := l.fs.SyncDir(l.Path); err != nil {
		return err
	}
	return r.editor.stripSwaps(swaps)
}

// removeGroup goes oldest first, or a crash could drop a tombstone and keep the value that it deleted.
func (r *Replacement) removeGroup() error {
	l := r.editor.log
	for i, s := range r.group {
		for _, kind := range []FileKind{LogFile, OffsetIndex, TimeIndex, TransactionIndex, ProducerSnapshot} {
			if kind == ProducerSnapshot && i == 0 {
				continue
			}
			if err := r.retire(l.join(fileName(s.Base, kind, InUse))); err != nil && !isMissing(err) {
				return err
			}
		}
	}
	return nil
}

func (r *Replacement) retire(path string) error {
	if r.editor.KeepReplaced {
		return r.editor.log.fs.Rename(path, path+string(Deleted))
	}
	return r.editor.log.fs.Remove(path)
}

// Discard removes what was written, unless Commit has begun to put it in place.
func (r *Replacement) Discard() { r.out.discard() }
