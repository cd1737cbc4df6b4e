package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/replicas"
)

func replicasDigest(a *app) *cobra.Command {
	return a.command(spec{
		use:   "digest",
		short: "Sum up a node's logs in a small file, to compare on another host",
		long: `
Read every record of the node's partitions, and print a digest as JSON: each
log's offsets and leader epochs, and hashes of ranges of its records. That is a
few kilobytes for each partition, and holds no key or value.

Make one on each host, and give the files to kdir replicas compare. A damaged
replica is marked as such in the digest, and the exit code is then 1.`,
		examples: `
kdir replicas digest --log-dir /var/lib/kafka --topic orders >node1.digest`,
		filters: byPartition,
		scans:   true,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			progress := a.ui.Progress.Start("Reading", 0)
			digest, err := replicas.NewDigest(ctx, v.Node(), a.filter, v.Now, progress)
			progress.Done()
			if err != nil {
				return err
			}
			return digest.Write(a.ui.Out)
		})
	})
}
