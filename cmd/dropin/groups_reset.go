package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/textfile"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/record"
)

// resetting is a line with --reset-offsets.
type resetting struct {
	*groupsLine
	filters  []filter.Filter
	file     groups.File
	target   groups.Target
	resetter *groups.Resetter
	// at is set instead of target for a time.
	at func(now time.Time) time.Time
}

const noActionNotice = "WARN: No action will be performed as the --execute option is missing. " +
	"In version 5.0, this command will require either --dry-run or --execute to be specified. " +
	"You should add the --dry-run option explicitly if you are scripting this command " +
	"and want to keep the current default behavior without prompting."

func (g *groupsLine) resetJob(job *Job) (err error) {
	r := &resetting{groupsLine: g}
	if r.filters, err = g.topics(); err != nil {
		return err
	}
	if g.has("execute") {
		job.Edit = func(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) { return r.plan(ctx, v) }
	} else {
		if !g.has("dry-run") {
			g.ui.Note("%s", noActionNotice)
		}
		job.Read = func(ctx context.Context, v *view.View) (ui.Result, error) { return r.plan(ctx, v) }
	}
	if g.has("all-topics") {
		r.filters = []filter.Filter{{}}
	} else if !g.has("topic") && !g.has("from-file") {
		return failure.Invalid("--reset-offsets needs --topic NAME or --all-topics")
	}
	return r.readScenario()
}

func (r *resetting) readScenario() error {
	scenarios := []string{
		"to-earliest",
		"to-latest",
		"to-current",
		"to-offset",
		"shift-by",
		"to-datetime",
		"by-duration",
		"from-file",
	}
	given := slices.DeleteFunc(slices.Clone(scenarios), func(name string) bool { return !r.has(name) })
	if len(given) != 1 {
		return failure.Invalid("--reset-offsets needs exactly one of --%s", strings.Join(scenarios, ", --"))
	}
	value, err := r.one(given[0])
	if err != nil {
		return err
	}
	var number int64
	switch given[0] {
	case "to-earliest":
		r.target = groups.ToEarliest()
	case "to-latest":
		r.target = groups.ToLatest()
	case "to-current":
		r.target = groups.ToCurrent()
	case "to-offset":
		number, err = strconv.ParseInt(value, 10, 64)
		r.target = groups.ToOffset(record.Offset(number))
	case "shift-by":
		number, err = strconv.ParseInt(value, 10, 64)
		r.target = groups.ShiftBy(max(number, -math.MaxInt64))
	case "to-datetime":
		var at time.Time
		at, err = parseDateTime(value)
		r.at = func(time.Time) time.Time { return at }
	case "by-duration":
		var ago time.Duration
		ago, err = parseISODuration(value)
		r.at = func(now time.Time) time.Time { return now.Add(-ago) }
	default:
		err = r.readFile(value)
	}
	if err != nil {
		return failure.Invalid("--%s: %w", given[0], err)
	}
	return nil
}

// parseDateTime takes only Kafka's form. There, what follows the dot is a count of milliseconds, and no fraction.
func parseDateTime(typed string) (time.Time, error) {
	form := regexp.MustCompile(`^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.0*(\d{1,3})(Z|[+-]\d\d(?::?\d\d)?)?$`)
	match := form.FindStringSubmatch(typed)
	if match == nil {
		return time.Time{}, fmt.Errorf("%.40q is not a time such as 2026-01-31T09:00:00.000, with an optional zone", typed)
	}
	at, err := units.ParseTime(match[1] + match[3])
	millis, _ := strconv.Atoi(match[2]) // they are digits
	return at.Add(time.Duration(millis) * time.Millisecond), err
}

func parseISODuration(typed string) (time.Duration, error) {
	if !regexp.MustCompile(`(?i)^P(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d{0,9})?S)?)?$`).MatchString(typed) ||
		strings.HasSuffix(strings.ToUpper(typed), "T") {
		return 0, fmt.Errorf("%.40q is not a duration such as PT1H or P2DT30M", typed)
	}
	return units.ParseDuration(strings.NewReplacer("p", "", "t", "").Replace(strings.ToLower(typed)))
}

func (r *resetting) readFile(path string) error {
	content, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return err
	}
	if r.file, err = groups.ReadFile(strings.NewReader(content), path); err != nil {
		return err
	}
	if r.file[""] != nil && (len(r.file) > 1 || len(r.Line["group"]) != 1) {
		return fmt.Errorf("%s: a line without a group takes exactly one --group, and no line that has one", path)
	}
	// That reader also takes what a spreadsheet saves, on which Kafka's tool fails.
	row := regexp.MustCompile(`^[^#].*,\s*"?\d+"?\s*,\s*"?\d+"?\s*$`)
	for i, line := range splitJava(strings.TrimRight(content, "\r\n\x1a"), "\n") {
		if !row.MatchString(line) {
			return fmt.Errorf(
				"%s, line %d: Kafka's tool takes only [GROUP,]TOPIC,PARTITION,OFFSET; kdir groups reset-offsets takes more",
				path,
				i+1,
			)
		}
	}
	return nil
}

