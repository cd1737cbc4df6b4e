package dropin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"regexp/syntax"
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
	describe := []string{"describe"}
	onGroups := []string{"describe", "delete", "delete-offsets", "reset-offsets"}
	return Tool{
		Name: "kafka-consumer-groups",
		Actions: []Option{
			{Name: "list", Usage: "print the groups' names"},
			{Name: "describe", Usage: "print their offsets and lag"},
			{Name: "delete", Usage: "delete groups"},
			{Name: "delete-offsets", Usage: "delete a group's commits on --topic"},
			{Name: "reset-offsets", Usage: "show new offsets, and with --execute commit them"},
			{Name: "validate-regex", Usage: "say whether a subscription to `REGEX` is valid"},
		},
		Options: []Option{
			{Name: "group", Usage: "the group's `NAME`; repeatable", actions: onGroups},
			{Name: "all-groups", Usage: "every group"},
			{Name: "topic", Usage: "a topic's `NAME`, or NAME:0,1", actions: []string{"reset-offsets", "delete-offsets"}},
			{Name: "all-topics", Usage: "every topic with a commit"},
			{Name: "offsets", Usage: "describe the offsets, as by default", actions: describe},
			{Name: "members", Usage: "describe the members", actions: describe},
			{
				Name:     "state",
				Usage:    "describe the state, or list only groups in these `STATES`",
				Optional: true,
				actions:  []string{"describe", "list"},
			},
			{Name: "type", Usage: "list only groups of these `TYPES`", Optional: true, actions: []string{"list"}},
			{Name: "verbose", Usage: "add epochs and assignments", actions: describe},
			{Name: "execute", Usage: "commit the new offsets"},
			{Name: "export", Usage: "print them as CSV"},
			{Name: "to-earliest", Usage: "the log start"},
			{Name: "to-latest", Usage: "the log end"},
			{Name: "to-current", Usage: "the commit"},
			{Name: "to-offset", Usage: "offset `N`"},
			{Name: "shift-by", Usage: "`N` offsets forward or back"},
			{Name: "to-datetime", Usage: "the first record from this `TIME` on"},
			{Name: "by-duration", Usage: "the same for a `DURATION` ago, as PT1H"},
			{Name: "from-file", Usage: "the offsets in this CSV `FILE`"},
		},
	}
}

// ConsumerGroupsJob reads a command line of kafka-consumer-groups. u takes its notices, and the failures on which it exits 0.
func ConsumerGroupsJob(line Line, u *ui.UI) (Job, error) {
	action, err := ConsumerGroups().action(line)
	if err != nil {
		return Job{}, err
	}
	g, job := &groupsLine{Line: line, ui: u}, Job{Finish: unchanged, Patience: halfMinute}
	switch {
	case action == "validate-regex":
		job.Answer, err = g.validateRegex()
	case action == "list":
		job.Read = g.list
	case line.has("group") == line.has("all-groups"):
		err = failure.Invalid("--%s needs either --group NAME or --all-groups", action)
	case action == "describe":
		job.Read, err = g.describe, g.checkDescribe()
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
	ui *ui.UI
}

// validateRegex can ask Go, since a broker too takes the syntax of RE2.
func (g *groupsLine) validateRegex() (*text, error) {
	pattern, err := g.one("validate-regex")
	verdict, out := "valid", &text{}
	_, compileErr := regexp.Compile(pattern)
	if invalid, isInvalid := errors.AsType[*syntax.Error](compileErr); isInvalid {
		verdict = "invalid: " + invalid.Code.String()
	}
	fmt.Fprintf(out, "The regular expression `%s` is %s.\n", ui.Escape(pattern), verdict)
	return out, err
}

// hasConsumers is false for the classic groups of Kafka Connect, of a schema registry and the like.
func hasConsumers(group view.Group) bool {
	return group.Protocol == coordinator.Consumer || group.ProtocolType == "" || group.ProtocolType == "consumer"
}

// read returns the consumer groups that the line names. A name holds no wildcard here.
func (g *groupsLine) read(ctx context.Context, v *view.View) (facts *view.GroupOffsets, absent []string, err error) {
	if facts, err = groups.Read(ctx, v, nil); err != nil {
		return nil, nil, err
	}
	facts.Groups = slices.DeleteFunc(facts.Groups, func(group view.Group) bool {
		if group.Protocol != coordinator.Classic && group.Protocol != coordinator.Consumer {
			return true
		} else if g.has("group") {
			return !slices.Contains(g.Line["group"], group.Name)
		}
		return !hasConsumers(group)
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
	g.warnOfFailure()
}

func (g *groupsLine) warnOfFailure() {
	g.ui.Warn("a part of the command has failed, though it exits 0 as Kafka's tool does")
}

// abort prints the failure with which Kafka's tool ends after an exception.
func (g *groupsLine) abort(out io.Writer, exception string) {
	g.fail(out, "Executing consumer group command failed due to %s", exception)
}

// notOfConsumers returns the exception for the first group that Kafka's tool can neither describe nor reset, or "".
func notOfConsumers(found []view.Group) string {
	for _, group := range found {
		if !hasConsumers(group) {
			return fmt.Sprintf("java.lang.IllegalArgumentException: GroupId %s is not a consumer group (%s).", group.Name,
				group.ProtocolType)
		}
	}
	return ""
}

func (g *groupsLine) topics() (filters []filter.Filter, _ error) {
	for _, typed := range g.Line["topic"] {
		name, numbers, listed := strings.Cut(typed, ":")
		f := filter.Filter{Topics: []string{name}}
		if listed && strings.Trim(numbers, ",") == "" {
			return nil, failure.Invalid("--topic %.80q names no partition", typed)
		}
		for _, piece := range splitJava(numbers, ",") {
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
	// A dry run shows the failures that the real run would.
	for line := range strings.Lines(e.String()) {
		if strings.Contains(line, "Error: ") || strings.HasPrefix(line, "* ") {
			page.Verbatim(strings.TrimSpace(line))
		}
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
	notEmpty      = errorsPackage + "GroupNotEmptyException: The group is not empty."
)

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
		failures[name] = notEmpty
	}
	for _, one := range d.Groups {
		deleted = append(deleted, "'"+ui.Escape(one.Group)+"'")
	}
	if len(failures) == 0 {
		fmt.Fprintf(e, "Deletion of requested consumer groups (%s) was successful.\n", strings.Join(deleted, ", "))
		return e, nil
	}
	g.fail(e, "Deletion of some consumer groups failed:")
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		fmt.Fprintf(e, "* Group '%s' could not be deleted due to: %s\n", ui.Escape(name), failures[name])
	}
	if len(deleted) > 0 {
		fmt.Fprintf(e, "\nThese consumer groups were deleted successfully: %s\n", strings.Join(deleted, ", "))
	}
	return e, nil
}
