package kraft

import (
	"encoding/binary"

	"kdir/store/internal/wire"
)

// reader decodes the fields of metadata records.
type reader struct{ wire.Reader }

func newReader(value []byte) *reader { return &reader{wire.Reader{Rest: value}} }

func (r *reader) uuids() []UUID {
	return wire.Array(&r.Reader, 16, func() UUID { return r.UUID() })
}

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
