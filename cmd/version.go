package cmd

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"kdir/pkg/base/ui"
)

// The Makefile sets these through the linker. A plain go build falls back on Go's own record of the commit.
var (
	release  = "devel"
	commit   = "unknown"
	modified = "false"
)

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
	v := versionResult{
		Version:  release,
		Commit:   commit,
		Modified: modified == "true",
		Go:       runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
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
	source := v.Commit[:min(12, len(v.Commit))]
	if v.Modified {
		source += ", modified"
	}
	return v.Version + " (commit " + source + ") " + v.Go + " " + v.Platform
}

func (v versionResult) Print(page *ui.Page) {
	page.Line("kdir %s", v)
}
