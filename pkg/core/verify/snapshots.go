package verify

import (
	"slices"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

func (r *Result) checkSnapshots() {
	for _, f := range r.Log.Files {
		switch {
		case !r.wants(f) || r.File == nil && (f.Stage != store.InUse || f.Base < 0):
		case f.Kind == store.ProducerSnapshot && r.mayBeHalfWritten(f):
		case f.Kind == store.ProducerSnapshot:
			_, err := f.Producers()
			r.addDamage(err, BadProducerSnapshot, f.Base)
		case f.Kind == store.MetadataSnapshot:
			r.addDamage(r.readMetadataSnapshot(f), BadMetadataSnapshot, 0)
		}
	}
}

// mayBeHalfWritten is true of a running broker's newest producer snapshot, which it writes in place.
func (r *Result) mayBeHalfWritten(f *store.File) bool {
	snapshots := r.Log.Snapshots()
	return r.Log.State() == store.Running && len(snapshots) > 0 && f == snapshots[len(snapshots)-1]
}

func (r *Result) readMetadataSnapshot(f *store.File) error {
	closed := false
	for batch, err := range f.Batches(0, store.Checked) {
		if err != nil {
			return err
		}
		closed = batch.Control && batch.Position > 0
		r.add(Totals{Batches: 1, Bytes: batch.Size})
	}
	if !closed {
		r.Findings = append(r.Findings,
			newFinding(f, record.Position(f.Size()), BadMetadataSnapshot, "it ends before its footer"))
	}
	return nil
}

// checkSnapshotExists finds producers that the broker would forget: after a clean stop it does not look for them in the log.
func (r *Result) checkSnapshotExists(scans []*scan) {
	start, _ := r.Log.LocalStartOffset() // log-dirs check reports a bad checkpoint
	if r.Log.State() != store.Stopped ||
		!slices.ContainsFunc(scans, func(s *scan) bool { return s.lastProducer >= start }) ||
		slices.ContainsFunc(r.Log.Snapshots(), func(f *store.File) bool { return f.Base > start && f.Base <= r.End }) ||
		slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Fault != nil && f.Fault.First >= r.End }) {
		return
	}
	r.Findings = append(r.Findings, Finding{
		TopicPartition: r.Log.TopicPartition,
		File:           r.Log.Path,
		Kind:           BadProducerSnapshot,
		Offsets:        change.Span(start, r.End),
		Snapshot:       r.End,
		Detail:         "there is no producer snapshot, so the broker would forget its producers and their open transactions",
	})
}
