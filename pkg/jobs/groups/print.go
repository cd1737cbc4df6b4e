package groups

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/live"
	"kdir/store/coordinator"
)

// Print implements ui.Result.
func (d *Description) Print(page *ui.Page) {
	d.sayIfEmpty(page)
	positions := d.positionsByGroup()
	for _, g := range d.Groups {
		page.Heading("%s (%s, %s)", g.Name, g.Protocol, ui.Count(g.Members, "member"))
		if len(positions[g.Name]) == 0 {
			page.Line("No commits.")
		}
		printPositions(page, positions[g.Name])
	}
}

func (d *Description) positionsByGroup() map[string][]Position {
	byGroup := map[string][]Position{}
	for _, p := range d.Offsets {
		byGroup[p.Group] = append(byGroup[p.Group], p)
	}
	return byGroup
}

func printPositions(page *ui.Page, positions []Position) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("OFFSET"), ui.Right("LOG START").Drop(2), ui.Right("LOG END"),
		ui.Right("LAG"), ui.Right("COMMITTED").Drop(1), ui.Left(""))
	for _, p := range positions {
		style := ui.Plain
		if p.Reset != nil || p.waiting() {
			style = ui.Caution
		}
		table.StyledRow(style, p.String(), p.offset(), orDash(p.LogStart, ui.Int), orDash(p.LogEnd, ui.Int),
			orDash(p.Lag, units.FormatCount), orDash(p.Time, formatTime), p.remark())
	}
	page.Table(table)
	for _, p := range positions {
		if p.Reset != nil {
			page.Line("%s: %s With none, the consumer fails.", p.TopicPartition, p.consequence())
		}
	}
	for _, p := range positions {
		if p.History != nil {
			p.History.print(page, p.TopicPartition)
		}
	}
}

func (p Position) offset() string {
	if p.Offset < 0 {
		return "-"
	}
	return ui.Int(p.Offset)
}

// waiting reports whether there are records of which the group has committed none.
func (p Position) waiting() bool { return p.Status == NoCommit && *p.LogEnd > *p.LogStart }

func (p Position) member() live.Member {
	if p.Consumer == nil {
		return live.Member{ID: "-", Host: "-", ClientID: "-"}
	}
	return *p.Consumer
}

func (p Position) remark() string {
	switch {
	case p.Status == OtherNode && len(p.Nodes) > 0:
		return "on node " + ui.Int(p.Nodes[0])
	case p.Status != InRange && p.Status != NoCommit:
		return strings.ReplaceAll(string(p.Status), "_", " ")
	case p.Pending != nil:
		return fmt.Sprintf("%d if its open transaction commits", *p.Pending)
	case p.Status == NoCommit && p.Consumer != nil:
		return fmt.Sprintf("no commit; assigned to %s at %s", p.Consumer.ClientID, strings.TrimPrefix(p.Consumer.Host, "/"))
	case p.Status == NoCommit:
		return "no commit"
	case p.Consumer != nil:
		return fmt.Sprintf("read by %s at %s", p.Consumer.ClientID, strings.TrimPrefix(p.Consumer.Host, "/"))
	}
	return ""
}

func (p Position) consequence() string {
	if p.Status == BelowLogStart {
		return fmt.Sprintf("%s went before the group got there. With auto.offset.reset=earliest it skips just those, "+
			"and resumes at %d. With latest, the default, it skips %s and resumes at %d.",
			ui.Count(p.Reset.EarliestSkips, "record"), *p.LogStart, units.FormatCount(p.Reset.LatestSkips), *p.LogEnd)
	}
	return fmt.Sprintf("the log ends before the commit. With auto.offset.reset=earliest the group replays %s from %d. "+
		"With latest, the default, it skips whatever is written before it returns.",
		ui.Count(p.Reset.EarliestReplays, "record"), *p.LogStart)
}

// PrintKafka prints what `kafka-consumer-groups --describe` does. The disk does
// not say who is connected, so there the members' columns are empty.
func (d *Description) PrintKafka(w io.Writer) {
	positions := d.positionsByGroup()
	for _, g := range d.Groups {
		if len(positions[g.Name]) == 0 || g.Protocol == coordinator.Share {
			continue
		}
		rows := [][]string{
			{
				"GROUP",
				"TOPIC",
				"PARTITION",
				"LEADER-EPOCH",
				"CURRENT-OFFSET",
				"LOG-END-OFFSET",
				"LAG",
				"CONSUMER-ID",
				"HOST",
				"CLIENT-ID",
			},
		}
		for _, p := range positions[g.Name] {
			epoch, member := "-", p.member()
			if p.leaderEpoch >= 0 {
				epoch = ui.Int(p.leaderEpoch)
			}
			rows = append(
				rows,
				[]string{
					ui.Escape(p.Group),
					ui.Escape(p.Topic),
					ui.Int(p.Partition),
					epoch,
					p.offset(),
					orDash(p.LogEnd, ui.Int),
					orDash(p.Lag, ui.Int),
					ui.Escape(member.ID),
					ui.Escape(member.Host),
					ui.Escape(member.ClientID),
				},
			)
		}
		// Kafka widens only the columns of names, and only for the rows that it prints.
		widths := []int{15, 15, 10, 15, 15, 15, 15, 15, 15, 0}
		for _, row := range rows {
			for _, name := range []int{0, 1, 7, 8} {
				widths[name] = max(widths[name], utf8.RuneCountInString(row[name]))
			}
		}
		for _, row := range rows {
			var cells []string
			for i, cell := range row {
				if d.LeaderEpochs || rows[0][i] != "LEADER-EPOCH" {
					cells = append(cells, fmt.Sprintf("%-*s", widths[i], cell))
				}
			}
			fmt.Fprint(w, "\n", strings.Join(cells, " "))
		}
		fmt.Fprintln(w)
	}
}
