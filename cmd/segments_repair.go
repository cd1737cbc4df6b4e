package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/repair"
)

type segmentsRepairFlags struct {
	repair.Options
	replicas []string
	outcomes []string
	deep     bool
}

func segmentsRepair(a *app) *cobra.Command {
	var flags segmentsRepairFlags
	c := a.command(spec{
		use:   "repair",
		short: "Fix what verify finds, and keep every sound batch",
		long: `
Verify the partitions, rebuild indexes, snapshots, leader epochs and header
fields without loss, and refill other damage from the other brokers with
--bootstrap-server, or from their files with --from-replica. Without that:

  The only copy   loses the damaged batches, and keeps all that follows them.
  A replica       is truncated at the damage, so that the leader refills it.
                  --bootstrap-server first checks that the leader's copy is sound.

If the metadata does not show which it is, choose --allow-hole or --truncate.
A lost transaction marker is rebuilt. Where the disk does not show its outcome,
the partition is skipped and the offsets are named: choose with --outcome.

A loss lists its offsets and needs --yes. Cut bytes are saved first, under
--backup-dir or beside the segment. After an interruption, run the command again.
A refill leaves erased records out. See docs/runbooks/corrupt-segment.md.`,
		examples: `
# See what it would cost
kdir segments repair --log-dir /var/lib/kafka --dry-run

kdir segments repair --log-dir /var/lib/kafka --topic orders --partition 0 --yes

# Lose nothing, with the batches of another replica
kdir segments repair --log-dir /var/lib/kafka --bootstrap-server broker2:9092
kdir segments repair --log-dir /var/lib/kafka --from-replica /mnt/broker2/data`,
		filters: byPartition,
		writes:  true,
		removes: mayLoseRecords,
		policy:  policyFromFile,
		live:    liveBeside,
		scans:   true,
		finishFlags: func() error {
			if flags.AllowHole && flags.Truncate {
				return failure.Invalid("--allow-hole keeps what follows the damage and --truncate drops it: pass one")
			}
			var err error
			if flags.Outcomes, err = repair.ParseOutcomes(flags.outcomes); err != nil {
				return failure.Invalid("--outcome: %v", err)
			}
			for _, path := range flags.replicas {
				donor, err := repair.OpenDonor(path, a.reading())
				if err != nil {
					return fmt.Errorf("--from-replica: %w", err)
				}
				flags.Donors = append(flags.Donors, donor)
			}
			flags.BackupDir = a.guards.BackupDir
			return nil
		},
	}, func(ctx context.Context, _ []string) error {
		return a.runPlan(ctx, func(v *view.View, guard *removal.Guard) (change.Plan, error) {
			targets, err := verify.Select(v.Node(), a.filter)
			if err != nil {
				return nil, err
			}
			results, err := verify.CheckWithProgress(ctx, targets, verify.Options{Deep: flags.deep}, a.ui.Progress)
			if err != nil {
				return nil, err
			}
			return repair.Decide(ctx, v, guard, results, flags.Options), nil
		})
	})
	c.Flags().StringArrayVar(&flags.replicas, "from-replica", nil,
		"refill from this log `DIR` or partition directory of another replica; repeatable")
	c.Flags().BoolVar(&flags.AllowHole, "allow-hole", false,
		"cut out only the damage, even on a replicated partition: for the last copy")
	c.Flags().BoolVar(&flags.Truncate, "truncate", false,
		"cut the log at the damage, even where no other replica is known to have the rest")
	c.Flags().StringArrayVar(
		&flags.outcomes,
		"outcome",
		nil,
		"`ANSWER` for a transaction whose marker is lost: commit, abort or open, for all or as in ledger-0:16=abort; repeatable",
	)
	c.Flags().BoolVar(&flags.deep, "deep", false, "also cut batches that pass their CRC and do not decode")
	return c
}
