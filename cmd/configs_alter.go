package cmd

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kdir/cmd/dropin"
	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/pkg/core/config"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
	"kdir/pkg/jobs/clients"
)

func configsAlter(a *app) *cobra.Command {
	var add, remove []string
	var file string
	var entity *entityFlags
	c := a.command(spec{
		use:   "alter",
		short: "Change the configs of topics and brokers, quotas and SCRAM users",
		live:  liveInstead,
		long: `Set or delete dynamic configs by appending to the KRaft metadata log, after the
checks that the node's controller and broker would make. On disk this works only
for a node that is a whole cluster by itself. A change that lets the broker
remove records that it keeps today says which, and needs --yes.

Values may have units (7d, 10GB). Lists are written [a,b], or a,b. A wildcard
never selects Kafka's own topics. A broker key that kdir cannot check, such as a
listener's or a plugin's, needs --yes.

A user takes quotas and SCRAM credentials; --user with --client is the quota of
that pair. --add-config-file keeps a password out of the list of processes. Log
levels need a running broker.`,
		examples: `kdir configs alter --log-dir /var/lib/kafka --topic orders --add-config retention.ms=3d,retention.bytes=10GB
kdir configs alter --log-dir /var/lib/kafka --entity-type topics --entity-name orders --delete-config retention.bytes
kdir configs alter --log-dir /var/lib/kafka --entity-type brokers --entity-default --add-config log.retention.ms=36h
kdir configs alter --log-dir /var/lib/kafka --user ann --add-config 'SCRAM-SHA-256=[password=secret],producer_byte_rate=10MB'`,
		writes:  true,
		removes: mayLoseRecords,
	}, func(ctx context.Context, _ []string) error {
		subject, err := entity.subject()
		if subject == nil {
			err = cmp.Or(err, entity.settle())
		}
		set, setErr := readAdded(add, file, subject == nil)
		deleted := strings.FieldsFunc(strings.Join(remove, ","), func(r rune) bool { return r == ',' || r == ' ' })
		switch {
		case err != nil || setErr != nil:
			return cmp.Or(err, setErr)
		case len(set)+len(deleted) == 0:
			return failure.Invalid("nothing to alter: pass --add-config KEY=VALUE or --delete-config KEY")
		case subject != nil:
			return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
				return clients.NewPlan(ctx, v, *subject, set, deleted)
			})
		case len(entity.names) == 0 && !entity.clusterDefault:
			return failure.Invalid("nothing was named: pass --topic NAME, --broker ID or --entity-default")
		}
		return a.administer(ctx, func(editor *admin.Editor) (*admin.Plan, error) {
			entities, err := admin.SelectEntitiesForChange(ctx, editor.View, entity.kind, entity.names, entity.clusterDefault)
			if err != nil {
				return nil, err
			}
			return admin.PlanConfigs(ctx, editor, entities, set, deleted)
		})
	})
	entity = addEntityFlags(c.Flags())
	c.Flags().StringArrayVar(&add, "add-config", nil, "set `KEY=VALUE`[,KEY=VALUE...]; repeatable")
	c.Flags().StringArrayVar(&remove, "delete-config", nil, "delete `KEY`[,KEY...], so that it is inherited again; repeatable")
	c.Flags().Var(onceFlag{&file}, "add-config-file", "set the configs in this properties `FILE`")
	c.MarkFlagsMutuallyExclusive("add-config", "add-config-file")
	return c
}

// readAdded converts units only for topics and brokers, whose keys package config knows.
func readAdded(typed []string, file string, withUnits bool) (map[string]string, error) {
	if withUnits && file == "" {
		return config.ParsePairs(typed)
	}
	return dropin.ReadAdded(typed, file, withUnits)
}
