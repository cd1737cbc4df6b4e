package cmd

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/settings"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/assertion"
)

const assertHelp = `Check rules, and print expected and actual for each. A rule is a fact, one of
== != < <= > >= (or "contains" for a list), and a value with its unit. It is
checked on each topic that --topic selects, or else on the node as a whole.

  any config                 retention.ms, cleanup.policy, log.retention.hours
  topics, partitions, replication_factor, segments, open_files, memory_maps
  records                    what a read_uncommitted consumer would get
  offsets, log_start_offset, log_end_offset       summed over the partitions
  size, disk, overdue        log bytes, disk use, what retention would delete
  local_start_offset, remote_size, upload_lag     of tiered topics, summed
  oldest_age, newest_age     an empty topic's are 0 and unlimited
  dirty_ratio                the highest kdir_log_dirty_ratio; see kdir metrics
  daily_ingest, size_bound, time_bound, required, peak   as in capacity plan
  free, leftover, days_until_full                 of each dir; free also takes %
  lag                        of the group that is furthest behind; see --group
  transaction_age, hanging_transactions           of those that are open
  brokers_up, brokers_down, controllers_down, offline_partitions,
  under_replicated_partitions, under_min_isr_partitions    of a running cluster

A limit of -1 counts as unlimited, so it fails 'retention.ms <= 7d'. Sizes and
counts are of the replicas on this node. Without --topic, a topic's config is
checked on every topic; neither that nor * includes Kafka's internal ones. Through
a cluster, a broker's config is checked on every broker.

With no rule on the command line, the rules come from --file or kdir.toml:

  assert = ["free > 20%"]
  [topics."logs-*"]
  assert = ["size < 10GB", "records >= 1000"]

A topic's partitions, replication-factor and configs in a --file are rules too,
and each of its [[acls]] must exist. A node without an authorizer fails those.
There, a rule about a topic that does not exist is false. A fact that does not
exist exits 2. One whose value cannot be known exits 1: one that a missing right
or a broker that is down could hide, a ZooKeeper-era config, a damaged log, an
ingest with too little history, or the age of a record stamped a year ahead.

--wait also waits for a broker that is down or starting, and for a topic that
does not exist yet. When the time is up, the last check gives the exit code.`

type assertFlags struct {
	files  []string
	junit  string
	groups view.Selection
	wait   time.Duration
}

func assert(a *app) *cobra.Command {
	var f assertFlags
	command := a.command(spec{
		use:   "assert [RULE...]",
		short: "Check rules about topics, sizes and configs, for CI",
		live:  liveInstead,
		long:  assertHelp,
		examples: `
kdir assert --log-dir /var/lib/kafka --topic orders 'partitions == 3' 'retention.ms <= 7d' 'size < 10GB' 'records >= 1000'
kdir assert --log-dir /var/lib/kafka 'free > 1GB' --junit kdir.xml

# After a restart
kdir assert --bootstrap-server localhost:9092 --wait 10m 'brokers_down == 0' 'under_replicated_partitions == 0'`,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		scans:   true,
		finds:   "a rule is false",
		policy:  policyFillsGaps,
	}, func(ctx context.Context, rules []string) error {
		if f.junit == standardStream && a.ui.Format != ui.FormatTable {
			return failure.Invalid("--junit - and -o both want standard output: give --junit a file, or leave out -o")
		}
		report, verdict := f.check(ctx, a, rules)
		verdict = errors.Join(verdict, writeJUnit(a.ui.Out, f.junit, cmp.Or(report, &assertion.Report{}), verdict))
		if report == nil || f.junit == standardStream {
			return verdict
		}
		return a.report(report, verdict)
	})
	command.ValidArgsFunction = func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return assertion.FactNames(), cobra.ShellCompDirectiveNoFileComp
	}
	command.Flags().StringArrayVarP(&f.files, "file", "f", nil,
		"also check the rules in this TOML `FILE`, or - for standard input; repeatable")
	command.Flags().Var(intervalFlag(&f.wait), "wait", "check again every second until all rules hold, for at most this long")
	addJUnitFlag(a, command, &f.junit)
	addGroupFlag(command.Flags(), &f.groups)
	addAssumeDefaults(command.Flags(), &a.policy.assumeDefaults)
	return command
}

// check returns no report if nothing could be checked.
func (f *assertFlags) check(ctx context.Context, a *app, rules []string) (*assertion.Report, error) {
	suite, err := f.suite(a, rules)
	if err != nil {
		return nil, err
	}
	check := func(ctx context.Context) (report *assertion.Report, err error) {
		err = a.look(ctx, func(v *view.View) (verdict error) {
			report, verdict = suite.Check(ctx, v, f.groups)
			return verdict
		})
		return report, err
	}
	if f.wait == 0 {
		return check(ctx)
	}
	a.brokerWait = new(time.Duration) // or the first check could outlast --wait
	return assertion.Await(ctx, f.wait, check, func(why error) {
		if reason, _, _ := strings.Cut(failure.Text(why), "\n"); !a.quiet {
			a.ui.Note("Waiting for up to %s: %s", units.FormatDuration(f.wait), reason)
		}
	})
}

// suite takes the rules of the command line and of --file, or else those of kdir.toml.
func (f *assertFlags) suite(a *app, rules []string) (*assertion.Suite, error) {
	suite := &assertion.Suite{}
	err := suite.Add(a.filter.Topics, rules)
	switch {
	case err != nil:
	case len(f.files) > 0:
		var file *settings.File
		if file, err = a.readTOML(f.files); err == nil {
			err = cmp.Or(suite.AddDeclared(file, a.filter), suite.AddFile(file, a.filter))
		}
	case len(rules) == 0:
		var hasPolicies bool
		if hasPolicies, err = suite.AddSettings(a.settings, a.filter); hasPolicies && !a.quiet {
			a.ui.Note("The configs in %s are policies, and are not checked. To check them, pass that file with --file.",
				a.settings.Path)
		}
	}
	if err != nil {
		return nil, err
	}
	if suite.IsEmpty() {
		return nil, failure.Invalid(
			`there is no rule to check: give one such as 'size < 10GB', or a --file with assert = ["size < 10GB"]`,
		)
	}
	return suite, nil
}
