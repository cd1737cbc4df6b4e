package produce

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonCursor reads the tokens of one line. It stands in for encoding/json,
// which is several times slower and silently changes a string that it cannot decode.
type jsonCursor struct {
	data []byte
	at   int
	// scratch takes the strings that have escapes. Earlier ones stay valid as it grows.
	scratch *[]byte
}

// peek skips blanks and returns the next byte, or 0 at the end.
func (c *jsonCursor) peek() byte {
	for ; c.at < len(c.data); c.at++ {
		if b := c.data[c.at]; b != ' ' && b != '\t' {
			return b
		}
	}
	return 0
}

func (c *jsonCursor) take(b byte) bool {
	if c.peek() != b {
		return false
	}
	c.at++
	return true
}

func (c *jsonCursor) null() bool {
	if c.peek() != 'n' || !bytes.HasPrefix(c.data[c.at:], []byte("null")) {
		return false
	}
	c.at += len("null")
	return true
}

func (c *jsonCursor) expected(what string) error {
	found := "the line ends"
	if c.at < len(c.data) {
		found = fmt.Sprintf("there is %.20q", c.data[c.at:])
	}
	return fmt.Errorf("bad JSON at column %d: %s where %s should be", utf8.RuneCount(c.data[:c.at])+1, found, what)
}

// sequence reads the items between two brackets.
func (c *jsonCursor) sequence(opening, closing byte, item func() error) error {
	if !c.take(opening) {
		return c.expected(string(opening))
	}
	for first := true; !c.take(closing); first = false {
		if !first && !c.take(',') {
			return c.expected("a comma or " + string(closing))
		}
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

// text reads a string. The result is never nil.
func (c *jsonCursor) text() ([]byte, error) {
	if !c.take('"') {
		return nil, c.expected("a string in double quotes")
	}
	plain := c.plainText()
	if c.at < len(c.data) && c.data[c.at] == '"' {
		c.at++
		return plain, nil
	}
	start, out := len(*c.scratch), append(*c.scratch, plain...)
	for c.at < len(c.data) && c.data[c.at] == '\\' {
		r, err := c.escape()
		if err != nil {
			return nil, err
		}
		out = append(utf8.AppendRune(out, r), c.plainText()...)
	}
	if c.at == len(c.data) || c.data[c.at] != '"' {
		return nil, c.expected("a closing quote")
	}
	c.at++
	*c.scratch = out
	return out[start:], nil
}

// plainText reads up to a quote, a backslash or a control character.
func (c *jsonCursor) plainText() []byte {
	rest := c.data[c.at:]
	for i, b := range rest {
		if b == '"' || b == '\\' || b < ' ' {
			rest = rest[:i]
			break
		}
	}
	c.at += len(rest)
	return rest
}

func (c *jsonCursor) escape() (rune, error) {
	const written, meant = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	if c.at+1 < len(c.data) {
		if i := strings.IndexByte(written, c.data[c.at+1]); i >= 0 {
			c.at += 2
			return rune(meant[i]), nil
		}
	}
	const width = len(`\u0000`)
	r := codeUnit(c.data[c.at:])
	switch {
	case r < 0:
		return 0, c.expected("a valid escape")
	case utf16.IsSurrogate(r):
		r = utf16.DecodeRune(r, codeUnit(c.data[c.at+width:]))
		if r == utf8.RuneError {
			return 0, c.expected("a whole surrogate pair")
		}
		c.at += width
	}
	c.at += width
	return r, nil
}

// codeUnit decodes the \uXXXX that text starts with, or returns -1.
func codeUnit(text []byte) rune {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	unit, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// skip passes any value. All but plain digits are rare, and left to encoding/json.
func (c *jsonCursor) skip() error {
	c.peek()
	rest := c.data[c.at:]
	digits := 0
	for digits < len(rest) && rest[digits]-'0' <= 9 {
		digits++
	}
	if digits > 0 && digits < len(rest) && (rest[digits] == ',' || rest[digits] == '}') && (rest[0] != '0' || digits == 1) {
		c.at += digits
		return nil
	}
	var value json.RawMessage
	if err := json.NewDecoder(bytes.NewReader(rest)).Decode(&value); err != nil {
		return c.expected("a value")
	}
	c.at += len(value)
	return nil
}
