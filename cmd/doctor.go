package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/doctor"
)

const doctorHelp = `Say what is wrong, the most urgent first, with the next command for each. Give a
directory, --bootstrap-server, or both. What follows from one cause is one
finding. The kinds, by what they need:

  A cluster  no_quorum, controller_down, broker_down, log_dir_offline,
             offline_partition, under_min_isr, under_replicated,
             leader_imbalance, group_stalled, compaction_unfinished
  A node     will_not_start, node_fault, unclean_election
  Both       start_loses_records
  Either     no_coordinator, not_compacted, disk_filling, hanging_transaction,
             group_ahead_of_log, group_lost_records, producer_id_flood,
             retention_short, retention_blocked, cleaner_stalled,
             upload_stalled, upgrade_unfinished

The report ends with the brokers' releases, and with what was and was not
checked. A group that has old records to read is watched for up to 10 seconds.
A finding of the severity info leaves the exit code alone.`

func doctorCommand(a *app) *cobra.Command {
	options := doctor.Options{StalledAfter: 10 * time.Minute}
	var levels *freespace.Levels
	command := a.command(spec{
		use:   "doctor",
		short: "Say what is wrong with a cluster or a node, and what to do first",
		live:  liveEither,
		long:  doctorHelp,
		examples: `
kdir doctor --bootstrap-server localhost:9092
kdir doctor --server-properties /etc/kafka/server.properties
# From cron on each broker's host:
kdir doctor --server-properties /etc/kafka/server.properties --bootstrap-server localhost:9092 --quiet --ignore 'group_stalled:test-*'`,
		finds:      "a critical finding or a warning",
		checksDirs: true,
		scans:      true,
		finishFlags: func() error {
			options.Levels, options.Settings, options.Clock = *levels, a.settings, a.clock()
			return options.Ignore.Check()
		},
	}, func(ctx context.Context, _ []string) error {
		return a.lookAtEach(ctx, func(node *view.View, cluster *view.Fact[*view.View]) error {
			report, err := doctor.Examine(ctx, node, cluster, options)
			if err != nil {
				return err
			}
			return a.report(report, report.Verdict())
		})
	})
	flags := command.Flags()
	flags.StringArrayVar((*[]string)(&options.Ignore), "ignore", nil,
		"leave out a `KIND`, or KIND:SUBJECT, in which * is a wildcard; repeatable")
	flags.Var(intervalFlag(&options.StalledAfter), "stalled-after",
		"how long a group, retention or the cleaner may leave work undone")
	share(flags, "ignore", "stalled-after")
	levels = addFreeSpaceFlags(flags)
	_ = command.RegisterFlagCompletionFunc("ignore",
		cobra.FixedCompletions(doctor.KindNames(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}
