package ui

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// Escape spells out whatever a terminal would obey or hide: controls, direction
// marks and invalid UTF-8. Escaping twice changes nothing more.
func Escape(text string) string {
	if isPrintableASCII(text) {
		return text
	}
	return string(AppendEscaped(make([]byte, 0, len(text)), []byte(text)))
}

// AppendEscaped is Escape for bytes.
func AppendEscaped(out, text []byte) []byte {
	const digits = "0123456789abcdef"
	copied := 0
	for i := printableASCIIPrefix(text); i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		invalid := r == utf8.RuneError && size == 1
		switch {
		case r >= ' ' && r <= '~':
			size = printableASCIIPrefix(text[i:])
		case invalid || r < '\a' || r > '\r' && r <= 0x7f:
			out, copied = append(append(out, text[copied:i]...), '\\', 'x', digits[text[i]>>4], digits[text[i]&15]), i+size
		case r <= '\r':
			out, copied = append(append(out, text[copied:i]...), '\\', "abtnvfr"[r-'\a']), i+size
		case !isCommonWide(r) && !unicode.IsGraphic(r):
			var room [12]byte
			quoted := strconv.AppendQuoteRuneToASCII(room[:0], r)
			out, copied = append(append(out, text[copied:i]...), quoted[1:len(quoted)-1]...), i+size
		}
		i += size
	}
	return append(out, text[copied:]...)
}

// isCommonWide spares most of Korean, Chinese and Japanese text the search of Unicode's tables.
func isCommonWide(r rune) bool { return r >= '가' && r <= '힣' || r >= 0x4e00 && r <= 0x9fff }

// escapedWidth is textWidth for bytes that are escaped.
func escapedWidth(text []byte) (width int) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		width, text = width+runeWidth(r), text[size:]
	}
	return width
}

func runeWidth(r rune) int {
	switch {
	case r >= ' ' && r <= '~' || r == '…':
		return 1
	case isCommonWide(r):
		return 2
	}
	return textWidth(string(r))
}

func isPrintableASCII(text string) bool { return printableASCIIPrefix(text) == len(text) }

// printableASCIIPrefix returns the position of the first byte that is not printable ASCII.
func printableASCIIPrefix[Text string | []byte](text Text) (i int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(text); i += 8 {
		// Eight bytes at a time. The three terms find high bytes, DEL and controls.
		word := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		if marks := (word | (word + ones) | (word - ones*' ')) & highs; marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for i < len(text) && text[i] >= ' ' && text[i] <= '~' {
		i++
	}
	return i
}
