package cmd

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const summaryAnnotation = "kdir_summary"

// firstParagraph includes the indented block that the paragraph introduces.
var firstParagraph = regexp.MustCompile(`^(?:.+\n)+(?:\n(?:  .*\n)+)*`)

// setHelp gives a command its text for the manual, and the shorter one for --help.
func setHelp(c *cobra.Command, long, ending string) {
	long = strings.TrimSpace(long) + "\n"
	c.Long = long + "\n" + ending
	c.Annotations = map[string]string{summaryAnnotation: firstParagraph.FindString(long) + "\n" + ending}
}

// conditions says whether the command writes, and whether the broker may run.
func (s spec) conditions() string {
	switch {
	case s.addsBesideBroker:
		return "It writes. Beside a running broker it only adds new partitions."
	case s.needsCluster && !s.writes:
		return "It only reads, from a running cluster, so it needs --bootstrap-server."
	case s.needsCluster:
		return "It changes a running cluster, so it needs --bootstrap-server."
	case s.onBackup:
		return "It changes only the backup. Brokers and other backups may be running."
	case s.writes && (s.live == liveInstead || s.orCluster):
		return "It writes: on a directory with the broker stopped, or via --bootstrap-server."
	case s.live == liveInstead, s.orCluster:
		return "It never writes to a log dir. It reads a directory, or asks --bootstrap-server."
	case s.writes && s.live != 0:
		return "It writes, and changes files only while the broker is stopped."
	case s.writes:
		return "It writes, so the broker must be stopped, except for --dry-run."
	}
	return "It never writes to a log dir. The broker may be running."
}

func (s spec) exitCodes() string {
	codes := "Exit codes: 0 done, 1 failed or partial, 2 wrong usage"
	if s.writes && !s.needsCluster && !s.onBackup {
		codes += ", 4 directory in use"
	}
	if s.finds != "" {
		codes += ",\n3 " + s.finds
	}
	return codes + "."
}

// printHelp prints the summary for --help, and everything for "kdir help".
func printHelp(c *cobra.Command, width int) {
	asked := c.Flags().Lookup("help")
	summary := c.Annotations[summaryAnnotation]
	brief := summary != "" && asked != nil && asked.Changed
	sections := []string{cmp.Or(c.Long, c.Short), "Usage: " + c.UseLine()}
	if brief {
		sections[0] = summary
	}
	if c.HasAvailableSubCommands() {
		sections[1] = "Usage: " + c.CommandPath() + " COMMAND\n\nAvailable Commands:" + verbLines(c)
	}
	if c.HasExample() {
		sections = append(sections, "Examples:\n"+c.Example)
	}
	if flags := flagLines(c.LocalFlags(), width); flags != "" {
		sections = append(sections, "Flags:\n"+flags)
	}
	switch {
	case brief:
		sections = append(sections, fmt.Sprintf("Name the node with --log-dir or --server-properties; -o json is for scripts.\n"+
			"For the details and all global flags: kdir help%s", strings.TrimPrefix(c.CommandPath(), c.Root().Name())))
	case c.HasParent() && !c.HasSubCommands():
		sections = append(sections, "Global flags:\n"+flagLines(c.InheritedFlags(), width))
	}
	fmt.Fprintln(c.OutOrStdout(), strings.Join(sections, "\n\n"))
}

func verbLines(c *cobra.Command) (lines string) {
	for _, verb := range c.Commands() {
		if verb.IsAvailableCommand() {
			lines += fmt.Sprintf("\n  %-*s %s", verb.NamePadding(), verb.Name(), verb.Short)
		}
	}
	return lines
}

// flagLines is narrower than pflag's layout, where one long flag makes every other take three lines.
func flagLines(flags *pflag.FlagSet, width int) string {
	const column = 25
	var lines []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		argument, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimRight("--"+flag.Name+" "+argument, " ")
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "[]", "0", "false"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		line := fmt.Sprintf("  %-*s", column-3, name+" ")
		for word := range strings.FieldsSeq(usage) {
			if len(line)+1+len(word) > width {
				lines, line = append(lines, line), strings.Repeat(" ", column-1)
			}
			line += " " + word
		}
		lines = append(lines, line)
	})
	return strings.Join(lines, "\n")
}
