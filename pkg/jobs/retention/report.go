package retention

import (
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/policy"
	"kdir/pkg/core/removal"
	"kdir/store/record"
)

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	if p.onCluster {
		p.printRecords(page)
	} else {
		p.printSegments(page)
	}
	p.printUnread(page)
	for _, note := range p.Notes {
		page.Styled(ui.Caution, "%s", note)
	}
	p.Skipped.Print(page)
}

func (p *Plan) printSegments(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OFFSETS"), ui.Right("SIZE"), ui.Left("RULE"), ui.Left("WHY"))
	leftovers, trimmed := 0, 0
	for _, trim := range p.Partitions {
		for _, s := range trim.Segments {
			detail := s.Detail
			if s.Active {
				detail += "; was active"
			}
			table.Row(trim.String(), offsetRange(s.BaseOffset, s.LastOffset), units.FormatSize(s.SizeBytes), string(s.Reason),
				detail)
		}
		leftovers += len(trim.Leftovers)
		trimmed += min(len(trim.Segments), 1)
	}
	page.Table(table)
	p.Limits.Print(page)
	switch {
	case p.SegmentCount > 0:
		page.Line("%s %s (%s) from %s of %s.", page.Tense("Deleted", "Would delete"), ui.Count(p.SegmentCount, "segment"),
			units.FormatSize(p.DeletedBytes), units.FormatCount(trimmed), ui.Count(p.Checked, "partition"))
	case len(p.Spared) > 0, len(p.Volumes) > 0:
	case len(p.Skipped) < p.Checked || p.Checked == 0:
		page.Line("No segment is due in %s. To learn why:", ui.Count(p.Checked-len(p.Skipped), "partition"))
		page.Suggest("retention", "explain")
	}
	if p.UploadedCount > 0 {
		page.Line("Remote storage has %s of them, so those lose no record.", units.FormatCount(p.UploadedCount))
	}
	if leftovers > 0 {
		page.Line("%s %s left over from earlier deletions.", page.Tense("Removed", "Would remove"), ui.Count(leftovers, "file"))
	}
	moved := p.moved()
	if deleted := len(p.Directories) - len(moved); deleted > 0 {
		page.Line("%s what was left of %s.", page.Tense("Removed", "Would remove"), ui.Count(deleted, "deleted partition"))
	}
	if len(moved) > 0 {
		page.Line("%s this node's copy of %s, which other brokers hold now.", page.Tense("Removed", "Would remove"),
			ui.List(moved, 8))
	}
	if p.FreedBytes > 0 {
		page.Styled(ui.Good, "%s %s on disk.", page.Tense("Freed", "Would free"), units.FormatSize(p.FreedBytes))
	}
	removal.PrintMarked(page, p.MarkedBytes)
	p.Through.printOn(page)
	for i := range p.Volumes {
		p.Volumes[i].printOn(page, p.Through != nil)
	}
	p.printPeers(page)
}

func namedOffsets(first, last record.Offset) string { return change.Span(first, last+1).Named() }

func offsetRange(first, last record.Offset) string {
	if last < first {
		return "none"
	}
	return fmt.Sprintf("%d-%d", first, last)
}

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	var changes []change.Change
	for _, d := range p.Directories {
		changes = append(
			changes,
			change.Change{Action: "remove_leftover", Topic: d.Topic, Partition: &d.Partition, Path: d.Path, Bytes: d.FreedBytes},
		)
	}
	for _, trim := range p.Partitions {
		if p.onCluster {
			changes = append(changes, change.Change{
				Action: "delete_records", Topic: trim.Topic, Partition: &trim.Partition,
				Offsets: change.Span(trim.OldStart, trim.NewStart), Detail: string(policy.Expired) + ": " + trim.Detail,
			})
		}
		for _, s := range trim.Segments {
			changes = append(changes, change.Change{
				Action: "delete_segment", Topic: trim.Topic, Partition: &trim.Partition, Path: s.File,
				Offsets: &change.Offsets{First: s.BaseOffset, Last: s.LastOffset},
				Bytes:   s.SizeBytes, Detail: string(s.Reason) + ": " + s.Detail,
			})
		}
		for _, f := range trim.cut.Leftovers {
			changes = append(
				changes,
				change.Change{
					Action:    "remove_leftover",
					Topic:     trim.Topic,
					Partition: &trim.Partition,
					Path:      f.Path(),
					Bytes:     f.Size(),
				},
			)
		}
	}
	return changes
}
