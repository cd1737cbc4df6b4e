package compact

import (
	"fmt"
	"slices"

	"kdir/store"
	"kdir/store/record"
)

// rules are what Kafka's Cleaner knows beside its key map. Workers share them, read-only.
type rules struct {
	now        record.Timestamp
	newHorizon record.Timestamp
	// Legacy tombstones have no horizon. They go from segments last modified at or before this.
	legacyHorizon record.Timestamp
	start         record.Offset // of the log
	aborted       store.AbortedSet
	producers     map[int64]store.Producer // those that have not expired
	// A batch that ends just below one of these stays, to show where the log had got to.
	pinnedEnds []record.Offset
}

func newRules(part *Partition, options Options) (*rules, error) {
	s, now := part.settings, record.TimestampOf(options.Now)
	r := &rules{
		now: now, newHorizon: after(max(now, record.TimestampOf(options.Clock)), s.deleteRetention),
		producers: map[int64]store.Producer{},
	}
	if clean := below(part.log.Segments[len(part.Retention):], part.FirstDirtyOffset); len(clean) > 0 {
		r.legacyHorizon = record.TimestampOf(clean[len(clean)-1].Log.ModTime()) - record.Timestamp(s.deleteRetention)
	}
	aborts, err := part.log.Aborts()
	if err != nil {
		return nil, err
	}
	if r.start, err = part.log.StartOffset(); err != nil {
		return nil, err
	}
	// Kafka's cleaner does not look up aborts below the log start. It takes their records for committed, and lets their markers expire.
	r.aborted = store.NewAbortedSet(slices.DeleteFunc(aborts, func(a store.Abort) bool { return a.Marker < r.start }))
	producers, err := part.log.Producers()
	if err != nil {
		return nil, err
	}
	for _, p := range producers {
		if p.InTransaction() || int64(now-p.Timestamp) < s.producerExpiry {
			r.producers[p.ID] = p
		}
	}
	watermark, err := part.log.HighWatermark()
	r.pinnedEnds = []record.Offset{watermark}
	if s.before44 {
		r.pinnedEnds = append(r.pinnedEnds, part.CleanableEnd)
	}
	return r, err
}

// pinned reports whether a batch stays as a bare header once it has no records.
// A producer's last batch holds its sequence number, and its markers its epoch.
func (r *rules) pinned(b *record.Batch) bool {
	if b.Magic < 2 {
		return false
	}
	if slices.Contains(r.pinnedEnds, b.LastOffset+1) {
		return true
	}
	p, live := r.producers[b.ProducerID]
	if p.LastOffset >= 0 {
		return live && b.LastOffset == p.LastOffset
	}
	return b.Control && b.ProducerEpoch == p.Epoch
}

// tombstonesExpired reports whether the tombstones in a batch have had their time.
func (r *rules) tombstonesExpired(b *record.Batch, in *store.Segment) bool {
	if b.Magic < 2 {
		return record.TimestampOf(in.Log.ModTime()) <= r.legacyHorizon
	}
	return b.HasDeleteHorizon && b.BaseTimestamp <= r.now
}

// fate is what becomes of a batch, as far as keys have no say.
type fate uint8

const (
	byKey    fate = iota // each record stays if it is marked
	keep                 // a control batch that is still needed
	stamp                // a marker that starts to expire
	expiring             // a marker that waits for its horizon
	discard              // aborted, expired or already empty
)

func (r *rules) fateOfData(b *record.Batch) fate {
	if b.Count == 0 || r.aborted.Contains(b) {
		return discard
	}
	return byKey
}

// transactions follows transactions through a log, in order, by producer.
type transactions map[int64]batchesMet

// batchesMet says which kinds of batches wait for a marker. Below the log start, one may have outlived its own.
type batchesMet struct {
	committed, aborted bool
	// readable is set if the newest is not below the log start, and readableAborted if the index lists it.
	readable, readableAborted bool
}

// fateOf returns a batch's fate. A marker stays while this pass meets any batch
// of its transaction, even one that it drops.
func (t transactions) fateOf(b *record.Batch, r *rules) (fate, error) {
	if !b.Control {
		if b.Transactional {
			met, aborted := t[b.ProducerID], r.aborted.Contains(b)
			t[b.ProducerID] = batchesMet{met.committed || !aborted, met.aborted || aborted, b.LastOffset >= r.start, aborted}
		}
		return r.fateOfData(b), nil
	}
	marker, isMarker, err := b.Marker()
	switch {
	case err != nil || b.Count == 0:
		return discard, err
	case !isMarker:
		return keep, nil
	}
	met := t[b.ProducerID]
	if delete(t, b.ProducerID); met.committed && !marker.Commit {
		t[b.ProducerID] = batchesMet{committed: true}
	}
	switch _, listed := r.abortAt(b); {
	case met.readable && (met.readableAborted == marker.Commit || met.readableAborted != listed):
		// Going on would let aborted records replace committed ones, or drop committed ones.
		return keep, &record.CorruptError{Position: b.Position, Damage: record.BadRecords, Detail: fmt.Sprintf(
			"the transaction index disagrees with the marker at offset %d on whether producer %d aborted",
			b.LastOffset,
			b.ProducerID,
		)}
	case marker.Commit && met.committed, !marker.Commit && met.aborted:
		return keep, nil
	case !b.HasDeleteHorizon:
		return stamp, nil
	case b.BaseTimestamp <= r.now:
		return discard, nil
	}
	return expiring, nil
}

// abortAt returns the transaction index's entry for a marker.
func (r *rules) abortAt(marker *record.Batch) (store.Abort, bool) {
	aborts := r.aborted[marker.ProducerID]
	i, found := slices.BinarySearchFunc(aborts, marker.LastOffset,
		func(a store.Abort, offset record.Offset) int { return int(a.Marker - offset) })
	if !found {
		return store.Abort{}, false
	}
	return aborts[i], true
}
