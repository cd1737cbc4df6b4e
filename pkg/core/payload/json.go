package payload

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"kdir/store"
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
	return appendShown(out, &Shown{Record: r}, encoding)
}

func appendShown(out []byte, r *Shown, encoding Encoding) []byte {
	out = strconv.AppendInt(append(out, `"offset":`...), int64(r.Offset), 10)
	out = strconv.AppendInt(append(out, `,"timestamp":`...), int64(r.Timestamp), 10)
	out = r.DecodedKey.appendTo(append(out, `,"key`...), "key", r.Key, encoding)
	out = r.DecodedValue.appendTo(append(out, `,"value`...), "value", r.Value, encoding)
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
	return appendBase64(append(out, `":`...), value)
}

func appendBase64(out, p []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), p), '"')
}

// appendQuoted appends a JSON string. Like Java, it replaces what is not UTF-8.
func appendQuoted(out, p []byte) []byte {
	text, ok := appendEscaped(append(out, '"'), p)
	if !ok {
		text, _ = appendEscaped(append(out, '"'), []byte(string(bytes.Runes(p))))
	}
	return append(text, '"')
}

// appendEscaped appends the inside of a JSON string, or fails if p is not UTF-8.
func appendEscaped(out, p []byte) (_ []byte, ok bool) {
	for len(p) > 0 {
		out, p = appendASCII(out, p)
		if len(p) == 0 {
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
		case r < ' ' || isTerminalControl(r):
			out = appendControl(out, r)
		default:
			size = endOfWords(p, size)
			out = append(out, p[:size]...)
		}
		p = p[size:]
	}
	return out, true
}

// endOfWords returns the end of the spaces and the characters past ASCII from i on, which need no escape.
func endOfWords(p []byte, i int) int {
	for i < len(p) {
		r, size := utf8.DecodeRune(p[i:])
		if r != ' ' && (size == 1 || isTerminalControl(r)) {
			break
		}
		i += size
	}
	return i
}

// isTerminalControl finds DEL and the C1 controls, which JSON allows bare and terminals obey.
func isTerminalControl(r rune) bool { return r >= 0x7f && r <= 0x9f }

func appendControl(out []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	return append(out, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
}

// These have one bit of each byte set, for tests on eight bytes at a time.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// appendASCII escapes printable ASCII eight bytes at a time, and returns the
// rest from the first other byte on.
func appendASCII(out, p []byte) (_, rest []byte) {
	out = slices.Grow(out, 2*len(p)+8)
	room, n := out[:cap(out)], len(out)
	for ; len(p) >= 8; p = p[8:] {
		// The three terms find high bytes, DEL and controls.
		word := binary.LittleEndian.Uint64(p)
		if (word|(word+ones)|(word-ones*' '))&highs != 0 {
			break
		}
		binary.LittleEndian.PutUint64(room[n:], word)
		// Adding 0x7f sets the high bit of every byte but a zero.
		special := ^((word ^ ones*'"' + ones*0x7f) & (word ^ ones*'\\' + ones*0x7f)) & highs
		for ; special != 0; special &= special - 1 {
			shift := bits.TrailingZeros64(special) & 56
			to := room[n+shift/8:][:9]
			to[0] = '\\'
			binary.LittleEndian.PutUint64(to[1:], word>>shift)
			n++
		}
		n += 8
	}
	for out = room[:n]; len(p) > 0 && p[0] >= ' ' && p[0] < 0x7f; p = p[1:] {
		if p[0] == '"' || p[0] == '\\' {
			out = append(out, '\\')
		}
		out = append(out, p[0])
	}
	return out, p
}

// JSONLiner returns a function that appends a record of the partition as one line.
// Under Text, records of Kafka's own topics gain the member decoded.
func JSONLiner(tp store.TopicPartition, encoding Encoding) func(out []byte, r *record.Record) []byte {
	appendLine := ShownLiner(tp, encoding)
	return func(out []byte, r *record.Record) []byte { return appendLine(out, &Shown{Record: r}) }
}

// ShownLiner is JSONLiner for a record of which more is known.
func ShownLiner(tp store.TopicPartition, encoding Encoding) func(out []byte, r *Shown) []byte {
	opening := fmt.Appendf(appendMember([]byte(`{"topic`), []byte(tp.Topic), Text), `,"partition":%d,`, tp.Partition)
	decode := DecoderOf(tp.Topic)
	return func(out []byte, r *Shown) []byte {
		out = appendShown(append(out, opening...), r, encoding)
		if decode != nil && encoding != Base64 {
			if decoded, err := decode(r.Key, r.Value); err == nil {
				out = decoded.AppendJSON(append(out, `,"decoded":`...))
			}
		}
		if encoding == Base64 {
			out = append(out, `,"encoding":"base64"`...)
		} else if LooksLikeBase64(r.Record) {
			out = append(out, `,"encoding":"text"`...)
		}
		if r.Aborted {
			out = append(out, `,"aborted":true`...)
		} else if r.Undecided {
			out = append(out, `,"undecided":true`...)
		}
		return append(out, '}', '\n')
	}
}
