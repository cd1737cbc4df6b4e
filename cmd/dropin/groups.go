package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/groups"
	"kdir/store/coordinator"
)

// ConsumerGroups is the grammar of kafka-consumer-groups.
func ConsumerGroups() Tool {
	describe, reset := []string{"describe"}, []string{"reset-offsets"}
	return Tool{
		Name: "kafka-consumer-groups",
		Actions: []Option{
			{Name: "list", Usage: "print the groups' names"},
			{Name: "describe", Usage: "print their offsets and lag"},
			{Name: "delete", Usage: "delete groups"},
			{Name: "delete-offsets", Usage: "delete a group's commits on --topic"},
			{Name: "reset-offsets", Usage: "show new offsets, and with --execute commit them"},
		},
		Options: []Option{
			{Name: "group", Usage: "the group's `NAME`; repeatable"},
			{Name: "all-groups", Usage: "every group"},
			{Name: "topic", Usage: "a topic's `NAME`, or NAME:0,1", actions: []string{"reset-offsets", "delete-offsets"}},
			{Name: "all-topics", Usage: "every topic with a commit", actions: reset},
			{Name: "offsets", Usage: "describe the offsets, as by default", actions: describe},
			{Name: "members", Usage: "describe the members", actions: describe},
			{Name: "state", Usage: "describe the state, or list only groups in these `STATES`", Optional: true},
			{Name: "type", Usage: "list only groups of these `TYPES`", Optional: true},
			{Name: "verbose", Usage: "add epochs and assignments"},
			{Name: "execute", Usage: "commit the new offsets", actions: reset},
			{Name: "export", Usage: "print them as CSV", actions: reset},
			{Name: "to-earliest", Usage: "the log start", actions: reset},
			{Name: "to-latest", Usage: "the log end", actions: reset},
			{Name: "to-current", Usage: "the commit", actions: reset},
			{Name: "to-offset", Usage: "offset `N`", actions: reset},
			{Name: "shift-by", Usage: "`N` offsets forward or back", actions: reset},
			{Name: "to-datetime", Usage: "the first record from this `TIME` on", actions: reset},
			{Name: "by-duration", Usage: "the same for a `DURATION` ago, as PT1H", actions: reset},
			{Name: "from-file", Usage: "the offsets in this CSV `FILE`", actions: reset},
			{Name: "validate-regex", Usage: "`REGEX`", Refusal: useKafkas},
		},
	}
}

// ConsumerGroupsJob reads a command line of kafka-consumer-groups. warn takes the failures on which Kafka's tool exits 0.
func ConsumerGroupsJob(line Line, warn func(format string, args ...any)) (Job, error) {
	action, err := ConsumerGroups().action(line)
	if err != nil {
		return Job{}, err
	}
	g, job := &groupsLine{Line: line, warn: warn}, Job{Finish: unchanged}
	switch {
	case action == "list":
		job.Read = g.list
	case line.has("group") == line.has("all-groups"):
		err = failure.Invalid("--%s needs either --group NAME or --all-groups", action)
	case action == "describe":
		job.Read = g.describe
	case action == "reset-offsets":
		err = g.resetJob(&job)
	case action == "delete":
		job.Edit = g.deleteGroups
	case len(line["group"]) != 1 || !line.has("topic"):
		err = failure.Invalid("--delete-offsets needs one --group, and --topic")
	default:
		job.Edit = g.deleteOffsets
	}
	return job, err
}

type groupsLine struct {
	Line
	warn func(format string, args ...any)
}

// read returns the consumer groups that the line names. A name holds no wildcard here.
func (g *groupsLine) read(ctx context.Context, v *view.View) (facts *view.GroupOffsets, absent []string, err error) {
	if facts, err = groups.Read(ctx, v, nil); err != nil {
		return nil, nil, err
	}
	facts.Groups = slices.DeleteFunc(facts.Groups, func(group view.Group) bool {
		isConsumers := group.Protocol == coordinator.Classic || group.Protocol == coordinator.Consumer
		return !isConsumers || g.has("group") && !slices.Contains(g.Line["group"], group.Name)
	})
	for _, name := range g.Line["group"] {
		if !slices.ContainsFunc(facts.Groups, func(group view.Group) bool { return group.Name == name }) {
			absent = append(absent, name)
		}
	}
	switch {
	case len(absent) > 0:
		_, gaps := v.Groups(ctx, absent)
		err = gaps.Join()
	case !g.has("group") && (g.has("delete") || g.has("reset-offsets")):
		err = facts.Gaps.Join()
	case !g.has("group"):
		err = facts.Gaps.Failures().Join()
	}
	return facts, absent, err
}

// fail prints a failure as Kafka's tool does, which then exits 0.
func (g *groupsLine) fail(out io.Writer, format string, args ...any) {
	fmt.Fprintf(out, "\nError: %s\n", ui.Escape(fmt.Sprintf(format, args...)))
	g.warn("a part of the command has failed, though it exits 0 as Kafka's tool does")
}

