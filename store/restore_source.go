package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"kdir/store/record"
)

// SavedLog is a partition to restore, wherever it is kept: the offsets from Start up to, but excluding, End.
type SavedLog struct {
	Start, End record.Offset
	// StartUnknown is set if Start is only where the first saved segment begins.
	StartUnknown bool
	Bytes        int64
	// Segments are the files that the batches were in, oldest first, as far as that is known.
	Segments []SavedSegment
	// Batches yields the batches that hold a range of offsets, each checked against
	// its checksum. The caller may change a batch's bytes, which last until the next one.
	Batches func(ctx context.Context, from, to record.Offset) iter.Seq2[*record.Batch, error]
	// Committed lists the producers whose transaction is open at End, and was committed later.
	Committed []int64
}

// Without returns the log without some records.
func (s *SavedLog) Without(erased record.ErasedRanges, newThinner func() record.Thinner) *SavedLog {
	if len(erased) == 0 {
		return s
	}
	thinned := *s
	thinned.Batches = func(ctx context.Context, from, to record.Offset) iter.Seq2[*record.Batch, error] {
		return func(yield func(*record.Batch, error) bool) {
			thinner := newThinner()
			for batch, err := range s.Batches(ctx, from, to) {
				if err == nil {
					batch, err = erased.TakeFrom(batch, thinner)
				}
				if (batch != nil || err != nil) && !yield(batch, err) {
					return
				}
			}
		}
	}
	return &thinned
}

// SavedSegment is a log file that a backup read.
type SavedSegment struct {
	Base record.Offset
	// Modified is the age of records that have no timestamps.
	Modified record.Timestamp
}

// ErrHoldsRecords means that a log has records which a restore would overwrite.
var ErrHoldsRecords = errors.New("it holds other records")

// BatchDigest sums up a sequence of batches by their offsets and checksums.
type BatchDigest uint32

// Add returns the digest with one more batch.
func (d BatchDigest) Add(batch *record.Batch) BatchDigest {
	const throughCRC = 21
	return BatchDigest(crc32.Update(uint32(d), crc32.IEEETable, batch.Raw[:throughCRC]))
}

// CheckCopy fails with ErrHoldsRecords unless held, the batches of a restored log from
// an offset on, are the saved ones. If the log is compacted, records may be missing.
func (s *SavedLog) CheckCopy(
	ctx context.Context,
	from record.Offset,
	held iter.Seq2[*record.Batch, error],
	compacted bool,
) error {
	return s.pair(ctx, from, held, func(saved, held *record.Batch) error {
		switch {
		case saved == nil && (held.Count == 0 || held.LastOffset >= s.End):
		case saved == nil:
			return fmt.Errorf("%w, at offset %d", ErrHoldsRecords, held.BaseOffset)
		case held == nil && !compacted:
			return fmt.Errorf("%w, and lacks offset %d", ErrHoldsRecords, saved.BaseOffset)
		case held == nil, sameRecords(held, saved), compacted && isCompactedFrom(held, saved):
		case min(saved.BaseOffset, held.BaseOffset) < s.Start, saved.Count < 0 && held.BaseOffset == s.Start:
			// The restore has taken the records below the log start out of this batch.
		default:
			return fmt.Errorf("%w, at offset %d", ErrHoldsRecords, held.BaseOffset)
		}
		return nil
	})
}

// pair walks the saved batches and those of a log side by side, and visits those that end
// at the same offset together. It stops after the log's first batch beyond End.
func (s *SavedLog) pair(
	ctx context.Context,
	from record.Offset,
	log iter.Seq2[*record.Batch, error],
	visit func(saved, held *record.Batch) error,
) error {
	next, stop := iter.Pull2(log)
	defer stop()
	held, heldErr, _ := next()
	for saved, err := range s.Batches(ctx, from, s.End) {
		if err != nil {
			return err
		}
		matched := false
		for ; heldErr == nil && held != nil && held.LastOffset <= saved.LastOffset; held, heldErr, _ = next() {
			partner := saved
			// Compaction can end a legacy wrapper, whose header has no first offset, earlier.
			if held.LastOffset < saved.LastOffset && saved.Count >= 0 {
				partner = nil
			}
			if err := visit(partner, held); err != nil {
				return err
			}
			matched = matched || partner != nil
		}
		if heldErr != nil {
			return heldErr
		}
		if matched {
			continue
		}
		if err := visit(saved, nil); err != nil {
			return err
		}
	}
	for ; heldErr == nil && held != nil; held, heldErr, _ = next() {
		if err := visit(nil, held); err != nil || held.LastOffset >= s.End {
			return err
		}
	}
	return heldErr
}

// sameRecords leaves out the leader epoch and the producer id, which a restore changes.
func sameRecords(a, b *record.Batch) bool {
	if a.Magic < 2 || b.Magic < 2 {
		return bytes.Equal(a.Raw, b.Raw)
	}
	return a.BaseOffset == b.BaseOffset && a.BaseTimestamp == b.BaseTimestamp && a.MaxTimestamp == b.MaxTimestamp &&
		bytes.Equal(a.Raw[record.HeaderSize:], b.Raw[record.HeaderSize:])
}

// isCompactedFrom reports whether rest can be what compaction has left of a batch that ends at the same offset.
func isCompactedFrom(rest, whole *record.Batch) bool {
	if whole.Magic < 2 {
		return true // compaction gives such a batch another header
	}
	return rest.BaseOffset == whole.BaseOffset &&
		(rest.Count < whole.Count || rest.Count == whole.Count && rest.HasDeleteHorizon && rest.MaxTimestamp == whole.MaxTimestamp)
}
