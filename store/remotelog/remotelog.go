// Package remotelog reads __remote_log_metadata, in which brokers note each segment that they copy to remote storage.
//
// A value is framed like a KRaft record: the frame's version, the type and the
// record's version, each an unsigned varint, and then the fields.
//
//	type 0  a segment: its id, offsets, leader epochs, size and first state
//	type 1  a new state for a segment
//	type 2  the deletion of all of a partition's segments
package remotelog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"kdir/store/internal/wire"
	"kdir/store/kraft"
	"kdir/store/record"
)

// Partition is a partition of one topic, and not of another topic with the same name.
type Partition struct {
	TopicID kraft.UUID
	Index   int32
}

// Key returns the bytes by whose murmur2 hash a broker picks the partition of __remote_log_metadata.
func (p Partition) Key() []byte {
	javaHash := func(long []byte) uint32 { return binary.BigEndian.Uint32(long) ^ binary.BigEndian.Uint32(long[4:]) }
	return binary.BigEndian.AppendUint32(nil, 31*(31*(31+javaHash(p.TopicID[8:]))+javaHash(p.TopicID[:8]))+uint32(p.Index))
}

// Segment is a copy in remote storage.
type Segment struct {
	// Start and End are the first offset and the one after the last.
	Start, End record.Offset
	Epochs     []Epoch // by offset
	SizeBytes  int64
	// Changed is when it got its state.
	Changed record.Timestamp
	state   int8
}

// Epoch is where a leader epoch begins within a segment.
type Epoch struct {
	Epoch int32
	Start record.Offset
}

const (
	typeSegment, typeUpdate, typePartitionDelete = 0, 1, 2
	// Below it a copy is under way, and above it a deletion.
	copyFinished int8 = 1
)

// Ledger is the segments of each partition, by their ids, after some records have been replayed.
type Ledger map[Partition]map[kraft.UUID]*Segment

// Apply replays one value. After an error the ledger cannot be trusted.
func (l Ledger) Apply(value []byte) error {
	r := &wire.Reader{Rest: value}
	frame, kind, version := r.Uvarint(), r.Uvarint(), r.Uvarint()
	if r.Err != nil || frame != 1 || kind > typePartitionDelete || version != 0 {
		return errors.New("it is not a kind of remote log metadata record that this kdir knows")
	}
	r.Text() // the topic's name
	p := Partition{r.UUID(), r.Int32()}
	r.SkipTags()
	if kind == typePartitionDelete {
		delete(l, p)
		return r.Err
	}
	id := kraft.UUID(r.UUID())
	r.SkipTags()
	s := l[p][id]
	if kind == typeSegment {
		s = &Segment{Start: record.Offset(r.Int64()), End: record.Offset(r.Int64()) + 1}
	}
	s = cmp.Or(s, &Segment{state: copyFinished + 1}) // a change to one that is not known
	r.Int32()                                        // the broker
	if kind == typeSegment {
		r.Int64() // the largest timestamp
	}
	s.Changed = record.Timestamp(r.Int64())
	if kind == typeSegment {
		s.Epochs, s.SizeBytes = readEpochs(r), int64(r.Int32())
	}
	r.NullableText() // the plugin's own
	if s.state = max(s.state, r.Int8()); s.state > copyFinished {
		delete(l[p], id)
		return r.Err
	}
	if l[p] == nil {
		l[p] = map[kraft.UUID]*Segment{}
	}
	l[p][id] = s
	return r.Err
}

func readEpochs(r *wire.Reader) []Epoch {
	const entryBytes = 4 + 8 + 1
	epochs := wire.Array(r, entryBytes, func() Epoch {
		defer r.SkipTags()
		return Epoch{r.Int32(), record.Offset(r.Int64())}
	})
	slices.SortFunc(epochs, func(a, b Epoch) int { return cmp.Compare(a.Epoch, b.Epoch) })
	return epochs
}

// Finished returns a partition's whole copies, by their first offset.
func (l Ledger) Finished(p Partition) (segments []*Segment) {
	for _, s := range l[p] {
		if s.state == copyFinished {
			segments = append(segments, s)
		}
	}
	slices.SortFunc(segments, func(a, b *Segment) int { return cmp.Compare(a.Start, b.Start) })
	return segments
}

// Within reports whether each offset of the segment has the leader epoch that a log gives it. If not, the
// segment is of a branch that an unclean election cut off. The log says nothing before its first epoch, or from its end on.
func (s *Segment) Within(log []Epoch, logEnd record.Offset) bool {
	if len(s.Epochs) == 0 || len(log) == 0 || s.Epochs[0].Start > s.Start {
		return false
	}
	for i, own := range s.Epochs {
		from, to := max(own.Start, s.Start, log[0].Start), min(endOf(s.Epochs, i, s.End), logEnd)
		at, found := slices.BinarySearchFunc(log, own.Epoch,
			func(e Epoch, epoch int32) int { return cmp.Compare(e.Epoch, epoch) })
		if from < to && (!found || from < log[at].Start || to > endOf(log, at, logEnd)) {
			return false
		}
	}
	return true
}

func endOf(epochs []Epoch, i int, end record.Offset) record.Offset {
	if i+1 < len(epochs) {
		return min(epochs[i+1].Start, end)
	}
	return end
}
