package cmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"kdir/pkg/base/units"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
)

func (what removes) addFlags(a *app, flags *pflag.FlagSet) {
	if what == mayLoseRecords || what == removesRecords {
		flags.StringVar(&a.guards.BackupDir, "backup-dir", "", "first copy what is removed into `DIR`")
		share(flags, "backup-dir")
		flags.BoolVar(&a.noBackup, "no-backup", false, "make no copy, although a variable or kdir.toml names a backup-dir")
	}
	if what != 0 {
		flags.BoolVar(&a.guards.KeepUnread, "keep-unread", false, "keep the records that a consumer group has not read")
		share(flags, "keep-unread")
	}
	if what == removesRecords {
		flags.VarPF(deleteDelayFlag{&a.guards}, "delete-delay", "",
			"only mark files as deleted, and remove them `DURATION` later; with no value, after file.delete.delay.ms").NoOptDefVal = topicsOwnDelay
		share(flags, "delete-delay")
	}
}

// guard returns the removal path, under the guards that the user asked for.
func (a *app) guard(ctx context.Context, v *view.View) *removal.Guard {
	options := a.guards
	// Files are marked by the real clock, so an earlier --now does not hold them.
	options.Now = slices.MaxFunc([]time.Time{v.Now, a.clock()}, time.Time.Compare)
	if v.Live() && a.spec.live != liveBeside {
		options.Client = v.Client
	}
	return removal.New(ctx, v, options)
}

const topicsOwnDelay = "topic"

// deleteDelayFlag is a switch that may also be given a duration.
type deleteDelayFlag struct{ *removal.Options }

func (deleteDelayFlag) Type() string   { return "DURATION" }
func (deleteDelayFlag) String() string { return "" }

func (f deleteDelayFlag) Set(text string) (err error) {
	switch text {
	case topicsOwnDelay, "true", "false":
		f.DelayUnlink, f.Delay = text != "false", 0
	default:
		f.Delay, err = units.ParseDuration(text)
		f.DelayUnlink = f.Delay > 0
	}
	return err
}

// takeArgument accepts "--delete-delay 5m", which pflag reads as a switch and an argument.
func (f deleteDelayFlag) takeArgument(c *cobra.Command, args []string) error {
	if len(args) != 1 || !f.DelayUnlink || f.Delay > 0 {
		return noArguments(c, args)
	}
	if err := f.Set(args[0]); err != nil {
		return fmt.Errorf("--delete-delay: %w", err)
	}
	return nil
}
