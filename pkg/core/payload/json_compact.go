package payload

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// maxJSONDepth is the limit of encoding/json, which words the errors.
const maxJSONDepth = 10_000

// compactJSON checks p, and returns it without spacing and safe for a terminal. That is p itself if
// nothing had to change, and nil if p is not JSON. It is written out because json.Compact is six times slower.
func compactJSON(p []byte) []byte {
	c := compactor{in: p}
	end := c.value(0, 0)
	if end < 0 || c.space(end) < len(p) {
		return nil
	}
	if c.out == nil {
		return p
	}
	return append(c.out, p[c.copied:]...)
}

var errNotUTF8 = errors.New("it is not JSON: it is not UTF-8")

// whyNotJSON explains why compactJSON refused p.
func whyNotJSON(p []byte) error {
	if !utf8.Valid(p) {
		return errNotUTF8
	}
	return fmt.Errorf("it is not JSON: %w", json.Compact(new(bytes.Buffer), p))
}

// A compactor's methods take a position in its input. They return the position after what they read, or -1.
type compactor struct {
	in []byte
	// out is the result for in[:copied]. It stays nil until something has to change.
	out    []byte
	copied int
}

// drop leaves in[from:to] out of the result.
func (c *compactor) drop(from, to int) {
	if c.out == nil {
		c.out = make([]byte, 0, len(c.in))
	}
	c.out, c.copied = append(c.out, c.in[c.copied:from]...), to
}

// at returns 0 past the end, which is valid nowhere in JSON.
func (c *compactor) at(i int) byte {
	if uint(i) < uint(len(c.in)) {
		return c.in[i]
	}
	return 0
}

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

func (c *compactor) space(from int) int {
	i := from
	for isSpace(c.at(i)) {
		i++
	}
	if i > from {
		c.drop(from, i)
	}
	return i
}

func (c *compactor) value(i, depth int) int {
	if c.at(i) <= ' ' {
		i = c.space(i)
	}
	switch c.at(i) {
	case '"':
		return c.text(i + 1)
	case '{':
		return c.items(i+1, depth+1, '}')
	case '[':
		return c.items(i+1, depth+1, ']')
	case 't':
		return c.word(i, "true")
	case 'f':
		return c.word(i, "false")
	case 'n':
		return c.word(i, "null")
	}
	return c.number(i)
}

// items reads the rest of an object or an array.
func (c *compactor) items(i, depth int, closing byte) int {
	if depth > maxJSONDepth {
		return -1
	}
	if i = c.space(i); c.at(i) == closing {
		return i + 1
	}
	for ; ; i++ {
		if closing == '}' {
			if c.at(i) != '"' {
				if i = c.space(i); c.at(i) != '"' {
					return -1
				}
			}
			if i = c.text(i + 1); c.at(i) != ':' {
				if i = c.space(i); c.at(i) != ':' {
					return -1
				}
			}
			i++
		}
		if i = c.value(i, depth); c.at(i) == ',' {
			continue
		}
		if i = c.space(i); c.at(i) == closing {
			return i + 1
		} else if c.at(i) != ',' {
			return -1
		}
	}
}

func (c *compactor) word(i int, word string) int {
	if end := i + len(word); end <= len(c.in) && string(c.in[i:end]) == word {
		return end
	}
	return -1
}

func (c *compactor) number(i int) int {
	if c.at(i) == '-' {
		i++
	}
	if c.at(i) == '0' {
		i++
	} else {
		i = c.digits(i)
	}
	if c.at(i) == '.' {
		i = c.digits(i + 1)
	}
	if c.at(i)|0x20 == 'e' {
		if i++; c.at(i) == '+' || c.at(i) == '-' {
			i++
		}
		i = c.digits(i)
	}
	return i
}

func (c *compactor) digits(from int) int {
	i := from
	for c.at(i)-'0' <= 9 {
		i++
	}
	if i == from {
		return -1
	}
	return i
}

// text reads the rest of a string.
func (c *compactor) text(i int) int {
	for i >= 0 {
		switch i = endOfPlainText(c.in, i); {
		case c.at(i) == '"':
			return i + 1
		case c.at(i) == '\\':
			i = c.escape(i + 1)
		case c.at(i) < ' ':
			return -1
		}
		for c.at(i) >= 0x7f {
			r, size := utf8.DecodeRune(c.in[i:])
			if r == utf8.RuneError && size == 1 {
				return -1
			} else if isTerminalControl(r) {
				c.drop(i, i+size)
				c.out = appendControl(c.out, r)
			}
			i += size
		}
	}
	return -1
}

func (c *compactor) escape(i int) int {
	switch c.at(i) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		for digit := i + 1; digit <= i+4; digit++ {
			if b := c.at(digit); b-'0' > 9 && (b|0x20)-'a' > 5 {
				return -1
			}
		}
		return i + 5
	}
	return -1
}

// endOfPlainText returns the position of the first byte from i on that is a quote, a backslash, or not printable ASCII.
func endOfPlainText(p []byte, i int) int {
	for ; i+8 <= len(p); i += 8 {
		// A carry can mark a byte wrongly, but only after one that is marked rightly.
		word := binary.LittleEndian.Uint64(p[i:])
		marks := word | (word + ones) | (word - ones*' ') | (word ^ ones*'"' - ones) | (word ^ ones*'\\' - ones)
		if marks &= highs; marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for i < len(p) && p[i] >= ' ' && p[i] < 0x7f && p[i] != '"' && p[i] != '\\' {
		i++
	}
	return i
}
