package kraft

import (
	"encoding/binary"
	"errors"
)

var errShort = errors.New("a field runs past the end of the record")

// reader decodes fields. After one short read it yields zeros, so callers check
// err once, and no length is believed before it is compared with the bytes left.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail() {
	r.rest, r.err = nil, errShort
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// fixed is take for at most 16 bytes, which always returns that many.
func (r *reader) fixed(n int) []byte {
	if b := r.take(n); b != nil {
		return b
	}
	return make([]byte, n)
}

func (r *reader) int8() int8   { return int8(r.fixed(1)[0]) }
func (r *reader) bool() bool   { return r.int8() != 0 }
func (r *reader) int16() int16 { return int16(binary.BigEndian.Uint16(r.fixed(2))) }
func (r *reader) int32() int32 { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *reader) int64() int64 { return int64(binary.BigEndian.Uint64(r.fixed(8))) }
func (r *reader) uuid() UUID   { return UUID(r.fixed(16)) }

func (r *reader) uvarint() int {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || value >= 1<<31 {
		r.fail()
		return 0
	}
	r.rest = r.rest[n:]
	return int(value)
}

// length reads the count of items that take at least itemSize bytes each; -1 is null.
func (r *reader) length(itemSize int) int {
	n := r.uvarint() - 1
	if n > len(r.rest)/itemSize {
		r.fail()
		return -1
	}
	return n
}

func (r *reader) nullableString() *string {
	n := r.length(1)
	if n < 0 {
		return nil
	}
	return new(string(r.take(n)))
}

func (r *reader) string() string { return string(r.take(max(r.length(1), 0))) }

// readArray returns nil for null, and an empty slice for an empty array.
func readArray[T any](r *reader, itemSize int, item func() T) []T {
	n := r.length(itemSize)
	if n < 0 {
		return nil
	}
	items := make([]T, n)
	for i := range items {
		items[i] = item()
	}
	return items
}

func (r *reader) int32s() []int32 { return readArray(r, 4, r.int32) }
func (r *reader) uuids() []UUID   { return readArray(r, 16, r.uuid) }

// tags calls visit for each tagged field, with r narrowed to that field's bytes.
func (r *reader) tags(visit func(tag int)) {
	for n := r.uvarint(); n > 0 && r.err == nil; n-- {
		tag := r.uvarint()
		field := r.take(r.uvarint())
		after := r.rest
		r.rest = field
		visit(tag)
		if r.err == nil {
			r.rest = after
		}
	}
}

func (r *reader) skipTags() { r.tags(func(int) {}) }

// writer encodes fields.
type writer struct {
	bytes []byte
}

func (w *writer) int8(v int8)   { w.bytes = append(w.bytes, byte(v)) }
func (w *writer) int16(v int16) { w.bytes = binary.BigEndian.AppendUint16(w.bytes, uint16(v)) }
func (w *writer) int32(v int32) { w.bytes = binary.BigEndian.AppendUint32(w.bytes, uint32(v)) }
func (w *writer) uuid(v UUID)   { w.bytes = append(w.bytes, v[:]...) }
func (w *writer) uvarint(v int) { w.bytes = binary.AppendUvarint(w.bytes, uint64(v)) }

func (w *writer) string(v string) {
	w.uvarint(len(v) + 1)
	w.bytes = append(w.bytes, v...)
}

func (w *writer) nullableString(v *string) {
	if v == nil {
		w.uvarint(0)
		return
	}
	w.string(*v)
}

func (w *writer) int32s(values []int32) {
	w.uvarint(len(values) + 1)
	for _, v := range values {
		w.int32(v)
	}
}

func (w *writer) uuids(values []UUID) {
	w.uvarint(len(values) + 1)
	for _, v := range values {
		w.uuid(v)
	}
}

// tagWriter gathers tagged fields, which must be added in rising order.
type tagWriter struct {
	count  int
	fields writer
}

func (t *tagWriter) add(tag int, write func(*writer)) {
	var field writer
	write(&field)
	t.count++
	t.fields.uvarint(tag)
	t.fields.uvarint(len(field.bytes))
	t.fields.bytes = append(t.fields.bytes, field.bytes...)
}

func (t *tagWriter) addInt32s(tag int, values []int32) {
	if values != nil {
		t.add(tag, func(w *writer) { w.int32s(values) })
	}
}

func (w *writer) tags(t tagWriter) {
	w.uvarint(t.count)
	w.bytes = append(w.bytes, t.fields.bytes...)
}

func (w *writer) noTags() { w.uvarint(0) }
