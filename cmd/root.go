package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/filter"
)

const rootHelp = `kdir administers Apache Kafka from its disks, with no broker and no JVM, or
through a running cluster. Reading is safe at any time. Changing a broker's
files needs that broker stopped, and --dry-run shows what a change would do.

Name the node with --log-dir or --server-properties. Shared flags may also come
from variables (KDIR_LOG_DIR for --log-dir, with commas between values) and from
kdir.toml; a flag beats a variable, and a variable beats the file. --now and
--yes are only ever flags. An empty value and a misspelt variable are errors.
A command that can lose records takes --topic and --partition only as flags.

The settings file is the one that --settings names, or else the first kdir.toml
in the working directory, ~/.config/kdir and /etc/kdir. The guards of all these
files add up. Each must belong to you or to root, and not be world-writable.

Many commands work through a running cluster instead, with --bootstrap-server.
The target, with its credentials, comes whole from the first place that names
one: flags, then --context, then variables, then kdir.toml.

Sizes and durations may have units: 10GB is 10^10 bytes, 10GiB is 10 x 2^30, and
36h and 7d are durations. Times are UTC unless they name a zone.

Exit codes:
  0  done, or nothing to do
  1  failed or refused, in whole or in part
  2  wrong usage or an invalid value
  3  a check ran and found something
  4  the directory is in use`

const rootExamples = `
kdir log-dirs describe --log-dir /var/lib/kafka
kdir retention explain --server-properties /etc/kafka/server.properties
kdir retention run --server-properties /etc/kafka/server.properties --dry-run`

// Root returns the whole command tree, for generating the man pages and completions.
func Root() *cobra.Command {
	return newRoot(newApp(ui.Streams{}, func(string) string { return "" }, time.Now), []string{"help"})
}

// newRoot builds only the command that args name. For "kdir help", completion and a misspelt name it builds all.
func newRoot(a *app, args []string) *cobra.Command {
	root := &cobra.Command{
		Use:               "kdir",
		Short:             "Administer an Apache Kafka log directory on disk",
		Long:              rootHelp,
		Example:           indent(rootExamples),
		Version:           buildVersion().String(),
		Args:              knownVerb,
		RunE:              func(*cobra.Command, []string) error { return printOverview(a) },
		PersistentPreRunE: func(c *cobra.Command, _ []string) error { return checkCommandLine(c, a.args) },
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetIn(a.ui.In)
	root.SetOut(a.ui.Out)
	root.SetErr(a.ui.Err)
	root.SetFlagErrorFunc(explainFlagError)
	root.SetHelpFunc(func(c *cobra.Command, _ []string) {
		if c == root && c.Flags().Changed("help") {
			_ = printOverview(a) // cobra takes no error from help
		} else {
			printHelp(c, cmp.Or(a.ui.Width(), 80))
		}
	})
	a.addGlobalFlags(root.PersistentFlags())
	groups, lone := verbGroups(), loneCommands()
	noun, rest := nextWord(root.PersistentFlags(), args)
	verb, _ := nextWord(root.PersistentFlags(), rest)
	switch g := groups[noun]; {
	case len(args) == 0, len(args) == 1 && slices.Contains([]string{"--help", "-h", "--version"}, args[0]):
	case lone[noun] != nil:
		root.AddCommand(lone[noun](a))
	case g.verbs[verb] != nil:
		root.AddCommand(group{g.short, commands{verb: g.verbs[verb]}}.command(a, noun))
	default:
		for noun, g := range groups {
			root.AddCommand(g.command(a, noun))
		}
		for _, build := range lone {
			root.AddCommand(build(a))
		}
		if strings.HasPrefix(noun, cobra.ShellCompRequestCmd) {
			completer{a}.register(root)
		}
	}
	return root
}

// nextWord returns the first word that is neither one of the flags nor its value, and the words after it.
func nextWord(flags *pflag.FlagSet, args []string) (word string, rest []string) {
	if at := skipFlags(flags, args, 0); at < len(args) {
		return args[at], args[at+1:]
	}
	return "", nil
}

func (g group) command(a *app, noun string) *cobra.Command {
	command := &cobra.Command{Use: noun, Short: g.short, Args: knownVerb}
	// A script that forgets the verb must not pass as having done its job.
	command.RunE = func(c *cobra.Command, _ []string) error {
		return fmt.Errorf("%s needs one of: %s", c.CommandPath(), strings.Join(verbNames(c), ", "))
	}
	for _, build := range g.verbs {
		command.AddCommand(build(a))
	}
	return command
}

// knownVerb sees only the words that named no subcommand.
func knownVerb(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := filter.Nearest(args[0], verbNames(c)); near != "" {
		return fmt.Errorf("%s has no command %q; did you mean %s?", c.CommandPath(), args[0], near)
	}
	return fmt.Errorf("%s has no command %q; it has %s", c.CommandPath(), args[0], strings.Join(verbNames(c), ", "))
}

func verbNames(c *cobra.Command) []string {
	var names []string
	for _, verb := range c.Commands() {
		if verb.IsAvailableCommand() {
			names = append(names, verb.Name())
		}
	}
	return names
}
