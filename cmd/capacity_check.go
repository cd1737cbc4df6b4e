package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/capacity"
)

func capacityCheck(a *app) *cobra.Command {
	var flagged *freespace.Levels
	command := a.command(spec{
		use:         "check",
		short:       "Fail if a log dir is short of free space",
		live:        liveInstead,
		prefersDirs: true,
		long: `
Compare each dir's free space with two levels: the warning level, 10% unless
set, and the stop level, 5%, under which "kdir records append" refuses. Free
space is what the broker's user may use, without the blocks kept for root.

A level is a percentage or a size. Flags beat kdir.toml, which beats
log.dirs.free.space.warning.threshold and log.dirs.free.space.threshold in
server.properties. Those two keys are kdir's: Apache Kafka ignores them, and
writes until the disk is full.`,
		examples: `
kdir capacity check --log-dir /var/lib/kafka
kdir capacity check --bootstrap-server localhost:9092
# For cron, which mails whatever is printed:
kdir capacity check --log-dir /var/lib/kafka --free-space-warn 1GB --quiet`,
		finds: "a dir is under the warning level",
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			check, err := capacity.CheckSpaceIn(ctx, v, *flagged)
			if err != nil {
				return err
			}
			return a.report(check, check.Verdict())
		})
	})
	flagged = addFreeSpaceFlags(command.Flags())
	return command
}
