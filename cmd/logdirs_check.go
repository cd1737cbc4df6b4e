package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/startup"
)

func logDirsCheck(a *app) *cobra.Command {
	var options startup.Options
	c := a.command(spec{
		use:   "check",
		short: "Say whether the broker will start, with every reason why not",
		long: `
Look at a node as a starting broker or controller does, but list every fault
in one run, each with its effect and the next step: in the settings, the
metadata, the names, ids and owners of files, the checkpoints and the indexes.

The settings are checked by the rules of the node's release, each by itself and
against the others. Of the records it reads only what a start recovers, and a
few batches of each segment; kdir segments verify reads them all. It does not
check ports, memory, classes or keystores, and its report says what it left out.
If it sees only part of a node, it says so and exits 1.

With --bootstrap-server it also says whether the start would make an empty or
shorter replica the leader, and whether each volume has room for what the broker
must fetch to catch up.`,
		examples: `
kdir log-dirs check --server-properties /etc/kafka/server.properties

# Before a start, without reading the logs of a killed node
kdir log-dirs check --log-dir /var/lib/kafka --quick --quiet

# One broker of a running cluster
kdir log-dirs check --log-dir /var/lib/kafka --bootstrap-server broker2:9092`,
		live:       liveBeside,
		scans:      true,
		finds:      "a fault was found; in JSON, will_start says whether the broker starts",
		checksDirs: true,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			options := options
			options.View, options.Leaders, options.Suggester, options.Progress = v, true, a.ui.Suggester, a.ui.Progress
			report, err := startup.Check(ctx, v.Node(), options)
			if err != nil {
				return err
			}
			return a.report(report, report.Verdict())
		})
	})
	addStartupFlags(c.Flags(), &options)
	return c
}
