package replicas

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/record"
)

// Print implements ui.Result.
func (c *Comparison) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("NODE"),
		ui.Left("DIR").Drop(2),
		ui.Right("START").Drop(1),
		ui.Right("END"),
		ui.Right("EPOCH"),
		ui.Left("STATUS"),
	)
	for _, p := range c.Partitions {
		if p.Status == Alone {
			continue
		}
		if p.Status == Identical && len(slices.Compact(p.starts())) == 1 {
			table.Row(p.String(), "all", "", "", ui.Int(p.Replicas[0].End), "", p.likeness())
			continue
		}
		for _, r := range p.Replicas {
			style, status := r.describe()
			if r.Status != Unreadable && r.Start > slices.Min(p.starts()) {
				status += fmt.Sprintf("; lacks the offsets below %d", r.Start)
			}
			table.StyledRow(style, p.String(), r.nodeID(), r.Dir, ui.Int(r.Start), ui.Int(r.End), ui.Int(r.LeaderEpoch), status)
		}
	}
	page.Table(table)
	page.Line("%s: %s.", ui.Count(len(c.Partitions), "partition"), c.summary())
	c.printUnchecked(page)
	c.printDivergences(page)
	c.printSalvage(page)
}

func (p *Partition) starts() (starts []record.Offset) {
	for _, r := range p.Replicas {
		if r.Status != Unreadable {
			starts = append(starts, r.Start)
		}
	}
	return starts
}

func (p *Partition) likeness() string {
	if p.unchecked() > 0 || p.Remote > 0 {
		return fmt.Sprintf("identical where compared (%d replicas)", len(p.Replicas))
	}
	return fmt.Sprintf("identical (%d replicas)", len(p.Replicas))
}

func (p *Partition) unchecked() (offsets int64) {
	for _, r := range p.Replicas {
		offsets = max(offsets, r.Unchecked)
	}
	return offsets
}

func (r *Replica) nodeID() string {
	if r.Node == nil {
		return "?"
	}
	return ui.Int(*r.Node)
}

func (r *Replica) describe() (ui.Style, string) {
	switch r.Status {
	case Diverged:
		if r.Divergence.Kind == Erased {
			return ui.Caution, fmt.Sprintf("differs by erased records, from offset %d", r.Divergence.Offset)
		}
		return ui.Bad, fmt.Sprintf("diverged at offset %d, epoch %d", r.Divergence.Offset, r.Divergence.Epoch)
	case Behind:
		return ui.Caution, "behind by " + units.FormatCount(r.Behind)
	case Unreadable:
		return ui.Bad, "not compared"
	default:
		return ui.Plain, string(r.Status)
	}
}

func (c *Comparison) summary() string {
	var parts []string
	for _, status := range []Status{Diverged, Behind, Identical, Unreadable} {
		if n := c.count(status); n > 0 {
			parts = append(parts, units.FormatCount(n)+" "+string(status))
		}
	}
	if n := c.count(Alone); n > 0 || len(parts) == 0 {
		parts = append(parts, units.FormatCount(n)+" in only one of these places")
	}
	return strings.Join(parts, ", ")
}

func (c *Comparison) printUnchecked(page *ui.Page) {
	var offsets, remote int64
	for _, p := range c.Partitions {
		if p.Status != Alone {
			offsets, remote = offsets+p.unchecked(), remote+p.Remote
		}
	}
	if remote > 0 {
		page.Line("The part in remote storage is left out: %s.", ui.Count(remote, "offset"))
	}
	if offsets > 0 {
		page.Styled(
			ui.Caution,
			"The records at %s were not compared: a broker sends none above its high watermark, and a digest "+
				"cannot compare compacted ranges, nor the edges of logs that start or end apart.",
			ui.Count(offsets, "offset"),
		)
	}
}

func (c *Comparison) printDivergences(page *ui.Page) {
	page.Break()
	erasing := false
	for _, p := range c.Partitions {
		for _, r := range p.Replicas {
			if erasure := r.erasure(); erasure != nil {
				erasing = true
				page.Line("%s in %s: %s.", p.TopicPartition, r.Dir, erasure.Detail)
			}
			if r.Divergence == nil || r.Divergence.Kind == Erased {
				continue
			}
			sequel := "Kafka will not notice: what consumers read depends on which replica leads."
			if r.TruncatesTo != nil {
				sequel = fmt.Sprintf("On rejoining it truncates %s, from %d on.", ui.Count(r.lost(), "offset"), *r.TruncatesTo)
			} else if r.Divergence.Kind == TopicID {
				sequel = "The topic was deleted and created again, and a broker keeps only the current one in use."
			} else if r.Divergence.Kind == FinalValue {
				sequel += " An unfinished kdir records erase looks the same; if so, finish it."
			}
			page.Line("%s in %s: at offset %d %s. %s", p.TopicPartition, r.Dir, r.Divergence.Offset, r.Divergence.Detail, sequel)
		}
	}
	if erasing {
		page.Line(
			"An erase has not reached every replica, and no repair is needed. Run the same kdir records erase on the others. " +
				"Until then consumers can get those records, and so can a new replica.",
		)
	}
}

func (c *Comparison) printSalvage(page *ui.Page) {
	page.Break()
	if s := c.Salvaged; s != nil {
		page.Line("Saved %s to %s.", ui.Count(s.Records, "record"), s.File)
		if s.LeftOut > 0 {
			page.Line("Left out %s of aborted or open transactions, or of Kafka's own topics.", ui.Count(s.LeftOut, "record"))
		}
		if s.Records > 0 {
			page.Line("A producer that got no answer will have retried some of them, so sending them all again can repeat those.")
		}
		return
	}
	if slices.ContainsFunc(c.Partitions,
		func(p *Partition) bool { return slices.ContainsFunc(p.Replicas, (*Replica).mayBeDamaged) }) {
		page.Line(
			"If a copy is damaged or lacks a segment, stop its broker and run kdir segments repair there, with --bootstrap-server.",
		)
	}
	for _, p := range c.Partitions {
		if len(p.truncating()) > 0 {
			page.Styled(ui.Caution, "Before starting that broker, save those records: run this again with --salvage FILE.")
			return
		}
	}
}
