package cmd

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"kdir/pkg/config"
	"kdir/pkg/failure"
	"kdir/pkg/live"
	"kdir/pkg/policy"
	"kdir/store"
)

// policyFlags supply the settings that a directory does not show.
type policyFlags struct {
	configs        []string
	assumeDefaults bool
	cluster        *policy.ClusterView // see consult
}

func (f *policyFlags) addTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.configs, "config", nil, "a topic config `KEY=VALUE` for this run; it fills an unknown value, or overrides a topic that --topic names literally; repeatable")
	addAssumeDefaults(flags, &f.assumeDefaults)
}

func addAssumeDefaults(flags *pflag.FlagSet, target *bool) {
	flags.BoolVar(target, "assume-defaults", false, "take Kafka's defaults for what an unseen server.properties or ZooKeeper could set")
	share(flags, "assume-defaults", namesNode)
}

// consult is resolver with the word of the cluster, if one is named.
func (a *app) consult(ctx context.Context, node *store.Node, f policyFlags) (*policy.Resolver, error) {
	if !a.isLive() {
		return a.resolver(node, f)
	}
	err := a.online(ctx, func(client *live.Client) (err error) {
		f.cluster, err = policy.Consult(ctx, client, node)
		return err
	})
	// A node that is a whole cluster by itself has nobody to ask while it is stopped.
	if err != nil && (!errors.Is(err, live.ErrUnreachable) || node.Running() || !node.Standalone()) {
		return nil, err
	}
	return a.resolver(node, f)
}

func (a *app) resolver(node *store.Node, f policyFlags) (*policy.Resolver, error) {
	overrides, err := config.ParsePairs(f.configs)
	if err != nil {
		return nil, failure.Invalid("--config: %w", err)
	}
	return policy.New(node, policy.Options{Filter: a.filter, Overrides: overrides, Settings: a.settings, AssumeDefaults: f.assumeDefaults, Cluster: f.cluster})
}

func (a *app) warnOf(resolver *policy.Resolver) {
	for _, warning := range resolver.Warnings() {
		a.ui.Warn("%s", warning)
	}
}
