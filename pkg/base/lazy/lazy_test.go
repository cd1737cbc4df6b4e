package lazy

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func gcPercent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestOnlyTheFirstCollectionIsLate(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(70))
	runtime.GC() // so that none is under way
	if FirstCollection(); gcPercent() != 200 {
		t.Fatalf("the percentage begins at %d", gcPercent())
	}
	for deadline := time.Now().Add(time.Minute); gcPercent() != 70; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("the percentage stays at %d", gcPercent())
		}
	}
}
