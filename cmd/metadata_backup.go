package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/metadata"
)

func metadataBackup(a *app) *cobra.Command {
	var to string
	c := a.command(spec{
		use:   "backup --to FILE",
		short: "Save a node's metadata, and an inventory of its partitions, in one file",
		long: `
Writes one small file with a checksum, for kdir metadata recover --from. It
holds the node's copy of the metadata, and where each of its partitions ends,
but no record of a topic. Run it from cron, or to carry a broker's state to the
host of a new controller.

The file holds credentials, so only its owner can read it. It replaces an older
backup of the same node in one step. It never replaces another file, or a backup
with metadata that the node has lost.`,
		examples: `
kdir metadata backup --server-properties /etc/kafka/server.properties --to node.kdir

# From cron: silent unless it fails
kdir metadata backup --server-properties /etc/kafka/server.properties --to node.kdir --quiet`,
	}, func(ctx context.Context, _ []string) error {
		if err := a.checkSaves(); err != nil {
			return err
		}
		return a.look(ctx, func(v *view.View) error {
			options, err := a.storeOptions()
			if err != nil {
				return err
			}
			survivor, err := metadata.Survey(ctx, v.Node(), options, a.now())
			if err != nil {
				return err
			}
			saved, err := survivor.Save(v.Node(), to, a.dryRun)
			if err != nil {
				return err
			}
			lacksMetadata := saved.End == nil && !survivor.ZooKeeper // cron must hear of it
			if a.quiet && !lacksMetadata && survivor.Gaps() == nil {
				return nil
			}
			return a.report(saved, survivor.Gaps())
		})
	})
	c.Flags().StringVar(&to, "to", "", "the `FILE` to write, outside the log dirs")
	_ = c.MarkFlagRequired("to") // it exists
	addQuiet(c.Flags(), &a.quiet)
	return c
}
