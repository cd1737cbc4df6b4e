package ui

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/olekukonko/tablewriter/pkg/twwidth"
)

func init() {
	twwidth.SetEastAsian(false) // so that output is the same in every locale
	twwidth.SetCacheCapacity(0) // it would hold thousands of records, however large
}

func textWidth(text string) int {
	if isPrintableASCII(text) {
		return len(text)
	}
	return twwidth.Width(text)
}

// wrap breaks text into lines of at most width columns. A width of 0 or less is unlimited.
func wrap(text string, width int) []string {
	if width <= 0 || textWidth(text) <= width {
		return []string{text}
	}
	var lines []string
	for {
		line, rest := cutLine(text, width)
		lines = append(lines, line)
		text = rest
		if text == "" {
			return lines
		}
	}
}

// messagePiece matches what must stay on one line so that it pastes: a command, a quotation or a word.
var messagePiece = sync.OnceValue(func() *regexp.Regexp {
	const command = `(?:run |sudo )?(?:run kdir |(?:kdir|kafka-[\w.-]+)(?: [a-z-]+){0,2} [-']|(?:chown|chmod|cp|mv|rm) )(?:'[^']*'|[^;])*;?`
	return regexp.MustCompile(" *(?:`[^`]*`\\S*|\"[^\"]*\"\\S*|" + command + `|\S+(?: [kMGTP]?B\b\S*)?)`)
})

// wrapMessage breaks a line of a message between its pieces. A piece that is too long is left to the terminal.
func wrapMessage(text string, firstWidth, width int) []string {
	if firstWidth <= 0 || textWidth(text) <= firstWidth {
		return []string{text}
	}
	lines, room := []string{""}, firstWidth
	for _, piece := range messagePiece().FindAllString(text, -1) {
		if textWidth(piece) > room && lines[len(lines)-1] != "" {
			lines, room, piece = append(lines, ""), width, strings.TrimLeft(piece, " ")
		}
		lines[len(lines)-1] += piece
		room -= textWidth(piece)
	}
	return lines
}

// cutLine splits off as much as fits in width: at a space, or else between the parts of a name.
func cutLine(text string, width int) (line, rest string) {
	used, lastSpace, lastJoint := 0, 0, 0
	for i, r := range text {
		if r == ' ' && !startsWithUnit(text[i+1:]) {
			lastSpace = i
		}
		if used += runeWidth(r); used > width && i > 0 {
			if lastSpace > 0 {
				return text[:lastSpace], text[lastSpace+1:]
			}
			if lastJoint > i/2 {
				i = lastJoint
			}
			return text[:i], text[i:]
		}
		switch r {
		case '.', '/', '_', '-', '=', ',':
			lastJoint = i + 1
		}
	}
	return text, ""
}

func longestWord(text string) (width int) {
	for word := range strings.SplitSeq(text, " ") {
		width = max(width, textWidth(word))
	}
	return width
}

// startsWithUnit finds the second half of a size such as "268 GB", which stays with its number.
func startsWithUnit(text string) bool {
	word, _, _ := strings.Cut(text, " ")
	return slices.Contains([]string{"B", "kB", "MB", "GB", "TB", "PB"}, strings.TrimRight(word, ".,;:)"))
}
