package change

import (
	"fmt"

	"kdir/store/record"
)

// Offsets is an inclusive range.
type Offsets struct {
	First record.Offset `json:"first"`
	Last  record.Offset `json:"last"`
}

// Span returns the range from first up to, but without, next, or nil if that is empty.
func Span(first, next record.Offset) *Offsets {
	if next <= first {
		return nil
	}
	return &Offsets{First: first, Last: next - 1}
}

// String prints a range as "164-187", one offset alone, and nil as "-".
func (o *Offsets) String() string {
	switch {
	case o == nil:
		return "-"
	case o.First == o.Last:
		return fmt.Sprint(o.First)
	}
	return fmt.Sprintf("%d-%d", o.First, o.Last)
}

// Named is for a sentence: "offsets 164-187", "offset 164", and for nil "no offsets".
func (o *Offsets) Named() string {
	switch o.Count() {
	case 0:
		return "no offsets"
	case 1:
		return "offset " + o.String()
	}
	return "offsets " + o.String()
}

// Count returns how many offsets a range has, and 0 for nil.
func (o *Offsets) Count() int64 {
	if o == nil {
		return 0
	}
	return int64(o.Last-o.First) + 1
}
