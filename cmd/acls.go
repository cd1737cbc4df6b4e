package cmd

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/acl"
	"kdir/pkg/core/change"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/admin"
)

func aclsList(a *app) *cobra.Command {
	var request acl.Request
	var principals []string
	c := a.command(spec{
		use:   "list",
		short: "List ACLs",
		live:  liveInstead,
		long: `List the ACLs of a running cluster, or those in the metadata of any KRaft node,
with the flags of kafka-acls --list.

A name selects the ACLs with exactly that name and pattern type, so * selects
only those that are for all. With --resource-pattern-type match it selects every
ACL that applies to the resource. A running cluster needs Describe on the
cluster, and fails if it has no authorizer.`,
		examples: `kdir acls list --log-dir /var/lib/kafka

# Who may do what on orders?
kdir acls list --bootstrap-server localhost:9092 --topic orders --resource-pattern-type match`,
	}, func(ctx context.Context, _ []string) error {
		request.Trim()
		selected, err := request.Filter()
		for i := 0; err == nil && i < len(principals); i++ {
			principals[i] = strings.TrimSpace(principals[i])
			err = acl.CheckPrincipal(principals[i])
		}
		if err != nil {
			return failure.Invalid("%w", err)
		}
		return a.look(ctx, func(v *view.View) error {
			list, err := admin.ListACLs(ctx, v, selected, principals)
			if err != nil {
				return err
			}
			for _, warning := range list.Warnings {
				a.ui.Warn("%s", warning)
			}
			return a.ui.Render(list)
		})
	})
	addACLResourceFlags(c.Flags(), &request)
	c.Flags().StringArrayVar(&principals, "principal", nil, "only the ACLs of this `PRINCIPAL`, such as User:ann")
	return c
}

func aclsAdd(a *app) *cobra.Command {
	var request acl.Request
	c := a.command(spec{
		use:   "add",
		short: "Add ACLs",
		live:  liveInstead,
		long: `Add ACLs, with the flags of kafka-acls --add; each name may be repeated. On disk
this works only for a node that is a whole cluster by itself.

It asks first if a denial is for everyone, if the brokers or an administrator
may lose their rights on the cluster, and if a resource that is open under
allow.everyone.if.no.acl.found gets its first ACL. It also asks if an ACL would
have no effect: on a node without an authorizer, or for a host that is not an IP
address. An ACL that exists is left as it is. A running cluster needs Alter on
the cluster.`,
		examples: `kdir acls add --log-dir /var/lib/kafka --allow-principal User:ann --consumer --topic orders --group billing
kdir acls add --bootstrap-server localhost:9092 --allow-principal User:bob --operation Write --topic logs- --resource-pattern-type prefixed`,
		writes: true,
	}, func(ctx context.Context, _ []string) error {
		request.Trim()
		wanted, err := request.TypedACLs()
		if err != nil {
			return failure.Invalid("%w", err)
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return admin.PlanAddACLs(ctx, v, wanted)
		})
	})
	a.addACLChangeFlags(c.Flags(), &request)
	return c
}

func aclsRemove(a *app) *cobra.Command {
	var request acl.Request
	c := a.command(spec{
		use:   "remove",
		short: "Remove ACLs",
		live:  liveInstead,
		long: `Show the ACLs that match the flags of kafka-acls --remove, ask, and remove them.
On disk this works only for a node that is a whole cluster by itself.

The flags that added some ACLs remove the same ones. So a principal without
--operation matches only an ACL for All, and the report lists those that still
apply to it. Without a principal, every ACL of the resource matches.

The question says if a resource loses its last ACL, which opens it to everyone
under allow.everyone.if.no.acl.found.`,
		examples: `kdir acls remove --log-dir /var/lib/kafka --allow-principal User:ann --consumer --topic orders --group billing
kdir acls remove --bootstrap-server localhost:9092 --topic orders --dry-run`,
		writes: true,
	}, func(ctx context.Context, _ []string) error {
		// A wrong line fails before any connection. The plan selects by itself, once it knows which blanks to keep.
		selected, err := request.Filter()
		if err == nil && selected.IsAll() {
			err = acl.ErrNoResource
		}
		if err != nil {
			return failure.Invalid("%w", err)
		}
		return a.runPlan(ctx, func(v *view.View, _ *removal.Guard) (change.Plan, error) {
			return admin.PlanRemoveACLs(ctx, v, request)
		})
	})
	a.addACLChangeFlags(c.Flags(), &request)
	return c
}

// addACLResourceFlags does not share --topic: a variable or kdir.toml must not add a resource to a change of rights.
func addACLResourceFlags(flags *pflag.FlagSet, r *acl.Request) {
	flags.StringArrayVar(&r.Topics, "topic", nil, "a topic's `NAME`, or * for all")
	flags.StringArrayVar(&r.Groups, "group", nil, "a group's `NAME`, or * for all")
	flags.BoolVar(&r.Cluster, "cluster", false, "the cluster itself")
	flags.StringArrayVar(&r.TransactionalIDs, "transactional-id", nil, "a transactional `ID`, or * for all")
	flags.StringArrayVar(&r.DelegationTokens, "delegation-token", nil, "a delegation token's `ID`, or * for all")
	flags.StringArrayVar(&r.UserPrincipals, "user-principal", nil, "the `USER` whose tokens it is about")
	flags.Var(choiceFlag(&r.PatternType, "literal", "prefixed", "any", "match"), "resource-pattern-type",
		"`TYPE`: literal (the default) or prefixed; to select, also any or match")
}

func (a *app) addACLChangeFlags(flags *pflag.FlagSet, r *acl.Request) {
	addACLResourceFlags(flags, r)
	flags.StringArrayVar(&r.AllowPrincipals, "allow-principal", nil, "the allowed `USER`: User:ann, or User:* for all")
	flags.StringArrayVar(&r.DenyPrincipals, "deny-principal", nil, "the denied `USER`; a denial beats all else")
	flags.StringArrayVar(&r.AllowHosts, "allow-host", nil, "allowed only from this `IP` address")
	flags.StringArrayVar(&r.DenyHosts, "deny-host", nil, "denied only from this `IP` address")
	flags.Var(choice{operationsFlag{&r.Operations}, acl.OperationNames()}, "operation",
		"a `NAME` such as Read; the default is All")
	flags.BoolVar(&r.Producer, "producer", false, "the rights to write to the topics")
	flags.BoolVar(&r.Consumer, "consumer", false, "the rights to read the topics in the groups")
	flags.BoolVar(&r.Idempotent, "idempotent", false, "with --producer, IdempotentWrite on the cluster")
	flags.BoolVar(&a.ui.Yes, "force", false, "Kafka's name for --yes")
}

// operationsFlag collects names, which acl.Request checks.
type operationsFlag struct{ names *[]string }

func (operationsFlag) Type() string   { return "NAME" }
func (operationsFlag) String() string { return "" }

func (f operationsFlag) Set(name string) error {
	*f.names = append(*f.names, name)
	return nil
}
