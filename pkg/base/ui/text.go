package ui

import (
	"math"
	"strconv"
	"strings"

	"kdir/pkg/base/units"
)

// Style is the colour of a line or row. It must add to the words, never replace them.
type Style string

// The styles, as ANSI parameters.
const (
	Plain   Style = ""
	Strong  Style = "1"
	Faint   Style = "2"
	Bad     Style = "31"
	Good    Style = "32"
	Caution Style = "33"
)

func (s screen) paint(style Style, text string) string {
	if !s.colour || style == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Bar draws part's share of whole, ten columns wide. Any share above zero shows.
func Bar(part, whole int64) string {
	const cells = 10
	eighths := 0
	if part > 0 && whole > 0 {
		eighths = max(1, int(math.Round(min(1, float64(part)/float64(whole))*cells*8)))
	}
	partial := [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
	return strings.Repeat("█", eighths/8) + partial + strings.Repeat(" ", cells-(eighths+7)/8)
}

// Count returns a number with its noun: "1 segment", "1,200 batches". For a
// phrase, the last word is the noun.
func Count[N ~int | ~int32 | ~int64](n N, noun string) string {
	return units.FormatCount(n) + " " + Plural(n, noun)
}

// Plural returns the noun as it reads after the number n.
func Plural[N ~int | ~int32 | ~int64](n N, noun string) string {
	endsIn := func(endings ...string) bool {
		for _, ending := range endings {
			if strings.HasSuffix(noun, ending) {
				return true
			}
		}
		return false
	}
	switch {
	case n == 1:
		return noun
	case endsIn("s", "x", "ch", "sh"):
		return noun + "es"
	case endsIn("y") && !endsIn("ay", "ey", "oy"):
		return strings.TrimSuffix(noun, "y") + "ies"
	}
	return noun + "s"
}

// Int prints an offset, id or partition number: plain digits, so that it can be pasted.
func Int[N ~int | ~int16 | ~int32 | ~int64](n N) string {
	return strconv.FormatInt(int64(n), 10)
}

// Ints is Int for each number.
func Ints[N ~int | ~int16 | ~int32 | ~int64](numbers []N) []string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = Int(n)
	}
	return texts
}

// List joins names with commas, and counts those after the first few: "a, b, and 3 more".
func List(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return strings.Join(names[:most], ", ") + ", and " + Int(len(names)-most) + " more"
}
