package cmd

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/metrics"
)

const metricsHelp = `Print gauges in Prometheus's text format, or put them in a file in one step for
node_exporter's textfile collector. Unlike JMX, this works while the broker is
down. For each partition:

  kdir_log_size_bytes                 as Kafka's Size
  kdir_log_segments                   as Kafka's NumLogSegments
  kdir_log_start_offset, _end_offset
  kdir_log_oldest_record_age_seconds
  kdir_log_overdue_bytes              what retention would delete now
  kdir_log_dirty_ratio                of a compacted log's closed segments
  kdir_log_min_dirty_ratio            its min.cleanable.dirty.ratio

For each dir: kdir_dir_free_bytes, _total_bytes, _leftover_bytes, _in_use and
_offline.
For the run: kdir_read_problems and kdir_read_timestamp_seconds.
With --bootstrap-server, also:

  kdir_quorum_has_leader, kdir_controller_up, kdir_broker_up
  kdir_topic_offline_partitions, _under_replicated_partitions and
    _under_min_isr_partitions
  kdir_group_lag, kdir_group_members, kdir_group_uncommitted_partitions
  kdir_transaction_open_age_seconds, kdir_transactions_hanging

The dirty ratio leaves out the segments that wait out min.compaction.lag.ms.
Unlike that of compact explain, it also rises while an open transaction, the
high watermark or a timestamp far ahead holds the cleaner back.

An unknown fact has no sample. If topics or groups may be hidden, as by an ACL,
kdir_read_problems is above 0 and the exit code is 1.
Without --server-properties, overdue bytes go by
Kafka's defaults wherever a topic sets nothing.`

func metricsCommand(a *app) *cobra.Command {
	var file string
	command := a.command(spec{
		use:   "metrics",
		short: "Print sizes, free space, lag and health for Prometheus",
		scans: true,
		live:  liveInstead,
		long:  metricsHelp,
		examples: `
kdir metrics --server-properties /etc/kafka/server.properties
kdir metrics --server-properties /etc/kafka/server.properties --file kdir.prom`,
		filters: byPartition,
		policy:  policyFillsGaps,
	}, func(ctx context.Context, _ []string) error {
		if a.ui.Format == ui.FormatKafka {
			return failure.Invalid("no Kafka tool prints metrics: leave out -o, or use -o json")
		}
		if err := checkReplaceable("--file", file, "kdir_"); err != nil {
			return err
		}
		// One node's files show too little of the cluster for an alert.
		request := view.Request{Topics: true, Backlog: true, Replication: a.live(), Lag: a.live(), Transactions: a.live()}
		return a.lookAtSnapshot(ctx, request, func(snapshot *view.Snapshot) (err error) {
			if producers := snapshot.Health.Producers; producers.Known && snapshot.Gaps.Whole() && !producers.Value.Gaps.Whole() {
				a.ui.Warn("the gauges of transactions are left out, as they need the right READ on every topic")
			}
			switch set := metrics.New(snapshot); {
			case file != "" && file != standardStream:
				err = set.WriteFile(file)
			case a.ui.Format == ui.FormatJSON:
				err = json.NewEncoder(a.ui.Out).Encode(set.List())
			default:
				err = set.WriteText(a.ui.Out)
			}
			return cmp.Or(err, snapshot.Err())
		})
	})
	command.Flags().StringVarP(&file, "file", "f", "", "replace this `FILE`, whose name should end in .prom, and print nothing")
	return command
}
