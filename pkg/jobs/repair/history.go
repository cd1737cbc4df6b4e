package repair

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"kdir/store"
	"kdir/store/record"
)

// gap is damage that leaves the log, with what takes its place.
type gap struct {
	*store.Fault
	cut    int // its place among the cuts
	refill *store.Refill
	// lost is set if consumers could have read its offsets.
	lost bool

	// next is Fault.Next or, if that is unknown, an offset that leaves room for the markers.
	next record.Offset
	// before is the header of the last batch before it.
	before  record.Batch
	markers map[record.Offset]*possibleEnd
	// certain counts the markers that cannot have been in another gap.
	certain record.Offset
	// beyondIndex is set if it may span segments that are gone, of which its own segment's index knows nothing.
	beyondIndex bool
}

func (g *gap) holds(offset record.Offset) bool { return offset >= g.First && offset < g.next }

// transaction is a producer's batches since its last sound marker. With gaps among them it may have been several.
type transaction struct {
	// first is where its batches resumed after the latest possibleEnd, or -1; last is their newest offset.
	first, last      record.Offset
	producer         int64
	epoch            int16
	coordinatorEpoch int32
	possibleEnds     []*possibleEnd
	// aborts are the index entries whose markers are its own, lost or sound.
	aborts []store.Abort
	// ending is the outcome of the batches after the last possibleEnd.
	ending outcome
}

// possibleEnd is the gaps between two signs of an open transaction, such as its batches. The transaction may have ended in those gaps.
type possibleEnd struct {
	of *transaction
	// first and last span the records before the gaps. first is -1 if none is left.
	first, last record.Offset
	gaps        []*gap
	// until is the offset of the next sign, and limit is above any offset that the marker can have had.
	until, limit record.Offset
	epoch        int16 // the producer's, for the marker

	ended, continued bool // what is proven
	placed           bool
	outcome          outcome
}

const noEnd record.Offset = math.MaxInt64

// pending returns the possibleEnd that no sign of the transaction has followed yet.
func (t *transaction) pending() *possibleEnd {
	if n := len(t.possibleEnds); n > 0 && t.possibleEnds[n-1].until == noEnd {
		return t.possibleEnds[n-1]
	}
	return nil
}

// seenAt records the next sign of the producer.
func (t *transaction) seenAt(at record.Offset, epoch int16) {
	if d := t.pending(); d != nil {
		d.until = at
		if epoch > t.epoch {
			d.epoch++ // as each marker does under transactions v2
		}
	}
	t.epoch = max(t.epoch, epoch)
}

// nextBegan records proof that a later transaction of the producer began at start.
func (t *transaction) nextBegan(start record.Offset) {
	for _, d := range t.possibleEnds {
		if start > d.last && start <= d.until {
			d.ended, d.limit = true, min(d.limit, start)
		}
	}
}

// history follows a log's transactions across its gaps. Its evidence is the sound batches, the transaction indexes and the producer snapshots.
type history struct {
	log   *store.Log
	start record.Offset
	gaps  []*gap

	// What is still ahead.
	coming    []*gap
	snapshots []*store.File
	entries   []store.Abort // of the current segment's index

	segment           *store.Segment
	previous          record.Batch
	open              map[int64]*transaction
	coordinatorEpochs map[int64]int32
	// raisesEpoch holds the producers whose latest commit raised their epoch: under transactions v2 each marker does.
	raisesEpoch map[int64]bool

	// interrupted are the transactions that were open at a gap.
	interrupted []*transaction
	// unreliable are the segments whose index may lack an abort, and stale those where it does.
	unreliable map[*store.Segment]bool
	stale      []*store.Segment
}

var errReachedEnd = errors.New("the rest of the log is not wanted")

// readHistory reads the batches below the offset end.
func readHistory(log *store.Log, start, end record.Offset, gaps []*gap) (*history, error) {
	h := &history{
		log: log, start: start, gaps: gaps, coming: gaps, snapshots: log.Snapshots(),
		open: map[int64]*transaction{}, coordinatorEpochs: map[int64]int32{}, raisesEpoch: map[int64]bool{},
		unreliable: map[*store.Segment]bool{},
	}
	for _, s := range log.Unrecovered() {
		h.unreliable[s] = log.State() != store.Running
	}
	for _, s := range log.Segments {
		if s.Base > end {
			break
		}
		if err := h.readSegment(s, end); err != nil {
			return nil, err
		}
	}
	if len(gaps) > 0 {
		end = max(end, gaps[len(gaps)-1].Next)
	}
	h.passSnapshots(end)
	return h, nil
}

