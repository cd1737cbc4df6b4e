package payload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

const (
	maxAvroDepth = 1000
	// maxEmptyAvroValues bounds the items and records that take no bytes, of which a short payload could claim any number.
	maxEmptyAvroValues = 100_000
)

var (
	errAvroEnd    = errors.New("it ends within a value")
	errAvroNumber = errors.New("a number is too long for its type")
	errAvroLength = errors.New("a length is negative")
	errAvroIndex  = errors.New("it names a branch of a union or a symbol of an enum that is not there")
	errAvroDepth  = fmt.Errorf("it is nested deeper than the limit of %d levels", maxAvroDepth)
	errAvroEmpty  = fmt.Errorf("it is over the limit of %d values that take no bytes", maxEmptyAvroValues)
)

// avroReader turns Avro's binary encoding straight into JSON. Building Go values first takes ten times as long.
// After its first error it reads only zeros.
type avroReader struct {
	in, out     []byte
	err         error
	emptyValues int
	// bareSpecials leaves the quotes off NaN and the infinities, and hasSpecials is set once there is one.
	bareSpecials, hasSpecials bool
}

func (r *avroReader) fail(err error) {
	if r.err == nil {
		r.in, r.err = nil, err
	}
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.in)
	switch {
	case size == 0:
		r.fail(errAvroEnd)
	case size < 0:
		r.fail(errAvroNumber)
	default:
		r.in = r.in[size:]
	}
	return n
}

// take returns nil after an error.
func (r *avroReader) take(size int64) (taken []byte) {
	switch {
	case size < 0:
		r.fail(errAvroLength)
	case size > int64(len(r.in)):
		r.fail(errAvroEnd)
	default:
		taken, r.in = r.in[:size], r.in[size:]
	}
	return taken
}

func (r *avroReader) index(count int) (_ int64, ok bool) {
	i := r.long()
	if i < 0 || i >= int64(count) {
		r.fail(errAvroIndex)
	}
	return i, r.err == nil
}

func (r *avroReader) value(t *avroType, depth int) {
	if depth > maxAvroDepth {
		r.fail(errAvroDepth)
		return
	}
	switch t.kind {
	case avroNull:
		r.out = append(r.out, "null"...)
	case avroBoolean:
		if p := r.take(1); r.err == nil {
			r.out = strconv.AppendBool(r.out, p[0] == 1)
		}
	case avroInt, avroLong:
		n := r.long()
		if t.kind == avroInt && n != int64(int32(n)) {
			r.fail(errAvroNumber)
		}
		r.out = appendAvroInteger(r.out, n, t.logical)
	case avroFloat:
		if p := r.take(4); r.err == nil {
			r.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(p))), 32)
		}
	case avroDouble:
		if p := r.take(8); r.err == nil {
			r.float(math.Float64frombits(binary.LittleEndian.Uint64(p)), 64)
		}
	case avroText:
		r.out = appendQuoted(r.out, r.take(r.long()))
	case avroBytes:
		r.bytes(t, r.take(r.long()))
	case avroFixed:
		r.bytes(t, r.take(int64(t.size)))
	case avroEnum:
		if i, ok := r.index(len(t.labels)); ok {
			r.out = append(r.out, t.labels[i]...)
		}
	case avroUnion:
		if i, ok := r.index(len(t.inner)); ok {
			r.value(t.inner[i], depth)
		}
	case avroArray:
		r.items(t, depth, '[', ']')
	case avroMap:
		r.items(t, depth, '{', '}')
	case avroRecord:
		r.record(t, depth)
	}
}

func (r *avroReader) float(f float64, bits int) {
	start := len(r.out)
	if r.out = appendFloat(r.out, f, bits); r.out[start] != '"' {
		return
	}
	if r.hasSpecials = true; r.bareSpecials {
		r.out = append(r.out[:start], bytes.Trim(r.out[start:], `"`)...)
	}
}

func (r *avroReader) record(t *avroType, depth int) {
	left := len(r.in)
	r.out = append(r.out, '{')
	for i := 0; i < len(t.inner) && r.err == nil; i++ {
		r.out = append(r.out, t.labels[i]...)
		r.value(t.inner[i], depth+1)
	}
	r.out = append(r.out, '}')
	r.countIfEmpty(left)
}

// items reads the blocks of an array or a map.
func (r *avroReader) items(t *avroType, depth int, opening, closing byte) {
	r.out = append(r.out, opening)
	start := len(r.out)
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 { // the block's size in bytes follows
			if count = -count; r.long() < 0 || count < 0 {
				r.fail(errAvroLength)
			}
		}
		for ; count > 0 && r.err == nil; count-- {
			left := len(r.in)
			if len(r.out) > start {
				r.out = append(r.out, ',')
			}
			if t.kind == avroMap {
				r.out = append(appendQuoted(r.out, r.take(r.long())), ':')
			}
			r.value(t.inner[0], depth+1)
			r.countIfEmpty(left)
		}
	}
	r.out = append(r.out, closing)
}

// countIfEmpty takes the bytes that were left before a value.
func (r *avroReader) countIfEmpty(left int) {
	if len(r.in) < left {
		return
	}
	if r.emptyValues++; r.emptyValues > maxEmptyAvroValues {
		r.fail(errAvroEmpty)
	}
}
