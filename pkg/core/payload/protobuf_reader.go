package payload

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// protoReader turns messages as serializers write them straight into the JSON that protojson prints, in a
// tenth of the time. It gives up on whatever is unusual, such as a field that comes twice,
// and then the library decides. Its methods report whether they succeeded.
type protoReader struct {
	schema *protobufSchema
	out    []byte
	// values is a stack, with the fields of each message that is being written.
	values []protoValue
	// unknownBytes counts what fits no field.
	unknownBytes int
}

// protoValue is one field as it is on the wire.
type protoValue struct {
	field  *protoField
	wire   protowire.Type
	number uint64
	bytes  []byte
}

const maxProtoReaderDepth = 100

func (r *protoReader) message(m *protoMessage, p []byte, depth int) bool {
	if m.form == byLibrary {
		text, err := r.schema.decodeByLibrary(m.descriptor, p)
		r.out = append(r.out, text...)
		return err == nil
	}
	base := len(r.values)
	ok := depth <= maxProtoReaderDepth && r.split(m, p)
	switch values := r.values[base:]; {
	case !ok:
	case m.form == asTimestamp:
		seconds, nanos, found := pairOf(m, values)
		ok = found && r.timestamp(int64(seconds.number), int32(nanos.number))
	case m.form == asDuration:
		seconds, nanos, found := pairOf(m, values)
		ok = found && r.duration(int64(seconds.number), int32(nanos.number))
	case m.form == asWrapper:
		value, _, found := pairOf(m, values)
		ok = found && r.single(value, depth)
	default:
		ok = r.object(m, values, depth)
	}
	r.values = r.values[:base]
	return ok
}

// split pushes the message's values, in the order in which their fields are declared.
func (r *protoReader) split(m *protoMessage, p []byte) bool {
	base, last, sorted := len(r.values), 0, true
	for len(p) > 0 {
		number, wire, size := protowire.ConsumeTag(p)
		if size < 0 {
			return false
		}
		v := protoValue{field: m.field(number), wire: wire}
		if v.field == nil && m.keepsUnknown && number.IsValid() {
			valueSize := protowire.ConsumeFieldValue(number, wire, p[size:])
			if valueSize < 0 {
				return false
			}
			p, r.unknownBytes = p[size+valueSize:], r.unknownBytes+size+valueSize
			continue
		}
		if v.field == nil || wire != v.field.wire && (wire != protowire.BytesType || !v.field.isList) {
			return false
		}
		var ok bool
		if p, ok = v.read(p[size:]); !ok {
			return false
		}
		r.values, sorted, last = append(r.values, v), sorted && v.field.index >= last, v.field.index
	}
	if !sorted {
		slices.SortStableFunc(r.values[base:], func(a, b protoValue) int { return cmp.Compare(a.field.index, b.field.index) })
	}
	return true
}

func (v *protoValue) read(p []byte) (rest []byte, ok bool) {
	size := -1
	switch v.wire {
	case protowire.VarintType:
		v.number, size = protowire.ConsumeVarint(p)
	case protowire.Fixed64Type:
		v.number, size = protowire.ConsumeFixed64(p)
	case protowire.Fixed32Type:
		var number uint32
		number, size = protowire.ConsumeFixed32(p)
		v.number = uint64(number)
	case protowire.BytesType:
		v.bytes, size = protowire.ConsumeBytes(p)
	}
	return p[max(size, 0):], size >= 0
}

// pairOf returns the values of a message that has one or two fields. One that is absent is zero.
func pairOf(m *protoMessage, values []protoValue) (first, second protoValue, ok bool) {
	first.field, second.field = &m.fields[0], &m.fields[len(m.fields)-1]
	if len(values) > 0 && values[0].field == first.field {
		first, values = values[0], values[1:]
	}
	if len(values) > 0 && values[0].field != first.field {
		second, values = values[0], values[1:]
	}
	return first, second, len(values) == 0
}

func (r *protoReader) object(m *protoMessage, values []protoValue, depth int) bool {
	r.out = append(r.out, '{')
	var oneofs uint64
	for i := range m.fields {
		field, count := &m.fields[i], 0
		for count < len(values) && values[count].field == field {
			count++
		}
		own, ok := values[:count], false
		if values = values[count:]; count == 0 && field.hasPresence {
			if field.isRequired {
				return false
			}
			continue
		}
		r.out = append(r.out, field.label...)
		switch {
		case field.isMap:
			ok = r.entries(field.message, own, depth)
		case field.isList:
			ok = r.list(own, depth)
		case count == 0:
			ok = r.single(protoValue{field: field}, depth)
		case count == 1 && oneofs&field.oneof == 0:
			oneofs, ok = oneofs|field.oneof, r.single(own[0], depth)
		}
		if r.out = append(r.out, ','); !ok {
			return false
		}
	}
	r.close('}')
	return true
}

// close takes the place of the comma after the last item.
func (r *protoReader) close(bracket byte) {
	if last := len(r.out) - 1; r.out[last] == ',' {
		r.out = r.out[:last]
	}
	r.out = append(r.out, bracket)
}

func (r *protoReader) list(values []protoValue, depth int) bool {
	r.out = append(r.out, '[')
	for _, v := range values {
		if v.wire == v.field.wire {
			if !r.single(v, depth) {
				return false
			}
			r.out = append(r.out, ',')
			continue
		}
		for packed := v.bytes; len(packed) > 0; r.out = append(r.out, ',') {
			var ok bool
			item := protoValue{field: v.field, wire: v.field.wire}
			if packed, ok = item.read(packed); !ok || !r.single(item, depth) {
				return false
			}
		}
	}
	r.close(']')
	return true
}

