package cmd

import (
	"context"
	"math"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
	"kdir/store"
	"kdir/store/record"
)

const groupsResetOffsetsHelp = `Commit new offsets for one group, on every partition that it has committed on,
or on those that --topic and --partition select. With --topic the group need
not exist yet. An offset outside the log becomes the log start or the log end.

Unlike kafka-consumer-groups.sh, this writes without --execute; use --dry-run to
look first. The report shows the old offsets, so a reset can be undone. Either
every partition moves or none does.

Stop the group's consumers too: one that is still running commits its own
position as soon as the broker is back. If the group had members when the broker
stopped, the reset needs --yes. It is refused where the group's partition of
__consumer_offsets has other replicas, or may have, as in a ZooKeeper-era dir.
A running cluster refuses while the group has members.

--export prints the new offsets as topic,partition,offset, and changes nothing;
with --to-current that saves the group's position. --from-file takes such lines.`

type resetOffsetsFlags struct {
	groups                            []string // as typed
	group                             string
	earliest, latest, current, export bool
	fromFile                          string
	offset                            record.Offset
	datetime                          moment
	shift                             int64
}

func groupsResetOffsets(a *app) *cobra.Command {
	var f resetOffsetsFlags
	command := a.command(spec{
		use:   "reset-offsets",
		short: "Move a group to other offsets",
		live:  liveInstead,
		long:  groupsResetOffsetsHelp,
		examples: `
kdir groups reset-offsets --log-dir /var/lib/kafka --group billing --to-earliest --dry-run
kdir groups reset-offsets --log-dir /var/lib/kafka --group billing --topic orders --shift-by -100
kdir groups reset-offsets --log-dir /var/lib/kafka --group billing --topic orders:0,2 --to-datetime 2026-12-24T18:00
kdir groups reset-offsets --log-dir /var/lib/kafka --group billing --to-current --export >offsets.csv`,
		filters: byPartition,
		scans:   true,
		writes:  true,
	}, func(ctx context.Context, _ []string) error {
		if err := f.check(a.running.Flags().Changed); err != nil {
			return err
		}
		plan, err := f.planner(ctx, a)
		switch {
		case err != nil:
			return err
		case !f.export:
			return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
				reset, err := plan(v)
				if err == nil {
					reset.First, err = dropin.PlanOffsetsTopic(ctx, v, a.clock)
				}
				return reset, err
			})
		}
		return a.look(ctx, func(v *view.View) error {
			reset, err := plan(v)
			if reset == nil { // one that could not be applied can still be saved
				return err
			}
			return groups.WriteFile(a.ui.Out, reset)
		})
	})
	flags := command.Flags()
	flags.StringArrayVar(&f.groups, "group", nil, "the group's `NAME`")
	flags.BoolVar(&f.earliest, "to-earliest", false, "move to the log start")
	flags.BoolVar(&f.latest, "to-latest", false, "move to the log end")
	flags.Var(wholeNumberFlag(&f.offset, 0), "to-offset", "move to offset `N`")
	flags.Var(momentFlag(&f.datetime), "to-datetime", "move to the first record stamped at or after `TIME`; 1h is an hour ago")
	flags.Var(wholeNumberFlag(&f.shift, -math.MaxInt64), "shift-by", "move `N` offsets forward, or back if it is negative")
	flags.BoolVar(&f.current, "to-current", false, "stay at the commit, or without one move to the log end")
	flags.Var(onceFlag{&f.fromFile}, "from-file", "move to the offsets in this CSV `FILE`; - for standard input")
	flags.BoolVar(&f.export, "export", false, "only print the new offsets, as CSV")
	flags.Bool("all-topics", false, "every topic that the group has committed on, as without --topic")
	flags.Bool("execute", false, "write, as without --dry-run")
	command.MarkFlagsMutuallyExclusive("topic", "all-topics")
	command.MarkFlagsMutuallyExclusive("from-file", "topic")
	command.MarkFlagsMutuallyExclusive("from-file", "partition")
	return command
}

// splitTopicPartitions makes a filter of each --topic, which may be Kafka's "topic:0,1".
func splitTopicPartitions(all filter.Filter) ([]filter.Filter, error) {
	if len(all.Topics) == 0 {
		return []filter.Filter{all}, nil
	}
	var filters []filter.Filter
	for _, text := range all.Topics {
		topic, partitions, listed := strings.Cut(text, ":")
		f := filter.Filter{Topics: []string{topic}}
		if !listed {
			f.Partitions = all.Partitions
		} else if err := (partitionsFlag{&f.Partitions}).Set(partitions); err != nil {
			return nil, failure.Invalid("--topic %s: %w", text, err)
		}
		filters = append(filters, f)
	}
	return filters, nil
}

func (f *resetOffsetsFlags) check(given func(flag string) bool) error {
	targets := []bool{
		f.earliest,
		f.latest,
		given("to-offset"),
		given("to-datetime"),
		given("shift-by"),
		f.current,
		given("from-file"),
	}
	if len(f.groups) == 1 {
		f.group = f.groups[0]
	}
	switch {
	case f.group == "" || strings.Contains(f.group, "*"):
		return failure.Invalid("name one group with --group, without a wildcard")
	case len(f.group) > math.MaxInt16 || !utf8.ValidString(f.group):
		return failure.Invalid("--group %.40q: a group's name is at most %d bytes of UTF-8", f.group, math.MaxInt16)
	case len(slices.DeleteFunc(targets, func(chosen bool) bool { return !chosen })) != 1:
		return failure.Invalid(
			"give exactly one of --to-earliest, --to-latest, --to-offset, --to-datetime, --shift-by, --to-current and --from-file",
		)
	}
	return nil
}

func (f *resetOffsetsFlags) target(given func(flag string) bool, toTime func(moment) groups.Target) groups.Target {
	switch {
	case f.earliest:
		return groups.ToEarliest()
	case f.latest:
		return groups.ToLatest()
	case f.current:
		return groups.ToCurrent()
	case given("to-offset"):
		return groups.ToOffset(f.offset)
	case given("to-datetime"):
		return toTime(f.datetime)
	default:
		return groups.ShiftBy(f.shift)
	}
}

func (f *resetOffsetsFlags) planner(ctx context.Context, a *app) (func(*view.View) (*groups.Reset, error), error) {
	filters, err := splitTopicPartitions(a.filter)
	var listed groups.Target
	if a.running.Flags().Changed("from-file") {
		filters, listed, err = f.readFile(a)
	}
	return func(v *view.View) (*groups.Reset, error) {
		return groups.NewReset(ctx, v, f.group, filters, func(scope []store.TopicPartition) groups.Target {
			if listed != nil {
				return listed
			}
			return f.target(a.running.Flags().Changed,
				func(m moment) groups.Target { return groups.ToTime(ctx, v, scope, m.resolve(v.Now)) })
		})
	}, err
}

func (f *resetOffsetsFlags) readFile(a *app) ([]filter.Filter, groups.Target, error) {
	in, name := a.ui.In, "standard input"
	if f.fromFile != standardStream {
		opened, err := os.Open(f.fromFile)
		if err != nil {
			return nil, nil, failure.Invalid("--from-file: %w", err)
		}
		defer opened.Close()
		in, name = opened, f.fromFile
	}
	file, err := groups.ReadFile(in, name)
	if err != nil {
		return nil, nil, err
	}
	return file.For(f.group)
}
