package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"kdir/store/internal/index"
	"kdir/store/record"
)

// Where a batch's fields lie. The CRC covers none of the first four of v2.
const (
	lengthAt     = 8
	epochAt      = 12 // the CRC, in the legacy formats
	magicAt      = 16
	crcAt        = 17
	attributesAt = 21

	smallestBatch = 26 // an empty message of v0
)

const (
	searchWindow = 64 << 10
	// A checksum is followed this far past the likely end, and this far in all, to learn a batch's true length.
	checksumSlack = 1 << 20
	checksumReach = 32 << 20
	// Bytes made to look like many long batches would otherwise take quadratic time.
	maxWastedBytes = 4 << 30
)

// resumption is where a segment goes on after damage.
type resumption struct {
	// at is the next batch, or the end of the file.
	at record.Position
	// header is the damaged batch's, if it makes sense.
	header *record.Batch
	// single is set if the damage is known to be one batch.
	single bool
	// fixed is the batch itself, if only its length or its magic was wrong.
	fixed *record.Batch
}

// search finds the end of damage. A good CRC alone proves nothing, since a
// record's value may hold a batch. So it asks, in this order:
//
//  1. The damaged batch's checksum, which matches at its true end if only the length or magic is wrong.
//  2. Its length, if another batch or the end of the file is there.
//  3. Each byte up to the next batch that the offset index confirms: see isLogBatch.
type search struct {
	segment *Segment
	reader  io.ReaderAt
	start   record.Position
	// stop is a batch that the index confirms if anchored, else the end of the file.
	stop     record.Position
	anchored bool
	// first and limit bound the offsets of any batch before stop.
	first, limit record.Offset
	header       *record.Batch

	window   []byte
	windowAt record.Position
	err      error // the first failed read

	around enclosingRecord
	run    run
	wasted int64
}

// resync finds what follows the damage at start, before which the offsets below first lie.
func (s *Segment) resync(reader io.ReaderAt, start record.Position, first record.Offset) (resumption, error) {
	f := &search{segment: s, reader: reader, start: start, stop: record.Position(s.Log.Size()), first: first, limit: s.limit()}
	f.findAnchor()
	if h, ok := f.headerAt(start); ok && f.isPlausible(&h) {
		f.header = &h
	}
	found := resumption{header: f.header}
	found.at, found.single = f.claimedEnd()
	if !found.single {
		found.at = f.firstLogBatch()
	}
	found.fixed = f.fixByChecksum(found.at)
	if found.fixed != nil {
		found.at = found.fixed.End()
	}
	return found, f.err
}

// noSoundBatchFollows reports whether the file holds no sound batch from the damage at start on.
func (s *Segment) noSoundBatchFollows(start record.Position, last record.Offset) bool {
	reader, err := s.Log.open()
	if err != nil {
		return false
	}
	defer func() { _ = reader.Close() }()
	for int64(start) < s.Log.Size() {
		found, err := s.resync(reader, start, last+1)
		start = found.at
		if err != nil || found.fixed != nil || s.intactAt(start) {
			return false
		}
	}
	return true
}

// limit returns the first offset that is too high for the segment.
func (s *Segment) limit() record.Offset {
	if s.next == nil {
		return maxOffset
	}
	return s.next.Base
}

func (s *Segment) intactAt(at record.Position) bool {
	for _, err := range s.Log.Batches(at, Checked) {
		return err == nil
	}
	return false
}

// offsetCount returns how many offsets a batch's header covers.
func offsetCount(b *record.Batch) int64 { return int64(b.LastOffset-b.BaseOffset) + 1 }

func (f *search) findAnchor() {
	for after := f.start; ; {
		var next OffsetEntry
		// The last entry that a binary search finds beyond its goal is the first such. The index is only a hint.
		_, _, _ = indexFloor(f.segment.OffsetIndex, func(e OffsetEntry) bool {
			if e.Position > after {
				next = e
			}
			return e.Position > after
		})
		if next.Position <= after || next.Position >= f.stop {
			return
		}
		if h, ok := f.headerAt(next.Position); ok && f.inRange(&h) && h.BaseOffset <= next.Offset &&
			f.segment.intactAt(h.Position) {
			f.stop, f.limit, f.anchored = h.Position, h.BaseOffset, true
			return
		}
		after = next.Position
	}
}

// bytesAt returns at least a header's worth from a position on, unless the file ends first.
func (f *search) bytesAt(at record.Position) []byte {
	if i := int64(at - f.windowAt); i >= 0 && i+record.HeaderSize <= int64(len(f.window)) {
		return f.window[i:]
	}
	return f.read(make([]byte, record.HeaderSize), at)
}

func (f *search) read(p []byte, at record.Position) []byte {
	p = p[:min(int64(len(p)), max(f.segment.Log.Size()-int64(at), 0))]
	n, err := f.reader.ReadAt(p, int64(at))
	if err != nil && !errors.Is(err, io.EOF) && f.err == nil {
		f.err = err
	}
	return p[:n]
}

