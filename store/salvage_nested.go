package store

import (
	"bytes"
	"encoding/binary"

	"kdir/store/record"
)

// enclosingRecord is a whole record among the damaged bytes. What lies in it is a user's data.
type enclosingRecord struct {
	value, end record.Position
	// From tail on, the record has no more bytes of its own that would break a run of headers.
	tail record.Position
}

// run is what came of following headers, each to the next, from some position.
type run struct {
	// next is the first of its headers that the search has yet to pass. The result holds for all of them.
	next record.Position
	// reaches is set if they lead exactly to the search's stop. A batch in a
	// value does not, as the rest of its record comes between.
	reaches bool
	// meetsDamage is set if they end as a log does in further damage.
	meetsDamage bool
}

// isLogBatch reports whether a batch belongs to the log, as opposed to being stored inside a record. In doubt it returns false, which is safe because bytes that are cut are saved.
func (f *search) isLogBatch(at record.Position) bool {
	h, ok := f.headerAt(at)
	if !ok || !f.inRange(&h) || h.End() > f.stop {
		return false
	}
	if f.run.next != at {
		f.run = f.follow(h)
	}
	f.run.next = h.End()
	if !f.isOutsideRecords(&h) {
		return false
	}
	if f.segment.intactAt(at) {
		return true
	}
	f.wasted += h.Size
	if f.wasted > maxWastedBytes && f.err == nil {
		f.err = damaged(f.segment.Log.Path(), f.start, record.BadRecords, "too many false batches follow to search them all")
	}
	return f.err != nil
}

func (f *search) isOutsideRecords(h *record.Batch) bool {
	// A run that passes through the record's own bytes disproves the record:
	// compression leaves the start of one readable, with a length that overshoots.
	enclosed := h.Position < f.around.end && (!f.run.reaches || h.Position >= f.around.tail)
	switch {
	case h.Position == f.around.value || f.followsItsLength(h):
		return false
	case f.header == nil || h.Position >= f.header.End():
		return !enclosed && (f.run.reaches || f.run.meetsDamage)
	case h.BaseOffset == f.header.BaseOffset:
		// A broker that missed a torn batch writes on behind it, from the same offset.
		return f.run.reaches
	}
	// The damaged batch claims these bytes, but its length may be wrong too.
	return !enclosed && f.run.reaches && (f.anchored || h.BaseOffset == f.header.LastOffset+1)
}

// followsItsLength reports whether the batch's size stands before it, as before a
// field of a record or of a legacy message. The last field of either ends where
// the batch around it does, so that the headers lead on from it as from a batch of the log.
func (f *search) followsItsLength(h *record.Batch) bool {
	if h.Position < f.start+smallestBatch {
		return false
	}
	before := f.read(make([]byte, binary.MaxVarintLen32), h.Position-binary.MaxVarintLen32)
	return bytes.HasSuffix(before, binary.BigEndian.AppendUint32(nil, uint32(h.Size))) ||
		h.Magic == 2 && bytes.HasSuffix(before, binary.AppendVarint(nil, h.Size))
}

func (f *search) follow(h record.Batch) run {
	for h.End() < f.stop {
		next, ok := f.headerAt(h.End())
		if !ok || !f.inRange(&next) || next.BaseOffset <= h.LastOffset {
			b := f.bytesAt(h.End())
			offsetSurvives := len(b) >= lengthAt && record.Offset(binary.BigEndian.Uint64(b)) == h.LastOffset+1
			wiped := len(b) > magicAt && isZeros(b[:magicAt+1])
			return run{meetsDamage: offsetSurvives || wiped || !f.segment.intactAt(h.Position)}
		}
		h = next
	}
	return run{reaches: h.End() == f.stop, meetsDamage: h.End() > f.stop}
}

// noteRecord remembers a v2 record that starts with b and is long enough to
// hold a batch. Its fields must fill its length exactly, which almost never happens by chance.
func (f *search) noteRecord(b []byte, at record.Position) {
	length, n := binary.Varint(b[:binary.MaxVarintLen32])
	if n <= 0 || length <= smallestBatch || b[n] != 0 {
		return
	}
	r := fieldReader{f, at + record.Position(n) + 1, at + record.Position(n) + record.Position(length)}
	torn := r.end > f.stop
	if torn && (f.header == nil || r.end > f.header.End()) {
		return
	}
	r.number() // the timestamp
	r.number() // the offset
	r.field()  // the key
	value := r.field()
	if torn && r.at >= f.stop && r.at < r.end {
		f.around = enclosingRecord{value: value, end: r.end, tail: at}
		return
	}
	tail := r.end
	for headers := r.number(); headers > 0 && r.at < r.end; headers-- {
		r.field()
		tail = r.field()
	}
	if r.at == r.end {
		f.around = enclosingRecord{value: value, end: r.end, tail: tail}
	}
}

// fieldReader steps over a record's fields. A bad one moves it past the end.
type fieldReader struct {
	search  *search
	at, end record.Position
}

func (r *fieldReader) number() int64 {
	if r.at < r.end {
		if number, n := binary.Varint(r.search.bytesAt(r.at)); n > 0 {
			r.at += record.Position(n)
			return number
		}
	}
	r.at = r.end + 1
	return 0
}

// field returns where the field's bytes begin.
func (r *fieldReader) field() record.Position {
	length := r.number()
	start := r.at
	if length < -1 || length > int64(r.end-r.at) {
		r.at = r.end + 1
	} else {
		r.at += record.Position(max(length, 0))
	}
	return start
}
