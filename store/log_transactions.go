package store

import (
	"sort"

	"kdir/store/record"
)

// Outcomes tells how each transaction of a log has ended.
type Outcomes struct {
	aborted AbortedSet
	open    map[int64]record.Offset // by producer, the first offset
}

// Outcomes reads the log's aborted and open transactions.
func (l *Log) Outcomes() (Outcomes, error) {
	aborts, err := l.Aborts()
	if err != nil {
		return Outcomes{}, err
	}
	producers, err := l.Producers()
	outcomes := Outcomes{NewAbortedSet(aborts), map[int64]record.Offset{}}
	for _, p := range producers {
		if p.InTransaction() {
			outcomes.open[p.ID] = p.TransactionStart
		}
	}
	return outcomes, err
}

// NewOutcomes returns the outcomes of no batches, to Add to.
func NewOutcomes() Outcomes { return Outcomes{AbortedSet{}, map[int64]record.Offset{}} }

// Add takes the next batch of a log that comes without a transaction index, as from a broker.
// A marker that does not parse ends nothing.
func (o Outcomes) Add(batch *record.Batch) {
	id := batch.ProducerID
	first, open := o.open[id]
	switch marker, isMarker, _ := batch.Marker(); {
	case batch.Transactional && !batch.Control && !open:
		o.open[id] = batch.BaseOffset
	case isMarker && open:
		delete(o.open, id)
		if !marker.Commit {
			o.aborted[id] = append(o.aborted[id], Abort{ProducerID: id, First: first, Marker: batch.BaseOffset})
		}
	}
}

// Committed reports whether a batch holds data that is neither aborted nor pending.
func (o Outcomes) Committed(batch *record.Batch) bool {
	return !batch.Control && !o.Aborted(batch) && !o.Pending(batch)
}

// FirstUndecided returns the start of the oldest open transaction, or end if that is lower.
func (o Outcomes) FirstUndecided(end record.Offset) record.Offset {
	for _, first := range o.open {
		end = min(end, first)
	}
	return end
}

// Aborted reports whether a batch holds data of an aborted transaction.
func (o Outcomes) Aborted(batch *record.Batch) bool { return o.aborted.Contains(batch) }

// Pending reports whether a batch holds data of a transaction that is still open.
func (o Outcomes) Pending(batch *record.Batch) bool {
	if !batch.Transactional || batch.Control {
		return false
	}
	first, open := o.open[batch.ProducerID]
	return open && batch.BaseOffset >= first
}

// Aborts returns the aborted transactions in the order of their markers. Where
// the broker would rebuild a transaction index, they come from the log itself.
func (l *Log) Aborts() ([]Abort, error) {
	var aborts []Abort
	for _, s := range l.Segments {
		if !s.sealed() {
			return l.replayAborts(aborts, s.Base)
		}
		for abort, err := range indexEntries[Abort](s.TransactionIndex) {
			if err != nil {
				return nil, err
			}
			aborts = append(aborts, abort)
		}
	}
	return aborts, nil
}

func (l *Log) replayAborts(aborts []Abort, from record.Offset) ([]Abort, error) {
	state, err := l.producersAt(from)
	if err != nil {
		return nil, err
	}
	for batch, err := range l.Batches(from, HeadersOnly) {
		if err != nil {
			return nil, err
		}
		abort, err := state.Apply(batch.Batch)
		if err != nil {
			return nil, InFile(batch.Segment.Log.Path(), err)
		}
		if abort != nil {
			aborts = append(aborts, *abort)
		}
	}
	return aborts, nil
}

// AbortedSet tells which batches belong to aborted transactions.
type AbortedSet map[int64][]Abort

// NewAbortedSet indexes what Log.Aborts returned.
func NewAbortedSet(aborts []Abort) AbortedSet {
	set := AbortedSet{}
	for _, abort := range aborts {
		set[abort.ProducerID] = append(set[abort.ProducerID], abort)
	}
	return set
}

// Contains reports whether a data batch was aborted.
func (set AbortedSet) Contains(batch *record.Batch) bool {
	if !batch.Transactional || batch.Control {
		return false
	}
	aborts := set[batch.ProducerID]
	i := sort.Search(len(aborts), func(i int) bool { return aborts[i].Marker > batch.LastOffset })
	return i < len(aborts) && aborts[i].First <= batch.LastOffset
}
