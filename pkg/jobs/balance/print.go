package balance

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	moves := slices.Concat(r.Moves, r.DirMoves)
	printMoves(page, moves)
	r.printUsage(page)
	r.printSummary(page, moves)
	if r.Resumed > 0 && r.whole {
		page.Line("%s what an earlier run began for %s.", page.Tense("Finished", "Would finish"),
			ui.Count(r.Resumed, "partition"))
	}
	if r.Cancelled > 0 {
		page.Line("%s %s of an earlier run to a broker that is now drained.", page.Tense("Cancelled", "Would cancel"),
			ui.Count(r.Cancelled, "move"))
	}
	if len(r.Tiered) > 0 {
		page.Line("Only the local bytes of tiered topics count and move: %s.", ui.List(r.Tiered, 8))
	}
	for _, note := range r.Notes {
		page.Line("%s", note)
	}
	switch tolerance := units.FormatPercent(r.tolerance); {
	case !r.whole || !r.levels:
	case r.Again:
		page.Styled(ui.Caution, "More moves will fit after these have freed space. Run the command again afterwards.")
	case r.Even && r.dirsOnly:
		page.Line("Each log dir %s within %s of its share.", page.Tense("is", "would be"), tolerance)
	case r.Even:
		page.Line("Each broker and log dir %s within %s of its share.", page.Tense("is", "would be"), tolerance)
	default:
		page.Styled(
			ui.Caution,
			"Not all %s within %s of their share: the partitions that may move are too large or too few, or racks or free space do not allow it.",
			page.Tense("are", "would be"),
			tolerance,
		)
	}
	r.Skipped.Print(page)
}

func (r *Report) printSummary(page *ui.Page, moves []Move) {
	removed := len(slices.DeleteFunc(slices.Clone(moves), func(m Move) bool { return m.ToBroker != nil }))
	if copies := len(moves) - removed; copies > 0 {
		pace := ""
		if page.Planned && r.Seconds != nil {
			pace = fmt.Sprintf(", which takes about %s at %s/s for each broker",
				units.FormatDuration(time.Duration(min(max(*r.Seconds, 1), 1<<32))*time.Second),
				units.FormatSize(*r.ThrottleRate))
		}
		page.Line("%s %s (%s)%s.", page.Tense("Moved", "Would move"), ui.Count(copies, "replica"), units.FormatSize(r.Bytes),
			pace)
	}
	if removed > 0 {
		page.Line("%s %s.", page.Tense("Removed", "Would remove"), ui.Count(removed, "replica"))
	}
	switch {
	case len(r.Leaders) > 0:
		page.Line("%s the preferred leader of %s.", page.Tense("Changed", "Would change"), ui.Count(len(r.Leaders), "partition"))
	case len(moves) > 0:
	case !r.whole || len(r.Skipped) > 0:
		page.Line("No move %s finished.", page.Tense("has", "would be"))
	case r.to != "":
		page.Line("Nothing to move: it is all in %s already.", r.to)
	default:
		page.Line("Nothing to move.")
	}
}

func describePlace(broker *int32, dir string) string {
	if broker == nil {
		return "none"
	}
	return strings.TrimSpace(fmt.Sprint("broker ", *broker, " ", dir))
}

func printMoves(page *ui.Page, moves []Move) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Left("FROM"), ui.Left("TO"), ui.Right("SIZE"))
	ui.FirstRows(page, moves, table, func(m Move) []string {
		return []string{
			m.String(),
			describePlace(m.FromBroker, m.FromDir),
			describePlace(m.ToBroker, m.ToDir),
			units.FormatSize(m.Bytes),
		}
	})
}

// printUsage scales the bars to the fullest disk, so that equal bars mean equal shares.
func (r *Report) printUsage(page *ui.Page) {
	var fullest float64
	for _, b := range r.Brokers {
		for _, d := range b.Dirs {
			fullest = max(fullest, float64(max(d.BeforeBytes, d.AfterBytes))/float64(max(d.CapacityBytes, 1)))
		}
	}
	leaders := ui.Right("LEADERS").Drop(2)
	if r.dirsOnly {
		leaders = ui.Right("")
	}
	table := ui.NewTable(
		ui.Left("BROKER"),
		ui.Left("BEFORE"),
		ui.Right(""),
		ui.Left("AFTER"),
		ui.Right(""),
		ui.Right("OF").Drop(1),
		leaders,
	)
	row := func(name string, u Usage, leaders string) {
		scale, capacity := int64(fullest*float64(u.CapacityBytes)), units.FormatSize(u.CapacityBytes)
		if u.CapacityBytes == 0 || u.CapacityBytes >= view.UnknownDiskBytes/64 {
			capacity = "?"
		}
		table.Row(name, "|"+ui.Bar(u.BeforeBytes, scale)+"|", units.FormatSize(u.BeforeBytes),
			"|"+ui.Bar(u.AfterBytes, scale)+"|", units.FormatSize(u.AfterBytes), capacity, leaders)
	}
	for _, b := range r.Brokers {
		name, leaders := ui.Int(b.ID), ""
		if b.Rack != "" {
			name += " (" + b.Rack + ")"
		}
		if !r.dirsOnly {
			leaders = fmt.Sprint(b.BeforeLeaders, " → ", b.AfterLeaders)
		}
		row(name, b.Usage, leaders)
		for _, d := range b.Dirs {
			if len(b.Dirs) > 1 {
				row("- "+d.Path, d.Usage, "")
			}
		}
	}
	page.Table(table)
}