func (h *history) readSegment(s *store.Segment, end record.Offset) error {
	h.segment = s
	if err := h.readIndex(); err != nil {
		return err
	}
	var resume record.Position // a batch that does not decode is in a gap, though its CRC is good
	passGaps := func(before record.Position) (err error) {
		for ; err == nil && len(h.coming) > 0 && h.coming[0].Segment == s && h.coming[0].Position <= before; h.coming = h.coming[1:] {
			resume, err = h.coming[0].End, h.takeGap(h.coming[0])
		}
		return err
	}
	err := s.Salvage(store.Salvager{Fault: func(*store.Fault) {}, Batch: func(batch *record.Batch) error {
		if err := passGaps(batch.Position); err != nil || batch.Position < resume {
			return err
		}
		if batch.BaseOffset >= end {
			return errReachedEnd
		}
		h.takeBatch(batch)
		return nil
	}})
	if err == nil {
		err = passGaps(math.MaxInt64)
	}
	if h.distrustIf(len(h.entries) > 0); errors.Is(err, errReachedEnd) {
		return nil
	}
	return err
}

// readIndex distrusts an absent index too: it looks the same whether it was lost or nothing was aborted.
func (h *history) readIndex() (err error) {
	index := h.segment.TransactionIndex
	if h.entries, err = readableEntries(index); err != nil {
		return err
	}
	h.distrustIf(len(h.entries) == 0 || int64(len(h.entries))*store.AbortSize != index.Size())
	slices.SortStableFunc(h.entries, func(a, b store.Abort) int { return cmp.Compare(a.Marker, b.Marker) })
	return nil
}

func (h *history) distrustIf(wrong bool) {
	if wrong {
		h.unreliable[h.segment] = true
	}
}

// entriesIn takes the index entries for markers from first up to next. Earlier ones have matched nothing.
func (h *history) entriesIn(first, next record.Offset) (entries []store.Abort) {
	for ; len(h.entries) > 0 && h.entries[0].Marker < next; h.entries = h.entries[1:] {
		if h.distrustIf(h.entries[0].Marker < first); h.entries[0].Marker >= first {
			entries = append(entries, h.entries[0])
		}
	}
	return entries
}

func (h *history) takeBatch(batch *record.Batch) {
	h.passSnapshots(batch.BaseOffset)
	h.previous, h.previous.Raw = *batch, nil
	switch {
	case batch.Transactional && batch.Control:
		h.takeMarker(batch)
	case batch.Transactional:
		t := h.transactionOf(batch.ProducerID)
		if d := t.pending(); d != nil {
			d.ended = batch.ProducerEpoch > t.epoch // a transaction's records all have one epoch
			d.continued = h.raisesEpoch[t.producer] && batch.ProducerEpoch == t.epoch
		}
		t.seenAt(batch.BaseOffset, batch.ProducerEpoch)
		t.last = batch.LastOffset
		if t.first < 0 {
			t.first = batch.BaseOffset
		}
	}
}

func (h *history) transactionOf(producer int64) *transaction {
	if h.open[producer] == nil {
		h.open[producer] = &transaction{producer: producer, first: -1, coordinatorEpoch: h.coordinatorEpochs[producer]}
	}
	return h.open[producer]
}

func (h *history) takeMarker(batch *record.Batch) {
	marker, isMarker, _ := batch.Marker() // Salvage passes on no bad marker
	t := h.transactionOf(batch.ProducerID)
	delete(h.open, t.producer)
	hasRecords, d := t.first >= 0 && t.last >= h.start, t.pending()
	if raised := batch.ProducerEpoch == t.epoch+1; d != nil {
		d.continued = h.raisesEpoch[t.producer] && raised
	} else if marker.Commit && t.first >= 0 {
		h.raisesEpoch[t.producer] = raised
	}
	t.seenAt(batch.BaseOffset, batch.ProducerEpoch)
	if !isMarker {
		return
	}
	h.coordinatorEpochs[t.producer], t.ending = marker.CoordinatorEpoch, committed
	if marker.Commit {
		return
	}
	t.ending = aborted
	for _, entry := range h.entriesIn(batch.BaseOffset, batch.BaseOffset+1) {
		if h.distrustIf(entry.ProducerID != t.producer); entry.ProducerID == t.producer {
			t.takeAbort(entry)
			return
		}
	}
	// An entry that ends the same records in a gap may be this marker's own, with its offset damaged.
	for i, entry := range t.aborts {
		if d != nil && entry.First <= d.last && entry.Marker > d.last {
			t.aborts[i].Marker, hasRecords = batch.BaseOffset, true
		}
	}
	if h.distrustIf(hasRecords); hasRecords || len(t.possibleEnds) > 0 && t.last >= h.start {
		h.stale = append(h.stale, h.segment)
	}
}

