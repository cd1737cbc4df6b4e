package cmd

import (
	"context"
	"os"
	"runtime"

	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
)

const maxWorkers = 64

// compactFlags are those that run and explain share.
type compactFlags struct {
	force, roll bool
	memory      int64
	workers     int64
}

func (f *compactFlags) addTo(flags *pflag.FlagSet) {
	f.memory = compact.DefaultMemory
	flags.BoolVar(&f.roll, "roll", false, "include the active segment, by rolling it")
	flags.Var(limitFlag(&f.memory), "memory", "`SIZE` of the key map")
	flags.Var(wholeNumberFlag(&f.workers, 1), "workers", "use `N` cores (default: all, up to 8)")
	share(flags, "memory", "workers")
}

func (f *compactFlags) finish() (err error) {
	switch {
	case f.memory < compact.MinMemory:
		return failure.Invalid("--memory is %s: give at least 1MiB, with its unit", ui.Count(f.memory, "byte"))
	case f.workers > maxWorkers:
		return failure.Invalid("--workers is %d: give at most %d", f.workers, maxWorkers)
	}
	f.memory, err = compact.FitMemory(f.memory)
	return err
}

func (f *compactFlags) plan(ctx context.Context, a *app, v *view.View, guard *removal.Guard) (*compact.Plan, error) {
	return compact.Decide(ctx, v, guard, f.options(a, v))
}

func (f *compactFlags) options(a *app, v *view.View) compact.Options {
	options := compact.Options{
		Now: v.Now, Clock: a.clock(), Filter: a.filter, Force: f.force, Roll: f.roll, Memory: f.memory, Workers: int(f.workers),
		ScratchDir: os.TempDir(),
	}
	if options.Workers == 0 {
		options.Workers = min(runtime.GOMAXPROCS(0), 8)
	}
	return options
}
