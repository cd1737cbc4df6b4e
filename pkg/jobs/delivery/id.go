package delivery

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/zeebo/xxh3"

	"kdir/pkg/base/failure"
	"kdir/store/record"
)

// Source says where in a record its id is.
type Source struct {
	text string // as typed
	name string // of the header or field, which may head a list of ids
	find func(*record.Record) []byte
}

// ParseSource reads key, value, header:NAME or json:PATH.
func ParseSource(text string) (Source, error) {
	kind, name, _ := strings.Cut(text, ":")
	switch {
	case text == "key":
		return Source{text, text, func(r *record.Record) []byte { return r.Key }}, nil
	case text == "value":
		return Source{text, text, func(r *record.Record) []byte { return r.Value }}, nil
	case kind == "header" && name != "":
		return Source{text, name, func(r *record.Record) []byte { return lastHeader(r, name) }}, nil
	case kind == "json":
		steps := strings.FieldsFunc(strings.TrimPrefix(name, "$."), func(r rune) bool { return strings.ContainsRune(".[]", r) })
		if len(steps) > 0 {
			return Source{text, steps[len(steps)-1], jsonField(steps)}, nil
		}
	}
	return Source{}, failure.Invalid("--id: %q is not key, value, header:NAME or json:PATH (such as json:order.id)", text)
}

// lastHeader lets the last of a repeated header win, as Kafka's clients do.
func lastHeader(r *record.Record, name string) (value []byte) {
	for _, header := range r.Headers {
		if string(header.Key) == name {
			value = header.Value
		}
	}
	return value
}

func jsonField(steps []string) func(*record.Record) []byte {
	escaped := make([]string, len(steps))
	for i, step := range steps {
		escaped[i] = gjson.Escape(step)
	}
	path := strings.Join(escaped, ".")
	return func(r *record.Record) []byte {
		switch field := gjson.GetBytes(r.Value, path); field.Type {
		case gjson.String:
			return []byte(field.Str)
		case gjson.Number:
			return []byte(field.Raw) // a float would lose the digits of a long id
		default:
			return nil
		}
	}
}

// id is a sortable form of an id: a number as eight big-endian bytes, which
// leave the top bit clear, or textMark and then any other text.
type id []byte

const (
	textMark = 0x80
	// maxIDBytes of a longer id are kept, followed by a hash of the whole.
	maxIDBytes = 256
)

func appendID(buffer id, text []byte) id {
	if number, ok := parseNumber(text); ok {
		return binary.BigEndian.AppendUint64(buffer, uint64(number))
	}
	buffer = append(buffer, textMark)
	if len(text) <= maxIDBytes {
		return append(buffer, text...)
	}
	hash := xxh3.Hash128(text).Bytes()
	return hex.AppendEncode(append(append(buffer, text[:maxIDBytes]...), "..."...), hash[:])
}

// parseNumber accepts digits alone. The largest int64 counts as text, so that every number has a next one.
func parseNumber(text []byte) (number int64, ok bool) {
	for _, c := range text {
		digit := int64(c - '0')
		if digit > 9 || number > (math.MaxInt64-1-digit)/10 {
			return 0, false
		}
		number = number*10 + digit
	}
	return number, len(text) > 0
}

func (i id) number() (int64, bool) {
	if i[0] == textMark {
		return 0, false
	}
	return int64(binary.BigEndian.Uint64(i)), true
}

// String spells bytes that are not text in hexadecimal, since JSON cannot carry them.
func (i id) String() string {
	if number, ok := i.number(); ok {
		return strconv.FormatInt(number, 10)
	}
	if !utf8.Valid(i[1:]) || bytes.IndexByte(i[1:], 0) >= 0 {
		return "0x" + hex.EncodeToString(i[1:])
	}
	return string(i[1:])
}

// Range is the numbered ids from First to Last, inclusive.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (r Range) count() int64 { return r.Last - r.First + 1 }

func (r Range) String() string {
	if r.First == r.Last {
		return strconv.FormatInt(r.First, 10)
	}
	return strconv.FormatInt(r.First, 10) + ".." + strconv.FormatInt(r.Last, 10)
}

// IDs is a set of ids, added in rising order. It counts them all, and lists the first.
type IDs struct {
	Count  int64    `json:"count"`
	Ranges []Range  `json:"ranges"`
	Texts  []string `json:"texts"` // the ids that are not numbers
	// Unlisted counts the ids that the lists had no room for.
	Unlisted int64 `json:"unlisted"`

	room int // for ranges and texts together; 0 for no limit
}

func (s *IDs) full() bool { return s.room > 0 && len(s.Ranges)+len(s.Texts) >= s.room }

func (s *IDs) add(i id) {
	if number, ok := i.number(); ok {
		s.addRange(Range{number, number})
	} else if s.Count++; s.full() {
		s.Unlisted++
	} else {
		s.Texts = append(s.Texts, i.String())
	}
}

func (s *IDs) addRange(r Range) {
	s.Count += r.count()
	switch last := len(s.Ranges) - 1; {
	case last >= 0 && s.Ranges[last].Last+1 == r.First:
		s.Ranges[last].Last = r.Last
	case s.full():
		s.Unlisted += r.count()
	default:
		s.Ranges = append(s.Ranges, r)
	}
}
