package compact

import (
	"fmt"
	"math"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
)

// MinMemory is the smallest key map, in bytes.
const MinMemory = 1 << 20

// memoryBesideKeys is what compaction needs apart from the key map.
const memoryBesideKeys = 100_000_000

// FitMemory returns the size of the key map. It lowers DefaultMemory to what a container has room
// for, and refuses any other size that does not fit, since the kernel would kill the process.
func FitMemory(asked int64) (int64, error) {
	if limit, err := memlimit.FromCgroup(); err == nil && limit <= math.MaxInt64 {
		return fitMemory(asked, int64(limit))
	}
	return asked, nil
}

func fitMemory(asked, limit int64) (int64, error) {
	room := (limit - memoryBesideKeys) &^ (MinMemory - 1)
	switch {
	case room < MinMemory:
		return 0, fmt.Errorf("this container has %s of memory, and compaction needs more than %s", units.FormatSize(limit),
			units.FormatSize(memoryBesideKeys+MinMemory))
	case asked > room && asked != DefaultMemory:
		return 0, failure.Invalid("--memory does not fit in this container's %s: give at most %dMiB", units.FormatSize(limit),
			room>>20)
	}
	return min(asked, room), nil
}
