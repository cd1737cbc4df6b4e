package groups

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// Listing is the result of `groups list`.
type Listing struct {
	Groups []Summary `json:"groups"`
	// Complete is false if some groups, or their commits on some topics, may be missing.
	Complete bool `json:"complete"`
}

// Summary is one group in a few figures.
type Summary struct {
	Name       string               `json:"name"`
	Protocol   coordinator.Protocol `json:"protocol"`
	Members    int                  `json:"members"`
	Topics     []string             `json:"topics"`
	Partitions int                  `json:"partitions"`
	// Lag is the sum over the partitions, or nil if that of any is unknown.
	Lag        *int64            `json:"lag"`
	LastCommit *record.Timestamp `json:"last_commit_timestamp"`
	// OutOfRange counts the commits that their log does not hold.
	OutOfRange int `json:"out_of_range"`
	// Uncommitted counts the assigned partitions that hold records and have no commit.
	Uncommitted int `json:"uncommitted,omitempty"`
}

// List sums up each group.
func List(facts *view.GroupOffsets) *Listing {
	listing := &Listing{Complete: facts.Gaps.Whole() && facts.CommitGaps.Whole()}
	for _, g := range facts.Groups {
		listing.Groups = append(listing.Groups, summary(g, facts))
	}
	return listing
}

func summary(g view.Group, facts *view.GroupOffsets) Summary {
	s := Summary{Name: g.Name, Protocol: g.Protocol, Members: g.Members, Partitions: len(g.Positions())}
	lag, known := int64(0), len(g.Commits)+len(g.Progress) > 0 && facts.CommitGaps.Whole()
	for _, c := range g.Positions() {
		s.Topics = append(s.Topics, c.Topic)
		if c.Time >= 0 && (s.LastCommit == nil || c.Time > *s.LastCommit) {
			s.LastCommit = &c.Time
		}
		position := newPosition(g, c, facts.Ranges[c.TopicPartition])
		if position.Lag != nil {
			lag += max(*position.Lag, 0)
		} else if position.waiting() {
			s.Uncommitted, known = s.Uncommitted+1, false
		} else if position.Status != Deleted && position.Status != NoCommit {
			known = false
		}
		if position.Reset != nil {
			s.OutOfRange++
		}
	}
	s.Topics = slices.Compact(s.Topics)
	if known {
		s.Lag = &lag
	}
	return s
}

// Print implements ui.Result.
func (l *Listing) Print(page *ui.Page) {
	l.sayIfEmpty(page)
	table := ui.NewTable(ui.Left("GROUP"), ui.Left("PROTOCOL").Drop(2), ui.Right("MEMBERS").Drop(3), ui.Left("TOPICS"),
		ui.Right("PARTITIONS").Drop(1), ui.Right("LAG"), ui.Right("LAST COMMIT"))
	for _, g := range l.Groups {
		table.Row(g.Name, string(g.Protocol), ui.Int(g.Members), strings.Join(g.Topics, ", "),
			ui.Int(g.Partitions), orDash(g.Lag, units.FormatCount), orDash(g.LastCommit, formatTime))
	}
	page.Table(table)
	for _, g := range l.Groups {
		if g.OutOfRange > 0 {
			page.Styled(ui.Caution, "%s has %s outside what the log holds:", g.Name, ui.Count(g.OutOfRange, "commit"))
		}
		if g.Uncommitted > 0 {
			page.Styled(ui.Caution, "%s has no commit on %s with records:", g.Name, ui.Count(g.Uncommitted, "assigned partition"))
		}
		if g.OutOfRange+g.Uncommitted > 0 {
			page.Suggest("groups", "describe", "--group", g.Name)
		}
	}
}

func (l *Listing) sayIfEmpty(page *ui.Page) {
	switch {
	case len(l.Groups) > 0:
	case l.Complete:
		page.Line("No groups.")
	default:
		page.Line("No groups in what could be read.")
	}
}

// PrintKafka prints what `kafka-consumer-groups --list` does.
func (l *Listing) PrintKafka(w io.Writer) {
	for _, g := range l.Groups {
		if g.Protocol == coordinator.Classic || g.Protocol == coordinator.Consumer {
			fmt.Fprintln(w, ui.Escape(g.Name))
		}
	}
}

func orDash[T any](value *T, format func(T) string) string {
	if value == nil {
		return "-"
	}
	return format(*value)
}

func formatTime(t record.Timestamp) string { return units.FormatTimestamp(int64(t)) }
