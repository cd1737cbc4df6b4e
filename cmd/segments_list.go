package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/segments"
)

func segmentsList(a *app) *cobra.Command {
	return a.command(spec{
		use:   "list",
		short: "List segments with their offsets, sizes and ages",
		long: `
List each partition's segments, oldest first, without reading them through.

END is the first offset past the segment. NEWEST RECORD is the time from which
retention counts; where there is none, it counts from MODIFIED. The KRaft
metadata log is listed if you pass --topic __cluster_metadata.`,
		examples: `
kdir segments list --log-dir /var/lib/kafka --topic orders --partition 0
kdir segments list --log-dir /var/lib/kafka -o json`,
		filters: byPartition,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			partitions, err := segments.Select(v)
			if err != nil {
				return err
			}
			listing, err := segments.List(partitions)
			if len(partitions) > 0 {
				listing.AddTiers(v, partitions)
			}
			return errors.Join(a.ui.Render(listing), err)
		})
	})
}
