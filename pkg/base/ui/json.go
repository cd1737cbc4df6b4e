package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// writeJSON prints the result as one line, or indented for a terminal.
func writeJSON(w io.Writer, result Result, header *ChangeHeader, forTerminal bool) error {
	var line, indented bytes.Buffer
	to := headed{w, header}
	if forTerminal {
		to.w = &line
	}
	value := reflect.ValueOf(&result).Elem()
	fillNils(value)
	encoder := json.NewEncoder(to)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value.Interface()); err != nil {
		return fmt.Errorf("encode the result as JSON: %w", err)
	}
	if !forTerminal {
		return nil
	}
	err := json.Indent(&indented, EscapeJSON(line.Bytes()), "", "  ")
	_, _ = indented.WriteTo(w) // the final Flush reports a failure
	return err
}

// headed puts a header's fields first in the object that an Encoder writes, which it does in one piece.
type headed struct {
	w      io.Writer
	header *ChangeHeader // nil for none
}

// Write leaves a failure to the final Flush.
func (h headed) Write(text []byte) (int, error) {
	rest := text
	if fields, isObject := bytes.CutPrefix(text, []byte("{")); isObject && h.header != nil {
		head, _ := json.Marshal(h.header) // plain values
		head, rest = bytes.TrimSuffix(head, []byte("}")), fields
		if fields[0] != '}' {
			head = append(head, ',')
		}
		_, _ = h.w.Write(head)
	}
	_, _ = h.w.Write(rest)
	return len(text), nil
}

// EscapeJSON escapes DEL and the C1 controls, which JSON allows bare and terminals obey.
func EscapeJSON(text []byte) []byte {
	if printableASCIIPrefix(text) == len(text) {
		return text
	}
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if 0x7f <= r && r <= 0x9f {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}

// fillNils makes nil slices and maps empty, so that scripts see [] and {}.
// A nil []byte stays null: that is how a tombstone differs from an empty value.
func fillNils(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			fillNils(v.Elem())
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(filledCopy(v.Elem()))
		}
	case reflect.Struct:
		fillFields(v)
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		if v.IsNil() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		for i := range v.Len() {
			fillNils(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		for _, key := range v.MapKeys() {
			v.SetMapIndex(key, filledCopy(v.MapIndex(key)))
		}
	default:
	}
}

func fillFields(v reflect.Value) {
	for i := range v.NumField() {
		value := v.Field(i)
		if kind := value.Kind(); kind <= reflect.Complex128 || kind == reflect.String {
			continue
		}
		field := v.Type().Field(i)
		tag := field.Tag.Get("json")
		promoted := field.Anonymous && value.Kind() == reflect.Struct
		if (field.IsExported() || promoted) && tag != "-" && !strings.Contains(tag, ",omitzero") {
			fillNils(value)
		}
	}
}

func filledCopy(v reflect.Value) reflect.Value {
	settable := reflect.New(v.Type()).Elem()
	settable.Set(v)
	fillNils(settable)
	return settable
}
