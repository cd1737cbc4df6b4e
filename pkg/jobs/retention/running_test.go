package retention_test

import (
	"testing"
	"time"

	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/storetest"
)

func TestABusyCleanerIsNoDamageToExplain(t *testing.T) {
	storetest.DuringCleaning(t, func(t *testing.T, node *store.Node) {
		explained := explain(viewOf(node, time.UnixMilli(1_790_000_001_000), policy.Options{}), true)
		if len(explained.Partitions) != 1 || explained.HeldBytes.Value == 0 {
			t.Errorf("%d bytes are held; skipped: %v", explained.HeldBytes.Value, explained.Skipped.Err())
		}
	})
}
