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
	if kind, known := ParseControlKey(first.Key); known && kind != ControlAbort && kind != ControlCommit {
		return Marker{}, false, nil
	}
	kind, epoch, ok := ParseMarker(first.Key, first.Value)
	if !ok {
		return Marker{}, false, corrupt(b.Position, BadRecords, "the control record at offset %d is malformed", b.BaseOffset)
	}
	return Marker{Commit: kind == ControlCommit, CoordinatorEpoch: epoch}, true, nil
}

// ParseMarker reads a control record that ends a transaction. Its value is
// version i16, coordinator epoch i32.
func ParseMarker(key, value []byte) (t ControlType, coordinatorEpoch int32, ok bool) {
	t, ok = ParseControlKey(key)
	if !ok || t != ControlAbort && t != ControlCommit || len(value) < 6 {
		return 0, 0, false
	}
	return t, int32(be.Uint32(value[2:])), true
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