// entries writes a map, sorted by key.
func (r *protoReader) entries(entry *protoMessage, values []protoValue, depth int) bool {
	pairs, base := make([][2]protoValue, 0, 8), len(r.values)
	for _, v := range values {
		ok := r.split(entry, v.bytes)
		key, value, found := pairOf(entry, r.values[base:])
		if r.values = r.values[:base]; !ok || !found || value.field.message != nil && value.bytes == nil {
			return false
		}
		pairs = append(pairs, [2]protoValue{key, value})
	}
	slices.SortFunc(pairs, func(a, b [2]protoValue) int { return compareKeys(a[0], b[0]) })
	r.out = append(r.out, '{')
	for i, pair := range pairs {
		start := len(r.out)
		if i > 0 && compareKeys(pairs[i-1][0], pair[0]) == 0 || !r.single(pair[0], depth) {
			return false
		}
		if r.out[start] != '"' {
			r.out = append(slices.Insert(r.out, start, '"'), '"')
		}
		if r.out = append(r.out, ':'); !r.single(pair[1], depth) {
			return false
		}
		r.out = append(r.out, ',')
	}
	r.close('}')
	return true
}

func compareKeys(a, b protoValue) int {
	switch a.field.kind {
	case protoreflect.StringKind:
		return bytes.Compare(a.bytes, b.bytes)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return cmp.Compare(a.number, b.number)
	}
	return cmp.Compare(a.integer(), b.integer())
}

// integer returns a value of any integer kind but the unsigned ones of 64 bits.
func (v protoValue) integer() int64 {
	switch v.field.kind {
	case protoreflect.BoolKind:
		return int64(min(v.number, 1))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		return int64(int32(v.number))
	case protoreflect.Uint32Kind:
		return int64(uint32(v.number))
	case protoreflect.Sint32Kind:
		return protowire.DecodeZigZag(v.number & math.MaxUint32)
	case protoreflect.Sint64Kind:
		return protowire.DecodeZigZag(v.number)
	}
	return int64(v.number)
}

func (r *protoReader) single(v protoValue, depth int) (ok bool) {
	switch v.field.kind {
	case protoreflect.MessageKind:
		return r.message(v.field.message, v.bytes, depth+1)
	case protoreflect.StringKind:
		r.out = appendQuoted(r.out, v.bytes)
		return utf8.Valid(v.bytes)
	case protoreflect.BytesKind:
		r.out = appendBase64(r.out, v.bytes)
	case protoreflect.BoolKind:
		r.out = strconv.AppendBool(r.out, v.number != 0)
	case protoreflect.FloatKind:
		r.out = appendProtoFloat(r.out, float64(math.Float32frombits(uint32(v.number))), 32)
	case protoreflect.DoubleKind:
		r.out = appendProtoFloat(r.out, math.Float64frombits(v.number), 64)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		r.out = append(strconv.AppendUint(append(r.out, '"'), v.number, 10), '"')
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		r.out = append(strconv.AppendInt(append(r.out, '"'), v.integer(), 10), '"')
	default:
		if symbol, known := v.field.symbols[int32(v.number)]; known {
			r.out = append(r.out, symbol...)
		} else {
			r.out = strconv.AppendInt(r.out, v.integer(), 10)
		}
	}
	return true
}

// appendProtoFloat has an exponent only where JavaScript has one.
func appendProtoFloat(out []byte, f float64, bits int) []byte {
	small, large := 1e-6, 1e21
	if bits == 32 {
		small, large = float64(float32(small)), float64(float32(large))
	}
	if size := math.Abs(f); size == 0 || size >= small && size < large {
		return strconv.AppendFloat(out, f, 'f', -1, bits)
	}
	out = appendFloat(out, f, bits)
	if last := len(out) - 1; string(out[last-3:last]) == "e-0" {
		out = append(out[:last-1], out[last])
	}
	return out
}

func (r *protoReader) timestamp(seconds int64, nanos int32) bool {
	const startOfYear1, endOfYear9999 = -62135596800, 253402300799
	if seconds < startOfYear1 || seconds > endOfYear9999 || nanos < 0 || nanos >= 1e9 {
		return false
	}
	r.out = time.Unix(seconds, 0).UTC().AppendFormat(append(r.out, '"'), time.RFC3339)
	r.out = append(appendNanos(r.out[:len(r.out)-1], nanos), 'Z', '"')
	return true
}

// duration leaves the negative ones to the library.
func (r *protoReader) duration(seconds int64, nanos int32) bool {
	const tenThousandYears = 315576000000
	if seconds < 0 || seconds > tenThousandYears || nanos < 0 || nanos >= 1e9 {
		return false
	}
	r.out = append(appendNanos(strconv.AppendInt(append(r.out, '"'), seconds, 10), nanos), 's', '"')
	return true
}

// appendNanos appends nothing, or a point and 3, 6 or 9 digits.
func appendNanos(out []byte, nanos int32) []byte {
	if nanos == 0 {
		return out
	}
	for nanos += 1e9; nanos%1000 == 0; { // the leading 1 keeps the zeros after it, and becomes the point
		nanos /= 1000
	}
	point := len(out)
	out = strconv.AppendInt(out, int64(nanos), 10)
	out[point] = '.'
	return out
}