func (f *search) headerAt(at record.Position) (record.Batch, bool) {
	header, err := record.ParseHeader(f.bytesAt(at))
	header.Position = at
	return header, err == nil
}

func (f *search) inRange(h *record.Batch) bool {
	return h.BaseOffset >= f.first && h.LastOffset >= h.BaseOffset && h.LastOffset < f.limit && index.Fits(f.first, h.LastOffset)
}

// isPlausible reports whether h is the damaged batch's own header, as opposed to noise that happens to parse.
func (f *search) isPlausible(h *record.Batch) bool {
	if !f.inRange(h) || h.Codec > record.Zstd {
		return false
	}
	if h.Magic == 2 {
		return h.Count >= 0 && int64(h.Count) <= offsetCount(h)
	}
	keyAt := magicAt + 2 + 8*int(h.Magic) // after the attributes and, in v1, the timestamp
	keyLength := int64(int32(binary.BigEndian.Uint32(f.bytesAt(h.Position)[keyAt:])))
	return keyLength >= -1 && keyLength < h.Size
}

// claimedEnd returns where the damaged batch says that it ends, and whether the bytes there confirm that.
func (f *search) claimedEnd() (record.Position, bool) {
	b := f.bytesAt(f.start)
	if len(b) < epochAt {
		return 0, false
	}
	end := f.start + epochAt + record.Position(int32(binary.BigEndian.Uint32(b[lengthAt:])))
	if end < f.start+smallestBatch || end >= f.stop {
		return end, end == f.stop
	}
	next, ok := f.headerAt(end)
	return end, ok && (f.inRange(&next) && next.BaseOffset > f.first || f.segment.intactAt(end))
}

// firstLogBatch tries every position after the damage.
func (f *search) firstLogBatch() record.Position {
	buffer := make([]byte, searchWindow+record.HeaderSize)
	for from := f.start + 1; from < f.stop && f.err == nil; from += searchWindow {
		f.window, f.windowAt = f.read(buffer, from), from
		if isZeros(f.window) {
			continue
		}
		for i := range min(len(f.window)-magicAt, searchWindow, int(f.stop-from)) {
			at, b := from+record.Position(i), f.window[i:]
			// A record's length is followed by a zero byte.
			if at >= f.around.end && (b[1] == 0 || b[2] == 0 || b[3] == 0 || b[4] == 0) {
				f.noteRecord(b, at)
			}
			if f.couldStartBatch(b) && f.isLogBatch(at) {
				return at
			}
		}
	}
	return f.stop
}

// couldStartBatch is the quick test that nearly every position fails.
func (f *search) couldStartBatch(b []byte) bool {
	return b[magicAt] <= 2 && [4]byte(b[lengthAt:]) != [4]byte{} && index.Fits(f.first, record.Offset(binary.BigEndian.Uint64(b)))
}

var zeroPage [4096]byte

func isZeros(b []byte) bool {
	for page := range slices.Chunk(b, len(zeroPage)) {
		if string(page) != string(zeroPage[:len(page)]) {
			return false
		}
	}
	return true
}

// fixByChecksum looks for the end at which the damaged batch's stored CRC is right after all.
func (f *search) fixByChecksum(likelyEnd record.Position) *record.Batch {
	head := f.read(make([]byte, record.HeaderSize), f.start)
	if len(head) < smallestBatch || isZeros(head[epochAt:attributesAt]) {
		return nil
	}
	end := min(f.stop, likelyEnd+checksumSlack, f.start+checksumReach)
	if batch := f.followChecksum(attributesAt, end, crc32.MakeTable(crc32.Castagnoli), head[crcAt:]); batch != nil ||
		head[magicAt] > 1 {
		return batch
	}
	return f.followChecksum(magicAt, end, crc32.IEEETable, head[epochAt:])
}

func (f *search) followChecksum(covered, end record.Position, table *crc32.Table, stored []byte) *record.Batch {
	want, sum := ^binary.BigEndian.Uint32(stored), ^uint32(0)
	buffer := make([]byte, searchWindow)
	for from := f.start + covered; from < end && f.err == nil; from += searchWindow {
		for i, c := range f.read(buffer[:min(searchWindow, end-from)], from) {
			sum = table[byte(sum)^c] ^ sum>>8
			if sum != want {
				continue
			}
			if batch := f.reframe(int(from-f.start)+i+1, covered == attributesAt); batch != nil {
				return batch
			}
		}
	}
	return nil
}

// reframe gives the damaged batch another size. Its records must decode, as a CRC can match by chance.
func (f *search) reframe(size int, v2 bool) *record.Batch {
	raw := f.read(make([]byte, size), f.start)
	if len(raw) < smallestBatch {
		return nil
	}
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(size-epochAt))
	if v2 {
		raw[magicAt] = 2
	}
	batch, err := record.ParseBatchAt(raw, f.start)
	if err == nil {
		_, err = f.segment.Log.NewDecoder().Records(&batch)
	}
	if err != nil {
		return nil
	}
	return &batch
}
