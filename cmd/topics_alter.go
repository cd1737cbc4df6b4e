package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/jobs/admin"
)

func topicsAlter(a *app) *cobra.Command {
	var partitions int32
	var ifExists bool
	c := a.command(spec{
		use:   "alter",
		short: "Add partitions to a topic",
		live:  liveInstead,
		long: `Raise the number of a topic's partitions. It can never be lowered. No record
moves, so keys map to different partitions from then on.

It asks first, or needs --yes, if the topic is compacted and holds records: the
old value of a key that moves can never be replaced or deleted.

A wildcard never selects Kafka's own topics. To change a topic's configs, use
kdir configs alter.`,
		examples: "kdir topics alter --log-dir /var/lib/kafka --topic orders --partitions 12",
		filters:  byTopic,
		writes:   true,
	}, func(ctx context.Context, _ []string) error {
		if partitions == 0 {
			return failure.Invalid("nothing to alter: pass --partitions N, or change configs with kdir configs alter")
		}
		return a.administer(ctx, func(editor *admin.Editor) (*admin.Plan, error) {
			names, err := admin.SelectForChange(ctx, editor.View, a.filter, ifExists)
			if err != nil {
				return nil, err
			}
			return admin.PlanGrow(ctx, editor, names, partitions, nil)
		})
	})
	c.Flags().Var(wholeNumberFlag(&partitions, 1), "partitions", "the new total of `N` partitions")
	c.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if no topic matches")
	return c
}
