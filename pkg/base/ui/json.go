package ui

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// encodeJSON returns the result as one line, or indented for a terminal.
func encodeJSON(result Result, header *ChangeHeader, forTerminal bool) ([]byte, error) {
	value := reflect.ValueOf(&result).Elem()
	fillNils(value)
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value.Interface()); err != nil {
		return nil, fmt.Errorf("encode the result as JSON: %w", err)
	}
	text := buffer.Bytes()
	if fields, isObject := bytes.CutPrefix(text, []byte("{")); isObject && header != nil {
		text, _ = json.Marshal(header) // plain values
		text = bytes.TrimSuffix(text, []byte("}"))
		if fields[0] != '}' {
			text = append(text, ',')
		}
		text = append(text, fields...)
	}
	if !forTerminal {
		return text, nil
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, EscapeJSON(text), "", "  ")
	return indented.Bytes(), err
}

// EscapeJSON escapes DEL and the C1 controls, which JSON allows bare and terminals obey.
func EscapeJSON(text []byte) []byte {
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
