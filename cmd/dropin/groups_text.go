package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
)

// column is one of Kafka's: at least so wide, and as wide as its cells only if it grows.
type column struct {
	title string
	width int
	grows bool
}

// columns are padded as Kafka's format strings do it, since scripts cut its lines by position.
type columns struct {
	layout []column
	rows   [][]string
}

func newColumns(layout ...column) *columns {
	c := &columns{layout: layout}
	titles := make([]string, len(layout))
	for i, column := range layout {
		titles[i] = column.title
	}
	c.rows = [][]string{titles}
	return c
}

func (c *columns) add(cells ...string) {
	for i := range cells {
		if cells[i] = ui.Escape(cells[i]); c.layout[i].grows {
			c.layout[i].width = max(c.layout[i].width, len(cells[i]))
		}
	}
	c.rows = append(c.rows, cells)
}

// String leaves out a column that has no title.
func (c *columns) String() string {
	var out strings.Builder
	for _, row := range c.rows {
		var cells []string
		for i, column := range c.layout {
			if column.title != "" {
				cells = append(cells, fmt.Sprintf("%-*s", column.width, row[i]))
			}
		}
		fmt.Fprintln(&out, strings.Join(cells, " "))
	}
	return out.String()
}

func titleIf(shown bool, title string) string {
	if !shown {
		return ""
	}
	return title
}

func numberOrDash[N ~int32 | ~int64](n *N) string {
	if n == nil {
		return "-"
	}
	return ui.Int(*n)
}

// wanted returns a test for the values of a flag, in any case.
func (g *groupsLine) wanted(flag string, known ...string) (func(string) bool, error) {
	words := strings.FieldsFunc(strings.ToLower(strings.Join(g.Line[flag], ",")),
		func(r rune) bool { return r == ',' || r == ' ' })
	for _, word := range words {
		if !slices.Contains(known, word) {
			return nil, failure.Invalid("--%s: %.40q is not one of %s", flag, word, strings.Join(known, ", "))
		}
	}
	return func(value string) bool { return len(words) == 0 || slices.Contains(words, strings.ToLower(value)) }, nil
}

func (g *groupsLine) list(ctx context.Context, v *view.View) (ui.Result, error) {
	inState, stateErr := g.wanted("state", "preparingrebalance", "completingrebalance", "stable", "dead", "empty",
		"assigning", "reconciling")
	ofType, typeErr := g.wanted("type", "classic", "consumer")
	if err := cmp.Or(stateErr, typeErr); err != nil {
		return nil, err
	}
	facts, _, err := g.read(ctx, v)
	if facts == nil {
		return nil, err
	}
	out := &text{}
	table := newColumns(column{"GROUP", 15, true}, column{titleIf(g.has("type"), "TYPE"), 20, false},
		column{titleIf(g.has("state"), "STATE"), 20, false})
	for _, group := range facts.Groups {
		if protocol := string(group.Protocol); inState(group.State()) && ofType(protocol) {
			table.add(group.Name, strings.ToUpper(protocol[:1])+protocol[1:], group.State())
			fmt.Fprintln(out, ui.Escape(group.Name))
		}
	}
	if g.has("type") || g.has("state") {
		table.layout[0].width += 10
		out.Reset()
		fmt.Fprint(out, table)
	}
	return out, err
}

func (g *groupsLine) checkDescribe() error {
	switch {
	case len(slices.DeleteFunc([]string{"offsets", "members", "state"}, func(flag string) bool { return !g.has(flag) })) > 1:
		return failure.Invalid("--describe takes at most one of --offsets, --members and --state")
	case strings.Join(g.Line["state"], "") != "":
		return failure.Invalid("--state takes a value only with --list")
	}
	return nil
}

// noteStates tells which groups are not consuming. Scripts look for that before a reset.
func (g *groupsLine) noteStates(found []view.Group) {
	for _, group := range found {
		switch group.State() {
		case "Empty":
			g.ui.Note("")
			g.ui.Note("Consumer group '%s' has no active members.", group.Name)
		case "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling":
			g.ui.Note("")
			g.ui.Note("Warning: Consumer group '%s' is rebalancing.", group.Name)
		}
	}
}

