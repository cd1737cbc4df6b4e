package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/retention"
)

const retentionExplainHelp = `Say why each partition's data stays: the oldest segment that retention keeps,
the rule that keeps it and where that is set, the bytes behind it, and the date
on which they expire. What "retention run" would delete now is shown as due.
With --bootstrap-server alone it explains the whole cluster, from any host.

A cluster does not tell its segments. So there kdir shows the oldest record that
stays, the offsets that are past retention.ms, and each replica's size. It names
a replica that is much larger than the rest, and brokers whose limits differ.
Where only the files can tell the cause, it is unknown: on a host with a
replica, add --server-properties. It exits 1 if a broker or a topic is not seen.

Timestamps that look like seconds, micro- or nanoseconds, or lie over an hour
ahead, are named with their batch and producer. In topics with a time limit kdir
searches every segment whose first or newest timestamp is odd, and 32 MiB of the
others in each partition; in a cluster, the oldest record and the first one that
lies ahead. --scan searches every batch.

Where server.properties is not given, Kafka's defaults are used and marked as
assumed. In a ZooKeeper-era directory, give at least cleanup.policy.`

func retentionExplain(a *app) *cobra.Command {
	var scan bool
	command := a.command(spec{
		use:   "explain",
		short: "Say why data stays, and when it goes",
		live:  liveBeside,
		long:  retentionExplainHelp,
		examples: `
kdir retention explain --bootstrap-server localhost:9092
kdir retention explain --server-properties /etc/kafka/server.properties
# What if orders kept one day?
kdir retention explain --server-properties /etc/kafka/server.properties --topic orders --config retention.ms=1d`,
		filters: byPartition,
		policy:  policyWithFlags,
		removes: explainsRemoval,
		scans:   true,

		orCluster: true,
	}, func(ctx context.Context, _ []string) error {
		if !a.onDisk() {
			defer a.collectEarly()() // the brokers' answers are large, and little of them is kept
		}
		return a.look(ctx, func(v *view.View) error {
			explanation, err := retention.Explain(ctx, v.Assuming(), a.guard(ctx, v), scan)
			if err != nil {
				return err
			}
			a.warnOf(v)
			for _, risk := range v.Policy.Risks(v.Now) {
				a.ui.Warn("%s", risk)
			}
			return a.report(explanation, explanation.Err())
		})
	})
	command.Flags().BoolVar(&scan, "scan", false, "search every batch for odd timestamps")
	return command
}
