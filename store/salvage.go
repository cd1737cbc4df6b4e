package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"kdir/store/record"
)

// FaultKind is the way in which a stretch of a log file is wrong.
type FaultKind string

// The kinds.
const (
	TruncatedBatch FaultKind = "truncated_batch"
	ZeroedBytes    FaultKind = "zeroed_bytes"
	BadHeader      FaultKind = "bad_header"
	BadCRC         FaultKind = "bad_crc"
	BadRecords     FaultKind = "bad_records"
	BadOffset      FaultKind = "offset_order"    // of one batch
	Overlap        FaultKind = "overlap"         // sound batches whose offsets belong elsewhere
	BadLeaderEpoch FaultKind = "leader_epoch"    // of one batch
	MissingRecords FaultKind = "missing_records" // the file ends early, between two batches
)

var faultKinds = map[record.Damage]FaultKind{
	record.Truncated: TruncatedBatch, record.Zeros: ZeroedBytes, record.BadHeader: BadHeader,
	record.BadCRC: BadCRC, record.BadRecords: BadRecords, record.OverLimit: BadHeader,
}

// Fault is a stretch of a log file that a consumer cannot get past.
type Fault struct {
	Segment       *Segment
	Kind          FaultKind
	Detail        string
	Position, End record.Position
	// First up to, but excluding, Next are the offsets between its sound neighbours.
	First, Next record.Offset
	// OpenEnded is set at the end of a log, where nothing tells how many more offsets there were.
	OpenEnded bool
	// Single is set if it is known to be one batch.
	Single bool
	// Torn is set for a write that never completed, which is not damage on a killed or running node.
	Torn bool
	// Patch, if set, fixes it without loss.
	Patch *Patch
	// Marker is set if the Patch restores a transaction marker.
	Marker bool

	header *record.Batch
}

// Patch is the right value of header fields that no CRC covers, or of a transaction marker.
type Patch struct {
	at    record.Position
	bytes []byte
}

// EpochPatch gives the v2 batch at a position another leader epoch.
func EpochPatch(batch record.Position, epoch int32) *Patch {
	return &Patch{batch + epochAt, binary.BigEndian.AppendUint32(nil, uint32(epoch))}
}

// Salvager receives all of a log file, in order.
type Salvager struct {
	// Deep, if set, decodes every batch.
	Deep *record.Decoder
	// Batch gets each sound batch, which is valid until it returns. An error ends the scan.
	Batch func(*record.Batch) error
	// Fault gets what lies between them. After one with a Patch, Batch gets the fixed batch.
	Fault func(*Fault)
}

type salvage struct {
	Salvager
	segment *Segment
	reader  io.ReaderAt
	size    record.Position
	end     record.Offset // after the last sound batch
	pending *Fault        // grows until the next sound batch
}

// Salvage checks every batch of the file and, unlike the broker, goes on after
// damage. It fails only if it cannot read, or on a sound batch over the limits.
func (s *Segment) Salvage(to Salvager) error {
	reader, err := s.Log.open()
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	v := &salvage{Salvager: to, segment: s, reader: reader, size: record.Position(s.Log.Size()), end: s.Base}
	for at := record.Position(0); at < v.size; {
		if at, err = v.scanFrom(at); err != nil {
			return InFile(s.Log.Path(), err)
		}
	}
	if v.pending != nil && s.next == nil {
		v.measureTailFault()
	}
	v.flush(s.limit())
	return nil
}

// AsSegment lets a log file that is not part of a log, such as a renamed copy, be read as a segment.
func (f *File) AsSegment() *Segment {
	s := &Segment{Base: max(f.Base, 0), Size: f.Size(), Log: f}
	if first, _ := s.FirstBatch(); first != nil && f.Base == noBase { // reading the segment reports any error
		s.Base = max(s.firstOffset(first), 0)
	}
	return s
}

// scanFrom reads until bytes fail to be a batch, and returns where batches resume.
func (v *salvage) scanFrom(at record.Position) (record.Position, error) {
	scanner := record.NewScanner(v.reader, at, v.size, record.ScanOptions{Limits: v.segment.Log.in.limits})
	defer scanner.Close()
	for scanner.Next() {
		batch := scanner.Batch()
		if err := batch.CheckCRC(); err != nil {
			return v.skipDamage(err)
		}
		if err := v.take(batch, scanner.Peek, nil); err != nil {
			return 0, err
		}
	}
	if err := scanner.Err(); err != nil {
		return v.skipDamage(err)
	}
	return v.size, nil
}

func (v *salvage) skipDamage(err error) (record.Position, error) {
	damage, ok := errors.AsType[*record.CorruptError](err)
	if !ok {
		return 0, err
	}
	fault := &Fault{Kind: faultKinds[damage.Damage], Detail: damage.Detail, Position: damage.Position, End: v.size}
	if fault.Kind == ZeroedBytes && v.segment.next == nil && v.segment.Log.in.State() == Running {
		v.add(fault) // preallocated, and filling as we read
		return v.size, nil
	}
	if fault.Kind == BadCRC {
		if marker := (&search{segment: v.segment, reader: v.reader, start: damage.Position}).restoreMarker(); marker != nil {
			fault.Detail, fault.Marker = "one byte of a transaction marker is wrong, and the CRC shows which", true
			return marker.End(), v.take(marker, func() (record.Batch, bool) { return v.headerAt(marker.End()) }, fault)
		}
	}
	found, searchErr := v.segment.resync(v.reader, damage.Position, v.end)
	switch {
	case searchErr != nil:
		return 0, searchErr
	case damage.Damage == record.OverLimit && found.single && (found.fixed == nil || found.header != nil && found.at == found.header.End()):
		return 0, err
	case found.fixed != nil:
		fault.Kind = BadHeader
		fault.Detail = fmt.Sprintf("the length or magic is wrong, but the CRC fits a batch of %d bytes", found.fixed.Size)
		peek := func() (record.Batch, bool) { return v.headerAt(found.at) }
		return found.at, v.take(found.fixed, peek, fault)
	}
	fault.End, fault.Single, fault.header = found.at, found.single, found.header
	v.add(fault)
	return found.at, nil
}

