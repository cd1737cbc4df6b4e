package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/verify"
	"kdir/pkg/core/view"
)

func segmentsVerify(a *app) *cobra.Command {
	var opts verify.Options
	c := a.command(spec{
		use:   "verify [FILE|DIR...]",
		short: "Check every batch, index entry and leader epoch",
		long: `
Read every segment and check each batch's CRC and framing, the order of
offsets within and across segments, the leader epochs, the producer snapshots,
and each entry of the offset, time and transaction indexes against the log.

It goes on after damage, and lists each finding with its file, position and
offsets, and the command that repairs it. An index is listed once, at its first
wrong entry.

These are normal, and are only counted: gaps in the offsets, empty batches,
preallocated indexes, and the half-written last batch of a killed or running
node. Beside a running broker a finding must show in three readings.

Without arguments it checks the whole node, the metadata log included. An
argument is a log dir, a partition's directory, or a file, which stands for
its segment. In a copy outside any log dir, a half-written last batch is a
finding unless a preallocated index shows that a broker was writing it.`,
		examples: `
kdir segments verify --log-dir /var/lib/kafka

# Gently, beside a busy broker, and silent unless there is damage
kdir segments verify --log-dir /var/lib/kafka --rate 50MB --quiet

# One segment, record by record
kdir segments verify --deep /var/lib/kafka/orders-0/00000000000000000140.log`,
		args:    cobra.ArbitraryArgs,
		filters: byPartition,
		finds:   "there is damage",
		scans:   true,
	}, func(ctx context.Context, paths []string) error {
		check := func(targets []verify.Target, suggester *ui.Suggester, err error) error {
			if err != nil {
				return err
			}
			results, err := verify.CheckWithProgress(ctx, targets, opts, a.ui.Progress)
			if err != nil {
				return err
			}
			report := verify.NewReport(results, opts.Deep, suggester)
			return a.report(report, report.Verdict())
		}
		if len(paths) > 0 { // they need not lie in the node that the flags name
			targets, err := verify.Locate(paths, a.filter, a.reading())
			return check(targets, nil, err)
		}
		return a.look(ctx, func(v *view.View) error {
			targets, err := verify.Select(v.Node(), a.filter)
			return check(targets, &a.ui.Suggester, err)
		})
	})
	c.Flags().BoolVar(&opts.Deep, "deep", false, "also decompress and decode every record")
	return c
}
