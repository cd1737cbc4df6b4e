package backup

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/store/record"
	"kdir/store/repository"
)

// A transaction's markers reach its partitions at slightly different times, so a cut by time can
// fall between them. A log does not say which markers belong together. But a producer's
// transactions do not overlap: sorted by time, its markers are a sequence of whole transactions.
// So a restore looks for the last boundary between two of them that can be proved, and aborts what follows.

const (
	// markerSpread is how far apart, in milliseconds, one transaction's markers are looked for.
	markerSpread record.Timestamp = 5000
	notEnded     record.Timestamp = math.MaxInt64
)

// ending is how one transaction ends on one partition.
type ending struct {
	partition *timeline
	producer  int64
	// epoch and written are those of its last records, or -1 if none was read.
	epoch   int16
	written record.Timestamp
	// time is notEnded if its marker was not read.
	time   record.Timestamp
	offset record.Offset
	// commit is its outcome, if that is known.
	commit, outcomeKnown bool
	beforeCut, withdrawn bool
}

// scan finds where a timeline's tail is cut, and the transactions that end near there.
func (s *Source) scan(ctx context.Context, line *timeline, at record.Timestamp) error {
	extents, err := s.repository.Extents(ctx, line.tail)
	if err != nil {
		return err
	}
	line.promised = map[int64]bool{}
	stretches, lastTransactional := line.stretchesToScan(extents, at)
	next, passed, whole := stretches[len(stretches)-1].from, false, true
	open := map[int64]*ending{}
	line.cut = line.tail.End
	for batch, err := range s.batchesOf(stretches)(ctx, 0, line.tail.End) {
		if err == nil && !passed && batch.LastOffset >= line.from && batch.MaxTimestamp >= at {
			passed = true
			line.cut, err = s.cutIn(batch, next, at)
		}
		if err != nil {
			return err
		}
		if passed && (batch.BaseOffset >= lastTransactional || batch.Control && batch.MaxTimestamp > at+markerSpread) {
			whole = batch.BaseOffset >= lastTransactional
			break
		}
		if next = max(next, batch.LastOffset+1); batch.Transactional {
			if err := line.take(batch, open, !passed); err != nil {
				return err
			}
		}
	}
	line.committed = slices.AppendSeq(line.committed, maps.Keys(line.promised))
	for _, e := range open {
		if !line.promised[e.producer] {
			e.commit, e.outcomeKnown = line.tail.Committed(e.producer), whole
			line.endings = append(line.endings, e)
		}
	}
	return nil
}

// stretchesToScan begins at the first transaction that the head leaves undecided. It also returns
// the offset from which the tail has no transaction. Without any, only the extent with the cut is read.
func (line *timeline) stretchesToScan(
	extents []repository.Extent,
	at record.Timestamp,
) (stretches []stretch, lastTransactional record.Offset) {
	if head := line.head; head != nil {
		from := slices.Min(append([]record.Offset{head.End}, head.Withdrawn...))
		for _, p := range head.Producers {
			if p.Open {
				from = min(from, p.First)
			}
			if p.Committed {
				line.promised[p.ID] = true
			}
		}
		stretches = []stretch{{withdrawing(head, nil), from, head.End}}
	}
	from := line.tail.End
	for _, e := range extents {
		if e.End > line.from && (e.Transactional || e.MaxTimestamp >= at) {
			from = min(from, max(e.First, line.from))
		}
		if e.Transactional {
			lastTransactional = e.End
		}
	}
	return append(stretches, stretch{line.tail, from, line.tail.End}), lastTransactional
}

