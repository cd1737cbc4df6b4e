package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
)

func groupsList(a *app) *cobra.Command {
	var selection view.Selection
	command := a.command(spec{
		use:   "list",
		short: "List consumer groups with their total lag",
		live:  liveInstead,
		long: `
List the groups in __consumer_offsets: classic, consumer, share and streams.
MEMBERS is what the coordinator last wrote down, so on a stopped broker it
counts those that were connected then.

On a cluster each node holds some of the groups. Repeat --log-dir with the dirs
of several nodes to join them.`,
		examples: `
kdir groups list --log-dir /var/lib/kafka
kdir groups list --log-dir /var/lib/kafka --group 'bill*' -o json`,
		joinsNodes: true,
		scans:      true,
	}, func(ctx context.Context, _ []string) error {
		return a.lookAtGroups(ctx, selection, func(_ *view.View, facts *view.GroupOffsets) error {
			return a.report(groups.List(facts), facts.Err())
		})
	})
	addGroupFlag(command.Flags(), &selection)
	return command
}
