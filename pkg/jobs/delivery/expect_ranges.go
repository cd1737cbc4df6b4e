package delivery

import (
	"cmp"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
)

// ParseRanges reads ranges and single ids between commas: 1..100,200..300,512.
// It returns them in order, with overlaps joined.
func ParseRanges(text string) ([]Range, error) {
	var ranges []Range
	for piece := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(piece, "..")
		if !isRange {
			to = from
		}
		first, firstOK := parseNumber([]byte(strings.TrimSpace(from)))
		last, lastOK := parseNumber([]byte(strings.TrimSpace(to)))
		// 1..30,000 must not pass for 1..30 and 0.
		grouped := len(ranges) > 0 && len(from) == 3 && (from[0] == '0' || first < ranges[len(ranges)-1].Last)
		if !firstOK || !lastOK || last < first || grouped {
			return nil, failure.Invalid(
				"--expect: %q is not FIRST..LAST in plain digits, such as 1..30000; put other ids in --expect-file",
				text,
			)
		}
		ranges = append(ranges, Range{first, last})
	}
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	joined := ranges[:1]
	for _, r := range ranges[1:] {
		if last := &joined[len(joined)-1]; r.First <= last.Last+1 {
			last.Last = max(last.Last, r.Last)
		} else {
			joined = append(joined, r)
		}
	}
	return joined, nil
}
