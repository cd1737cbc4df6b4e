package storetest_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"kdir/store/storetest"
)

func TestFixtureKeepsTimesAndHoles(t *testing.T) {
	dir := storetest.Fixture(t, "kraft-4.4-jbod-killed")
	info, err := os.Stat(filepath.Join(dir, "disk1", "orders-0", "00000000000000000758.index"))
	if err != nil {
		t.Fatal(err)
	}
	if used := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != 10<<20 || used >= info.Size() {
		t.Errorf("the index has %d bytes and uses %d; want a sparse 10 MiB", info.Size(), used)
	}
	if now := storetest.ExpectedNow(t, dir); info.ModTime().After(now) {
		t.Errorf("the index was modified at %v, after the fixture was made at %v", info.ModTime(), now)
	}
}

func TestExpectedFilesDecode(t *testing.T) {
	for _, name := range storetest.SingleNodeFixtures() {
		dir := storetest.Fixture(t, name)
		state := storetest.ExpectedState(t, dir)
		if len(state.Topics) == 0 || len(state.Partitions) == 0 || len(state.Commits) == 0 {
			t.Errorf("%s: part of the state is empty", name)
		}
		all, committed := storetest.ExpectedRecords(t, dir), storetest.ExpectedCommitted(t, dir)
		if len(committed) == 0 || len(committed) >= len(all) {
			t.Errorf("%s: %d of %d records are committed; want some but not all", name, len(committed), len(all))
		}
	}
}

func TestUnpackRefusesAnUnknownName(t *testing.T) {
	if err := storetest.Unpack("kraft", t.TempDir()); err == nil {
		t.Error("a prefix of a fixture's name was accepted")
	}
}
