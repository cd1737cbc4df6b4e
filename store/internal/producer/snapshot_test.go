package producer

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"kdir/store/record"
)

func TestLoadedAndNewProducersSurviveASnapshot(t *testing.T) {
	state := NewState([]Entry{{9, 1, 2, 3, 4, 5, 6, 7}, {2, -2, -3, -4, -5, -6, -7, -1}})
	for _, id := range []int64{5, 9} {
		batch := record.Batch{BaseOffset: 10, LastOffset: 11, ProducerID: id, ProducerEpoch: 1, MaxTimestamp: 50}
		if _, err := state.Apply(&batch); err != nil {
			t.Fatal(err)
		}
	}
	want := []Entry{{2, -2, -3, -4, -5, -6, -7, -1}, {5, 1, 1, 11, 1, 50, -1, -1}, {9, 1, 1, 11, 1, 50, 6, 7}}
	if got, err := ParseSnapshot(state.Snapshot()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParseSnapshot(f *testing.F) {
	f.Add(NewState([]Entry{{ID: 7, Epoch: 2, LastSequence: 9, LastOffset: 40, TransactionStart: -1}}).Snapshot())
	f.Add([]byte{0, 1, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= entriesAt { // let the fuzzer past the checksum
			binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[countAt:], castagnoli))
		}
		entries, err := ParseSnapshot(data)
		if err == nil && entriesAt+len(entries)*entrySize != len(data) {
			t.Errorf("%d bytes gave %d producers", len(data), len(entries))
		}
	})
}
