package delivery

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
)

// shownIDs is how many ranges and texts of a set the table has room for.
const shownIDs = 8

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	page.Line("%s: %s with %s (%s).", r.Topic, ui.Count(r.Records, "record"), ui.Count(r.Distinct, "distinct id"), r.ID)
	switch r.Expectation {
	case FromSequence:
		page.Line("The ids look like the sequence %s. Only --expect can show a loss at either end.", r.sequence)
	case FromNothing:
		page.Line("To find missing ids, say what was sent with --expect or --expect-file.")
	case FromRanges, FromList:
		page.Line("Expected: %s.", ui.Count(r.Expected, "id"))
	}
	if r.Uncommitted > 0 {
		page.Line("Left out: %s of aborted or open transactions.", ui.Count(r.Uncommitted, "record"))
	}
	page.Table(r.counts())
	for _, c := range r.Causes {
		page.Line("%s %s.", ui.Count(c.Duplicates, "duplicate"), c.Cause.explanation())
		page.Styled(ui.Faint, "  The first is %s, at %s and %s.", c.ExampleID, c.Example[0], c.Example[1])
	}
	if r.AlsoDeadLettered > 0 {
		page.Line("In both %s and %s: %s.", r.Topic, r.DeadLetterTopic, ui.Count(r.AlsoDeadLettered, "id"))
	}
	for _, caveat := range r.Caveats {
		page.Styled(ui.Caution, "%s", caveat)
	}
	page.Break()
	r.printGuarantees(page)
}

func (r *Report) counts() *ui.Table {
	table := ui.NewTable(ui.Left(""), ui.Right("COUNT"), ui.Left("IDS"))
	row := func(label string, count int64, ids IDs, style ui.Style) {
		if count == 0 {
			style = ui.Plain
		}
		table.StyledRow(style, label, units.FormatCount(count), ids.summary())
	}
	if r.Expectation != FromNothing {
		row("Missing", r.Missing, r.IDs.Missing, ui.Bad)
	}
	if r.DeadLetterTopic != "" {
		row("Dead-lettered", r.DeadLettered, r.IDs.DeadLettered, ui.Caution)
	}
	row("Duplicates", r.Duplicates, r.IDs.Duplicated, ui.Bad)
	row("Reordered", r.Reordered, r.IDs.Reordered, ui.Caution)
	if r.Unexpected > 0 {
		row("Unexpected", r.Unexpected, r.IDs.Unexpected, ui.Caution)
	}
	return table
}

func (r *Report) printGuarantees(page *ui.Page) {
	loss, why, repeats := "not ruled out", "", "not ruled out"
	switch {
	case slices.Contains(r.RulesOut, AtLeastOnce):
		loss, why = "ruled out", ": ids are missing"
	case r.Missing > 0:
		loss, why = "in doubt", ": ids are missing, but the disk does not prove them lost"
	case r.Expectation == FromNothing:
		loss = "not checked"
	}
	if r.Duplicates > 0 {
		repeats = "ruled out: ids are repeated"
	}
	both := loss
	if len(r.RulesOut) > 0 {
		both = "ruled out"
	}
	page.Fields("At most once", repeats, "At least once", loss+why, "Exactly once", both)
}

func (c Copy) String() string {
	return fmt.Sprintf("partition %d offset %d", c.Partition, c.Offset)
}

func (s IDs) summary() string {
	var shown []string
	rest := s.Count
	for _, r := range s.Ranges[:min(len(s.Ranges), shownIDs)] {
		shown, rest = append(shown, r.String()), rest-r.count()
	}
	for _, text := range s.Texts[:min(len(s.Texts), shownIDs-len(shown))] {
		shown, rest = append(shown, text), rest-1
	}
	if rest > 0 {
		return fmt.Sprintf("%s and %s more", strings.Join(shown, ", "), units.FormatCount(rest))
	}
	return strings.Join(shown, ", ")
}
