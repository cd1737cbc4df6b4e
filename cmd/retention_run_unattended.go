package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/policy"
	"kdir/store"
)

func (f *retentionRunFlags) addUnattended(flags *pflag.FlagSet) {
	flags.Var(spaceFlag(&f.target.Free), "until-free", "delete only until this much of each volume is free, as 20% or 50GB")
	flags.Var(sizeFlag(&f.target.MaxDelete), "max-delete", "with --until-free, delete at most this much past policy")
	flags.Var(durationFlag(&f.target.MinAge), "min-age", "with --until-free, go past policy only for records older than this")
	flags.BoolVar(&f.watch, "watch", false, "repeat until interrupted")
	flags.Var(intervalFlag(&f.interval), "interval", "time between passes with --watch, in place of the broker's")
}

// finish refuses a flag that would do nothing, since the user would count on it.
func (f *retentionRunFlags) finish(a *app) error {
	flags := a.running.Flags()
	if f.watch && !flags.Changed("delete-delay") {
		a.guards.DelayUnlink = true // as a broker does
	}
	for _, pair := range [][2]string{{"max-delete", "until-free"}, {"min-age", "until-free"}, {"interval", "watch"}} {
		if flags.Changed(pair[0]) && !flags.Changed(pair[1]) {
			return failure.Invalid("--%s applies only with --%s: add that, or leave it out", pair[0], pair[1])
		}
	}
	return nil
}

func (f retentionRunFlags) runRepeatedly(ctx context.Context, a *app) error {
	// A file's time is a little coarser than the clock.
	const unlinkSlack = 20 * time.Millisecond
	wasInUse := false
	return a.watch(ctx, func() (time.Duration, error) {
		nextUnlink, err := f.runOnce(ctx, a)
		inUse := errors.Is(err, store.ErrInUse)
		if inUse {
			if !wasInUse && !a.quiet {
				a.ui.Note("Skipping passes while the directory is in use.")
			}
			err = nil
		}
		wasInUse = inUse
		wait := f.interval
		if wait == 0 {
			node, _ := a.open() // the pass has reported a failure
			wait = policy.New(node).CheckInterval()
		}
		if nextUnlink > 0 && err == nil && !a.dryRun {
			wait = min(wait, nextUnlink+unlinkSlack)
		}
		return wait, err
	})
}
