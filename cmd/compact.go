package cmd

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/pflag"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/removal"
	"kdir/pkg/core/view"
	"kdir/pkg/jobs/compact"
)

const (
	minCompactMemory = 1 << 20
	memoryBesideKeys = 100_000_000
	maxWorkers       = 64
)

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
	share(flags, "memory")
	share(flags, "workers")
}

func (f *compactFlags) check() error {
	switch {
	case f.memory < minCompactMemory:
		return failure.Invalid("--memory is %s: give at least 1MiB, with its unit", ui.Count(f.memory, "byte"))
	case f.workers > maxWorkers:
		return failure.Invalid("--workers is %d: give at most %d", f.workers, maxWorkers)
	}
	if limit, err := memlimit.FromCgroup(); err == nil && limit <= math.MaxInt64 {
		return f.fit(int64(limit))
	}
	return nil
}

// fit lowers the default to what a container has room for. The kernel would kill a larger map.
func (f *compactFlags) fit(limit int64) error {
	room := (limit - memoryBesideKeys) &^ (minCompactMemory - 1)
	switch {
	case room < minCompactMemory:
		return fmt.Errorf("this container has %s of memory, and compaction needs more than %s", units.FormatSize(limit), units.FormatSize(memoryBesideKeys+minCompactMemory))
	case f.memory == compact.DefaultMemory:
		f.memory = min(f.memory, room)
	case f.memory > room:
		return failure.Invalid("--memory does not fit in this container's %s: give at most %s", units.FormatSize(limit), formatDefaultSize(room))
	}
	return nil
}

func (f *compactFlags) plan(ctx context.Context, a *app, v *view.View, guard *removal.Guard) (*compact.Plan, error) {
	options := compact.Options{
		Now: v.Now, Clock: a.clock(), Filter: a.filter, Force: f.force, Roll: f.roll, Memory: f.memory, Workers: int(f.workers),
		ScratchDir: os.TempDir(),
	}
	if options.Workers == 0 {
		options.Workers = min(runtime.GOMAXPROCS(0), 8)
	}
	return compact.Decide(ctx, v, guard, options)
}
