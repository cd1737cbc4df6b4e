package producer

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
)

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
