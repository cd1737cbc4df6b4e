package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/analyze"
	"kdir/pkg/jobs/records"
	"kdir/store/record"
)

func recordsAnalyze(a *app) *cobra.Command {
	var top int64 = 10
	var from moment
	c := a.command(spec{
		use:   "analyze",
		short: "Say why a topic is big or a partition hot",
		long: `
Read each topic once, and show its heaviest keys and producers, the skew of its
partitions, the sizes of its records and batches, its tombstones, and what each
codec or compaction would save.

Totals are exact. Past 100,000 keys or producers, one that came late may be
counted too low, and is marked. The codecs are measured on up to 8 MB of batches
with the records that each has now; larger batches would compress better.
Compaction is estimated from the last record of a sample of the keys.`,
		examples: `
kdir records analyze --log-dir /var/lib/kafka --topic orders
kdir records analyze --bootstrap-server localhost:9092 --topic orders --from-time 1h --top 5`,
		filters:     byPartition,
		live:        liveInstead,
		prefersDirs: true,
		scans:       true,
	}, func(ctx context.Context, _ []string) error {
		return a.look(ctx, func(v *view.View) error {
			feeds, err := v.Feeds(ctx, a.filter)
			if err != nil {
				return err
			}
			for _, caveat := range records.Caveats(v, feeds, records.Everything()) {
				a.ui.Warn("%s", caveat)
			}
			options := analyze.Options{
				Top:      int(top),
				From:     record.TimestampOf(from.resolve(v.Now)),
				Limits:   a.limits,
				Progress: a.ui.Progress.Start("Reading", 0),
			}
			report, err := analyze.Analyze(ctx, feeds, options)
			options.Progress.Done()
			if report == nil {
				return err
			}
			return a.report(report, err)
		})
	})
	c.Flags().Var(countFlag(&top), "top", "how many keys and producers to show")
	c.Flags().Var(momentFlag(&from), "from-time", "begin at the first record stamped at or after this `TIME`; 1h is an hour ago")
	return c
}