// exception returns the one that would end Kafka's tool before it moves a group, or "".
func (r *resetting) exception(ctx context.Context, v *view.View, found []view.Group) (string, error) {
	const asCause = "java.util.concurrent.ExecutionException: "
	if exception := notOfConsumers(found); exception != "" {
		return asCause + exception, nil
	} else if r.has("all-topics") || !r.has("topic") {
		return "", nil
	}
	exists, err := namedPartitions(ctx, v, r.filters)
	if err != nil {
		return "", err
	}
	topics, err := v.TopicNames(ctx)
	var missing []string
	exception := ""
	for _, tp := range slices.SortedFunc(maps.Keys(exists), store.TopicPartition.Compare) {
		switch {
		case tp.Partition == wholeTopic:
			return strings.TrimPrefix(noSuchPartition, errorsPackage+"UnknownTopicOrPartitionException: "), err
		case exists[tp]:
		case slices.Contains(topics, tp.Topic):
			missing = append(missing, tp.String())
		default:
			exception = asCause + noSuchPartition
		}
	}
	if exception == "" && len(missing) > 0 {
		exception = fmt.Sprintf(`The partitions "%s" do not exist`, strings.Join(missing, ","))
	}
	return exception, err
}

func (r *resetting) plan(ctx context.Context, v *view.View) (*editList, error) {
	facts, absent, err := r.read(ctx, v)
	if err != nil {
		return nil, err
	}
	names, e := absent, &editList{}
	if exception, err := r.exception(ctx, v, facts.Groups); err != nil {
		return nil, err
	} else if exception != "" {
		r.abort(e, exception)
		return e, nil
	}
	found := map[string]view.Group{}
	for _, group := range facts.Groups {
		names, found[group.Name] = append(names, group.Name), group
	}
	var resets []*groups.Reset
	r.resetter = groups.NewResetter(v, facts.Groups)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		reset, err := r.planOne(ctx, v, name, found[name], e)
		if active, isActive := errors.AsType[*groups.ActiveError](err); isActive {
			r.fail(e, "Assignments can only be reset if the group '%s' is inactive, but the current state is %s.", name,
				active.State)
			reset = &groups.Reset{Group: name}
		} else if err != nil {
			return nil, err
		}
		resets, e.all = append(resets, reset), append(e.all, reset)
	}
	first := slices.IndexFunc(resets, func(r *groups.Reset) bool { return len(r.Changes()) > 0 })
	if first >= 0 && r.has("execute") {
		resets[first].First, err = PlanOffsetsTopic(ctx, v, time.Now)
	}
	if !v.Live() {
		e.applyAll = func(ctx context.Context, env change.Env) error { return groups.CommitOnDisk(ctx, env, resets...) }
	}
	return e, cmp.Or(err, r.print(e, resets))
}

func (r *resetting) planOne(
	ctx context.Context,
	v *view.View,
	group string,
	found view.Group,
	out io.Writer,
) (_ *groups.Reset, err error) {
	filters, target := r.filters, r.target
	switch {
	case v.Live() && found.Members > 0:
		return nil, &groups.ActiveError{Group: group, Members: found.Members, State: found.State()}
	case r.file != nil && r.file[""] == nil && r.file[group] == nil:
		r.fail(out, "No reset plan for group %s found.", group)
		return &groups.Reset{Group: group}, nil
	case r.file == nil && r.has("all-topics") && len(found.Commits) == 0:
		return &groups.Reset{Group: group}, v.TopicGaps(ctx, filter.Filter{}).Err() // or its commits may be hidden
	case r.file != nil:
		if filters, target, err = r.file.For(group); err != nil {
			return nil, err
		}
	}
	reset, err := r.resetter.Plan(ctx, group, filters, func(scope []store.TopicPartition) groups.Target {
		if r.at == nil {
			return target
		}
		at := r.at(v.Now)
		found := v.ListOffsets(ctx, scope, max(record.TimestampOf(at), 0))
		for _, tp := range scope {
			if found[tp].Value < 0 {
				fmt.Fprintf(out, "\nWarn: Partition %d from topic %s is empty. Falling back to latest known offset.\n",
					tp.Partition, tp.Topic)
			}
		}
		return groups.ToTime(ctx, v, scope, at)
	})
	if err == nil && r.has("to-current") {
		for i, o := range reset.Offsets {
			if o.Clamped { // Kafka keeps a commit that lies outside the log
				reset.Offsets[i] = groups.ResetOffset{TopicPartition: o.TopicPartition, Old: o.Old, New: *o.Old}
			}
		}
	}
	return reset, err
}

func (r *resetting) print(out io.Writer, resets []*groups.Reset) error {
	if r.has("export") {
		defer fmt.Fprintln(out)
		if len(r.Line["group"]) != 1 { // the lines then name their group, even if there is only one
			resets = append(slices.Clip(resets), &groups.Reset{})
		}
		return groups.WriteFile(out, resets...)
	} else if len(resets) == 0 {
		fmt.Fprintln(out)
		return nil
	}
	table := newColumns(column{"GROUP", 15, true}, column{"TOPIC", 15, true}, column{"PARTITION", 10, false},
		column{"NEW-OFFSET", 0, false})
	for _, reset := range resets {
		table.layout[0].width = max(table.layout[0].width, len(reset.Group))
		for _, o := range reset.Offsets {
			table.add(reset.Group, o.Topic, ui.Int(o.Partition), ui.Int(o.New))
		}
	}
	fmt.Fprintf(out, "\n%s", table)
	return nil
}

// PlanOffsetsTopic returns the plan that creates __consumer_offsets on a node that no group has used yet, or else nil.
func PlanOffsetsTopic(ctx context.Context, v *view.View, clock func() time.Time) (change.Plan, error) {
	if v.Live() {
		return nil, nil
	}
	missing, err := groups.MissingOffsetsTopic(v)
	if missing == nil || err != nil {
		return nil, err
	}
	editor := admin.NewEditor(v, removal.New(ctx, v, removal.Options{}), clock)
	topic := admin.NewTopic{
		Name:              store.OffsetsTopic,
		Partitions:        missing.Partitions,
		ReplicationFactor: 1,
		Configs:           missing.Configs,
	}
	return admin.PlanCreate(ctx, editor, []admin.NewTopic{topic}, false)
}
