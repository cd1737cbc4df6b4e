package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/metadata"
)

func metadataDescribe(a *app) *cobra.Command {
	var from string
	c := a.command(spec{
		use:   "describe",
		short: "Show the cluster id, voters, brokers and features, and how far a copy reaches",
		long: `
Shows this node's copy of the KRaft metadata. Every broker and controller has
one, and it may be behind the quorum's. With --from it checks and shows a backup
instead. It exits 1 if damage hides a part of the copy.`,
		examples: `
kdir metadata describe --server-properties /etc/kafka/server.properties

# Is last night's backup sound?
kdir metadata describe --from node.kdir`,
	}, func(ctx context.Context, _ []string) error {
		show := func(d *metadata.Description, err error) error {
			if err != nil {
				return err
			}
			if err := a.ui.Render(d); err != nil {
				return err
			}
			return d.Verdict()
		}
		if !a.running.Flags().Changed("from") {
			return a.look(ctx, func(v *view.View) error { return show(metadata.DescribeNode(ctx, v.Node(), a.now())) })
		}
		survivor, err := metadata.Open(ctx, from, a.reading(), a.now())
		if err != nil {
			return err
		}
		return show(survivor.Describe(a.now()))
	})
	c.Flags().StringVar(&from, "from", "", "describe this backup, or any `PATH` that metadata recover takes")
	return c
}