func (t *transaction) takeAbort(entry store.Abort) {
	t.aborts = append(t.aborts, entry)
	t.nextBegan(entry.First)
}

func (h *history) takeGap(g *gap) error {
	if g.refill != nil {
		for batch, err := range g.refill.Batches() {
			if err != nil {
				return err
			}
			h.takeBatch(batch.Batch)
		}
		return nil
	}
	h.passSnapshots(g.First)
	g.before = h.previous
	if g.OpenEnded {
		g.next = max(g.next, g.First+record.Offset(len(h.open)))
	}
	for len(h.snapshots) > 0 && h.snapshots[0].Base < g.Next {
		h.snapshots, g.beyondIndex = h.snapshots[1:], true // it shows neither side of the gap
	}
	orphans, err := h.orphanedEntries(g)
	if err != nil {
		return err
	}
	if !g.MayHoldMarker() {
		return nil
	}
	for _, t := range h.open {
		if t.pending() == nil {
			if len(t.possibleEnds) == 0 {
				h.interrupted = append(h.interrupted, t)
			}
			t.possibleEnds = append(t.possibleEnds,
				&possibleEnd{of: t, first: t.first, last: t.last, epoch: t.epoch, until: noEnd, limit: noEnd})
			t.first = -1
		}
		t.pending().gaps = append(t.pending().gaps, g)
	}
	for _, entry := range append(h.entriesIn(g.First, g.next), orphans...) {
		t := h.open[entry.ProducerID]
		fits := t != nil && entry.First <= t.last || h.mayBeUnseen(entry.First)
		if h.distrustIf(!fits); fits && t != nil {
			t.takeAbort(entry)
		}
	}
	return nil
}

// orphanedEntries reads the transaction indexes that have outlived the log files of a gap.
func (h *history) orphanedEntries(g *gap) (entries []store.Abort, err error) {
	for _, f := range h.log.Debris {
		if f.Stage != store.InUse || !g.holds(f.Base) {
			continue
		}
		g.beyondIndex = true
		if f.Kind == store.TransactionIndex {
			more, err := readableEntries(f)
			if err != nil {
				return nil, err
			}
			entries = append(entries, more...)
		}
	}
	return entries, nil
}

// readableEntries returns a transaction index's entries up to any damage.
func readableEntries(index *store.File) (entries []store.Abort, err error) {
	for entry, err := range index.Aborts() {
		if err == nil {
			entries = append(entries, entry)
		} else if !store.IsDamage(err) {
			return nil, err
		}
	}
	return entries, nil
}

// mayBeUnseen reports whether a transaction can have begun at an offset without the history having seen it.
func (h *history) mayBeUnseen(offset record.Offset) bool {
	return offset >= 0 && offset < max(h.start, h.log.Segments[0].Base) ||
		slices.ContainsFunc(h.gaps, func(g *gap) bool { return g.refill == nil && g.holds(offset) })
}

func (h *history) passSnapshots(upTo record.Offset) {
	for ; len(h.snapshots) > 0 && h.snapshots[0].Base <= upTo; h.snapshots = h.snapshots[1:] {
		if producers, err := h.snapshots[0].Producers(); err == nil { // a damaged one proves nothing
			h.takeSnapshot(h.snapshots[0].Base, producers)
		}
	}
}

// takeSnapshot learns nothing of a producer that is not listed: a broker that found no snapshot has forgotten it.
func (h *history) takeSnapshot(at record.Offset, producers []store.Producer) {
	for _, p := range producers {
		h.coordinatorEpochs[p.ID] = max(p.CoordinatorEpoch, 0)
		if t := h.open[p.ID]; t != nil {
			over := !p.InTransaction() || p.TransactionStart > t.last
			if d := t.pending(); d != nil && over {
				d.ended = true
			}
			t.seenAt(at, p.Epoch)
			t.nextBegan(p.TransactionStart)
			for _, d := range t.possibleEnds {
				d.continued = d.continued || p.InTransaction() && p.TransactionStart <= d.last
			}
			if over {
				delete(h.open, p.ID)
			}
		}
		if h.open[p.ID] == nil && p.InTransaction() && h.mayBeUnseen(p.TransactionStart) {
			t := h.transactionOf(p.ID)
			t.last, t.epoch = p.TransactionStart, p.Epoch
		}
	}
}
