package pace

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadersShareOneRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace, start := Pacer{Rate: 1000}, time.Now()
		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				for range 10 {
					pace.Wait(t.Context(), 250)
				}
			})
		}
		readers.Wait()
		if took := time.Since(start); took != 10*time.Second-maxCredit {
			t.Errorf("10,000 bytes at 1,000 a second took %v", took)
		}
	})
}
