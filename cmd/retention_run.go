package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/change"
	"kdir/pkg/retention"
	"kdir/pkg/units"
	"kdir/store"
)

const retentionRunHelp = `Delete the segments that the broker's retention would delete now: those below
the log start, then those over retention.bytes, then those older than
retention.ms. Each rule goes oldest first and stops at the first segment that it
must keep. Only committed segments go. If the active one goes, an empty one
takes its place. It works on a disk with no byte free.

A partition is skipped, and the exit code is 1, if its policy could come from a
server.properties that kdir has not seen, from ZooKeeper, or from unreadable
metadata. The message says what to pass. If only one of the two limits is
unknown, the other is applied and the report says so. Tiered topics are skipped.

The report names each consumer group whose commit lies below what is deleted.
--keep-unread spares those records, though only from kdir: a broker's own
retention still takes them. It refuses unless it can see every group, and knows
nothing of a consumer that has never committed on the partition.

On a killed node each log is first recovered as the broker would, and skipped if
that would cut more than a torn tail. A node of a larger cluster needs --yes, and
so does a server.properties with a misspelt retention key.`

type retentionRunFlags struct {
	policy     policyFlags
	delay      deleteDelayFlag
	keepUnread bool
}

func retentionRun(a *app) *cobra.Command {
	var flags retentionRunFlags
	command := a.command(spec{
		use:   "run",
		short: "Delete expired segments, as the broker would",
		long:  retentionRunHelp,
		examples: `
kdir retention run --server-properties /etc/kafka/server.properties --dry-run
kdir retention run --server-properties /etc/kafka/server.properties
# Keep one day of one topic, for this run only
kdir retention run --server-properties /etc/kafka/server.properties --topic orders --config retention.ms=1d`,
		args:    flags.delay.takeArgument,
		filters: byPartition,
		writes:  true,
		removes: true,
	}, func(ctx context.Context, _ []string) error {
		return a.write(ctx, func(node *store.Node) (plan, error) { return a.planRetention(ctx, node, flags) })
	})
	command.ValidArgsFunction = cobra.NoFileCompletions
	flags.policy.addTo(command.Flags())
	command.Flags().VarPF(&flags.delay, "delete-delay", "",
		"only mark files .deleted, and remove those marked this `DURATION` ago, or the topic's file.delete.delay.ms").NoOptDefVal = topicsOwnDelay
	share(command.Flags(), "delete-delay")
	command.Flags().BoolVar(&flags.keepUnread, "keep-unread", false, "keep segments with records that a consumer group has yet to read")
	share(command.Flags(), "keep-unread")
	return command
}

func (a *app) planRetention(ctx context.Context, node *store.Node, flags retentionRunFlags) (plan, error) {
	resolver, err := a.resolver(node, flags.policy)
	if err != nil {
		return plan{}, err
	}
	audience, err := retention.NewAudience(ctx, node, flags.keepUnread, a.readGroups)
	if err != nil {
		return plan{}, err
	}
	planned, err := retention.NewPlan(ctx, resolver, retention.Options{Now: a.now(), Audience: audience, DelayUnlink: flags.delay.on, Delay: flags.delay.length})
	if err != nil {
		return plan{}, err
	}
	a.warnOf(resolver)
	p := plan{
		preview: planned,
		verdict: planned.Skipped.Err(),
		apply:   func(w *store.Writer) (change.Report, error) { return planned.Apply(ctx, w) },
	}
	if planned.SegmentCount > 0 {
		p.risks = resolver.Risks(a.now())
	}
	return p, nil
}

const topicsOwnDelay = "topic"

// deleteDelayFlag is a switch that may also be given a duration.
type deleteDelayFlag struct {
	on     bool
	length time.Duration
}

func (*deleteDelayFlag) Type() string   { return "DURATION" }
func (*deleteDelayFlag) String() string { return "" }

func (f *deleteDelayFlag) Set(text string) (err error) {
	switch text {
	case topicsOwnDelay, "true", "false":
		*f = deleteDelayFlag{on: text != "false"}
	default:
		f.length, err = units.ParseDuration(text)
		f.on = f.length > 0
	}
	return err
}

// takeArgument accepts "--delete-delay 5m", which pflag reads as a switch and an argument.
func (f *deleteDelayFlag) takeArgument(c *cobra.Command, args []string) error {
	if len(args) != 1 || !f.on || f.length > 0 {
		return noArguments(c, args)
	}
	if err := f.Set(args[0]); err != nil {
		return fmt.Errorf("--delete-delay: %w", err)
	}
	return nil
}
