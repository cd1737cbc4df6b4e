package cmd

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/live"
)

// liveUse says what a command does with --bootstrap-server.
type liveUse int

const (
	liveInstead liveUse = iota + 1 // it works through the cluster, instead of on a directory
	liveBeside                     // it works on a directory, with the cluster's help
	liveThrough                    // the same, and the cluster makes the change while the node's broker runs
	liveEither                     // it looks at a directory, a cluster, or both
)

var liveFlags = []string{"bootstrap-server", "command-config", "timeout"}

func addLiveFlags(flags *pflag.FlagSet, cluster *live.Options) {
	flags.StringVar(&cluster.Servers, "bootstrap-server", "", "`HOST:PORT` of a broker, or several with commas")
	flags.StringVar(&cluster.CommandConfig, "command-config", "", "Kafka's client properties `FILE`, for TLS and SASL")
	flags.Var(intervalFlag(&cluster.Timeout), "timeout", "the longest wait for a broker to come up, and for each answer")
	share(flags, "bootstrap-server", "command-config", "timeout")
}

func (a *app) waitForBroker() time.Duration { return *cmp.Or(a.brokerWait, &a.cluster.Timeout) }

// dial connects to the cluster. With wait, it keeps trying a broker that is not up yet.
func (a *app) dial(ctx context.Context, wait bool) (*live.Client, error) {
	options := a.cluster
	if wait {
		options.Wait = a.waitForBroker()
	}
	if !a.quiet {
		options.OnWait = func(limit time.Duration, cause error) {
			a.ui.Note("Waiting for up to %s: %s", units.FormatDuration(limit), cause)
		}
	}
	return live.Connect(ctx, options)
}

// suggesters name the cluster outright, so that a directory in a variable or a context cannot take its place.
func (a *app) suggesters() ui.Suggesters {
	var cluster []string
	if a.live() {
		cluster = []string{"--bootstrap-server", a.cluster.Servers}
	}
	if a.live() && a.cluster.CommandConfig != "" {
		cluster = append(cluster, "--command-config", a.cluster.CommandConfig)
	}
	var settings []string // its guards must hold for a suggested command too
	if a.live() && a.typed["settings"] {
		settings = []string{"--settings", a.settingsPath}
	}
	return ui.Suggesters{
		Node:    a.ui.Suggester,
		Cluster: ui.Suggester{NodeFlags: slices.Concat(cluster, settings)},
		Both:    ui.Suggester{NodeFlags: slices.Concat(a.ui.NodeFlags, cluster)},
	}
}
