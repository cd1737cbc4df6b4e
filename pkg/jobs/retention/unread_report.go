package retention

import (
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/removal"
	"kdir/store"
)

// Loss is the groups that lose unread records of one partition.
type Loss struct {
	store.TopicPartition
	Groups []removal.Unread `json:"groups"`
}

// ExplanationWithLosses is an Explanation, and who has not read what is due.
type ExplanationWithLosses struct {
	*Explanation
	Unread []Loss `json:"unread"`
	// UnseenGroups says why Unread may be incomplete.
	UnseenGroups string `json:"unseen_groups,omitempty"`
}

const unseenGroups = "Groups that kdir cannot see may lose unread records too: %v."

// withLosses names the groups that a run would take unread records from.
func (e *Explanation) withLosses(guard *removal.Guard) *ExplanationWithLosses {
	result := &ExplanationWithLosses{Explanation: e}
	for _, h := range e.Partitions {
		if losing := guard.Losing(h.TopicPartition, h.start, h.newStart); len(losing) > 0 {
			result.Unread = append(result.Unread, Loss{h.TopicPartition, losing})
		}
	}
	if slices.ContainsFunc(e.Partitions, Holding.hasDue) && guard.Readers().Incomplete != nil {
		result.UnseenGroups = failure.Text(guard.Readers().Incomplete)
	}
	return result
}

// Print implements ui.Result.
func (e *ExplanationWithLosses) Print(page *ui.Page) {
	e.Explanation.Print(page)
	printLosses(page, "WOULD LOSE", e.Unread)
	if e.UnseenGroups != "" {
		page.Styled(ui.Caution, unseenGroups, e.UnseenGroups)
	}
}

func printLosses(page *ui.Page, verb string, losses []Loss) {
	table := ui.NewTable(ui.Left("GROUP"), ui.Left("PARTITION"), ui.Right("COMMITTED"), ui.Right(verb+" UNREAD"))
	for _, loss := range losses {
		for _, u := range loss.Groups {
			table.StyledRow(ui.Caution, u.Group, loss.String(), ui.Int(u.Offset), ui.Count(u.Count, "record"))
		}
	}
	page.Table(table)
}

func (p *Plan) printUnread(page *ui.Page) {
	var losses []Loss
	for _, trim := range p.Partitions {
		if len(trim.Unread) > 0 {
			losses = append(losses, Loss{trim.TopicPartition, trim.Unread})
		}
	}
	printLosses(page, page.Tense("LOST", "WOULD LOSE"), losses)
	if page.Planned && len(losses) > 0 {
		page.Line("--keep-unread would spare them.")
	}
	for _, s := range p.Spared {
		kept := s.Offsets.Named()
		if s.Segments.Known {
			kept = fmt.Sprintf("%s (%s)", ui.Count(s.Segments.Value, "segment"), units.FormatSize(s.SizeBytes.Value))
		}
		page.Styled(ui.Caution, "%s keeps %s past retention, unread by %s.", s.TopicPartition, kept, removal.ListUnread(s.Groups))
	}
}
