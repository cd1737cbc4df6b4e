package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/groups"
)

func groupsDelete(a *app) *cobra.Command {
	var selection view.Selection
	c := a.command(spec{
		use:   "delete",
		short: "Delete groups, or their commits on some topics",
		long: `
Delete the groups with their commits or, with --topic, only their commits on
those topics. A group with members is refused. The report and the audit log list
the offsets, so that kdir groups reset-offsets can bring them back. So it is
refused if an ACL may hide some of them.

On disk it is refused where the group's partition of __consumer_offsets has
other replicas.`,
		examples: `
kdir groups delete --log-dir /var/lib/kafka --group billing --dry-run
kdir groups delete --bootstrap-server localhost:9092 --group 'test-*' --topic orders --yes`,
		filters: byPartition,
		scans:   true,
		writes:  true,
		live:    liveInstead,
	}, func(ctx context.Context, _ []string) error {
		filters, err := splitTopicPartitions(a.filter)
		if len(a.filter.Topics)+len(a.filter.Partitions) == 0 {
			filters = nil
		}
		if err != nil {
			return err
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return groups.NewDeletion(ctx, v, selection, filters)
		})
	})
	addGroupFlag(c.Flags(), &selection)
	_ = c.MarkFlagRequired("group") // it exists
	return c
}
