// Package properties reads Java properties files as Kafka does.
//
// Kafka hands the raw bytes to java.util.Properties.load, which takes them as
// ISO 8859-1 and knows nothing of byte order marks. So a UTF-8 mark becomes
// part of the first key, and the broker silently ignores that setting. Parse
// keeps that meaning, since it is the one that the broker acts on, and
// HiddenByBOM lets callers tell the user.
package properties

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// MaxSize is the most bytes that Parse accepts. Real files are a thousandth of it.
const MaxSize = 16 << 20

// BOM is the UTF-8 byte order mark as it appears at the start of a key.
const BOM = "\u00ef\u00bb\u00bf"

const (
	blanks     = " \t\f"
	sniffBytes = 8
)

// Parse returns the keys and values that Java would load from data. A repeated
// key keeps its last value, and trailing blanks stay part of a value.
//
// UTF-16 is an error: Java would find no real key in it, which is never what
// its author meant.
func Parse(data []byte) (map[string]string, error) {
	if err := checkText(data); err != nil {
		return nil, err
	}
	values := map[string]string{}
	lines := lineReader{rest: data}
	for {
		line, ok := lines.next()
		if !ok {
			return values, nil
		}
		rawKey, rawValue := split(line)
		key, keyErr := unescape(rawKey)
		value, valueErr := unescape(rawValue)
		if keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("line %d: %w", lines.number, errBadEscape)
		}
		values[key] = value
	}
}

// HiddenByBOM returns the key that a UTF-8 byte order mark hides from Kafka, or
// "" if there is none. A mark in front of a comment or an empty line is harmless.
func HiddenByBOM(values map[string]string) string {
	hidden := ""
	for key, value := range values {
		name, marked := strings.CutPrefix(key, BOM)
		if !marked {
			continue
		}
		if name == "" { // an indented first line: the setting has become the value
			raw, _ := split([]byte(value))
			name = string(raw)
		}
		if name != "" && name[0] != '#' && name[0] != '!' {
			hidden = max(hidden, name) // joined files may hold several; pick one repeatably
		}
	}
	return hidden
}

// errBadEscape quotes nothing, since the line may hold a password.
var errBadEscape = errors.New(`\u is not followed by four hex digits, so Kafka cannot load the file; write a backslash as \\`)

func checkText(data []byte) error {
	if len(data) > MaxSize {
		return fmt.Errorf("over %d MiB, so not a properties file", MaxSize>>20)
	}
	head := data[:min(len(data), sniffBytes)]
	zeros := bytes.Count(head, []byte{0})
	marked := bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff})
	switch {
	case marked || zeros == sniffBytes/2:
		return errors.New("saved as UTF-16, in which Kafka finds no setting; save it as UTF-8 without a byte order mark")
	case zeros > 0:
		return errors.New("starts with NUL bytes, so it is damaged or not a properties file")
	}
	return nil
}

// lineReader yields logical lines: no comments or leading blanks, and
// continuations joined.
type lineReader struct {
	rest   []byte
	number int // of the last physical line read
}

func (r *lineReader) next() ([]byte, bool) {
	var line []byte
	for len(r.rest) > 0 {
		part := bytes.TrimLeft(r.physicalLine(), blanks)
		if len(line) == 0 && (len(part) == 0 || part[0] == '#' || part[0] == '!') {
			continue
		}
		line = append(line, part...)
		if backslashes := len(part) - len(bytes.TrimRight(part, `\`)); backslashes%2 == 0 {
			break
		}
		line = line[:len(line)-1]
	}
	return line, len(line) > 0
}

func (r *lineReader) physicalLine() []byte {
	r.number++
	line := r.rest
	end := bytes.IndexAny(line, "\r\n")
	switch {
	case end < 0:
		r.rest = nil
		return line
	case bytes.HasPrefix(line[end:], []byte("\r\n")):
		r.rest = line[end+2:]
	default:
		r.rest = line[end+1:]
	}
	return line[:end]
}

// split cuts a line at its first unescaped blank, = or colon.
func split(line []byte) (key, value []byte) {
	end := 0
	for end < len(line) && strings.IndexByte(blanks+"=:", line[end]) < 0 {
		if line[end] == '\\' {
			end++
		}
		end++
	}
	end = min(end, len(line))
	value = bytes.TrimLeft(line[end:], blanks)
	if len(value) > 0 && (value[0] == '=' || value[0] == ':') {
		value = bytes.TrimLeft(value[1:], blanks)
	}
	return line[:end], value
}

func unescape(raw []byte) (string, error) {
	units := make([]uint16, 0, len(raw))
	for i := 0; i < len(raw); i++ {
		if raw[i] != '\\' || i+1 == len(raw) {
			units = append(units, uint16(raw[i]))
			continue
		}
		i++
		unit := uint16(raw[i])
		if at := strings.IndexByte("tnrf", raw[i]); at >= 0 {
			unit = uint16("\t\n\r\f"[at])
		} else if raw[i] == 'u' {
			digits := raw[i+1 : min(i+5, len(raw))]
			code, err := strconv.ParseUint(string(digits), 16, 16)
			if err != nil || len(digits) < 4 {
				return "", errBadEscape
			}
			unit, i = uint16(code), i+4
		}
		units = append(units, unit)
	}
	return string(utf16.Decode(units)), nil
}

// Escape returns a value as it must be written for Parse, and Java, to read it back.
func Escape(value string) string {
	var text strings.Builder
	for i, unit := range utf16.Encode([]rune(value)) {
		switch {
		case unit == '\\' || unit == ' ' && i == 0:
			text.WriteString(`\` + string(rune(unit)))
		case unit < ' ' || unit > '~':
			fmt.Fprintf(&text, `\u%04x`, unit)
		default:
			text.WriteRune(rune(unit))
		}
	}
	return text.String()
}
