package cmd

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
)

func contextsList(a *app) *cobra.Command {
	return a.command(spec{
		use:      "list",
		short:    "List the contexts in kdir.toml",
		long:     "Show each context with the node or the cluster that it names. * marks the one\nthat is used without --context.",
		examples: "kdir contexts list",
	}, func(context.Context, []string) error {
		names, chosen := a.settings.Contexts()
		list := &contextList{Path: a.settings.Path}
		for _, name := range names {
			flags, _ := a.settings.Context(name) // it exists
			list.Contexts = append(list.Contexts, contextEntry{
				Name:             name,
				Current:          name == cmp.Or(a.contextName, chosen),
				LogDirs:          flags["log-dir"],
				ServerProperties: strings.Join(flags["server-properties"], ""),
				BootstrapServer:  strings.Join(flags["bootstrap-server"], ""),
			})
		}
		return a.ui.Render(list)
	})
}

type contextList struct {
	Path     string         `json:"path"`
	Contexts []contextEntry `json:"contexts"`
}

type contextEntry struct {
	Name             string   `json:"name"`
	Current          bool     `json:"current"`
	LogDirs          []string `json:"log_dirs"`
	ServerProperties string   `json:"server_properties"`
	BootstrapServer  string   `json:"bootstrap_server"`
}

func (l *contextList) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("CONTEXT"), ui.Left("NODE"), ui.Left("CLUSTER"))
	for _, c := range l.Contexts {
		if c.Current {
			c.Name += " *"
		}
		table.Row(c.Name, cmp.Or(c.ServerProperties, strings.Join(c.LogDirs, ", "), "-"), cmp.Or(c.BootstrapServer, "-"))
	}
	if page.Table(table); len(l.Contexts) == 0 {
		page.Line("No contexts. Add a [contexts.NAME] table to %s.", cmp.Or(l.Path, "a kdir.toml"))
	}
}
