package cmd

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/replicas"
)

func replicasAudit(a *app) *cobra.Command {
	var ignore []string
	c := a.command(spec{
		use:   "audit",
		short: "Show how many broker failures each topic survives, and flag weak settings",
		live:  liveInstead,
		long: `
For each topic and acks setting, count the broker failures that its weakest
partition survives without losing a message, and without refusing writes.

With acks=0 or 1 the leader's failure can always lose messages. With acks=all an
acknowledged message has min.insync.replicas copies, so one failure fewer is
safe, and writes go on while that many replicas are in sync. The counts assume
that a majority of the controllers stays up. From a directory, leaders and ISRs
are as that node last heard.

  one-replica       the topic has a single copy
  min-isr-1         acks=all may be answered with a single copy
  no-slack          min.insync.replicas leaves no replica to spare
  unclean-election  a replica that is behind may become leader
  shrunken-isr      some replicas are out of sync
  offline           some partitions have no leader
  uneven-leaders    a broker leads 20%, and at least 2, above an even share`,
		examples: `
kdir replicas audit --server-properties /etc/kafka/server.properties

# In CI, where only the settings matter
kdir replicas audit --log-dir /var/lib/kafka --ignore shrunken-isr,uneven-leaders --quiet`,
		filters: byTopic,
		finds:   "something was flagged",
	}, func(ctx context.Context, _ []string) error {
		ignored := make([]replicas.Flag, len(ignore))
		for i, word := range ignore {
			if err := choiceFlag(&ignored[i], replicas.Flags()...).Set(word); err != nil {
				return failure.Invalid("--ignore: %w", err)
			}
		}
		return a.lookAtTopics(ctx, func(v *view.View) error {
			names, err := v.TopicNames(ctx)
			if err == nil {
				names, err = a.filter.SelectTopics(names)
			}
			if err != nil {
				return err
			}
			durability, err := replicas.Audit(ctx, v, names, ignored)
			return a.report(durability, cmp.Or(err, errors.Join(durability.Verdict(), v.TopicGaps(ctx, a.filter).Err())))
		})
	})
	c.Flags().StringSliceVar(&ignore, "ignore", nil, "do not raise these `FLAGS`, separated by commas")
	return c
}
