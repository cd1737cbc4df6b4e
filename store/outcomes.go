package store

import "kdir/store/record"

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

// Committed tells whether a batch holds data that is neither aborted nor pending.
func (o Outcomes) Committed(batch *record.Batch) bool {
	return !batch.Control && !o.aborted.Contains(batch) && !o.pending(batch)
}

// FirstUndecided returns the start of the oldest open transaction, or end if that is lower.
func (o Outcomes) FirstUndecided(end record.Offset) record.Offset {
	for _, first := range o.open {
		end = min(end, first)
	}
	return end
}

func (o Outcomes) pending(batch *record.Batch) bool {
	if !batch.Transactional || batch.Control {
		return false
	}
	first, open := o.open[batch.ProducerID]
	return open && batch.BaseOffset >= first
}
