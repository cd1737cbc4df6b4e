package erase

import (
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/store/record"
)

// How many ranges of offsets are kept apart. Beyond that they are joined, so that memory does not follow the matches.
const (
	maxRangesOnNode    = 10_000
	maxRangesOfReplica = 100
)

// Range is a stretch of offsets. Records is below its length only if it stands for several ranges.
type Range struct {
	change.Offsets
	Records int64 `json:"records"`
}

func (r Range) exact() bool { return r.Records == r.Count() }

// Ranges are the offsets of some records, in order.
type Ranges []Range

// add notes the next record. It begins a new range only while there are fewer than limit, or none.
func (rs *Ranges) add(offset record.Offset, limit int) {
	if n := len(*rs); n > 0 && (n >= limit || (*rs)[n-1].Last == offset-1) {
		(*rs)[n-1].Last = offset
		(*rs)[n-1].Records++
		return
	}
	*rs = append(*rs, Range{change.Offsets{First: offset, Last: offset}, 1})
}

// join appends later ranges.
func (rs *Ranges) join(later Ranges) {
	for _, r := range later {
		if n := len(*rs); n > 0 && (*rs)[n-1].Last == r.First-1 && (*rs)[n-1].exact() == r.exact() {
			(*rs)[n-1].Last = r.Last
			(*rs)[n-1].Records += r.Records
		} else {
			*rs = append(*rs, r)
		}
	}
}

func (rs Ranges) records() (count int64) {
	for _, r := range rs {
		count += r.Records
	}
	return count
}

// String lists a few ranges, or gives the bounds of many.
func (rs Ranges) String() string {
	const maxListed = 4
	var texts []string
	for _, r := range rs {
		if !r.exact() || len(rs) > maxListed {
			return fmt.Sprintf("between %d and %d", rs[0].First, rs[len(rs)-1].Last)
		}
		texts = append(texts, r.String())
	}
	return ui.List(texts, maxListed)
}

// Sample counts records, and names the first.
type Sample struct {
	Records     int64         `json:"records"`
	FirstOffset record.Offset `json:"first_offset"`
}

func (s *Sample) add(offset record.Offset) {
	if s.Records++; s.Records == 1 {
		s.FirstOffset = offset
	}
}
