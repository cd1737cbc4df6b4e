package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/backup"
	"kdir/store"
)

const topicsUndeleteHelp = `Stop the broker at once: it removes a deleted topic's directories after
file.delete.delay.ms, which is one minute by default, and again that long after
each start.

On a node that is a whole cluster, this brings the topic back from its -delete
directories, with its id, configs, offsets, log start and group commits. If
several deleted topics had the name, it takes the last; --topic also takes an id.
Kafka's own topics, such as __consumer_offsets, come back too. It asks first, or
needs --yes, if the topic's retention would delete records as the broker starts.

In a larger cluster, or if the name is in use again, it changes nothing and
prints how to save the records with topics backup, and bring them back with
topics restore. No broker has to stop for that.`

func topicsUndelete(a *app) *cobra.Command {
	var names []string
	c := a.command(spec{
		use:      "undelete --topic TOPIC",
		short:    "Bring back a topic that was just deleted",
		long:     topicsUndeleteHelp,
		examples: `kdir topics undelete --server-properties /etc/kafka/server.properties --topic gone --dry-run`,
		writes:   true,
	}, func(ctx context.Context, _ []string) error {
		if len(names) != 1 || names[0] == "" {
			return failure.Invalid("name one deleted topic with --topic")
		}
		node, err := a.open()
		if err != nil {
			return err
		}
		if node.Running() && !a.dryRun {
			if err := backup.CheckUndeletable(node, names[0], a.ui.Suggester); err != nil {
				return err
			}
			return fmt.Errorf(
				"%w: stop the broker now, as it removes a deleted topic after about a minute; or save the records beside it with %s",
				store.ErrInUse,
				a.ui.Command("topics", "backup", "--deleted", "--topic", names[0], "--to", "DIR"),
			)
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return backup.PlanUndelete(ctx, v, names[0], a.ui.Suggester)
		})
	})
	c.Flags().StringArrayVar(&names, "topic", nil, "the deleted topic's `NAME`, or its id")
	return c
}
