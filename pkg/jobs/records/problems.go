package records

import (
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/store"
)

type problemKind int

const (
	undecoded   problemKind = iota // the record is shown raw
	whereFailed                    // Where failed on it
	unreadable
)

// problemCounts counts the records that were read but not understood, and keeps the first of each kind.
type problemCounts [unreadable]struct {
	count int64
	first string
}

func (d *problemCounts) add(tp store.TopicPartition, p problem) {
	kind := &d[p.kind]
	if kind.count++; kind.count == 1 {
		kind.first = fmt.Sprintf("offset %d of %s: %.300v", p.offset, tp, p.err)
	}
}

func (d *problemCounts) warnings() (warnings []string) {
	for i, format := range [len(d)]string{undecoded: "%s could not be decoded; the first is %s", whereFailed: "--where failed on %s, which it left out; the first is %s"} {
		if d[i].count > 0 {
			warnings = append(warnings, fmt.Sprintf(format, ui.Count(d[i].count, "record"), d[i].first))
		}
	}
	return warnings
}
