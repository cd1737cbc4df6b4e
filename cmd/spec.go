package cmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
)

// spec is what a command declares about itself. Its help, its exit codes and
// its shared flags follow from it.
type spec struct {
	use      string // the verb and its arguments: "verify [FILE|DIR...]"
	short    string
	long     string // wrapped at 80 columns; --help shows the first paragraph, and the manual all
	examples string // command lines and # comments, not indented

	args    cobra.PositionalArgs // nil for none
	filters filters
	writes  bool    // adds --dry-run, --yes, --quiet and --audit-log
	removes removes // adds the flags of the guards
	policy  policyUse
	live    liveUse // adds --bootstrap-server, --command-config and --timeout
	scans   bool    // it may read whole logs; adds --rate
	finds   string  // what exit 3 means, if the command is a check; adds --quiet

	// finishFlags checks the flags against each other, and sets what they imply. Nothing changes a flag after it.
	finishFlags func() error
	// impliesYes reports whether the command line is consent to a plan by itself, as it is with Kafka's tools.
	impliesYes func(change.Plan) bool

	// needsCluster is for a liveInstead command that cannot work on a directory.
	needsCluster bool
	// orCluster lets a liveBeside or liveThrough command work on the whole cluster if no directory is named.
	orCluster bool
	// onBackup is for a command that writes to a backup, and to no node or cluster.
	onBackup bool
	// prefersDirs keeps a liveInstead command on disk where one context, or the variables, name both.
	prefersDirs bool
	// addsBesideBroker is for the one command that writes to the log dirs of a running broker.
	addsBesideBroker bool
	// joinsNodes lets it take the dirs of several nodes.
	joinsNodes bool
	// checksDirs lets it open dirs that are unreadable or disagree, to report on them.
	checksDirs bool
}

var errNeedsCluster = failure.Invalid("only a running cluster can do this: pass --bootstrap-server HOST:PORT")

// removes says what a command can remove.
type removes int

const (
	mayLoseRecords  removes = iota + 1 // records may be lost on the way to another goal: --backup-dir and --keep-unread
	removesRecords                     // --backup-dir, --keep-unread and --delete-delay
	explainsRemoval                    // it only shows such a plan: --keep-unread
)

// filters says which of --topic and --partition a command takes into app.filter.
type filters int

const (
	byTopic     filters = iota + 1 // --topic
	byPartition                    // --topic and --partition
)

// command builds a command. Add its own flags to the result.
func (a *app) command(s spec, run func(ctx context.Context, args []string) error) *cobra.Command {
	command := &cobra.Command{
		Use:     s.use,
		Short:   s.short,
		Example: indent(s.examples),
		Args:    s.args,
		// Cobra checks required flags after this, so they too may come from the environment.
		PreRunE: func(c *cobra.Command, _ []string) error { return resolver{a, c.Flags()}.resolve(s) },
		RunE: func(c *cobra.Command, args []string) error {
			a.running, a.spec = c, s
			if s.needsCluster && !a.live() {
				return errNeedsCluster
			}
			if s.orCluster && a.live() && !a.namesDirs() {
				if err := a.takeWholeCluster(); err != nil {
					return err
				}
			}
			if err := a.requireTypedFilter(); err != nil && s.writes && s.removes != 0 {
				return err
			}
			if s.writes {
				a.ifInterrupted = "nothing was changed"
			}
			if a.pacer.Rate > 0 {
				a.cluster.Pacer, a.pace = &a.pacer, func(bytes int64) { a.pacer.Wait(c.Context(), bytes) }
			}
			if s.finishFlags != nil {
				if err := s.finishFlags(); err != nil {
					return err
				}
			}
			return run(c.Context(), args)
		},
	}
	setHelp(command, s.long, s.conditions()+"\n"+s.exitCodes())
	if s.args == nil {
		command.Args = noArguments
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	if s.args == nil && s.removes == removesRecords {
		command.Args = deleteDelayFlag{&a.guards}.takeArgument
	}
	s.addFlags(a, command.Flags())
	return command
}

func noArguments(c *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case c.Flags().Lookup("topic") != nil:
		return fmt.Errorf("unexpected argument %q: name a directory with --log-dir and a topic with --topic, and quote any *",
			args[0])
	case c.Flags().Lookup("file") != nil:
		return fmt.Errorf("unexpected argument %q: name a file with --file", args[0])
	}
	return fmt.Errorf("unexpected argument %q: this command takes only flags", args[0])
}

func indent(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		if line != "" {
			lines[i] = "  " + line
		}
	}
	return strings.Join(lines, "\n")
}