func (g *groupsLine) topics() (filters []filter.Filter, _ error) {
	for _, typed := range g.Line["topic"] {
		name, numbers, listed := strings.Cut(typed, ":")
		f := filter.Filter{Topics: []string{name}}
		for piece := range strings.SplitSeq(numbers, ",") {
			n, err := strconv.ParseUint(piece, 10, 31)
			if listed && err != nil {
				return nil, failure.Invalid("--topic %.80q: %.40q is not a partition", typed, piece)
			} else if listed {
				f.Partitions = append(f.Partitions, int32(n))
			}
		}
		if err := admin.CheckTopicName(name); err != nil {
			return nil, err
		}
		filters = append(filters, f)
	}
	return filters, nil
}

// editList applies several plans, and prints one combined report.
type editList struct {
	text
	all []change.Plan
	// applyAll, if set, applies the plans in one step.
	applyAll func(context.Context, change.Env) error
}

func (e *editList) Changes() (changes []change.Change) {
	for _, one := range e.all {
		changes = append(changes, one.Changes()...)
	}
	return changes
}

func (e *editList) Loss() change.Loss {
	losses := make([]change.Loss, len(e.all))
	for i, one := range e.all {
		losses[i] = one.Loss()
	}
	return change.Join(losses...)
}

func (e *editList) Verdict() error { return nil }

func (e *editList) Print(page *ui.Page) {
	for _, one := range e.all {
		one.Print(page)
	}
}

func (e *editList) Apply(ctx context.Context, env change.Env) (change.Report, error) {
	if e.applyAll != nil {
		return change.Outcome(e, e.applyAll(ctx, env))
	}
	for i, one := range e.all {
		if _, err := one.Apply(ctx, env); err != nil {
			e.all = e.all[:i+1]
			e.Reset()
			return change.Outcome(e, err)
		}
	}
	return e, nil
}

const (
	errorsPackage = "org.apache.kafka.common.errors."
	noSuchGroup   = errorsPackage + "GroupIdNotFoundException: The group id does not exist."
)

// onlyGroup keeps only the group of that name, though it may hold a *.
func onlyGroup(d *groups.Deletion, name string) *groups.Deletion {
	d.Groups = slices.DeleteFunc(d.Groups, func(one groups.Deleting) bool { return one.Group != name })
	return d
}

func (g *groupsLine) deleteGroups(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) {
	facts, absent, err := g.read(ctx, v)
	if err != nil {
		return nil, err
	}
	e, failures := &editList{}, map[string]string{}
	var deleted []string
	for _, name := range absent {
		failures[name] = noSuchGroup
	}
	d, active, err := groups.DeleteIdle(ctx, v, facts.Groups)
	if err != nil {
		return nil, err
	}
	e.all = []change.Plan{d}
	for _, name := range active {
		failures[name] = errorsPackage + "GroupNotEmptyException: The group is not empty."
	}
	for _, one := range d.Groups {
		deleted = append(deleted, ui.Escape(one.Group))
	}
	if len(failures) == 0 {
		fmt.Fprintf(e, "Deletion of requested consumer groups ('%s') was successful.\n", strings.Join(deleted, "', '"))
		return e, nil
	}
	g.fail(e, "Deletion of some consumer groups failed:")
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		fmt.Fprintf(e, "* Group '%s' could not be deleted due to: %s\n", ui.Escape(name), failures[name])
	}
	if len(deleted) > 0 {
		fmt.Fprintf(e, "\nThese consumer groups were deleted successfully: '%s'\n", strings.Join(deleted, "', '"))
	}
	return e, nil
}

func (g *groupsLine) deleteOffsets(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) {
	name, e, status := g.Line["group"][0], &editList{}, "Successful"
	filters, filtersErr := g.topics()
	all, allErr := v.AllPartitions(ctx)
	_, absent, err := g.read(ctx, v)
	if err = cmp.Or(filtersErr, allErr, err); err != nil {
		return nil, err
	}
	switch d, err := groups.NewUnlistedDeletion(ctx, v, view.Selection{name}, filters); {
	case len(absent) > 0:
		g.fail(e, "The group id does not exist.")
		status = "Error: " + noSuchGroup
	case errors.As(err, new(*groups.ActiveError)):
		g.fail(e, "Encountered some partition-level error, see the follow-up details.")
		status = "Error: " + errorsPackage + "GroupSubscribedToTopicException: Deleting offsets of a topic is forbidden while the consumer group is actively subscribed to it."
	case err != nil:
		return nil, err
	default:
		e.all = []change.Plan{onlyGroup(d, name)}
		fmt.Fprintf(e, "Request succeeded for deleting offsets from group %s.\n", ui.Escape(name))
	}
	table := newColumns(column{"TOPIC", 15, true}, column{"PARTITION", 10, false}, column{"STATUS", 15, false})
	for _, tp := range all {
		if slices.ContainsFunc(filters, func(f filter.Filter) bool { return f.Match(tp.Topic, tp.Partition) }) {
			table.add(tp.Topic, ui.Int(tp.Partition), status)
		}
	}
	fmt.Fprintf(e, "\n%s", table)
	return e, nil
}
