package compact

import (
	"encoding/json"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/view"
	"kdir/store/record"
)

// With more partitions than this, a limit that is normal gets no section of its own.
const maxExplained = 5

func (x *Explanation) printServed(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("SIZE"), ui.Right("OFFSETS").Drop(1), ui.Left("VERDICT"))
	var disabled []string
	for _, l := range x.served {
		verdict, style := l.verdict()
		table.StyledRow(style, l.String(), l.Size().Text(units.FormatSize), units.FormatCount(l.End-l.Start), verdict)
		for _, b := range l.part.Blockers {
			if b.Kind == CleanerDisabled && !slices.Contains(disabled, b.Detail) {
				disabled = append(disabled, b.Detail)
			}
		}
	}
	page.Table(table)
	for _, l := range x.served {
		if _, style := l.verdict(); style != ui.Plain || l.part.Result != nil || l.HasRecords() && len(x.served) <= maxExplained {
			l.explain(page)
		}
	}
	page.Break()
	for _, detail := range disabled {
		page.Styled(ui.Caution, "%s.", detail)
	}
	if len(x.served) > 0 {
		page.Line("The dirty ratio is unknown in a cluster. To see it, add --server-properties on a broker's host.")
	}
	if x.scanned {
		page.Line("Cleaning all of these, active segments included, would free about %s on each replica.",
			units.FormatSize(max(0, x.FreedBytes)))
	} else if len(x.served) > 0 {
		page.Line("Add --scan to see what compaction would free, and the most rewritten keys.")
	}
	x.Skipped.Print(page)
}

func (l *explainedLog) verdict() (string, ui.Style) {
	blockers := l.part.Blockers
	switch {
	case l.uneven:
		return "one replica is much larger", ui.Caution
	case !l.HasRecords():
		return "nothing to clean", ui.Plain
	case len(blockers) == 0:
		return "unknown", ui.Plain
	case blockers[0].Kind == CleanerDisabled:
		return "a cleaner is off", ui.Plain
	case blockers[0].Kind == ActiveSegment:
		return "probably all in the active segment", ui.Plain
	}
	return l.part.verdict()
}

func (l *explainedLog) explain(page *ui.Page) {
	page.Heading("%s", l.TopicPartition)
	page.Line("  It holds %s.", advice.ReplicaSizes(l.Replicas))
	if l.uneven {
		page.Line("  The cleaner of that broker is behind, has died, or has given up on damage: see its log-cleaner.log.")
	}
	for _, b := range l.part.Blockers {
		if b.Kind == CleanerDisabled {
			continue
		}
		page.Line("  Held back: %s.", b.Detail)
		if b.Kind != Damage { // its remedy takes files
			l.part.suggest(page, page.Suggester, remedies[b.Kind])
		}
	}
	l.part.printResult(page)
}

// MarshalJSON writes null for what a running cluster does not tell, and adds what only it does.
func (x *Explanation) MarshalJSON() ([]byte, error) {
	type fields Explanation
	if x.served == nil {
		return json.Marshal((*fields)(x))
	}
	type servedBlocker struct {
		Blocker
		Bytes view.Fact[int64] `json:"bytes"`
	}
	type servedFacts struct {
		SizeBytes view.Fact[int64]   `json:"size_bytes"`
		Replicas  []view.ReplicaSize `json:"replicas"`
	}
	type servedPartition struct {
		*Partition
		Path             view.Fact[string]           `json:"path"`
		Retention        view.Fact[[]policy.Segment] `json:"deleted_segments"`
		FirstDirtyOffset view.Fact[record.Offset]    `json:"first_dirty_offset"`
		CleanableEnd     view.Fact[record.Offset]    `json:"first_uncleanable_offset"`
		CleanBytes       view.Fact[int64]            `json:"clean_bytes"`
		DirtyBytes       view.Fact[int64]            `json:"dirty_bytes"`
		UncleanableBytes view.Fact[int64]            `json:"uncleanable_bytes"`
		DirtyRatio       view.Fact[float64]          `json:"dirty_ratio"`
		Due              view.Fact[bool]             `json:"due"`
		Blockers         []servedBlocker             `json:"blockers"`
		Served           servedFacts                 `json:"cluster"`
	}
	parts := make([]servedPartition, len(x.served))
	for i, l := range x.served {
		parts[i] = servedPartition{Partition: l.part, Blockers: []servedBlocker{}, Served: servedFacts{l.Size(), l.Replicas}}
		for _, b := range l.part.Blockers {
			parts[i].Blockers = append(parts[i].Blockers, servedBlocker{Blocker: b})
		}
	}
	return json.Marshal(struct {
		*fields
		Partitions []servedPartition `json:"partitions"`
		FreedBytes view.Fact[int64]  `json:"freed_bytes"`
	}{(*fields)(x), parts, view.Fact[int64]{Value: x.FreedBytes, Known: x.scanned}})
}
