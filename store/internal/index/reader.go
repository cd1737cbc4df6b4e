package index

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sort"

	"kdir/store/record"
)

// Entry is an entry of any index.
type Entry interface {
	OffsetEntry | TimeEntry | Abort
}

// Reader reads an index a page at a time, so that a preallocated one costs no more than a trimmed one.
type Reader[E Entry] struct {
	file   io.ReaderAt
	size   int64
	base   record.Offset
	width  int
	decode func([]byte, record.Offset) E

	page      []byte
	pageFirst int // the number of the first entry in page
	err       error
}

const pageEntries = 256

// NewReader reads the index of size bytes that belongs to the segment at base.
func NewReader[E Entry](file io.ReaderAt, size int64, base record.Offset) *Reader[E] {
	r := &Reader[E]{file: file, size: size, base: base}
	switch r := any(r).(type) {
	case *Reader[OffsetEntry]:
		r.width, r.decode = OffsetEntrySize, decodeOffsetEntry
	case *Reader[TimeEntry]:
		r.width, r.decode = TimeEntrySize, decodeTimeEntry
	case *Reader[Abort]:
		r.width, r.decode = AbortSize, decodeAbort
	}
	if spare := size % int64(r.width); spare != 0 {
		r.err = &record.CorruptError{
			Position: record.Position(size - spare), Damage: record.Truncated,
			Detail: fmt.Sprintf("the last entry has %d of its %d bytes", spare, r.width),
		}
	}
	return r
}

// Floor returns the last entry before the first one that is beyond what the caller seeks.
func (r *Reader[E]) Floor(beyond func(E) bool) (entry E, found bool, err error) {
	n := r.count()
	i := sort.Search(n, func(i int) bool { return beyond(r.at(i)) })
	if i > 0 {
		entry = r.at(i - 1)
	}
	return entry, i > 0 && r.err == nil, r.err
}

// All yields the entries before any zero padding, then any error.
func (r *Reader[E]) All() iter.Seq2[E, error] {
	return func(yield func(E, error) bool) {
		torn := r.err // the whole entries before a torn one are still worth showing
		r.err = nil
		var entry E
		for i := range r.count() {
			entry = r.at(i)
			if r.err != nil {
				break
			}
			if b := r.bytes(i); r.width == AbortSize && b[0]|b[1] != 0 {
				r.err = &record.CorruptError{
					Position: record.Position(i * r.width),
					Damage:   record.BadHeader,
					Detail:   "an entry's version is not 0",
				}
				break
			}
			if !yield(entry, nil) {
				return
			}
		}
		if r.err == nil {
			r.err = torn
		}
		if r.err != nil {
			yield(entry, r.err)
		}
	}
}

func (r *Reader[E]) count() int {
	slots := int(r.size / int64(r.width))
	if slots == 1 && r.width == TimeEntrySize {
		return 1 // even if all zeros: timestamp 0 at the base offset
	}
	if slots == 0 || !r.zero(slots-1) {
		return slots
	}
	limit := slots
	if slots > pageEntries && r.zero(pageEntries-1) {
		limit = pageEntries // the common case, settled by one read
	}
	n := 1 + sort.Search(limit-1, func(i int) bool { return r.zero(i + 1) })
	if n == 1 && r.zero(0) {
		return 0
	}
	return n
}

func (r *Reader[E]) zero(i int) bool {
	return !slices.ContainsFunc(r.bytes(i), func(b byte) bool { return b != 0 })
}

func (r *Reader[E]) at(i int) E { return r.decode(r.bytes(i), r.base) }

func (r *Reader[E]) bytes(i int) []byte {
	if first := i - i%pageEntries; r.page == nil || first != r.pageFirst {
		r.load(first)
	}
	return r.page[(i-r.pageFirst)*r.width:][:r.width]
}

func (r *Reader[E]) load(first int) {
	if r.page == nil {
		r.page = make([]byte, min(r.size, int64(pageEntries*r.width)))
	}
	r.pageFirst = first
	// A short read is not an error: a running broker trims the padding when it rolls.
	n, err := r.file.ReadAt(r.page, int64(first)*int64(r.width))
	clear(r.page[n:])
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
}
