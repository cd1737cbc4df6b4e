package balance

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
)

// Print implements ui.Result.
func (e *UncleanElection) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("NEW LEADER"),
		ui.Left("SURVIVORS (EPOCH, LOG END)"),
		ui.Left("DOWN"),
		ui.Left("LOST OFFSETS"),
	)
	ui.FirstRows(page, e.Leaders, table, func(l UncleanLeader) []string {
		var survivors []string
		for _, s := range l.Survivors {
			survivors = append(survivors, fmt.Sprintf("%d (%d, %d)", s.Broker, s.Epoch, s.End))
		}
		return []string{
			l.String(),
			ui.Int(l.To),
			strings.Join(survivors, ", "),
			strings.Join(ui.Ints(l.Down), ","),
			l.lostOffsets(),
		}
	})
	switch {
	case len(e.Leaders) > 0:
		page.Line("%s the best survivor of %s.", page.Tense("Elected", "Would elect"), ui.Count(len(e.Leaders), "partition"))
	case len(e.Skipped) == 0:
		page.Line("Every selected partition has a leader.")
	}
	if len(e.Leaders) > 0 && page.Planned {
		page.Line("If a broker that is down still has its disks, start it instead: that loses nothing.")
	}
	var groups []string
	for _, l := range e.Leaders {
		groups = append(groups, l.GroupsAhead...)
	}
	if groups = slices.Compact(slices.Sorted(slices.Values(groups))); len(groups) > 0 {
		page.Line("New records will reuse offsets that %s %s committed. Before producers resume, move each to the log end:",
			ui.Plural(len(groups), "group"), ui.List(groups, 8))
		l := e.Leaders[slices.IndexFunc(e.Leaders, func(l UncleanLeader) bool { return len(l.GroupsAhead) > 0 })]
		page.Suggest("groups", "reset-offsets", "--group", l.GroupsAhead[0], "--topic", l.Topic,
			"--partition", ui.Int(l.Partition), "--to-offset", ui.Int(l.Survivors[0].End))
	}
	e.Skipped.Print(page)
}

func (l UncleanLeader) lostOffsets() string {
	if l.KnownLost == nil {
		return fmt.Sprintf("any from %d on", l.LostFrom)
	}
	return l.KnownLost.String() + ", and any after"
}

// Changes implements change.Report.
func (e *UncleanElection) Changes() (changes []change.Change) {
	for _, l := range e.Leaders {
		changes = append(changes, change.Change{
			Action:    "elect_unclean_leader",
			Topic:     l.Topic,
			Partition: &l.Partition,
			Offsets:   l.KnownLost,
			Detail: fmt.Sprintf("broker %d of the replicas %v, whose log ends at offset %d", l.To, l.Replicas,
				l.Survivors[0].End),
		})
	}
	return changes
}
