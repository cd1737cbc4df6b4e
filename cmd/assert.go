package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"kdir/internal/view"
	"kdir/pkg/assertion"
	"kdir/pkg/capacity"
	"kdir/pkg/failure"
	"kdir/pkg/ui"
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
checked on every topic; neither that nor * includes Kafka's internal ones.

With no rule on the command line, the rules come from --file or kdir.toml:

  assert = ["free > 20%"]
  [topics."logs-*"]
  assert = ["size < 10GB", "records >= 1000"]

There, a rule about a topic that does not exist is false. A fact that does not
exist exits 2. One whose value cannot be known exits 1: a ZooKeeper-era config,
a damaged log, an ingest with too little history, or the age of a record that is
stamped over a year ahead.`

func assert(a *app) *cobra.Command {
	var files []string
	var junit string
	var groups view.Selection
	command := a.command(spec{
		use:   "assert [RULE...]",
		short: "Check rules about topics, sizes and configs, for CI",
		live:  liveInstead,
		long:  assertHelp,
		examples: `
kdir assert --log-dir /var/lib/kafka --topic orders 'partitions == 3' 'retention.ms <= 7d' 'size < 10GB' 'records >= 1000'
kdir assert --log-dir /var/lib/kafka 'free > 1GB' --junit kdir.xml`,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		scans:   true,
		finds:   "a rule is false",
		policy:  policyFillsGaps,
	}, func(ctx context.Context, rules []string) error {
		if junit == standardStream && a.ui.Format != ui.FormatTable {
			return failure.Invalid("--junit - and -o both want standard output: give --junit a file, or leave out -o")
		}
		suite, err := a.suiteOf(rules, files)
		if err != nil {
			return err
		}
		request := suite.Needs(capacity.Ask)
		request.Groups = groups
		return a.lookAtSnapshot(ctx, request, func(snapshot *view.Snapshot) error {
			report := suite.Judge(snapshot, a.filter, capacity.Estimator(snapshot))
			verdict := report.Verdict()
			if report.Unknown > 0 {
				verdict = errors.Join(verdict, snapshot.Err())
			}
			if junit != "" {
				verdict = errors.Join(verdict, a.writeJUnit(report, junit))
			}
			if junit == standardStream {
				return verdict
			}
			return a.report(report, verdict)
		})
	})
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Flags().StringArrayVarP(&files, "file", "f", nil, "also check the rules in this TOML `FILE`, or - for standard input; repeatable")
	command.Flags().StringVar(&junit, "junit", "", "write JUnit XML to this `FILE`; - prints it in place of the table")
	addGroupFlag(command.Flags(), &groups)
	addAssumeDefaults(command.Flags(), &a.policy.assumeDefaults)
	return command
}

func (a *app) writeJUnit(report *assertion.Report, path string) error {
	text, err := report.JUnit()
	switch {
	case err != nil:
	case path == standardStream:
		_, err = a.ui.Out.Write(text)
	default:
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}

func (a *app) suiteOf(rules, paths []string) (*assertion.Suite, error) {
	suite := &assertion.Suite{}
	if err := suite.Add(a.filter.Topics, rules); err != nil {
		return nil, err
	}
	file := a.settings
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	if len(paths) > 0 {
		var err error
		if file, err = a.readTOML(paths); err != nil {
			return nil, err
		}
	} else if len(rules) > 0 {
		return suite, nil
	}
	if err := suite.AddFile(file, a.filter); err != nil {
		return nil, err
	}
	if suite.IsEmpty() {
		return nil, failure.Invalid(`there is no rule to check: give one such as 'size < 10GB', or a --file with assert = ["size < 10GB"]`)
	}
	return suite, nil
}
