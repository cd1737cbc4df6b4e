package cmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/change"
	"kdir/pkg/failure"
	"kdir/pkg/groups"
	"kdir/pkg/live"
	"kdir/pkg/policy"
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
so does a server.properties with a misspelt retention key.

--until-free is for a full disk. On each volume that is short it removes
leftovers, then what any topic's policy allows, then the oldest closed segments
of the topics that --topic selects, and stops at the target. That last step
needs --yes, obeys --max-delete and --min-age, and is not taken at all if it
cannot reach the target. A wildcard passes over topics that are kept for ever.
Internal and compact-only topics and strays never go past policy. The exit code
is 1 if less than the target is free afterwards.

--watch repeats at log.retention.check.interval.ms and, like a broker, unlinks
after file.delete.delay.ms. It holds no lock between passes, skips a pass while
a broker runs, and stops on SIGINT or SIGTERM.

With --bootstrap-server as well as a directory, configs and groups come from the
cluster, whose id and topic ids must be the directory's. A stopped node of a
larger cluster then needs no --yes. And the broker need not be stopped: kdir
plans from its files and sends DeleteRecords, which trims EVERY replica, so this
one must be in sync. The broker frees the space at its next retention check,
after file.delete.delay.ms; until then --until-free counts it as free. A stopped
node is still locked and trimmed on disk, unless --live-only is given.`

type retentionRunFlags struct {
	policy     policyFlags
	delay      deleteDelayFlag
	keepUnread bool

	target   retention.FreeTarget
	watch    bool
	liveOnly bool
	interval time.Duration
}

func retentionRun(a *app) *cobra.Command {
	flags := retentionRunFlags{target: retention.FreeTarget{MaxDelete: -1}}
	command := a.command(spec{
		use:   "run",
		short: "Delete expired segments, as the broker would",
		live:  liveBeside,
		long:  retentionRunHelp,
		examples: `
kdir retention run --server-properties /etc/kafka/server.properties --dry-run
kdir retention run --server-properties /etc/kafka/server.properties
# Keep one day of one topic, for this run only
kdir retention run --server-properties /etc/kafka/server.properties --topic orders --config retention.ms=1d
# See what it would take to have a fifth of the disk free
kdir retention run --server-properties /etc/kafka/server.properties --until-free 20% --topic orders --dry-run`,
		args:    flags.delay.takeArgument,
		filters: byPartition,
		writes:  true,
		removes: true,
	}, func(ctx context.Context, _ []string) error {
		if err := flags.check(a.running.Flags()); err != nil {
			return err
		}
		if flags.liveOnly && !a.isLive() {
			return failure.Invalid("--live-only applies only with --bootstrap-server: add that, or leave it out")
		}
		if flags.watch {
			return a.watchRetention(ctx, flags)
		}
		_, err := a.runRetention(ctx, flags)
		return err
	})
	command.ValidArgsFunction = cobra.NoFileCompletions
	flags.policy.addTo(command.Flags())
	command.Flags().VarPF(&flags.delay, "delete-delay", "",
		"only mark files .deleted, and remove those marked this `DURATION` ago, or the topic's file.delete.delay.ms").NoOptDefVal = topicsOwnDelay
	share(command.Flags(), "delete-delay")
	command.Flags().BoolVar(&flags.keepUnread, "keep-unread", false, "keep segments with records that a consumer group has yet to read")
	share(command.Flags(), "keep-unread")
	flags.addUnattended(command.Flags())
	return command
}

// runRetention makes one pass, and says how soon a marked file is due: 0 for none.
func (a *app) runRetention(ctx context.Context, flags retentionRunFlags) (nextUnlink time.Duration, err error) {
	if a.isLive() {
		node, err := a.open()
		if err != nil {
			return 0, err
		}
		if node.Running() {
			return 0, a.runLiveRetention(ctx, node, flags)
		}
		if flags.liveOnly {
			if !a.quiet {
				a.ui.Note("The broker is not running, so --live-only leaves it alone.")
			}
			return 0, nil
		}
	}
	err = a.write(ctx, func(node *store.Node) (plan, error) {
		planned, risks, err := a.planRetention(ctx, node, flags)
		if err != nil {
			return plan{}, err
		}
		nextUnlink = planned.NextUnlink
		return plan{
			preview: planned, verdict: planned.Err(), risks: risks,
			apply: func(w *store.Writer) (change.Report, error) { return planned.Apply(ctx, w) },
		}, nil
	})
	return nextUnlink, err
}

// runLiveRetention plans from the files of a running broker, and has the cluster delete.
func (a *app) runLiveRetention(ctx context.Context, node *store.Node, flags retentionRunFlags) error {
	return a.writeOnline(ctx, func(client *live.Client) (plan, error) {
		planned, risks, err := a.planRetention(ctx, node, flags)
		if err != nil {
			return plan{}, err
		}
		return plan{
			preview: planned, verdict: planned.Err(), risks: risks,
			apply: func(*store.Writer) (change.Report, error) { return planned.Send(ctx, client) },
		}, nil
	})
}

func (a *app) audience(ctx context.Context, resolver *policy.Resolver, keepUnread bool) (*retention.Audience, error) {
	if resolver.Cluster() != nil {
		return retention.NewLiveAudience(keepUnread, func() (*groups.Facts, error) { return a.askGroups(ctx, nil) })
	}
	return retention.NewAudience(ctx, resolver.Node(), keepUnread, a.readGroups)
}

func (a *app) planRetention(ctx context.Context, node *store.Node, flags retentionRunFlags) (planned *retention.Plan, risks []string, err error) {
	resolver, err := a.consult(ctx, node, flags.policy)
	if err != nil {
		return nil, nil, err
	}
	audience, err := a.audience(ctx, resolver, flags.keepUnread)
	if err != nil {
		return nil, nil, err
	}
	options := retention.Options{Now: a.now(), WallClock: a.clock(), Audience: audience, DelayUnlink: flags.delay.on, Delay: flags.delay.length}
	if a.running.Flags().Changed("until-free") {
		flags.target.PastPolicy, flags.target.BackupDir = a.filter, a.backupDir
		options.UntilFree = &flags.target
	}
	if planned, err = retention.NewPlan(ctx, resolver, options); err != nil {
		return nil, nil, err
	}
	a.warnOf(resolver)
	if planned.SegmentCount > 0 {
		risks = append(planned.Risks(), resolver.Risks(a.now())...)
	}
	return planned, risks, nil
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
