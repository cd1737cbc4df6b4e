package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Members names the parts of a JSON value that a reader needs. The zero value needs none of an object's members.
// One goroutine uses it, and what it picks is valid until it picks again.
type Members struct {
	all    bool
	named  []member
	object map[string]any // the last that was picked
}

type member struct {
	name string
	*Members
}

// Add adds an object's member, and returns what is needed of that.
func (m *Members) Add(name string) *Members {
	for _, known := range m.named {
		if known.name == name {
			return known.Members
		}
	}
	m.named = append(m.named, member{name, &Members{}})
	return m.named[len(m.named)-1].Members
}

// AddAll asks for the whole value.
func (m *Members) AddAll() { m.all = true }

// Needs reports whether a part of the record's line is needed, or one of the members that describe it, such as value_error.
func (m *Members) Needs(part Part) bool {
	return m.all || slices.ContainsFunc(m.named, func(known member) bool { return strings.HasPrefix(known.name, string(part)) })
}

// emptyObject reuses a map where it can, since making one takes as long as parsing a record.
func (m *Members) emptyObject() map[string]any {
	if m.all {
		return map[string]any{}
	}
	if clear(m.object); m.object == nil {
		m.object = map[string]any{}
	}
	return m.object
}

// only reports whether nothing is needed but the one member.
func (m *Members) only(name string) bool {
	return !m.all && len(m.named) == 1 && m.named[0].name == name
}

// find returns a member without Members if the name is not needed.
func (m *Members) find(name []byte) member {
	if m.all {
		return member{string(name), m}
	}
	for _, known := range m.named {
		if known.name == string(name) {
			return known
		}
	}
	if string(name) == "@type" { // it says which of the strings in Protobuf's Any are numbers
		return member{"@type", &everything}
	}
	return member{}
}

var everything = Members{all: true}

// pick parses JSON into jq's types, and leaves out the members of objects that are not needed. Numbers keep
// their digits. The text must be valid, except that NaN and the infinities may stand as numbers.
func (m *Members) pick(text []byte) any {
	value, _ := m.parse(text, 0)
	return value
}

// parse returns the value at i, and the position after it.
func (m *Members) parse(p []byte, i int) (_ any, end int) {
	switch i = skipSpace(p, i); p[i] {
	case '{':
		return m.parseObject(p, i)
	case '[':
		items := []any{}
		for i = skipSpace(p, i+1); p[i] != ']'; i = nextItem(p, i) {
			var item any
			item, i = everything.parse(p, i)
			items = append(items, item)
		}
		return items, i + 1
	}
	end = endOfValue(p, i)
	switch token := p[i:end]; {
	case token[0] == '"':
		return string(unquote(token)), end
	case token[0] == 'n':
		return nil, end
	case token[0] == 't' || token[0] == 'f':
		return token[0] == 't', end
	case token[len(token)-1] > '9':
		special, _ := strconv.ParseFloat(string(token), 64) // NaN or an infinity
		return special, end
	default:
		return numberOf(token), end
	}
}

// numberOf returns an int where that keeps the digits, as gojq would parse the text again for each use.
func numberOf(token []byte) any {
	const maxDigits = 9 + 9*(strconv.IntSize/64)
	n := 0
	for i, b := range token {
		if b-'0' > 9 || i == maxDigits {
			return json.Number(token)
		}
		n = 10*n + int(b-'0')
	}
	return n
}

func (m *Members) parseObject(p []byte, i int) (_ any, end int) {
	object := m.emptyObject()
	for i = skipSpace(p, i+1); p[i] != '}'; i = nextItem(p, i) {
		end, escaped := endOfString(p, i)
		name := p[i+1 : end-1]
		if escaped {
			name = unquote(p[i:end])
		}
		i = skipSpace(p, skipSpace(p, end)+1)
		if wanted := m.find(name); wanted.Members != nil {
			object[wanted.name], i = wanted.parse(p, i)
		} else {
			i = endOfValue(p, i)
		}
	}
	return object, i + 1
}

func skipSpace(p []byte, i int) int {
	for p[i] <= ' ' {
		i++
	}
	return i
}

// nextItem goes from the end of an item to the start of the next, or to the closing bracket.
func nextItem(p []byte, i int) int {
	if i = skipSpace(p, i); p[i] == ',' {
		return skipSpace(p, i+1)
	}
	return i
}

func endOfValue(p []byte, i int) int {
	switch p[i] {
	case '"':
		i, _ = endOfString(p, i)
	case '{', '[':
		i++
		for depth := 1; depth > 0; {
			switch p[i] {
			case '"':
				i, _ = endOfString(p, i)
				continue
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			}
			i++
		}
	default:
		for i < len(p) && p[i] > ' ' && p[i] != ',' && p[i] != '}' && p[i] != ']' {
			i++
		}
	}
	return i
}

// endOfString takes the position of the opening quote.
func endOfString(p []byte, i int) (end int, escaped bool) {
	for i++; ; {
		for ; i+8 <= len(p); i += 8 {
			word := binary.LittleEndian.Uint64(p[i:])
			if marks := ((word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)) &^ word & highs; marks != 0 {
				i += bits.TrailingZeros64(marks) / 8
				break
			}
		}
		switch p[i] {
		case '"':
			return i + 1, escaped
		case '\\':
			i, escaped = i+1, true
		}
		i++
	}
}

// unquote returns the text of a valid JSON string. The result may share its bytes.
func unquote(quoted []byte) []byte {
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest
	}
	text := make([]byte, 0, len(rest))
	for i := 0; i < len(rest); i++ {
		b := rest[i]
		if b == '\\' {
			if i++; rest[i] == 'u' {
				var whole string
				_ = json.Unmarshal(quoted, &whole) // it is valid
				return []byte(whole)
			}
			b = "\"\\/\b\f\n\r\t"[strings.IndexByte(`"\/bfnrt`, rest[i])]
		}
		text = append(text, b)
	}
	return text
}
