package cmd

import (
	"context"

	"github.com/spf13/cobra"
)

func completion(a *app) *cobra.Command {
	command := a.command(spec{
		use:   "completion bash|zsh|fish",
		short: "Print a shell's completion script",
		long:  "Print the script that teaches a shell to complete kdir's commands and flags, and\nthe topics, groups and config keys of the directory that they name.",
		examples: `
# Load it with: source <(kdir completion bash)
kdir completion bash
kdir completion fish`,
		args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}, func(_ context.Context, args []string) error {
		root := a.running.Root()
		switch args[0] {
		case "bash":
			return root.GenBashCompletionV2(a.ui.Out, true)
		case "zsh":
			return root.GenZshCompletion(a.ui.Out)
		}
		return root.GenFishCompletion(a.ui.Out, true)
	})
	command.ValidArgs = []string{"bash", "zsh", "fish"}
	return command
}
