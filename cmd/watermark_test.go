package cmd

import "testing"

func TestLiveAComparisonBelowASetBackWatermarkIsPartial(t *testing.T) {
	c := newCleanerCluster(t, "table")
	c.write("table", "a b c")
	c.change(func() { c.setBack = 1 })
	c.kdir(exitDone, "replicas compare", "1 offset")
	c.change(func() { c.setBack, c.electing = 3, true })
	c.kdir(exitFailed, "replicas compare", "not compared in full", "nothing from offset 0 on")
}
