package compact

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
)

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("DIRTY").Drop(2), ui.Right("SIZE"), ui.Right("AFTER"),
		ui.Right("RECORDS"), ui.Right("AFTER"), ui.Right("SEGMENTS").Drop(1))
	scanned := slices.ContainsFunc(p.Partitions, func(part *Partition) bool { return part.Result != nil })
	if !scanned { // as before a prompt
		table = ui.NewTable(ui.Left("PARTITION"), ui.Right("DIRTY"), ui.Right("SIZE"))
	}
	var total Result
	var unfinished, partial []string
	cleaned, waiting := 0, 0
	for _, part := range p.Partitions {
		cells := []string{
			part.String(),
			units.FormatPercent(part.DirtyRatio),
			units.FormatSize(part.CleanBytes + part.DirtyBytes),
		}
		switch r := part.Result; {
		case r != nil && r.Partial:
			partial = append(partial, fmt.Sprintf("%s (%s freed)", part, units.FormatSize(max(0, r.BytesBefore-r.BytesAfter))))
		case r != nil:
			table.Row(
				append(cells[:2], units.FormatSize(r.BytesBefore), units.FormatSize(r.BytesAfter),
					units.FormatCount(r.RecordsBefore), units.FormatCount(r.RecordsAfter),
					fmt.Sprintf("%d to %d", r.segmentsBefore(), len(r.Segments)))...)
			total.add(r)
			cleaned++
		case !part.Due:
			waiting++
		case p.skipped(part):
		case page.Planned && !scanned:
			table.Row(cells...)
		case page.Planned:
			table.Cells(ui.Plain, append(ui.Texts(cells...), ui.Unknown, ui.Unknown, ui.Unknown, ui.Unknown)...)
		default:
			unfinished = append(unfinished, part.String())
		}
	}
	page.Table(table)
	p.Limits.Print(page)
	p.printRetention(page)
	if len(partial) > 0 {
		page.Styled(ui.Caution, "Only partly compacted: %s. The log is whole, and the broker can start.",
			strings.Join(partial, ", "))
	}
	if len(unfinished) > 0 {
		page.Styled(ui.Caution, "Not compacted yet: %s. The log is whole, and the broker can start.",
			strings.Join(unfinished, ", "))
	}
	if cleaned > 0 {
		total.print(page, cleaned)
	}
	if p.guard.DelayUnlink && len(p.Changes()) > 0 {
		page.Line("The old segments %s marked .deleted, for kdir retention run or the broker's start to remove.",
			page.Tense("stay", "would stay"))
	}
	for _, part := range p.Partitions {
		if kept := part.blocker(KeptUnread); kept != nil {
			page.Styled(ui.Caution, "%s: %s.", part, kept.Detail)
		}
	}
	switch {
	case waiting > 0:
		page.Line("Nothing is due in %s. To learn why:", ui.Count(waiting, "compacted partition"))
		page.Suggest(append([]string{"compact", "explain"}, p.policy.Flags()...)...)
	case len(p.Partitions) == 0 && len(p.Skipped) == 0:
		page.Line("No selected topic has compact in its cleanup.policy.")
	}
	p.Skipped.Print(page)
}

func (p *Plan) skipped(part *Partition) bool {
	return slices.ContainsFunc(p.Skipped, func(s change.Skip) bool { return s.TopicPartition == part.TopicPartition })
}

func (p *Plan) printRetention(page *ui.Page) {
	for _, part := range p.Partitions {
		if n := len(part.Retention); n > 0 {
			page.Line("%s: retention %s %s first (%s).", part, page.Tense("deleted", "would delete"),
				ui.Count(n, "segment"), change.Span(part.Retention[0].BaseOffset, part.Retention[n-1].LastOffset+1).Named())
		}
	}
}

func (r *Result) segmentsBefore() (n int) {
	for _, s := range r.Segments {
		n += max(1, s.Replaces)
	}
	return n
}

