package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/clients"
)

func configsDescribe(a *app) *cobra.Command {
	var all bool
	var entity *entityFlags
	c := a.command(spec{
		use:   "describe",
		short: "Show configs and where each comes from, quotas and SCRAM users",
		live:  liveInstead,
		long: `Show the configs that are set on topics, brokers, users and the like. With
--all, show every config in force, and which level gives it, the strongest first:

  DYNAMIC_TOPIC_CONFIG            set on the topic
  DYNAMIC_BROKER_CONFIG           set on this broker with kafka-configs
  DYNAMIC_DEFAULT_BROKER_CONFIG   set for every broker (--entity-default)
  STATIC_BROKER_CONFIG            in server.properties
  DEFAULT_CONFIG                  Kafka's own

Kafka calls a value that comes from log.retention.hours or log.roll.hours a
default. kdir names its real level, except under -o kafka. Passwords, and the
values of keys that Kafka does not define, are never shown.`,
		examples: `kdir configs describe --log-dir /var/lib/kafka
kdir configs describe --server-properties /etc/kafka/server.properties --topic orders --all
kdir configs describe --log-dir /var/lib/kafka --entity-type brokers --entity-default
kdir configs describe --log-dir /var/lib/kafka --entity-type users`,
	}, func(ctx context.Context, _ []string) error {
		if subject, err := entity.subject(); err != nil {
			return err
		} else if subject != nil {
			return a.look(ctx, func(v *view.View) error { return a.renderAny(clients.Describe(ctx, v, *subject, all)) })
		}
		if err := entity.settle(); err != nil {
			return err
		}
		return a.lookAt(ctx, func(v *view.View) (ui.Result, error) {
			entities, err := admin.SelectEntities(ctx, v, entity.kind, entity.names, entity.clusterDefault)
			if err != nil {
				return nil, err
			}
			result, err := admin.DescribeConfigs(ctx, v, entities, all)
			if err != nil && len(result.Entities) == 0 {
				return nil, err
			}
			return result, err
		})
	})
	entity = addEntityFlags(c.Flags())
	c.Flags().BoolVar(&all, "all", false, "show inherited values and defaults too, with their sources")
	return c
}
