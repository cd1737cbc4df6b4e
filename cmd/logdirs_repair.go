package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/startup"
	"kdir/store/kraft"
)

func logDirsRepair(a *app) *cobra.Command {
	var options startup.RepairOptions
	c := a.command(spec{
		use:   "repair",
		short: "Fix what keeps the broker from starting",
		long: `
Fix each fault of kdir log-dirs check that the data can decide, and list the
rest with advice. It exits 1 if more than warnings are left. Deleting a stray or
a duplicate needs --yes, as does a lost log start: deleted records come back.

--backup-dir saves each directory that is deleted, and each half-written batch
that is cut. --keep-unread refuses to delete what a group has yet to read.`,
		examples: `
kdir log-dirs repair --server-properties /etc/kafka/server.properties --dry-run

# After a power cut
kdir log-dirs repair --server-properties /etc/kafka/server.properties --recover`,
		scans:      true,
		writes:     true,
		removes:    mayLoseRecords,
		checksDirs: true,
	}, func(ctx context.Context, _ []string) error {
		if _, err := kraft.ParseUUID(options.ClusterID); options.ClusterID != "" && err != nil {
			return failure.Invalid("--cluster-id: %w", err)
		}
		options := options
		options.Suggester, options.Progress = a.ui.Suggester, a.ui.Progress
		return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
			return startup.NewPlan(ctx, v.Node(), guard, options)
		})
	})
	flags := c.Flags()
	addStartupFlags(flags, &options.Options)
	flags.BoolVar(&options.Recover, "recover", false, "do a killed node's recovery now, so that the broker's start is short")
	flags.StringArrayVar(&options.DeleteStrays, "delete-stray", nil,
		"delete this stray or duplicate `DIR`, by its name or path; repeatable")
	flags.StringVar(&options.ClusterID, "cluster-id", "", "the cluster's `ID`, for a node that has lost every meta.properties")
	return c
}
