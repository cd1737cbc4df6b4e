package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/core/view"
	"kdir/pkg/jobs/metadata"
)

func metadataHistory(a *app) *cobra.Command {
	var options metadata.HistoryOptions
	var from moment
	c := a.command(spec{
		use:   "history",
		short: "Show what changed in topics, configs, ACLs and brokers, and when",
		long: `
Lists the changes in this node's metadata log, oldest first, with old and new
values. Deleted topics are included, by name. Secrets are hidden. Kafka does not
record who made a change.

The last line says how far back it sees: by default, Kafka drops log that a
snapshot covers after 7 days or 100 MiB. Changes of leaders and ISRs are shown
with --topic or --all.`,
		examples: `
# When was it deleted, and what were its configs?
kdir metadata history --log-dir /var/lib/kafka --topic gone

kdir metadata history --log-dir /var/lib/kafka --from-time 2026-12-24T09:00Z`,
		filters: byTopic,
	}, func(ctx context.Context, _ []string) error {
		options.Filter, options.From = a.filter, from.resolve(a.now())
		return a.look(ctx, func(v *view.View) error {
			history, err := metadata.ReadHistory(ctx, v.Node(), options)
			if err != nil {
				return err
			}
			if err := a.ui.Render(history); err != nil {
				return err
			}
			return history.Verdict()
		})
	})
	c.Flags().Var(momentFlag(&from), "from-time", "only changes at or after this `TIME`")
	c.Flags().BoolVar(&options.All, "all", false, "also show each change of a leader or an ISR")
	return c
}
