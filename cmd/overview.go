package cmd

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// purpose is a heading on the first screen, with its commands.
type purpose struct {
	title string
	names []string
	// explained gives each command a line. The screen has room for only a few.
	explained bool
}

// purposes groups the commands, the daily ones first.
func purposes() []purpose {
	placed := []purpose{
		{"Every day", []string{"doctor", "topics", "configs", "groups", "records"}, true},
		{"Free disk space", []string{"log-dirs", "retention", "compact"}, true},
		{"Plan and watch", []string{"capacity", "assert", "metrics"}, false},
		{"Repair and recover", []string{"segments", "replicas", "transactions", "metadata", "backups"}, false},
	}
	others := slices.AppendSeq(slices.Collect(maps.Keys(verbGroups())), maps.Keys(loneCommands()))
	others = slices.DeleteFunc(others, func(name string) bool {
		return strings.HasPrefix(name, "kafka-") ||
			slices.ContainsFunc(placed, func(p purpose) bool { return slices.Contains(p.names, name) })
	})
	slices.Sort(others)
	return append(placed, purpose{"Set up", others, false})
}

// printOverview prints what fits a terminal of 80 by 24.
func printOverview(a *app) error {
	var text strings.Builder
	text.WriteString("kdir administers Apache Kafka, from its disks or through a running cluster.\n\n")
	for _, p := range purposes() {
		if !p.explained {
			fmt.Fprintf(&text, "%-19s %s\n", p.title+":", strings.Join(p.names, ", "))
			continue
		}
		fmt.Fprintf(&text, "%s:\n", p.title)
		for _, name := range p.names {
			short := verbGroups()[name].short
			if build := loneCommands()[name]; build != nil {
				short = build(a).Short
			}
			fmt.Fprintf(&text, "  %-10s %s\n", name, short)
		}
	}
	text.WriteString(`As Kafka's tools:   kafka-topics, kafka-configs, kafka-consumer-groups and more

Name a node with --log-dir DIR or --server-properties FILE, or a cluster with
--bootstrap-server HOST:PORT. --dry-run shows what a change would do.

Start with:  kdir doctor --server-properties /etc/kafka/server.properties
For more:    kdir COMMAND --help, or kdir help
`)
	_, err := io.WriteString(a.ui.Out, text.String())
	return err
}
