package verify

import (
	"maps"

	"kdir/store"
	"kdir/store/record"
)

// transactionCheck checks that the transaction index lists each aborted
// transaction that still has records, from its start, and nothing else.
type transactionCheck struct {
	cursor[store.Abort]
	base record.Offset
	// start is the log start. Below it, Kafka's cleaner drops an abort's entry and then its marker, but keeps its records.
	start record.Offset
	// startMayLag is set if the broker may know a later log start.
	startMayLag bool
	seen        bool

	running map[int64]record.Offset // the first offset of each open transaction
	ended   map[int64]record.Offset // each producer's last marker
	// gapped is set after a gap or a fault, in which any transaction may have begun or ended.
	gapped bool
	// inherited are the aborts of transactions that may have begun in an earlier segment.
	inherited []abort
	unlisted  *abort
}

// abort is a marker, and where the index says that its transaction began.
type abort struct {
	producer      int64
	first, marker record.Offset
	listed        bool
}

func (c *transactionCheck) take(batch *record.Batch) {
	if batch.Transactional && !c.seen {
		c.seen, c.running, c.ended = true, map[int64]record.Offset{}, map[int64]record.Offset{}
	}
	if batch.Transactional && batch.Control {
		c.takeMarker(batch)
	} else if _, open := c.running[batch.ProducerID]; batch.Transactional && !open && batch.LastOffset >= c.start {
		c.running[batch.ProducerID] = batch.BaseOffset
	}
	if e := c.entry; c.valid && e.Marker <= batch.LastOffset {
		c.reject(c.read, e.Marker, "an entry has producer %d abort at offset %d, where the log has no such marker",
			e.ProducerID, e.Marker)
	}
}

func (c *transactionCheck) takeMarker(batch *record.Batch) {
	producer := batch.ProducerID
	first, hasRecords := c.running[producer]
	_, endedBefore := c.ended[producer]
	delete(c.running, producer)
	if marker, ok, _ := batch.Marker(); ok && !marker.Commit { // Salvage passes on no bad marker
		a := abort{producer: producer, first: first, marker: batch.LastOffset}
		a.listed = c.valid && c.entry.Marker == a.marker && c.entry.ProducerID == producer
		if a.listed {
			a.first = c.entry.First
			c.checkEntry(first, hasRecords)
		}
		switch {
		case !a.listed && batch.HasDeleteHorizon && c.startMayLag: // the cleaner has found none of its records readable
		case !a.listed && hasRecords && c.unlisted == nil:
			c.unlisted = &a
		case !endedBefore && !c.gapped:
			c.inherited = append(c.inherited, a)
		}
	}
	c.ended[producer] = batch.LastOffset
}

// checkEntry lets a transaction begin before its first record here only where compaction or an earlier segment explains it.
func (c *transactionCheck) checkEntry(first record.Offset, hasRecords bool) {
	e := c.entry
	previous, endedBefore := c.ended[e.ProducerID]
	stable := e.Marker + 1
	for _, start := range c.running {
		stable = min(stable, start)
	}
	switch {
	case e.First < 0 || e.First > e.Marker || endedBefore && e.First <= previous,
		hasRecords && (e.First > first || e.First < first && e.First >= max(c.base, c.start) && !c.gapped):
		c.reject(c.read, e.Marker, "an entry has the transaction aborted at offset %d begin at %d, which the log contradicts",
			e.Marker, e.First)
	case e.LastStable < 0 || e.LastStable > stable:
		c.reject(c.read, e.Marker, "an entry has the last stable offset %d, where the log allows %d at most", e.LastStable,
			stable)
	default:
		c.advance()
	}
}

func (c *transactionCheck) forget() {
	c.gapped = true
	clear(c.running)
}

func (c *transactionCheck) skip(next record.Offset) {
	c.forget()
	for c.valid && c.entry.Marker < next {
		c.advance()
	}
}

func (s *scan) addUnlistedAbort(a abort) {
	s.addAbout(store.TransactionIndex, BadTransactionIndex, a.first, a.marker+1,
		"the transaction that producer %d aborted is not listed from its start, so consumers would take it as committed",
		a.producer)
}

// checkTransactions follows the transactions that cross from one segment into another.
func (r *Result) checkTransactions(scans []*scan) {
	running := map[int64]record.Offset{}
	for _, s := range scans {
		c := &s.transactions
		for _, a := range c.inherited {
			first, open := running[a.producer]
			if open && (!a.listed || a.first > first) && s.sealed && !s.overflows && c.wrong == nil && c.unlisted == nil {
				a.first = first
				s.addUnlistedAbort(a)
				r.Findings = append(r.Findings, s.findings[len(s.findings)-1])
				break
			}
		}
		maps.DeleteFunc(running, func(producer int64, _ record.Offset) bool {
			_, ended := c.ended[producer]
			return ended || c.gapped
		})
		for producer, first := range c.running {
			if _, open := running[producer]; !open {
				running[producer] = first
			}
		}
	}
}
