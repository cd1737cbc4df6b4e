package cmd

import (
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func completion(a *app) *cobra.Command {
	command := a.command(spec{
		use:   "completion bash|zsh|fish",
		short: "Print a shell's completion script",
		long:  "Print the script that teaches a shell to complete kdir's commands and flags.",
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

// completeChoices offers the words of every choiceFlag under c.
func completeChoices(c *cobra.Command) {
	register := func(flag *pflag.Flag) {
		if value, isChoice := flag.Value.(choice); isChoice {
			// It fails only for a flag that has its own completion already.
			_ = c.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(value.words, cobra.ShellCompDirectiveNoFileComp))
		}
	}
	c.Flags().VisitAll(register)
	c.PersistentFlags().VisitAll(register)
	for _, child := range c.Commands() {
		completeChoices(child)
	}
}
