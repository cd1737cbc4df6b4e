package compact

import (
	"slices"
	"testing"
	"time"

	"kdir/pkg/core/filter"
	"kdir/store"
	"kdir/store/record"
	"kdir/store/storetest"
)

func TestABusyCleanerIsNoDamageToARehearsal(t *testing.T) {
	storetest.DuringCleaning(t, func(t *testing.T, node *store.Node) {
		plan := storetest.OK(planOn(t, node, Options{Now: time.UnixMilli(1_790_000_001_000), Force: true, Memory: 1 << 20}, nil))
		done, err := plan.rehearse(t.Context(), noProgress)
		if err != nil || len(done.Partitions) != 1 || done.Partitions[0].Result == nil ||
			done.Partitions[0].Result.RecordsAfter != 7 {
			t.Errorf("%v: %+v", err, done.Partitions)
		}
	})
}

// The log starts at 47. The broker's cleaner has kept the aborted batch 26-28, and has set its marker, 29, to expire.
func TestAnAbortBelowTheLogStartIsCleanedAsByTheBroker(t *testing.T) {
	disk := storetest.LoadDisk(t, storetest.Fixture(t, "aborted-below-start"))
	options := Options{
		Now:    time.Date(2027, 6, 1, 0, 0, 0, 0, time.UTC),
		Filter: filter.Filter{Topics: []string{"t11"}},
		Force:  true,
		Roll:   true,
	}
	for range 2 { // the second pass meets the batch without its marker
		if _, err := run(t, disk, options, map[string]string{"cleanup.policy": "compact"}); err != nil {
			t.Fatal(err)
		}
		var bases []record.Offset
		for b, err := range openLog(disk, "t11", 0).Batches(0, store.Checked) {
			bases = append(bases, storetest.OK(b, err).BaseOffset)
		}
		if slices.Contains(bases, 29) || slices.Contains(bases, 51) || !slices.Contains(bases, 26) {
			t.Errorf("the batches that are left begin at %v", bases)
		}
	}
}
