package metadata

import (
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// Print implements ui.Result.
func (o *Outcome) Print(page *ui.Page) {
	if o.finished {
		o.Plan.Print(page)
		return
	}
	page.Styled(ui.Caution, "The recovery stopped after %d of %s. Start no node; run the same command again.", len(o.done),
		ui.Count(len(o.writes()), "change"))
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	if !p.onlyBroker() {
		p.printCopies(page)
		p.printSnapshot(page)
		p.printCorrections(page)
	}
	p.printDirectories(page)
	p.printLosses(page)
	page.Heading("%s", page.Tense("Next, in this order", "Afterwards, in this order"))
	for i, step := range p.Steps {
		page.Line("%d. %s", i+1, step.Text)
		for _, line := range step.Lines {
			page.Verbatim("     " + line)
		}
	}
}

func (p *Plan) printCopies(page *ui.Page) {
	page.Heading("Survivors, best first")
	table := ui.NewTable(
		ui.Right("NODE"),
		ui.Left("FROM"),
		ui.Right("EPOCH"),
		ui.Right("OFFSET"),
		ui.Left("LAST RECORD").Drop(2),
		ui.Right("TOPICS").Drop(1),
		ui.Left("METADATA"),
	)
	for _, c := range p.Copies {
		if c.End == nil {
			table.Row(nodeText(c.NodeID), c.Source, "-", "-", "-", "-", c.Reason)
		} else {
			table.Row(nodeText(c.NodeID), c.Source, ui.Int(c.End.Epoch), ui.Int(c.End.Offset), timeText(c.End.Time),
				units.FormatCount(c.Topics), c.Reason)
		}
	}
	page.Table(table)
}

func (p *Plan) printSnapshot(page *ui.Page) {
	s := p.Snapshot
	verb := page.Tense("Wrote", "Would write")
	if p.inPlace {
		verb = "It already has"
	}
	page.Heading("%s the snapshot of cluster %s at offset %d, epoch %d", verb, p.ClusterID, s.Offset, s.Epoch)
	page.Verbatim(s.Path)
	page.Line("It holds %s.", holdings(s.Topics, s.Partitions, s.Access))
	if len(p.SetAside) > 0 {
		page.Line("The node's old metadata %s beside it, in %s ending in %s.", page.Tense("is kept", "would be kept"),
			ui.Count(len(p.SetAside), "file"), store.AsideSuffix)
	}
	page.Heading("Voters of the new %s quorum", p.Quorum)
	page.Table(votersTable(p.Voters))
}

func (p *Plan) printCorrections(page *ui.Page) {
	if len(p.Corrections) == 0 {
		return
	}
	page.Heading("Taken from the partitions")
	ui.FirstRows(page, p.Corrections, ui.NewTable(ui.Left("OF"), ui.Left("CHANGE"), ui.Left("WHY")), func(c Correction) []string {
		of := c.Topic
		if c.Partition != nil {
			of += "-" + ui.Int(*c.Partition)
		}
		return []string{of, strings.ReplaceAll(c.Action, "_", " "), c.Detail}
	})
}

func (p *Plan) printDirectories(page *ui.Page) {
	if len(p.Directories) == 0 {
		if p.onlyBroker() {
			page.Line("No partition directory needs a change.")
		}
		return
	}
	words := map[string]string{
		reinstate:    "take -stray off its name, and let the broker recover it",
		writeTopicID: "write its topic id",
		markUnclean:  "let the broker recover it, or retention would read its time as 1970",
	}
	page.Heading("Partition directories that %s", page.Tense("were changed", "need a change"))
	ui.FirstRows(
		page,
		p.Directories,
		ui.NewTable(ui.Right("BROKER"), ui.Left("DIRECTORY"), ui.Left("CHANGE")),
		func(f Fix) []string {
			if f.Elsewhere {
				return []string{ui.Int(f.Broker), f.Path, "still to do on its host: " + words[f.Action]}
			}
			return []string{ui.Int(f.Broker), f.Path, words[f.Action]}
		},
	)
}

func (p *Plan) printLosses(page *ui.Page) {
	stale := len(p.added) > 0
	if !stale && len(p.Empty)+len(p.LeftOut)+len(p.Unreadable) == 0 {
		return
	}
	page.Heading("Not recovered")
	if p.Rebuilt {
		page.Line("ACLs, SCRAM users, quotas, delegation tokens, most feature levels and dynamic broker configs.")
	} else if stale && !p.best.amended {
		page.Line(
			"Changes to configs, ACLs, SCRAM users and quotas after %s. A retention that was raised since is low again.",
			timeText(p.best.End.Time),
		)
	}
	if len(p.Unreadable) > 0 {
		page.Line("%s", p.gapRisk())
	}
	if len(p.WithoutConfigs) > 0 {
		page.Line("The configs of %s, and any last partitions of which no broker has a copy (see --partitions).",
			ui.List(p.WithoutConfigs, namesShown))
	}
	if len(p.Empty) > 0 {
		page.Line("The records of %s: no copy was found.", ui.List(p.emptyNames(), namesShown))
	}
	if len(p.LeftOut) > 0 {
		page.Line("These directories, which stay on disk and are not served:")
		ui.FirstRows(
			page,
			p.LeftOut,
			ui.NewTable(ui.Right("BROKER"), ui.Left("DIRECTORY"), ui.Left("TOPIC ID").Drop(1), ui.Right("SIZE"), ui.Left("WHY")),
			func(l LeftOut) []string {
				return []string{ui.Int(l.Broker), l.Path, l.TopicID.String(), units.FormatSize(l.Bytes), l.Reason}
			},
		)
	}
}
