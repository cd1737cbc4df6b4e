package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/config"
	"kdir/pkg/jobs/admin"
)

func topicsCreate(a *app) *cobra.Command {
	var names, configs []string
	var shape admin.NewTopic
	var ifNotExists bool
	c := a.command(spec{
		use:   "create",
		short: "Create a topic, and a whole Kafka directory if there is none",
		live:  liveInstead,
		long: `Create topics by appending to the KRaft metadata log, after the checks that the
node's controller would make. If one topic is refused, none is made. On disk
this works only for a node that is a whole cluster by itself.

A --log-dir that is missing or empty becomes a single-node directory, with a
server.properties inside on which Kafka 3.9 and 4.x start. It has log.dirs=.,
so start the broker in that directory, or as the report shows. Until a broker
has run there, kdir accepts only configs that both take. A segment.bytes under
1 MiB would stop Kafka 4, so it is then stored as internal.segment.bytes.

Values may have units (7d, 10GB). Lists are written [a,b], or a,b.`,
		examples: `kdir topics create --log-dir /var/lib/kafka --topic invoices --partitions 6 --config retention.ms=7d

# A ready data directory for a test, from nothing
kdir topics create --log-dir ./kafka-data --topic users --config cleanup.policy=compact`,
		writes: true,
	}, func(ctx context.Context, _ []string) (err error) {
		if len(names) == 0 {
			return failure.Invalid("no topic was named: pass --topic NAME")
		}
		if shape.Configs, err = config.ParsePairs(configs); err != nil {
			return err
		}
		topics := make([]admin.NewTopic, len(names))
		for i, name := range names {
			topics[i], topics[i].Name = shape, name
		}
		return a.administerOrCreate(ctx, func(editor *admin.Editor) (*admin.Plan, error) {
			return admin.PlanCreate(ctx, editor, topics, ifNotExists)
		})
	})
	c.Flags().StringArrayVar(&names, "topic", nil, "the new topic's `NAME`; repeatable")
	c.Flags().Var(wholeNumberFlag(&shape.Partitions, 1), "partitions", "`N` partitions, instead of the broker's num.partitions")
	c.Flags().Var(wholeNumberFlag(&shape.ReplicationFactor, 1), "replication-factor",
		"`N` replicas, instead of the broker's default.replication.factor")
	c.Flags().StringArrayVar(&configs, "config", nil, "a topic config, as `KEY=VALUE`; repeatable")
	c.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "leave a topic that exists as it is, and succeed")
	return c
}
