package cmd

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
)

func (a *app) addGlobalFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&a.logDirs, "log-dir", nil,
		"log or metadata `DIR`; repeat it for each; replaces the dirs in server.properties")
	flags.StringVar(&a.serverProperties, "server-properties", "", "the broker's `FILE`, for its dirs and defaults")
	flags.Var(a.overrides, "override",
		"a `KEY=VALUE` that the broker gets by --override or a variable; beats its file; repeatable")
	flags.StringVar(&a.settingsPath, "settings", "", "the kdir.toml `FILE` with contexts, flag defaults and policies")
	flags.StringVar(&a.contextName, "context", "", "the context `NAME` to use from kdir.toml")
	flags.VarP(choiceFlag(&a.ui.Format, ui.FormatTable, ui.FormatJSON, ui.FormatKafka), "output", "o",
		"print in this `FORMAT`: table, json, or kafka (the matching tool's text)")
	flags.Var(timeFlag(&a.nowFlag), "now", "decide as if it were this `TIME` (RFC 3339)")
	flags.Var(limitFlag(&a.limits.BatchBytes), "max-batch-bytes", "largest batch `SIZE` to read")
	flags.Var(limitFlag(&a.limits.DecompressedBytes), "max-decompressed-bytes", "largest `SIZE` that a batch may unpack to")
	share(flags, "log-dir", "server-properties", "override", "settings", "context", "output", "max-batch-bytes",
		"max-decompressed-bytes")

	// Every command accepts these, so that they may stand before the verb. Only
	// the commands that act on them show them.
	a.addWriteSwitches(flags)
	addLiveFlags(flags, &a.cluster)
	for _, name := range append([]string{"dry-run", "yes", "quiet"}, liveFlags...) {
		flags.Lookup(name).Hidden = true
	}
}

// addFlags adds the shared flags that the spec declares.
func (s spec) addFlags(a *app, flags *pflag.FlagSet) {
	if s.filters >= byTopic {
		flags.StringArrayVar(&a.filter.Topics, "topic", nil, "only the topic `NAME`; * is a wildcard; repeatable")
		share(flags, "topic")
	}
	if s.filters >= byPartition {
		flags.Var(partitionsFlag{&a.filter.Partitions}, "partition", "only partition `N`; repeatable")
		share(flags, "partition")
	}
	if s.writes {
		a.addWriteSwitches(flags)
		flags.StringVar(&a.auditLog, "audit-log", "", "append a JSON line for each change to `FILE`")
		share(flags, "audit-log")
	} else if s.finds != "" {
		addQuiet(flags, &a.quiet)
	}
	if s.scans {
		flags.Var(rateFlag(&a.pacer.Rate), "rate", "read at most this `SIZE` of records a second")
		share(flags, "rate")
	}
	if s.live != 0 {
		addLiveFlags(flags, &a.cluster)
	}
	s.removes.addFlags(a, flags)
	if s.policy == policyWithFlags {
		a.policy.addTo(flags)
	}
}

func (a *app) addWriteSwitches(flags *pflag.FlagSet) {
	flags.BoolVar(&a.dryRun, "dry-run", false, "print the same report, and change nothing")
	flags.BoolVar(&a.ui.Yes, "yes", false, "confirm a loss or a risk without being asked")
	share(flags, "dry-run")
	addQuiet(flags, &a.quiet)
}

func addQuiet(flags *pflag.FlagSet, quiet *bool) {
	flags.BoolVarP(quiet, "quiet", "q", false, "print only a change, a failure or a finding")
	share(flags, "quiet")
}

// otherSpellings are the flags that Kafka's tools, and so kdir's commands, name differently for the same thing.
var otherSpellings = map[string]string{"config": "add-config", "add-config": "config"}

// explainFlagError adds the near miss to an unknown flag.
func explainFlagError(c *cobra.Command, err error) error {
	if invalid, isInvalid := errors.AsType[*pflag.InvalidValueError](err); isInvalid {
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	unknown, isUnknown := errors.AsType[*pflag.NotExistError](err)
	if !isUnknown {
		return err
	}
	if misspelt := knownVerb(c, c.Flags().Args()); c.HasSubCommands() && misspelt != nil {
		return misspelt
	}
	if other := otherSpellings[unknown.GetSpecifiedName()]; other != "" && c.Flags().Lookup(other) != nil {
		return fmt.Errorf("%w; this command takes --%s KEY=VALUE", err, other)
	} else if other != "" && c.CommandPath() == "kdir topics alter" {
		return fmt.Errorf("%w; change configs with kdir configs alter --add-config KEY=VALUE", err)
	}
	var names []string
	c.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	// A typo must not lead to a confirmed loss.
	names = slices.DeleteFunc(names,
		func(name string) bool { return name == "yes" || name == "force" && c.Parent().Name() == "acls" })
	if near := filter.Nearest(unknown.GetSpecifiedName(), names); near != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, near)
	}
	return err
}
