package retention

import (
	"fmt"
	"strings"

	"kdir/pkg/groups"
	"kdir/pkg/ui"
	"kdir/pkg/units"
	"kdir/store"
)

// Loss is the groups that lose unread records of one partition.
type Loss struct {
	store.TopicPartition
	Groups []groups.Unread `json:"groups"`
}

// ExplanationWithLosses is an Explanation, and who has not read what is due.
type ExplanationWithLosses struct {
	*Explanation
	Unread []Loss `json:"unread"`
	// UnseenGroups says why Unread may be incomplete.
	UnseenGroups string `json:"unseen_groups,omitempty"`
}

// WithLosses names the groups that a run would take unread records from.
func (a *Audience) WithLosses(node *store.Node, e *Explanation) (*ExplanationWithLosses, error) {
	result := &ExplanationWithLosses{Explanation: e}
	for _, h := range e.Partitions {
		if len(h.Due) == 0 {
			continue
		}
		checkpointed, _, err := node.Partition(h.TopicPartition).Checkpoint(store.LogStarts)
		if err != nil {
			return nil, err
		}
		start, newStart := max(checkpointed, h.Due[0].BaseOffset), h.Due[len(h.Due)-1].LastOffset+1
		if losing := a.losing(h.TopicPartition, start, newStart); len(losing) > 0 {
			result.Unread = append(result.Unread, Loss{h.TopicPartition, losing})
		}
	}
	if e.DueBytes > 0 && a.readers().Blind != nil {
		result.UnseenGroups = a.readers().Blind.Error()
	}
	return result, nil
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
		page.Styled(ui.Caution, "%s keeps %s (%s) past retention, unread by %s.", s.TopicPartition,
			ui.Count(s.Segments, "segment"), units.FormatSize(s.SizeBytes), listUnread(s.Groups))
	}
}

func listUnread(unread []groups.Unread) string {
	names := make([]string, len(unread))
	for i, u := range unread {
		names[i] = fmt.Sprintf("%s (%s)", u.Group, ui.Count(u.Count, "record"))
	}
	return strings.Join(names, ", ")
}
