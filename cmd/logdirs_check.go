package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/startup"
)

func logDirsCheck(a *app) *cobra.Command {
	var options startup.Options
	c := a.command(spec{
		use:   "check",
		short: "Say whether the broker will start, with every reason why not",
		long: `
Looks at a node as a starting broker does, but lists every fault in one run,
each with its effect and the next step:

  - subdirectories and file names that are not Kafka's
  - malformed or NUL-filled checkpoints, partition.metadata and quorum-state
  - a missing meta.properties, and node, cluster or directory ids that differ
  - partitions that would turn stray, are in two dirs, or are gone
  - unfinished swaps and moves, and lost indexes
  - an unreadable metadata snapshot or log
  - owners and modes that shut the broker's user out, and a full disk
  - damage at which the broker's recovery would cut a log

A killed node is no fault: the report gives the bytes that await recovery. Of
the records it reads only those bytes and each log's last batches; for the rest
there is kdir segments verify. It does not judge ports, memory or the other
settings in server.properties, nor groups and ACLs beyond a file's mode.`,
		examples: `
kdir log-dirs check --server-properties /etc/kafka/server.properties

# Before a start, without reading the logs of a killed node
kdir log-dirs check --log-dir /var/lib/kafka --quick --quiet`,
		finds: "a fault was found; in JSON, will_start says whether the broker starts",
	}, func(ctx context.Context, _ []string) error {
		a.keepUnreadable = true
		node, err := a.open()
		if err != nil {
			return err
		}
		report, err := startup.Check(ctx, node, a.startupOptions(options))
		if err != nil {
			return err
		}
		return a.report(report, report.Verdict())
	})
	addStartupFlags(c.Flags(), &options)
	return c
}
