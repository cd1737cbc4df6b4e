package cmd

import "github.com/spf13/pflag"

// policyUse says whether a command's View resolves the node's settings.
type policyUse int

const (
	policyFromFile  policyUse = iota + 1 // with the policies in kdir.toml
	policyFillsGaps                      // the same, but they never hide a real value
	policyWithFlags                      // and with --config and --assume-defaults
)

// policyFlags supply the settings that a directory does not show.
type policyFlags struct {
	configs        []string
	assumeDefaults bool
}

func (f *policyFlags) addTo(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.configs, "config", nil,
		"a topic config `KEY=VALUE` for this run, where it is unknown or --topic has the exact name; repeatable")
	addAssumeDefaults(flags, &f.assumeDefaults)
}

func addAssumeDefaults(flags *pflag.FlagSet, target *bool) {
	flags.BoolVar(target, "assume-defaults", false, "use Kafka's defaults for settings that kdir cannot see")
	share(flags, "assume-defaults")
}
