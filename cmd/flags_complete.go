package cmd

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/config"
	"kdir/pkg/core/view"
	"kdir/store"
)

// completionTime bounds a look at the disk: a shell must not hang on a huge __consumer_offsets.
const completionTime = 2 * time.Second

// completer offers the values of flags to a shell. It reads the node that the flags name.
type completer struct{ *app }

// register teaches the shell the values of every flag under c.
func (a completer) register(c *cobra.Command) {
	registerFlag := func(flag *pflag.Flag) {
		if complete := a.completerOf(flag); complete != nil {
			// It fails only for a flag that has its own completion already.
			_ = c.RegisterFlagCompletionFunc(flag.Name, complete)
		}
	}
	c.Flags().VisitAll(registerFlag)
	c.PersistentFlags().VisitAll(registerFlag)
	for _, child := range c.Commands() {
		a.register(child)
	}
}

func (a completer) completerOf(flag *pflag.Flag) cobra.CompletionFunc {
	if value, isChoice := flag.Value.(choice); isChoice {
		return cobra.FixedCompletions(value.words, cobra.ShellCompDirectiveNoFileComp)
	}
	switch flag.Name {
	case "log-dir", "backup-dir", "from-replica":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "topic", "topic-list", "dead-letter":
		return a.completeFrom(a.topicNames, "")
	case "entity-name":
		return a.completeFrom(a.entityNames, "")
	case "context":
		return a.completeFrom(func(context.Context, *cobra.Command) []string {
			names, _ := a.settings.Contexts()
			return names
		}, "")
	case "group":
		return a.completeFrom(a.groupNames, "")
	case "config", "add-config":
		return a.completeFrom(a.configKeys, "=")
	case "delete-config":
		return a.completeFrom(a.configKeys, "")
	}
	return nil
}

// completeFrom completes the last item of a list with commas. A node that cannot be read offers nothing.
func (a completer) completeFrom(names func(context.Context, *cobra.Command) []string, suffix string) cobra.CompletionFunc {
	return func(c *cobra.Command, _ []string, typed string) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
		_ = resolver{a.app, c.Flags()}.resolve(spec{}) // the node may be named by a variable or by kdir.toml
		ctx, cancel := context.WithTimeout(c.Context(), completionTime)
		defer cancel()
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, name := range names(ctx, c) {
			if offer := earlier + name + suffix; strings.HasPrefix(offer, typed) && ui.Escape(name) == name {
				offers = append(offers, offer)
			}
		}
		slices.Sort(offers)
		if suffix != "" {
			return slices.Compact(offers), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return slices.Compact(offers), cobra.ShellCompDirectiveNoFileComp
	}
}

func (a completer) topicNames(context.Context, *cobra.Command) (names []string) {
	node, err := a.open()
	if err != nil {
		return nil
	}
	if metadata, err := node.Metadata(); err == nil {
		return slices.Collect(maps.Keys(metadata.Topics))
	}
	for _, p := range node.Partitions() {
		names = append(names, p.Topic)
	}
	return names
}

func (a completer) entityNames(ctx context.Context, c *cobra.Command) (names []string) {
	if !aboutBrokers(c) {
		return a.topicNames(ctx, c)
	}
	if node, err := a.open(); err == nil {
		if metadata, err := node.Metadata(); err == nil {
			for id := range metadata.Brokers {
				names = append(names, ui.Int(id))
			}
		}
	}
	return names
}

func (a completer) groupNames(ctx context.Context, _ *cobra.Command) []string {
	options, err := a.storeOptions()
	if err != nil {
		return nil
	}
	nodes, err := store.OpenCluster(options)
	if err != nil {
		return nil
	}
	var names []string
	groups, _ := view.New(view.Source{Nodes: nodes}).Groups(ctx, nil)
	for _, group := range groups {
		names = append(names, group.Name)
	}
	return names
}

// configKeys offers the keys of the node's Kafka version, or those that every version has.
func (a completer) configKeys(_ context.Context, c *cobra.Command) (keys []string) {
	var layers config.Layers
	if node, err := a.open(); err == nil {
		layers, _ = config.ForNode(node) // the version is set even along with an error
	}
	if !aboutBrokers(c) {
		return config.TopicKeys(layers.Version)
	}
	for _, value := range layers.AllBroker() {
		keys = append(keys, value.Name)
	}
	return keys
}

func aboutBrokers(c *cobra.Command) bool {
	kind := c.Flags().Lookup("entity-type")
	return kind != nil && (kind.Value.String() == "brokers" || c.Flags().Changed("broker") || c.Flags().Changed("entity-default"))
}
