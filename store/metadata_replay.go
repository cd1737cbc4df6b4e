package store

import (
	"iter"
	"slices"

	"kdir/store/record"
)

// applyFunc takes one batch of metadata, as kraft.Image.Apply and kraft.State.Apply do.
type applyFunc func(*record.Batch, []record.Record) error

// metadataSnapshots returns the snapshots of a metadata log, oldest first.
func (l *Log) metadataSnapshots() []*File {
	return slices.DeleteFunc(slices.Clone(l.Files),
		func(f *File) bool { return f.Kind != MetadataSnapshot || f.Stage != InUse || f.Base == noBase })
}

// replaySnapshot applies every batch of a metadata snapshot, and fails if the snapshot has no footer.
func (f *File) replaySnapshot(decoder *record.Decoder, apply applyFunc) error {
	hasFooter := false
	for batch, err := range f.Batches(0, Checked) {
		if err != nil {
			return err
		}
		if err := f.replayBatch(batch, decoder, apply); err != nil {
			return err
		}
		hasFooter = batch.Control && batch.Position > 0
	}
	if !hasFooter {
		return damaged(f.Path(), record.Position(f.Size()), record.Truncated, "the snapshot has no footer")
	}
	return nil
}

// replayBatch decodes and applies one of the file's batches. A record that apply refuses is damage.
func (f *File) replayBatch(batch *record.Batch, decoder *record.Decoder, apply applyFunc) error {
	records, err := decoder.Records(batch)
	if err != nil {
		return InFile(f.Path(), err)
	}
	if err := apply(batch, records); err != nil {
		return damaged(f.Path(), batch.Position, record.BadRecords, "%v", err)
	}
	return nil
}

// metadataBatches is Batches for a metadata log, in which a gap is damage. It ends at the first error.
func (l *Log) metadataBatches(from record.Offset) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		next := from
		for batch, err := range l.Batches(from, Checked) {
			if err == nil && batch.BaseOffset > next {
				err = damaged(batch.Segment.Log.Path(), batch.Position, record.BadHeader,
					"offsets %d to %d are in neither the log nor a snapshot", next, batch.BaseOffset-1)
			}
			if !yield(batch, err) || err != nil {
				return
			}
			next = batch.LastOffset + 1
		}
	}
}