func (v *salvage) headerAt(at record.Position) (record.Batch, bool) {
	return (&search{segment: v.segment, reader: v.reader}).headerAt(at)
}

// take passes on a batch whose CRC is good, if the rest of it is too. fixes is what has been corrected already.
func (v *salvage) take(batch *record.Batch, peek func() (record.Batch, bool), fixes *Fault) error {
	if batch.BaseOffset != v.end || batch.LastOffset >= v.segment.limit() || batch.LastOffset < batch.BaseOffset {
		if fault, restored := v.checkOffset(batch, peek); fault != nil && !restored {
			v.add(fault)
			return nil
		} else if restored {
			fault.Marker = fixes != nil && fixes.Marker
			fixes = fault
		}
	}
	if batch.Control || v.Deep != nil {
		if damage, ok := errors.AsType[*record.CorruptError](v.checkRecords(batch)); ok {
			if damage.Damage == record.OverLimit {
				return damage
			}
			v.add(
				&Fault{
					Kind:     BadRecords,
					Detail:   damage.Detail,
					Position: batch.Position,
					End:      batch.End(),
					Single:   true,
					header:   new(*batch),
				},
			)
			return nil
		}
	}
	if v.pending != nil {
		v.flush(v.segment.firstOffset(batch))
	}
	if fixes != nil {
		fixes.Segment, fixes.End, fixes.Single = v.segment, batch.End(), true
		fixes.First, fixes.Next = v.segment.firstOffset(batch), batch.LastOffset+1
		fixes.Patch = patchFor(batch, fixes.Marker)
		v.Fault(fixes)
	}
	v.end = batch.LastOffset + 1
	return v.Batch(batch)
}

func (v *salvage) checkRecords(batch *record.Batch) error {
	if _, _, err := batch.Marker(); err != nil || v.Deep == nil {
		return err
	}
	records, err := v.Deep.Records(batch)
	if err != nil {
		return err
	}
	least := batch.BaseOffset
	if batch.Magic < 2 {
		least = v.end
	}
	for i := range records {
		offset := records[i].Offset
		if offset < least || offset > batch.LastOffset {
			return &record.CorruptError{
				Damage: record.BadRecords,
				Detail: fmt.Sprintf("record %d has the offset %d, which is out of place", i, offset),
			}
		}
		least = offset + 1
		if batch.Count >= 0 {
			continue
		}
		if _, valid := v.Deep.LegacyCRC(i); !valid {
			return &record.CorruptError{
				Damage: record.BadRecords,
				Detail: fmt.Sprintf("the compressed message at offset %d fails its own CRC", offset),
			}
		}
	}
	return nil
}

func (v *salvage) add(fault *Fault) {
	if v.pending == nil {
		fault.Segment, fault.First = v.segment, v.end
		v.pending = fault
		return
	}
	if fault.Kind == Overlap || fault.Kind == BadOffset && v.pending.Kind == BadOffset {
		v.pending.Kind = Overlap
	}
	v.pending.End, v.pending.Single = fault.End, false
}

func (v *salvage) flush(next record.Offset) {
	if fault := v.pending; fault != nil {
		if next != maxOffset {
			fault.Next = max(next, fault.First)
		}
		v.pending = nil
		v.Fault(fault)
	}
}

// measureTailFault works out which offsets were lost to damage at the very end of the log.
func (v *salvage) measureTailFault() {
	fault, in := v.pending, v.segment.Log.in
	point, listed, _ := in.Checkpoint(RecoveryPoints) // an unreadable checkpoint counts as having no entry
	exact := in.State() == Stopped && listed && point >= fault.First
	fault.Next = max(point, fault.First)
	if fault.header != nil && (!exact || point == fault.First) {
		fault.Next = max(fault.Next, fault.header.LastOffset+1)
	}
	unwritten := fault.Kind == TruncatedBatch || fault.Kind == ZeroedBytes || v.endsInZeros(fault)
	fault.Torn = unwritten && (in.State() == Running || in.State() == Killed && point <= fault.First)
	fault.OpenEnded = !exact && !fault.Torn && (fault.header == nil || fault.header.End() < fault.End)
}

// endsInZeros reports whether a batch was being written into a preallocated file.
func (v *salvage) endsInZeros(fault *Fault) bool {
	end := fault.Position + record.HeaderSize
	if fault.header != nil {
		end = fault.header.End()
	}
	const unwritten = 8 // a whole batch may end in a few zeros
	b := (&search{segment: v.segment, reader: v.reader}).bytesAt(end - unwritten)
	return len(b) == record.HeaderSize && isZeros(b)
}

// Replaced reports whether a running broker has deleted, compacted or truncated the segment since it was listed.
func (s *Segment) Replaced() bool {
	if s.Log.in.State() != Running {
		return false
	}
	now, err := s.Log.in.fs.Stat(s.Log.Path())
	return err != nil || now.Inode != s.Log.info.Inode || now.Size < s.Log.Size() ||
		s.next != nil && !now.Changed.Equal(s.Log.info.Changed)
}
