package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

func topicsExport(a *app) *cobra.Command {
	var withACLs bool
	c := a.command(spec{
		use:   "export",
		short: "Print topics and their configs as a file for topics apply",
		long: `
Print each topic's partitions, replication factor and own configs as TOML. It
leaves out Kafka's own topics, inherited values, and the throttles of a
reassignment.

--acls adds every ACL or, with --topic, those that apply to the selected topics.
Such a file grants those rights wherever it is applied, and a running cluster
then needs an authorizer.`,
		examples: `
kdir topics export --log-dir /var/lib/kafka >topics.toml
kdir topics export --bootstrap-server localhost:9092 --acls >topics.toml
kdir topics export --bootstrap-server localhost:9092 --topic 'orders*'`,
		filters: byTopic,
		live:    liveInstead,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error { return admin.Export(ctx, v, a.ui.Out, withACLs) })
	})
	c.Flags().BoolVar(&withACLs, "acls", false, "also print the ACLs")
	return c
}
