package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/jobs/admin"
)

func topicsDelete(a *app) *cobra.Command {
	var ifExists bool
	c := a.command(spec{
		use:   "delete",
		short: "Delete a topic and all its records",
		live:  liveInstead,
		long: `Delete topics from the metadata, then the groups' commits on them, their
directories and their checkpoint entries. It asks first, or needs --yes, and it
needs every log dir of the node. If it is interrupted, run it again to remove
what is left.

A wildcard never selects Kafka's own topics.`,
		examples: `kdir topics delete --log-dir /var/lib/kafka --topic 'test-*' --dry-run
kdir topics delete --log-dir /var/lib/kafka --topic orders --yes`,
		filters: byTopic,
		writes:  true,
		removes: removesRecords,
	}, func(ctx context.Context, _ []string) error {
		return a.administer(ctx, func(editor *admin.Editor) (*admin.Plan, error) {
			names, err := admin.SelectForDeletion(ctx, editor, a.filter, ifExists)
			if err != nil {
				return nil, err
			}
			return admin.PlanDelete(ctx, editor, names, ifExists)
		})
	})
	c.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if no topic matches")
	return c
}