func (r *Result) add(other *Result) {
	r.BytesBefore += other.BytesBefore
	r.BytesAfter += other.BytesAfter
	r.RecordsBefore += other.RecordsBefore
	r.RecordsAfter += other.RecordsAfter
	r.AbortedRecords += other.AbortedRecords
	r.KeylessRecords += other.KeylessRecords
	r.DirtyKeys += other.DirtyKeys
	r.Seconds += other.Seconds
	r.MarkSeconds += other.MarkSeconds
	r.Rounds = max(r.Rounds, other.Rounds)
	r.noScratch = cmp.Or(r.noScratch, other.noScratch)
	r.growth = r.growth.and(other.growth)
}

func (r *Result) print(page *ui.Page, partitions int) {
	page.Styled(ui.Good, "%s %s from %s to %s (%s), and from %s to %s (%s).", page.Tense("Compacted", "Would compact"),
		ui.Count(partitions, "partition"), units.FormatSize(r.BytesBefore), units.FormatSize(r.BytesAfter),
		shrinkage(r.BytesBefore, r.BytesAfter), ui.Count(r.RecordsBefore, "record"), units.FormatCount(r.RecordsAfter),
		shrinkage(r.RecordsBefore, r.RecordsAfter))
	if r.BytesAfter > r.BytesBefore && r.growth.recompression {
		page.Line("Batches grew as they were compressed again: the producer may have used a higher level.")
	}
	if r.BytesAfter > r.BytesBefore && r.growth.horizons {
		page.Line("Batches grew as their tombstones and markers got a delete horizon.")
	}
	if r.Seconds > 0 {
		page.Line("That took %.2f s (%s/s), of which %.2f s to map %s.",
			r.Seconds, units.FormatSize(int64(float64(r.BytesBefore)/r.Seconds)), r.MarkSeconds, ui.Count(r.DirtyKeys, "key"))
	}
	if r.Rounds > 1 {
		page.Line("The keys did not fit in --memory at once, so they were read in up to %d rounds.", r.Rounds)
	}
	if r.noScratch != nil {
		page.Line("One round would do, but kdir %v.", r.noScratch)
	}
	if r.KeylessRecords > 0 {
		page.Styled(ui.Caution, "%s without a key %s, as under the broker's cleaner.", ui.Count(r.KeylessRecords, "record"),
			page.Tense("removed", "would be removed"))
	}
}

func shrinkage(before, after int64) string {
	if after > before {
		return units.FormatPercent(float64(after-before)/float64(max(before, 1))) + " more"
	}
	return units.FormatPercent(float64(before-after)/float64(max(before, 1))) + " less"
}

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	var changes []change.Change
	for _, part := range p.Partitions {
		add := func(action string, offsets *change.Offsets, bytes int64, detail string) {
			changes = append(changes, change.Change{
				Action:    action,
				Topic:     part.Topic,
				Partition: &part.Partition,
				Path:      part.Path,
				Offsets:   offsets,
				Bytes:     bytes,
				Detail:    detail,
			})
		}
		for _, s := range part.Retention {
			add("delete_segment", &change.Offsets{First: s.BaseOffset, Last: s.LastOffset}, s.SizeBytes,
				string(s.Reason)+": "+s.Detail)
		}
		if part.Rolls {
			add("roll_segment", nil, 0, fmt.Sprintf("at offset %d", part.CleanableEnd))
		}
		if part.Due && !p.applied {
			add("compact_segments", change.Span(part.cut.NewStart, part.CleanableEnd), 0, "")
		}
		if part.Result == nil {
			continue
		}
		for _, s := range part.Result.Segments {
			if s.Replaces > 0 {
				add("compact_segments", &change.Offsets{First: s.BaseOffset, Last: s.LastOffset}, s.BytesBefore-s.BytesAfter,
					fmt.Sprintf("%s of %d bytes became one of %d", ui.Count(s.Replaces, "segment"), s.BytesBefore, s.BytesAfter))
			}
		}
	}
	return changes
}
