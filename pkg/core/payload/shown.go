package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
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
	// JSON is compact, and safe for a terminal.
	JSON []byte
	// SchemaID is set if the bytes are in the schema registry's framing.
	SchemaID *int32
	// Err says why there is no JSON.
	Err error
	// numbers is set if JSON may have numbers as strings.
	numbers func(value any) any
}

// Comparable takes the field's parsed JSON, and returns it with every number as a number. It may change value.
func (f *Field) Comparable(value any) any {
	if f.numbers == nil {
		return value
	}
	return f.numbers(value)
}

// appendTo finishes a member whose name is still open.
func (f *Field) appendTo(out []byte, name string, raw []byte, encoding Encoding) []byte {
	switch {
	case f.JSON == nil || encoding == Base64:
		out = appendMember(out, raw, encoding)
	case f.spells(raw):
		out = append(append(out, `":`...), raw...)
	default:
		out = fmt.Appendf(out, `":%s,"%s_decoded":true`, f.JSON, name)
	}
	if f.SchemaID != nil {
		out = fmt.Appendf(out, `,"%s_schema_id":%d`, name, *f.SchemaID)
	}
	if f.Err != nil {
		out = appendMember(fmt.Appendf(out, `,"%s_error`, name), []byte(strings.ToValidUTF8(f.Err.Error(), "?")), Text)
	}
	return out
}

// spells reports whether the bytes are the same JSON object or list, and can stand
// in a line as they are. A copy then keeps their spacing.
func (f *Field) spells(raw []byte) bool {
	if len(raw) == 0 || raw[0] != f.JSON[0] || raw[0] != '{' && raw[0] != '[' || raw[len(raw)-1] != f.JSON[len(f.JSON)-1] {
		return false
	}
	if bytes.Equal(raw, f.JSON) {
		return true
	}
	var compact bytes.Buffer
	return !bytes.ContainsAny(raw, "\r\n") && json.Compact(&compact, raw) == nil && bytes.Equal(compact.Bytes(), f.JSON)
}

// Text returns the field as people read it: a string without its quotes, other JSON as it is, or else the raw bytes.
func (f *Field) Text(raw []byte) []byte {
	var text string
	switch {
	case f.JSON == nil:
		return raw
	case f.JSON[0] == '"' && json.Unmarshal(f.JSON, &text) == nil:
		return []byte(text)
	}
	return f.JSON
}

// Plain returns the record with each field as its Text.
func (s *Shown) Plain() *record.Record {
	if s.DecodedKey.JSON == nil && s.DecodedValue.JSON == nil {
		return s.Record
	}
	plain := *s.Record
	plain.Key, plain.Value = s.DecodedKey.Text(s.Key), s.DecodedValue.Text(s.Value)
	return &plain
}
