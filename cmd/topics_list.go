package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

func topicsList(a *app) *cobra.Command {
	var excludeInternal bool
	c := a.command(spec{
		use:   "list",
		short: "List topics with their size and retention",
		live:  liveInstead,
		long: `List the topics, with their partitions, size and the retention in force.

The topics come from the metadata log, and sizes from this node's replicas. A
ZooKeeper-era directory shows the topics that have partitions in it; what only
ZooKeeper knows is left out, or null in JSON.`,
		examples: `kdir topics list --log-dir /var/lib/kafka

# Only the names, as kafka-topics --list prints them
kdir topics list --log-dir /var/lib/kafka --exclude-internal -o kafka`,
		filters: byTopic,
	}, func(ctx context.Context, _ []string) error {
		return a.lookAt(ctx, func(v *view.View) (ui.Result, error) {
			names, err := admin.SelectTopics(ctx, v, a.filter, excludeInternal)
			if err != nil {
				return nil, err
			}
			return admin.ListTopics(ctx, v, names)
		})
	})
	c.Flags().BoolVar(&excludeInternal, "exclude-internal", false, "leave out Kafka's own topics")
	return c
}