// take notes a transaction's records or its marker.
func (line *timeline) take(batch *record.Batch, open map[int64]*ending, beforeCut bool) error {
	id := batch.ProducerID
	e := cmp.Or(open[id], &ending{partition: line, producer: id, epoch: -1, written: record.NoTimestamp, time: notEnded})
	if !batch.Control {
		e.epoch, e.written, open[id] = batch.ProducerEpoch, max(e.written, batch.WrittenAt()), e
		return nil
	}
	marker, isMarker, err := batch.Marker()
	if !isMarker {
		return err
	}
	delete(open, id)
	e.time, e.offset, e.commit, e.outcomeKnown, e.beforeCut = batch.MaxTimestamp, batch.BaseOffset, marker.Commit, true, beforeCut
	// What the snapshot before has decided stays so.
	switch inHead := line.head != nil && e.offset < line.head.End; {
	case line.head == nil && e.time < line.known:
	case inHead && !slices.Contains(line.head.Withdrawn, e.offset):
	case !inHead && line.promised[id]:
		if delete(line.promised, id); !beforeCut {
			line.committed = append(line.committed, id)
		}
	default:
		line.endings = append(line.endings, e)
	}
	return nil
}

// withdrawn returns the offsets of the commit markers that are restored as aborts.
func (line *timeline) withdrawn() (offsets []record.Offset) {
	for _, e := range line.endings {
		if e.withdrawn {
			offsets = append(offsets, e.offset)
		}
	}
	return slices.Clip(offsets)
}

// keepTransactionsWhole withdraws the commits of which the cuts may have left out a part.
func (s *Source) keepTransactionsWhole(topics []topicTimeline) {
	byProducer, endEarly := map[int64][]*ending{}, []string{}
	for _, t := range topics {
		for _, line := range t.partitions {
			if line.tail == nil && !t.Deleted && len(line.head.Producers) > 0 {
				endEarly = append(endEarly, partitionNames(t.Name, []int32{line.head.Number})...)
			}
			for _, e := range line.endings {
				byProducer[e.producer] = append(byProducer[e.producer], e)
			}
		}
	}
	withdrawn := false
	for _, producer := range slices.Sorted(maps.Keys(byProducer)) {
		endings, boundary, proved := byProducer[producer], 0, true
		slices.SortStableFunc(endings, func(a, b *ending) int { return cmp.Compare(a.time, b.time) })
		if len(endEarly) == 0 {
			boundary, proved = lastBoundary(endings)
		}
		if !proved {
			s.note("Producer %d ended transactions too quickly to prove that its last restored one, from %s, is whole.",
				producer, formatMillis(endings[boundary-1].time))
		}
		for _, e := range endings[boundary:] {
			e.withdrawn = e.beforeCut && e.commit
			withdrawn = withdrawn || e.withdrawn
		}
	}
	if withdrawn && len(endEarly) > 0 {
		s.note(
			"The backup holds %s only up to the snapshot before that time, so later transactions are aborted on every partition.",
			ui.List(endEarly, maxNamed),
		)
	}
}

func formatMillis(t record.Timestamp) string {
	return t.Time().UTC().Format("2006-01-02T15:04:05.000Z")
}

// lastBoundary returns how many of a producer's endings, sorted by time, are whole transactions before the
// cuts. If none of the last boundaries can be proved, it takes the longest pause among them.
func lastBoundary(endings []*ending) (count int, proved bool) {
	last := slices.IndexFunc(endings, func(e *ending) bool { return !e.beforeCut })
	if last < 0 {
		return len(endings), true
	}
	pause := func(at int) record.Timestamp {
		if endings[at].time == notEnded {
			return 0
		}
		return endings[at].time - endings[at-1].time
	}
	longest := last
	for at := last; at > 0; at-- {
		if endings[at-1].precedes(endings[at:]) {
			return at, true
		}
		if pause(at) > pause(longest) {
			longest = at
		}
		if endings[last-1].time-endings[at-1].time > markerSpread {
			return longest, false
		}
	}
	return 0, true
}

// precedes reports whether all of the later endings are known to belong to later transactions.
func (e *ending) precedes(later []*ending) bool {
	for _, next := range later {
		another := next.partition == e.partition || next.written > e.time ||
			next.outcomeKnown && next.commit != e.commit || min(next.epoch, e.epoch) >= 0 && next.epoch != e.epoch
		if !another || next.time != notEnded {
			return another
		}
	}
	return true
}
