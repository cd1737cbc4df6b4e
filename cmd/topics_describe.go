package cmd

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

func topicsDescribe(a *app) *cobra.Command {
	var excludeInternal bool
	var trouble admin.Trouble
	c := a.command(spec{
		use:   "describe",
		short: "Show topics' partitions, offsets and configs",
		live:  liveInstead,
		long: `Show each topic's id and configs, and each partition's replicas, offsets and
size. "Configs" are set on the topic; "Inherited" ones come from the broker.

Offsets and sizes are those of this node's replicas. On a node of a larger
cluster, leaders are as that node last heard. A stopped single node is shown as
the leader, which it becomes as it starts. What is unknown reads "?", or null
in JSON; a column that is unknown throughout is left out.

The flags that select partitions in trouble exit 1 if some may be hidden:
behind an ACL, or on the files of a stopped node of a larger cluster.`,
		examples: `kdir topics describe --log-dir /var/lib/kafka --topic orders
kdir topics describe --bootstrap-server localhost:9092 --under-replicated-partitions
kdir topics describe --server-properties /etc/kafka/server.properties -o json`,
		filters: byTopic,
	}, func(ctx context.Context, _ []string) error {
		return a.lookAt(ctx, func(v *view.View) (ui.Result, error) {
			names, err := admin.SelectTopics(ctx, v, a.filter, excludeInternal)
			if err != nil {
				return nil, err
			}
			detail := view.Offsets
			if a.ui.Format == ui.FormatKafka {
				detail = view.Placement
			}
			described, err := admin.DescribeTopics(ctx, v, names, detail)
			if unseen := described.Narrow(trouble); unseen != nil {
				return nil, errors.Join(err, unseen)
			}
			if trouble != (admin.Trouble{}) {
				if gap := v.ReplicaGaps(ctx, a.filter).Err(); gap != nil && len(described.Topics) == 0 {
					return nil, errors.Join(err, gap) // to print that none is in trouble would be a wrong answer
				} else if gap != nil {
					err = errors.Join(err, gap)
				}
			}
			return described, err
		})
	})
	c.Flags().BoolVar(&excludeInternal, "exclude-internal", false, "leave out Kafka's own topics")
	c.Flags().BoolVar(&trouble.UnderReplicated, "under-replicated-partitions", false,
		"only partitions with a replica out of sync")
	c.Flags().BoolVar(&trouble.UnderMinISR, "under-min-isr-partitions", false,
		"only partitions with fewer replicas in sync than min.insync.replicas")
	c.Flags().BoolVar(&trouble.AtMinISR, "at-min-isr-partitions", false, "only partitions with exactly that many")
	c.Flags().BoolVar(&trouble.Unavailable, "unavailable-partitions", false, "only partitions without a leader")
	return c
}
