package cmd

import (
	"github.com/spf13/pflag"

	"kdir/pkg/base/ui"
	"kdir/pkg/jobs/startup"
	"kdir/store"
)

func addStartupFlags(flags *pflag.FlagSet, options *startup.Options) {
	parse := func(text string) (*store.Owner, error) {
		owner, err := startup.ParseUser(text)
		return &owner, err
	}
	flags.Var(
		parsedFlag[*store.Owner]{&options.User, "USER", parse, func(owner *store.Owner) string { return ui.Int(owner.UID) }},
		"user",
		"the name or number of the user who runs the broker (default: the owner of the files)",
	)
	flags.BoolVar(&options.Quick, "quick", false, "read only the end of each log")
}
