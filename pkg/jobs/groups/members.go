package groups

import (
	"cmp"
	"fmt"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
)

// Members is the result of `groups describe --members`.
type Members struct {
	Members []Member `json:"members"`
}

// Member is a connected client with its partitions.
type Member struct {
	Group string `json:"group"`
	live.Member
	Partitions []store.TopicPartition `json:"partitions"`
}

// ListMembers fails where only a count is known.
func ListMembers(facts *view.GroupOffsets) (*Members, error) {
	m := &Members{}
	for _, g := range facts.Groups {
		if g.Live == nil && g.Members > 0 {
			return nil, fmt.Errorf("group %q has %s, of which only a running cluster tells more; pass --bootstrap-server",
				g.Name, ui.Count(g.Members, "member"))
		}
		for _, member := range cmp.Or(g.Live, &live.Group{}).Members {
			m.Members = append(m.Members, Member{g.Name, member, store.Distinct(member.Assigned)})
		}
	}
	return m, nil
}

// Print implements ui.Result.
func (m *Members) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Left("GROUP"),
		ui.Left("CLIENT ID"),
		ui.Left("HOST"),
		ui.Left("MEMBER ID").Drop(1),
		ui.Left("PARTITIONS"),
	)
	for _, member := range m.Members {
		var partitions []string
		for _, tp := range member.Partitions {
			partitions = append(partitions, tp.String())
		}
		table.Row(member.Group, member.ClientID, strings.TrimPrefix(member.Host, "/"), member.ID,
			cmp.Or(ui.List(partitions, 8), "none"))
	}
	if page.Table(table); len(m.Members) == 0 {
		page.Line("No members.")
	}
}
