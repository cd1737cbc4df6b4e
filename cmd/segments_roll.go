package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/segments"
)

const segmentsRollHelp = `Close the active segment of each partition and open an empty one at the log
end. No record changes. Compaction never touches an active segment, so a roll
lets it reach the newest records; and records that arrive later no longer hold
the closed ones back from retention.

An empty active segment stays as it is. Replicas need not roll together, so this
works on any node. On a killed node each log is first recovered as the broker
would, and skipped if that would cut more than a torn tail.`

func segmentsRoll(a *app) *cobra.Command {
	return a.command(spec{
		use:   "roll",
		short: "Close the active segments and open new ones",
		long:  segmentsRollHelp,
		examples: `
kdir segments roll --log-dir /var/lib/kafka --dry-run
kdir segments roll --log-dir /var/lib/kafka --topic orders --partition 0`,
		filters: byPartition,
		writes:  true,
		policy:  policyFromFile,
	}, func(ctx context.Context, _ []string) error {
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) { return segments.PlanRoll(v) })
	})
}
