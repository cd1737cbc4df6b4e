// Package wire reads Kafka's message encoding, which the metadata log and the
// internal topics share, and turns a message into JSON by its schema.
//
// Numbers are big-endian. In a flexible version a string or array starts with an
// unsigned varint of its length plus one, 0 being null, and every struct ends
// with a count of tagged fields and that many (tag, size, bytes) items.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrShort is the only error of a Reader.
var ErrShort = errors.New("a field runs past the end of the record")

// Reader decodes fields. After one short read it yields zeros, so callers check
// Err once, and no length is trusted before it is compared with the bytes left.
type Reader struct {
	Rest []byte
	Err  error
	// Inflexible selects the older encoding: fixed-width lengths, and no tagged fields.
	Inflexible bool
}

func (r *Reader) fail() {
	r.Rest, r.Err = nil, ErrShort
}

func (r *Reader) take(n int) []byte {
	if n > len(r.Rest) {
		r.fail()
		return nil
	}
	taken := r.Rest[:n]
	r.Rest = r.Rest[n:]
	return taken
}

// fixed is take for at most 16 bytes, which always returns that many.
func (r *Reader) fixed(n int) []byte {
	if b := r.take(n); b != nil {
		return b
	}
	return make([]byte, n)
}

func (r *Reader) Int8() int8     { return int8(r.fixed(1)[0]) }
func (r *Reader) Bool() bool     { return r.Int8() != 0 }
func (r *Reader) Int16() int16   { return int16(binary.BigEndian.Uint16(r.fixed(2))) }
func (r *Reader) Int32() int32   { return int32(binary.BigEndian.Uint32(r.fixed(4))) }
func (r *Reader) Int64() int64   { return int64(binary.BigEndian.Uint64(r.fixed(8))) }
func (r *Reader) UUID() [16]byte { return [16]byte(r.fixed(16)) }

func (r *Reader) Uvarint() int {
	value, n := binary.Uvarint(r.Rest)
	if n <= 0 || value >= 1<<31 {
		r.fail()
		return 0
	}
	r.Rest = r.Rest[n:]
	return int(value)
}

// Length reads the count of items that take at least itemSize bytes each; -1 is null.
func (r *Reader) Length(itemSize int) int {
	if r.Inflexible {
		return r.checked(int(r.Int32()), itemSize)
	}
	return r.checked(r.Uvarint()-1, itemSize)
}

func (r *Reader) stringLength() int {
	if r.Inflexible {
		return r.checked(int(r.Int16()), 1)
	}
	return r.Length(1)
}

func (r *Reader) checked(n, itemSize int) int {
	if n > len(r.Rest)/itemSize {
		r.fail()
		return -1
	}
	return n
}

func (r *Reader) NullableText() *string {
	n := r.stringLength()
	if n < 0 {
		return nil
	}
	return new(string(r.take(n)))
}

func (r *Reader) Text() string { return string(r.take(max(r.stringLength(), 0))) }

// Array returns nil for null, and an empty slice for an empty array.
func Array[T any](r *Reader, itemSize int, item func() T) []T {
	n := r.Length(itemSize)
	if n < 0 {
		return nil
	}
	items := make([]T, n)
	for i := range items {
		items[i] = item()
	}
	return items
}

func (r *Reader) Int32s() []int32 { return Array(r, 4, r.Int32) }

// Tags calls visit for each tagged field, with r narrowed to that field's bytes.
func (r *Reader) Tags(visit func(tag int)) {
	if r.Inflexible {
		return
	}
	for n := r.Uvarint(); n > 0 && r.Err == nil; n-- {
		tag := r.Uvarint()
		field := r.take(r.Uvarint())
		after := r.Rest
		r.Rest = field
		visit(tag)
		if r.Err == nil {
			r.Rest = after
		}
	}
}

func (r *Reader) SkipTags() { r.Tags(func(int) {}) }
