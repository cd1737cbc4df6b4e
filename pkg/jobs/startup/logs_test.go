package startup

import (
	"os"
	"path/filepath"
	"testing"

	"kdir/store/storetest"
)

func TestLostLogFilesAreALossAndTheirIndexesStay(t *testing.T) {
	t.Parallel()
	const first, second, newest = "00000000000000000000.log", "00000000000000000002.log", "00000000000000000004.log"
	for _, lost := range [][]string{{newest}, {first, second, newest}} {
		dir := smallNode(t, false)
		remove(t, filepath.Join(dir, "data/t-0"), lost...)
		disk := storetest.LoadDisk(t, dir)
		requireFound(t, disk, "damaged_log loses_records data/t-0", "unfinished_swap warning data/t-0")
		var err error
		if writes := disk.Trace(func() { err = repair(t, disk, RepairOptions{}) }); err == nil || len(writes) > 0 {
			t.Errorf("without %v: got %v and the writes %q", lost, err, writes)
		}
	}
}

func TestOneWrongEpochStaysOutOfARebuiltCheckpoint(t *testing.T) {
	t.Parallel()
	dir := storetest.Build(t, storetest.Node{Topics: []storetest.Topic{{Name: "t", Fill: func(l *storetest.Log) {
		for _, l.Epoch = range []int32{0, 0, 0, 3} {
			l.Add(storetest.Record(1000, "k", "v"))
		}
	}}}})
	const segment, checkpoint = "data/t-0/00000000000000000000.log", "data/t-0/leader-epoch-checkpoint"
	data, err := os.ReadFile(filepath.Join(dir, segment))
	storetest.Must(t, err)
	data[len(data)/4+15] = 64 // the second batch's epoch
	put(t, dir, segment, string(data))
	put(t, dir, checkpoint, "\x00")
	disk := storetest.LoadDisk(t, dir)
	storetest.Must(t, repair(t, disk, RepairOptions{}))
	if got := string(disk.ReadFile(filepath.Join(dir, checkpoint))); got != "0\n2\n0 0\n3 3\n" {
		t.Errorf("got %q", got)
	}
}
