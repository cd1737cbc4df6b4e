package dropin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"kdir/pkg/base/failure"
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

func (g *groupsLine) resetJob(job *Job) (err error) {
	r := &resetting{groupsLine: g}
	if r.filters, err = g.topics(); err != nil {
		return err
	}
	if g.has("execute") {
		job.Edit = func(ctx context.Context, v *view.View, _ *removal.Guard) (change.Plan, error) { return r.plan(ctx, v) }
	} else {
		job.Read = func(ctx context.Context, v *view.View) (ui.Result, error) { return r.plan(ctx, v) }
	}
	if g.has("all-topics") {
		r.filters = []filter.Filter{{}}
	} else if !g.has("topic") && !g.has("from-file") {
		return failure.Invalid("--reset-offsets needs --topic NAME or --all-topics")
	}
	return r.readScenario(job)
}

func (r *resetting) readScenario(job *Job) error {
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
		at, err = units.ParseTime(value)
		r.at, job.Readings = func(time.Time) time.Time { return at }, readingsOfTime(given[0], value, at)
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

func parseISODuration(typed string) (time.Duration, error) {
	if !regexp.MustCompile(`(?i)^P(\d+D)?(T(\d+H)?(\d+M)?([\d.]+S)?)?$`).MatchString(typed) {
		return 0, fmt.Errorf("%.40q is not a duration such as PT1H or P2DT30M", typed)
	}
	return units.ParseDuration(strings.NewReplacer("p", "", "t", "").Replace(strings.ToLower(typed)))
}

func (r *resetting) readFile(path string) error {
	opened, err := os.Open(path)
	if err != nil {
		return err
	}
	defer opened.Close()
	r.file, err = groups.ReadFile(opened, path)
	return err
}

func (r *resetting) plan(ctx context.Context, v *view.View) (*editList, error) {
	facts, absent, err := r.read(ctx, v)
	if err != nil {
		return nil, err
	}
	names, e := absent, &editList{}
	for _, group := range facts.Groups {
		if len(group.Commits) > 0 || !r.has("all-topics") {
			names = append(names, group.Name)
		}
	}
	var resets []*groups.Reset
	r.resetter = groups.NewResetter(v, facts.Groups)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		reset, err := r.planOne(ctx, v, name, e)
		if active, isActive := errors.AsType[*groups.ActiveError](err); isActive {
			r.fail(
				e,
				"Assignments can only be reset if the group '%s' is inactive, but the current state is %s.",
				name,
				active.State,
			)
			reset = &groups.Reset{Group: name}
		} else if err != nil {
			return nil, err
		}
		resets, e.all = append(resets, reset), append(e.all, reset)
	}
	if len(resets) > 0 && r.has("execute") && len(resets[0].Changes()) > 0 {
		resets[0].First, err = PlanOffsetsTopic(ctx, v, time.Now)
	}
	if !v.Live() {
		e.applyAll = func(ctx context.Context, env change.Env) error { return groups.CommitOnDisk(ctx, env, resets...) }
	}
	return e, cmp.Or(err, r.print(e, resets))
}

func (r *resetting) planOne(ctx context.Context, v *view.View, group string, out io.Writer) (_ *groups.Reset, err error) {
	filters, target := r.filters, r.target
	if r.file != nil {
		if filters, target, err = r.file.For(group); err != nil {
			return nil, err
		}
	}
	return r.resetter.Plan(ctx, group, filters, func(scope []store.TopicPartition) groups.Target {
		if r.at == nil {
			return target
		}
		at := r.at(v.Now)
		found := v.ListOffsets(ctx, scope, max(record.TimestampOf(at), 0))
		for _, tp := range scope {
			if found[tp].Value < 0 {
				fmt.Fprintf(
					out,
					"\nWarn: Partition %d from topic %s is empty. Falling back to latest known offset.\n",
					tp.Partition,
					tp.Topic,
				)
			}
		}
		return groups.ToTime(ctx, v, scope, at)
	})
}

func (r *resetting) print(out io.Writer, resets []*groups.Reset) error {
	if r.has("export") {
		defer fmt.Fprintln(out)
		return groups.WriteFile(out, resets...)
	}
	table := newColumns(
		column{"GROUP", 15, true},
		column{"TOPIC", 15, true},
		column{"PARTITION", 10, false},
		column{"NEW-OFFSET", 0, false},
	)
	for _, reset := range resets {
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
