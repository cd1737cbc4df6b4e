package payload

import (
	"bytes"
	"strconv"
	"strings"

	"kdir/store/record"
)

// Shown is a record, with what a reader has found out about it.
type Shown struct {
	*record.Record
	Aborted bool
	// Undecided is set if the record's transaction is open, or its outcome cannot be read.
	Undecided                bool
	DecodedKey, DecodedValue Field
}

// Field is a key or a value that was decoded. The zero Field leaves the bytes as they are.
type Field struct {
	// JSON is compact, and safe for a terminal. It may share the record's bytes.
	JSON []byte
	// SchemaID is set if the bytes are in the schema registry's framing.
	SchemaID *int32
	// Err says why there is no JSON.
	Err error
	// numbers is set if JSON may have numbers as strings.
	numbers func(value any) any
	// spelling is the JSON as it was written, if that can stand in a line. A copy then keeps its spacing.
	spelling []byte
}

// jsonField takes what compactJSON made of the source.
func jsonField(compact, source []byte) Field {
	isContainer := (source[0] == '{' || source[0] == '[') && !isSpace(source[len(source)-1])
	if isContainer && (bytes.Equal(compact, source) || !hasLineBreakOrControl(source)) {
		return Field{JSON: compact, spelling: source}
	}
	return Field{JSON: compact}
}

// hasLineBreakOrControl takes valid JSON.
func hasLineBreakOrControl(p []byte) bool {
	for _, b := range [...]byte{'\n', '\r', 0x7f} {
		if bytes.IndexByte(p, b) >= 0 {
			return true
		}
	}
	const c1Lead = 0xc2
	return bytes.IndexByte(p, c1Lead) >= 0 && bytes.ContainsFunc(p, isTerminalControl)
}

// Object returns the members that are needed of the record's line, in jq's types and with every number as a number.
// It calls line only if it must.
func (s *Shown) Object(needed *Members, line func() []byte) map[string]any {
	var object map[string]any
	if needed.only("value") && s.DecodedValue.JSON != nil {
		object = needed.emptyObject()
		object["value"] = needed.named[0].pick(s.DecodedValue.JSON)
	} else {
		object, _ = needed.pick(line()).(map[string]any)
	}
	s.DecodedKey.restoreNumbers(object, "key")
	s.DecodedValue.restoreNumbers(object, "value")
	return object
}

func (f *Field) restoreNumbers(object map[string]any, name string) {
	if f.numbers == nil {
		return
	}
	if value, needed := object[name]; needed {
		object[name] = f.numbers(value)
	}
}

// appendTo finishes a member whose name is still open.
func (f *Field) appendTo(out []byte, name string, raw []byte, encoding Encoding) []byte {
	switch {
	case f.JSON == nil || encoding == Base64:
		out = appendMember(out, raw, encoding)
	case f.spelling != nil && bytes.Equal(f.spelling, raw):
		out = append(append(out, `":`...), raw...)
	default:
		out = append(appendName(append(append(out, `":`...), f.JSON...), name), `_decoded":true`...)
	}
	if f.SchemaID != nil {
		out = strconv.AppendInt(append(appendName(out, name), `_schema_id":`...), int64(*f.SchemaID), 10)
	}
	if f.Err != nil {
		out = appendMember(append(appendName(out, name), "_error"...), []byte(strings.ToValidUTF8(f.Err.Error(), "?")), Text)
	}
	return out
}

// appendName opens the next member's name.
func appendName(out []byte, name string) []byte { return append(append(out, ',', '"'), name...) }

// Text returns the field as people read it: a string without its quotes, other JSON as it is, or else the raw bytes.
func (f *Field) Text(raw []byte) []byte {
	switch {
	case f.JSON == nil:
		return raw
	case f.JSON[0] == '"':
		return unquote(f.JSON)
	}
	return f.JSON
}
