package records

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"kdir/store/record"
)

// Encoding says how JSON holds keys and values.
type Encoding string

// The encodings.
const (
	Text   Encoding = "text"
	Base64 Encoding = "base64"
)

// AppendJSON appends the members offset, timestamp, key, value and headers,
// without braces. It is written out because encoding/json is ten times slower.
func AppendJSON(out []byte, r *record.Record, encoding Encoding) []byte {
	out = strconv.AppendInt(append(out, `"offset":`...), int64(r.Offset), 10)
	out = strconv.AppendInt(append(out, `,"timestamp":`...), int64(r.Timestamp), 10)
	out = appendMember(append(out, `,"key`...), r.Key, encoding)
	out = appendMember(append(out, `,"value`...), r.Value, encoding)
	out = append(out, `,"headers":[`...)
	for i, header := range r.Headers {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendMember(append(out, `{"key`...), header.Key, Text)
		out = appendMember(append(out, `,"value`...), header.Value, encoding)
		out = append(out, '}')
	}
	return append(out, ']')
}

// appendMember finishes a member whose name is still open, as it may need a suffix.
func appendMember(out, value []byte, encoding Encoding) []byte {
	if value == nil {
		return append(out, `":null`...)
	}
	if encoding != Base64 {
		if text, ok := appendEscaped(append(out, `":"`...), value); ok {
			return append(text, '"')
		}
		out = append(out, "_base64"...)
	}
	return append(base64.StdEncoding.AppendEncode(append(out, `":"`...), value), '"')
}

// appendEscaped appends the inside of a JSON string, or fails if p is not UTF-8.
func appendEscaped(out, p []byte) (_ []byte, ok bool) {
	for len(p) > 0 {
		if out, p = appendASCII(out, p); len(p) == 0 {
			break
		}
		r, size := utf8.DecodeRune(p)
		switch {
		case r == utf8.RuneError && size == 1:
			return nil, false
		case r == '\n':
			out = append(out, `\n`...)
		case r == '\t':
			out = append(out, `\t`...)
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r < ' ' || r >= 0x7f && r <= 0x9f: // JSON allows the latter bare, but terminals obey them
			const hex = "0123456789abcdef"
			out = append(out, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			out = append(out, p[:size]...)
		}
		p = p[size:]
	}
	return out, true
}

// appendASCII escapes printable ASCII eight bytes at a time. It leaves the rest
// from the first other byte on, and up to seven bytes at the end.
func appendASCII(out, p []byte) (_, rest []byte) {
	const (
		ones  = 0x0101010101010101
		highs = 0x8080808080808080
	)
	out = slices.Grow(out, 2*len(p))
	room, n, i := out[:cap(out)], len(out), 0
	for i+8 <= len(p) {
		word := binary.LittleEndian.Uint64(p[i:])
		binary.LittleEndian.PutUint64(room[n:], word)
		// A term sets a byte's high bit if it is: high, DEL, a control, a quote, a
		// backslash. Carries can only spoil the bytes after the first one found.
		special := (word | (word + ones) | (word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) & highs
		if special == 0 {
			n, i = n+8, i+8
			continue
		}
		plain := bits.TrailingZeros64(special) / 8
		n, i = n+plain, i+plain
		c := p[i]
		if c != '"' && c != '\\' {
			break
		}
		room[n], room[n+1] = '\\', c
		n, i = n+2, i+1
	}
	return room[:n], p[i:]
}
