package payload

import (
	"errors"
	"fmt"
	"strings"
)

// The parsers take hundreds of bytes for each symbol, so a schema is measured before it is parsed.
const (
	maxSchemaBytes     = 16_000_000
	maxSchemaDepth     = 1000
	maxAvroSymbols     = 1_000_000
	maxProtobufSymbols = 200_000
)

// symbolBudget counts the punctuation, strings and comments of a schema and all that it imports.
type symbolBudget struct{ used, limit int }

// check refuses a text that is past a limit, and returns it without its comments.
func (b *symbolBudget) check(text string) (string, error) {
	if len(text) > maxSchemaBytes {
		return "", errors.New("it is over the limit of 16 MB")
	}
	var code strings.Builder
	for depth := 0; ; {
		at := strings.IndexAny(text, `{}[]()<>;:,.="'/`)
		if at < 0 {
			return code.String() + text, nil
		}
		code.WriteString(text[:at])
		symbol, isComment := nextSymbol(text[at:])
		if text = text[at+len(symbol):]; isComment {
			symbol = " "
		}
		code.WriteString(symbol)
		switch symbol {
		case "{", "[", "(", "<":
			depth++
		case "}", "]", ")", ">":
			depth = max(depth-1, 0)
		}
		if depth > maxSchemaDepth {
			return "", fmt.Errorf("it is nested deeper than the limit of %d levels", maxSchemaDepth)
		}
		if b.used++; b.used > b.limit {
			return "", fmt.Errorf("it is over the limit of %d punctuation marks, strings and comments", b.limit)
		}
	}
}

// nextSymbol returns the comment, the string or else the one byte that text begins with.
func nextSymbol(text string) (symbol string, isComment bool) {
	switch {
	case strings.HasPrefix(text, "//"):
		line, _, _ := strings.Cut(text, "\n")
		return line, true
	case strings.HasPrefix(text, "/*"):
		if end := strings.Index(text[2:], "*/"); end >= 0 {
			return text[:end+4], true
		}
		return text, false // the parser refuses it
	case text[0] == '"' || text[0] == '\'':
		for i := 1; i < len(text); i++ {
			switch text[i] {
			case '\\':
				i++
			case text[0], '\n':
				return text[:i+1], false
			}
		}
		return text, false
	}
	return text[:1], false
}
