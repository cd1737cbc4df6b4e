package store

import (
	"encoding/binary"
	"hash/crc32"
	"slices"

	"kdir/store/record"
)

// The sizes of a transaction marker's batch. A delete horizon makes its timestamp delta longer.
const (
	smallestMarker = 78
	largestMarker  = smallestMarker + binary.MaxVarintLen64 - 1
)

// MayHoldMarker reports whether a transaction marker can be among the batches lost to the fault.
func (f *Fault) MayHoldMarker() bool {
	if !f.Single {
		return f.Next > f.First || f.OpenEnded
	}
	size, h := f.End-f.Position, f.header
	// One field may be damaged, so two must say that it is data.
	data := h != nil && !h.Control && (h.BaseSequence >= 0 || h.ProducerID == record.NoProducer && !h.Transactional)
	return size >= smallestMarker && size <= largestMarker && !data
}

// restoreMarker returns the damaged batch as it was written, if it is a
// transaction marker in which one byte has changed. About one in 250,000 damaged
// batches of this size passes its CRC by chance after some such change, and
// then it would still need a marker's fixed fields.
func (f *search) restoreMarker() *record.Batch {
	h, ok := f.headerAt(f.start)
	if !ok || h.Magic != 2 || h.Size < smallestMarker || h.Size > largestMarker {
		return nil
	}
	raw := f.read(make([]byte, h.Size), f.start)
	table := crc32.MakeTable(crc32.Castagnoli)
	for at := crcAt; at < len(raw); at++ {
		for range 256 { // which ends on the value that it began with
			raw[at]++
			if crc32.Checksum(raw[attributesAt:], table) != binary.BigEndian.Uint32(raw[crcAt:]) {
				continue
			}
			if batch, err := record.ParseBatchAt(raw, f.start); err == nil && isMarker(&batch) {
				return &batch
			}
		}
	}
	return nil
}

func isMarker(b *record.Batch) bool {
	if !b.Control || !b.Transactional || b.Count != 1 || b.BaseSequence != -1 {
		return false
	}
	_, ok, _ := b.Marker()
	return ok
}

// patchFor returns the patch that puts a batch back. Of a restored marker it has every byte.
func patchFor(batch *record.Batch, marker bool) *Patch {
	if marker {
		return &Patch{batch.Position, slices.Clone(batch.Raw)}
	}
	return &Patch{batch.Position, slices.Clone(batch.Raw[:magicAt+1])}
}
