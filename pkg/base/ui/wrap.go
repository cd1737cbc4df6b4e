package ui

import (
	"slices"
	"strings"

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

// cutLine splits off as much as fits in width: at a space, or else between the parts of a name.
func cutLine(text string, width int) (line, rest string) {
	used, lastSpace, lastJoint := 0, 0, 0
	for i, r := range text {
		if r == ' ' && !startsWithUnit(text[i+1:]) {
			lastSpace = i
		}
		used += textWidth(string(r))
		if used > width && i > 0 {
			if lastSpace > 0 {
				return text[:lastSpace], text[lastSpace+1:]
			}
			if lastJoint > i/2 {
				i = lastJoint
			}
			return text[:i], text[i:]
		}
		if strings.ContainsRune("./_-=,", r) {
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
