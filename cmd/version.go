package cmd

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"kdir/pkg/ui"
)

// release is set by the linker for a release: -X kdir/cmd.release=1.2.3.
var release = "devel"

func version(a *app) *cobra.Command {
	return a.command(spec{
		use:      "version",
		short:    "Print kdir's version and commit",
		long:     "Print kdir's version, the commit it was built from, and its Go version and\nplatform.",
		examples: "kdir version\nkdir version -o json",
	}, func(context.Context, []string) error {
		return a.ui.Render(buildVersion())
	})
}

type versionResult struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionResult {
	v := versionResult{Version: release, Commit: "unknown", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, known := debug.ReadBuildInfo(); known {
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				v.Commit = setting.Value
			case "vcs.modified":
				v.Modified = setting.Value == "true"
			}
		}
	}
	return v
}

func (v versionResult) String() string {
	commit := v.Commit[:min(12, len(v.Commit))]
	if v.Modified {
		commit += ", modified"
	}
	return v.Version + " (commit " + commit + ") " + v.Go + " " + v.Platform
}

func (v versionResult) Print(page *ui.Page) {
	page.Line("kdir %s", v)
}
