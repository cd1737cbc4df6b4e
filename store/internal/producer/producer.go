// Package producer keeps what a log knows of its idempotent and transactional
// producers, and reads and writes the snapshots of it.
package producer

import (
	"cmp"
	"slices"
	"sort"

	"kdir/store/internal/index"
	"kdir/store/record"
)

// Entry is one producer's state. Fields without a value are -1.
type Entry struct {
	ID    int64
	Epoch int16

	// The last data batch of this epoch.
	LastSequence int32
	LastOffset   record.Offset
	OffsetDelta  int32

	Timestamp        record.Timestamp // of the last batch, data or marker
	CoordinatorEpoch int32
	TransactionStart record.Offset // the first offset of its open transaction
}

// InTransaction reports whether the producer has a transaction open.
func (e Entry) InTransaction() bool { return e.TransactionStart >= 0 }

// State is the state of all producers at one offset of a log.
type State struct {
	// entries are those of the snapshot by id, and then the others in the order of arrival.
	entries []Entry
	loaded  int                     // how many came from the snapshot
	places  map[int64]int           // of the others in entries, by id
	open    map[int64]record.Offset // the few with an open transaction
	// next is the offset after the last batch.
	next, logStart record.Offset
}

// NewState returns the state that a snapshot's entries describe, and takes the slice over.
func NewState(entries []Entry) *State {
	slices.SortFunc(entries, byID)
	entries = slices.CompactFunc(entries, func(a, b Entry) bool { return a.ID == b.ID }) // no broker repeats one
	s := &State{entries: entries, loaded: len(entries), places: map[int64]int{}, open: map[int64]record.Offset{}}
	for _, e := range entries {
		if e.InTransaction() {
			s.open[e.ID] = e.TransactionStart
		}
	}
	return s
}

func byID(a, b Entry) int { return cmp.Compare(a.ID, b.ID) }

// place finds a producer in entries.
func (s *State) place(id int64) (at int, known bool) {
	if at, known = s.places[id]; known {
		return at, true
	}
	return sort.Find(s.loaded, func(i int) int { return cmp.Compare(id, s.entries[i].ID) })
}

func (s *State) put(e Entry) {
	if at, known := s.place(e.ID); known {
		s.entries[at] = e
	} else {
		s.places[e.ID], s.entries = len(s.entries), append(s.entries, e)
	}
	if e.InTransaction() {
		s.open[e.ID] = e.TransactionStart
	} else {
		delete(s.open, e.ID)
	}
}

// Entries returns the producers by id. The next Apply or Reach may change the slice.
func (s *State) Entries() []Entry {
	if len(s.places) == 0 {
		return slices.Clip(s.entries)
	}
	sorted := slices.Clone(s.entries)
	slices.SortFunc(sorted, byID)
	return sorted
}

// LastStable returns the start of the oldest open transaction, or end if there is none.
func (s *State) LastStable(end record.Offset) record.Offset {
	for _, start := range s.open {
		end = min(end, start)
	}
	return end
}

// Resume says where the replay of a log goes on, and where the log starts.
func (s *State) Resume(next, logStart record.Offset) { s.next, s.logStart = next, logStart }

// Reach moves on to an offset. A gap that begins below the log start ends every
// transaction: there Kafka's cleaner drops an abort's marker and keeps its records.
func (s *State) Reach(offset record.Offset) {
	if offset > s.next && s.next < s.logStart {
		for id := range s.open {
			at, _ := s.place(id)
			e := s.entries[at]
			e.TransactionStart = -1
			s.put(e)
		}
	}
	s.next = offset
}

// Apply accounts for the log's next batch. If that aborts a transaction with
// records, it returns the entry for the transaction index.
func (s *State) Apply(batch *record.Batch) (*index.Abort, error) {
	s.Reach(batch.BaseOffset)
	s.next = batch.LastOffset + 1
	if batch.ProducerID == record.NoProducer {
		return nil, nil
	}
	e := s.entryFor(batch)
	if !batch.Control {
		e.LastSequence, e.LastOffset = batch.LastSequence(), batch.LastOffset
		e.OffsetDelta = int32(batch.LastOffset - batch.BaseOffset)
		if batch.Transactional && !e.InTransaction() {
			e.TransactionStart = batch.BaseOffset
		}
		s.put(e)
		return nil, nil
	}
	marker, ok, err := batch.Marker()
	if !ok {
		return nil, err
	}
	first := e.TransactionStart
	e.CoordinatorEpoch, e.TransactionStart = marker.CoordinatorEpoch, -1
	s.put(e)
	if marker.Commit || first < 0 {
		return nil, nil
	}
	return &index.Abort{
		ProducerID: e.ID,
		First:      first,
		Marker:     batch.LastOffset,
		LastStable: s.LastStable(batch.LastOffset + 1),
	}, nil
}

// entryFor returns the entry of the batch's producer, moved on to the batch's epoch and time.
func (s *State) entryFor(batch *record.Batch) Entry {
	e := Entry{ID: batch.ProducerID, CoordinatorEpoch: -1, TransactionStart: -1}
	at, known := s.place(batch.ProducerID)
	if known {
		e = s.entries[at]
	}
	if !known || e.Epoch != batch.ProducerEpoch {
		e.Epoch, e.LastSequence, e.LastOffset, e.OffsetDelta = batch.ProducerEpoch, -1, -1, 0
	}
	e.Timestamp = batch.MaxTimestamp
	return e
}
