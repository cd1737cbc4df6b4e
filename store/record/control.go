package record

import "fmt"

// ControlType says what a control record is for.
type ControlType int16

// The control types. The first two end transactions; the rest belong to KRaft.
const (
	ControlAbort ControlType = iota
	ControlCommit
	ControlLeaderChange
	ControlSnapshotHeader
	ControlSnapshotFooter
	ControlKRaftVersion
	ControlVoters
)

var controlNames = [...]string{
	"ABORT", "COMMIT", "LEADER_CHANGE", "SNAPSHOT_HEADER", "SNAPSHOT_FOOTER", "KRAFT_VERSION", "KRAFT_VOTERS",
}

// String returns Kafka's name for the type.
func (t ControlType) String() string {
	if t < 0 || int(t) >= len(controlNames) {
		return fmt.Sprintf("UNKNOWN(%d)", int16(t))
	}
	return controlNames[t]
}

// ParseControlKey reads a control record's key: version i16, type i16.
func ParseControlKey(key []byte) (t ControlType, ok bool) {
	if len(key) < 4 || int16(be.Uint16(key)) < 0 {
		return 0, false
	}
	return ControlType(be.Uint16(key[2:])), true
}

// Marker ends a transaction.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
}

// Marker returns the batch's transaction marker. ok is false for data batches,
// other control batches and those that compaction has emptied.
func (b *Batch) Marker() (m Marker, ok bool, err error) {
	if !b.Control || b.Count == 0 {
		return Marker{}, false, nil
	}
	first, err := b.firstRecord()
	if err != nil {
		return Marker{}, false, err
	}
	kind, ok := ParseControlKey(first.Key)
	if !ok {
		return Marker{}, false, corrupt(b.Position, BadRecords, "the control record at offset %d has a malformed key", b.BaseOffset)
	}
	if kind != ControlAbort && kind != ControlCommit {
		return Marker{}, false, nil
	}
	if len(first.Value) < 6 {
		return Marker{}, false, corrupt(b.Position, BadRecords, "the marker at offset %d has a value of %d bytes, not 6", b.BaseOffset, len(first.Value))
	}
	return Marker{Commit: kind == ControlCommit, CoordinatorEpoch: int32(be.Uint32(first.Value[2:]))}, true, nil
}

// firstRecord needs no Decoder for what brokers write, which is never compressed.
func (b *Batch) firstRecord() (Record, error) {
	if int64(len(b.Raw)) != b.Size {
		return Record{}, errNoBytes
	}
	if b.Codec == None {
		var first Record
		if _, _, ok := parseRecord(b.Raw[HeaderSize:], b, &first); !ok {
			return Record{}, b.malformedRecord(0)
		}
		return first, nil
	}
	records, err := NewDecoder(Limits{}).Records(b)
	if err != nil {
		return Record{}, err
	}
	return records[0], nil
}

// MarkerRecord makes the only record of a control batch that ends a transaction.
func MarkerRecord(offset Offset, timestamp Timestamp, m Marker) Record {
	kind := ControlAbort
	if m.Commit {
		kind = ControlCommit
	}
	return Record{
		Offset:    offset,
		Timestamp: timestamp,
		Key:       []byte{0, 0, 0, byte(kind)},
		Value:     be.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch)),
	}
}