func (g *groupsLine) describe(ctx context.Context, v *view.View) (ui.Result, error) {
	facts, absent, err := g.read(ctx, v)
	out := &text{}
	switch {
	case facts == nil || err != nil && len(absent) > 0:
		return nil, err
	case len(absent) > 0:
		g.abort(out, fmt.Sprintf("%sGroupIdNotFoundException: Group %s not found.", errorsPackage, absent[0]))
		return out, nil
	case notOfConsumers(facts.Groups) != "":
		g.abort(out, notOfConsumers(facts.Groups))
		return out, nil
	case g.has("members"):
		if _, err := groups.ListMembers(facts); err != nil {
			return nil, err
		}
	case g.has("state") && !v.Live():
		return nil, errors.New("only a running cluster tells a group's coordinator and state; pass --bootstrap-server")
	case !g.has("state"):
		description, describeErr := groups.Describe(facts, filter.Filter{})
		if describeErr != nil {
			return nil, describeErr
		}
		g.noteStates(facts.Groups)
		description.LeaderEpochs = g.has("verbose")
		return description, err
	}
	g.noteStates(facts.Groups)
	for _, group := range facts.Groups {
		if g.has("members") {
			fmt.Fprintf(out, "\n%s", g.members(group))
		} else {
			fmt.Fprintf(out, "\n%s", g.state(group))
		}
	}
	return out, err
}

func (g *groupsLine) members(group view.Group) *columns {
	described, verbose := cmp.Or(group.Live, &live.Group{}), g.has("verbose")
	isStatic := slices.ContainsFunc(described.Members, func(m live.Member) bool { return m.InstanceID != "" })
	counts := column{"#PARTITIONS", 16, false}
	if verbose {
		counts.width--
	}
	table := newColumns(column{"GROUP", 15, true}, column{"CONSUMER-ID", 15, true},
		column{titleIf(isStatic, "GROUP-INSTANCE-ID"), 17, true}, column{"HOST", 15, true}, column{"CLIENT-ID", 15, true},
		counts, column{titleIf(verbose, "CURRENT-EPOCH"), 15, false},
		column{titleIf(verbose, "CURRENT-ASSIGNMENT"), 20, true}, column{titleIf(verbose, "TARGET-EPOCH"), 15, false},
		column{titleIf(verbose, "TARGET-ASSIGNMENT"), 20, true})
	for _, m := range described.Members {
		table.add(group.Name, m.ID, m.InstanceID, m.Host, m.ClientID, ui.Int(len(m.Assigned)),
			numberOrDash(m.Epoch), assignmentText(m.Assigned), numberOrDash(described.TargetEpoch), assignmentText(m.Target))
	}
	return table
}

func assignmentText(partitions []store.TopicPartition) (text string) {
	partitions = store.Distinct(partitions)
	for i, tp := range partitions {
		if i > 0 && partitions[i-1].Topic == tp.Topic {
			text += "," + ui.Int(tp.Partition)
		} else {
			text += ";" + tp.Topic + ":" + ui.Int(tp.Partition)
		}
	}
	return cmp.Or(strings.TrimPrefix(text, ";"), "-")
}

func (g *groupsLine) state(group view.Group) *columns {
	d, verbose := group.Live, g.has("verbose")
	table := newColumns(
		column{"GROUP", 15, true},
		column{"COORDINATOR (ID)", 25, true},
		column{"ASSIGNMENT-STRATEGY", 20, false},
		column{"STATE", 20, false},
		column{
			titleIf(verbose, "GROUP-EPOCH"),
			15,
			false,
		},
		column{titleIf(verbose, "TARGET-ASSIGNMENT-EPOCH"), 25, false},
		column{"#MEMBERS", 0, false},
	)
	table.add(group.Name, fmt.Sprintf("%s  (%d)", d.Coordinator, d.CoordinatorID), cmp.Or(d.Assignor, "-"), d.State,
		numberOrDash(d.Epoch), numberOrDash(d.TargetEpoch), ui.Int(len(d.Members)))
	return table
}
