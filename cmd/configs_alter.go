package cmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kdir/pkg/admin"
	"kdir/pkg/config"
	"kdir/pkg/failure"
)

func configsAlter(a *app) *cobra.Command {
	var add, remove []string
	var entity *entityFlags
	c := a.command(spec{
		use:   "alter",
		short: "Change the configs of a topic, a broker or the whole cluster",
		live:  liveInstead,
		long: `Set or delete dynamic configs by appending to the KRaft metadata log, after the
checks that the node's controller and broker would make. On disk this works only
for a node that is a whole cluster by itself. A change of retention says how
much the next run would delete.

Values may have units (7d, 10GB). Lists are written [a,b], or a,b. A wildcard
never selects Kafka's own topics. A broker key that kdir cannot check, such as a
listener's or a plugin's, needs --yes.`,
		examples: `kdir configs alter --log-dir /var/lib/kafka --topic orders --add-config retention.ms=3d,retention.bytes=10GB
kdir configs alter --log-dir /var/lib/kafka --entity-type topics --entity-name orders --delete-config retention.bytes
kdir configs alter --log-dir /var/lib/kafka --entity-type brokers --entity-default --add-config log.retention.ms=36h`,
		writes: true,
	}, func(ctx context.Context, _ []string) error {
		if err := entity.settle(); err != nil {
			return err
		}
		set, err := config.ParsePairs(add)
		deleted := strings.FieldsFunc(strings.Join(remove, ","), func(r rune) bool { return r == ',' || r == ' ' })
		switch {
		case err != nil:
			return err
		case len(set)+len(deleted) == 0:
			return failure.Invalid("nothing to alter: pass --add-config KEY=VALUE or --delete-config KEY")
		case len(entity.names) == 0 && !entity.clusterDefault:
			return failure.Invalid("nothing was named: pass --topic NAME, --broker ID or --entity-default")
		}
		return a.administer(ctx, administration{plan: func(cluster admin.Cluster) (*admin.Plan, error) {
			entities, err := admin.SelectEntitiesForChange(ctx, cluster, entity.kind, entity.names, entity.clusterDefault)
			if err != nil {
				return nil, err
			}
			return admin.PlanConfigs(ctx, cluster, entities, set, deleted)
		}})
	})
	entity = addEntityFlags(c.Flags())
	c.Flags().StringArrayVar(&add, "add-config", nil, "set `KEY=VALUE`[,KEY=VALUE...]; repeatable")
	c.Flags().StringArrayVar(&remove, "delete-config", nil, "delete `KEY`[,KEY...], so that it is inherited again; repeatable")
	return c
}
