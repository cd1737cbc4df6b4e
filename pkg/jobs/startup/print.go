package startup

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/change"
	"kdir/store"
)

// maxAlike is how many findings of one kind a page shows. JSON has them all.
const maxAlike = 10

var headings = map[Effect]string{
	BlocksStart:  "Keeps the node from starting",
	FailsDir:     "Takes a log dir offline",
	LosesRecords: "Changes which records are served",
	Warning:      "Warnings",
}

// Verdict is a failure.Found if anything was found, and an error if the check is partial.
func (r *Report) Verdict() error {
	switch {
	case len(r.Findings) > 0:
		return failure.Found("found %s", ui.Count(len(r.Findings), "fault"))
	case r.Partial:
		return errors.New("the check is partial")
	}
	return nil
}

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	r.printOutlook(page, "", r.Findings)
	printFindings(page, r.Findings)
	page.Break()
	if repairable := count(r.Findings, func(f *Finding) bool { return f.Repairable }); repairable > 0 {
		page.Line("Repair can fix %d of %s:", repairable, ui.Count(len(r.Findings), "fault"))
		page.Suggest("log-dirs", "repair")
	}
	table := ui.NewTable(ui.Left("DIR"), ui.Left("STATE"), ui.Right("PARTITIONS"), ui.Right("FREE"), ui.Right("TO RECOVER"))
	var recovery, torn int64
	for _, d := range r.Dirs {
		table.Row(d.Path, string(d.State), ui.Int(d.Partitions), units.FormatSize(d.FreeBytes), units.FormatSize(d.RecoveryBytes))
		if d.State == store.Killed {
			recovery, torn = recovery+d.RecoveryBytes, torn+d.TornBytes
		}
	}
	page.Table(table)
	if recovery > 0 {
		page.Line("The broker did not stop cleanly, so a start first recovers %s. To do that ahead of time:",
			units.FormatSize(recovery))
		page.Suggest("log-dirs", "repair", "--recover")
	}
	if torn > 0 {
		page.Line("The recovery will cut %s of half-written batches, which is normal after a kill.", units.FormatSize(torn))
	}
	r.printScope(page, r.Notes)
}

func printFindings(page *ui.Page, findings []*Finding) {
	for _, effect := range effects {
		shown := map[Kind]int{}
		hidden := 0
		for _, f := range findings {
			if f.Effect != effect {
				continue
			}
			if len(shown) == 0 {
				page.Heading("%s", headings[effect])
			}
			if shown[f.Kind]++; shown[f.Kind] > maxAlike {
				hidden++
				continue
			}
			page.Verbatim("  " + f.Path)
			page.Line("    %s", sentence(f.Detail))
			if f.Steps != nil {
				advice.PrintSteps(page, "    ", f.Lossless)
			}
			page.Line("    %s", f.Advice)
			if f.Command != "" {
				page.Verbatim("      " + f.Command)
			}
		}
		if hidden > 0 {
			page.Line("  And %d more like these; -o json lists them all.", hidden)
		}
	}
}

// sentence capitalizes a first word that is plain, and so no name of a file or a setting.
func sentence(text string) string {
	if word, _, _ := strings.Cut(text, " "); word != "" && !strings.ContainsAny(word, "./=") && word[0] < utf8.RuneSelf {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

func (r *Report) printScope(page *ui.Page, notes []string) {
	page.Break()
	page.Styled(ui.Faint, "Checked: %s.", strings.Join(r.Checked, "; "))
	page.Styled(ui.Faint, "Not checked: %s.", strings.Join(r.Unchecked, "; "))
	for _, note := range notes {
		page.Styled(ui.Faint, "%s", note)
	}
}

// printOutlook says that the broker will start only if no finding puts that in doubt.
func (r *Report) printOutlook(page *ui.Page, prefix string, findings []*Finding) {
	has := func(effect Effect) bool {
		return slices.ContainsFunc(findings, func(f *Finding) bool { return f.Effect == effect })
	}
	role, again := "broker", ""
	if r.controller {
		role = "controller"
	}
	if r.Running {
		again = " again"
	}
	style, text := ui.Good, "Nothing that was checked keeps the "+role+" from starting"+again+"."
	switch {
	case slices.ContainsFunc(findings, func(f *Finding) bool { return f.Kind == ShortLeader }):
		style, text = ui.Bad, "Do not start the broker yet: it would lead partitions without all of their records."
	case slices.ContainsFunc(findings, func(f *Finding) bool { return f.Kind == NoRoomToCatchUp }):
		style, text = ui.Bad, "Do not start the broker yet: it has no room to catch up."
		if r.Running {
			text = "The broker has no room to catch up."
		}
	case has(BlocksStart):
		style, text = ui.Bad, "The "+role+" will not start"+again+"."
	case has(LosesRecords):
		style, text = ui.Bad, "Do not start the "+role+again+" yet: records would be lost or wrong."
	case has(FailsDir):
		style, text = ui.Bad, "A log dir fails, so the broker cannot serve its partitions and may make empty ones in their place."
	case slices.ContainsFunc(findings, func(f *Finding) bool { return f.Kind == OfflineDir }):
		style, text = ui.Caution, "A log dir was offline in the broker's last run, and may fail again."
	case r.Partial:
		style, text = ui.Caution, "It is unknown whether the "+role+" starts: part of the node was not checked."
	}
	page.Styled(style, "%s%s", prefix, text)
}

// Print implements ui.Result.
func (p *Plan) Print(page *ui.Page) {
	prefix := ""
	if page.Planned && len(p.Repairs) > 0 {
		prefix = "After this repair: "
	}
	p.survey.report.printOutlook(page, prefix, p.Remaining)
	printFindings(page, p.Remaining)
	switch {
	case len(p.Repairs) > 0:
		page.Heading("%s", page.Tense("Repaired", "To repair"))
	case len(p.Remaining) == 0:
		page.Line("Nothing to repair.")
	}
	for _, repair := range p.Repairs {
		page.Verbatim("  " + repair.Path)
		page.Line("    %s", sentence(repair.Problem))
		page.Line("    %s: %s.", page.Tense("Done", "To do"), repair.Detail)
	}
	p.survey.report.printScope(page, p.Notes)
}

// Changes implements change.Report.
func (p *Plan) Changes() []change.Change {
	changes := make([]change.Change, len(p.Repairs))
	for i, repair := range p.Repairs {
		changes[i] = change.Change{Action: repair.Action, Path: repair.Path, Bytes: repair.Bytes, Detail: repair.Detail}
	}
	return changes
}
