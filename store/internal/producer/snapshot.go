package producer

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"kdir/store/record"
)

// A snapshot is: version i16 (1) | CRC-32C of the rest | count i32 | entries.
// An entry is the fields of Entry in their order, big-endian.
const (
	snapshotVersion = 1
	crcAt           = 2
	countAt         = 6
	entriesAt       = 10
	entrySize       = 46
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ParseSnapshot reads a .snapshot file.
func ParseSnapshot(data []byte) ([]Entry, error) {
	if len(data) < entriesAt {
		return nil, &record.CorruptError{Damage: record.Truncated, Detail: "it is shorter than a producer snapshot's header"}
	}
	if version := binary.BigEndian.Uint16(data); version != snapshotVersion {
		return nil, &record.CorruptError{
			Damage: record.BadHeader,
			Detail: fmt.Sprintf("unknown producer snapshot version %d", version),
		}
	}
	if binary.BigEndian.Uint32(data[crcAt:]) != crc32.Checksum(data[countAt:], castagnoli) {
		return nil, &record.CorruptError{
			Position: crcAt,
			Damage:   record.BadCRC,
			Detail:   "the checksum does not match the content",
		}
	}
	count := int64(binary.BigEndian.Uint32(data[countAt:]))
	if count*entrySize != int64(len(data)-entriesAt) {
		return nil, &record.CorruptError{
			Position: countAt,
			Damage:   record.BadHeader,
			Detail:   fmt.Sprintf("%d producers do not fill %d bytes", count, len(data)),
		}
	}
	entries := make([]Entry, count)
	for i := range entries {
		entries[i] = parseEntry(data[entriesAt+i*entrySize:])
	}
	return entries, nil
}

func parseEntry(p []byte) Entry {
	be := binary.BigEndian
	return Entry{
		ID:               int64(be.Uint64(p)),
		Epoch:            int16(be.Uint16(p[8:])),
		LastSequence:     int32(be.Uint32(p[10:])),
		LastOffset:       record.Offset(be.Uint64(p[14:])),
		OffsetDelta:      int32(be.Uint32(p[22:])),
		Timestamp:        record.Timestamp(be.Uint64(p[26:])),
		CoordinatorEpoch: int32(be.Uint32(p[34:])),
		TransactionStart: record.Offset(be.Uint64(p[38:])),
	}
}

// Snapshot returns the state as the content of a .snapshot file.
func (s *State) Snapshot() []byte {
	entries := s.Entries()
	data := make([]byte, entriesAt, entriesAt+len(entries)*entrySize)
	binary.BigEndian.PutUint16(data, snapshotVersion)
	binary.BigEndian.PutUint32(data[countAt:], uint32(len(entries)))
	data, _ = binary.Append(data, binary.BigEndian, entries) // fails only for a type without a fixed size
	binary.BigEndian.PutUint32(data[crcAt:], crc32.Checksum(data[countAt:], castagnoli))
	return data
}
