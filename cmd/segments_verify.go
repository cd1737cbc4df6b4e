package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/ui"
	"kdir/pkg/verify"
	"kdir/store"
)

func segmentsVerify(a *app) *cobra.Command {
	var opts verify.Options
	c := a.command(spec{
		use:   "verify [FILE|DIR...]",
		short: "Check every batch, index entry and leader epoch",
		long: `
Reads every segment and checks each batch's CRC and framing, the order of
offsets within and across segments, the leader epochs, the producer snapshots,
and each entry of the offset, time and transaction indexes against the log. It
goes on after damage, and lists each finding with its file, position and
offsets, and the command that mends it. An index is listed once, at its first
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
	}, func(ctx context.Context, paths []string) error {
		targets, suggester, err := a.verifyTargets(paths)
		if err != nil {
			return err
		}
		results, err := a.verify(ctx, targets, opts)
		if err != nil {
			return err
		}
		report := verify.NewReport(results, opts.Deep, suggester)
		return a.report(report, report.Verdict())
	})
	c.Flags().BoolVar(&opts.Deep, "deep", false, "also decompress and decode every record")
	c.Flags().Var(limitFlag(&opts.Rate), "rate", "read at most this `SIZE` a second")
	return c
}

// verifyTargets also returns how to name their node in a command. Paths need not lie in the one that the flags name.
func (a *app) verifyTargets(paths []string) ([]verify.Target, *ui.Suggester, error) {
	if len(paths) > 0 {
		targets, err := verify.Locate(paths, a.filter, store.Options{Limits: a.limits})
		return targets, nil, err
	}
	node, err := a.open()
	if err != nil {
		return nil, nil, err
	}
	targets, err := verify.Select(node, a.filter)
	return targets, &a.ui.Suggester, err
}
