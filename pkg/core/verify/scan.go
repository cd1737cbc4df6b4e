package verify

import (
	"errors"
	"fmt"
	"math"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// reportEvery is how many bytes pass between two looks at the clock and the context.
const reportEvery = 256 << 10

// scan is one reading of one segment, and what it leaves for the checks that span segments.
type scan struct {
	segment *store.Segment
	// sealed is set if the broker will take the indexes as they are, so they must be complete.
	sealed bool

	findings []Finding
	totals   Totals
	normal   Normal
	err      error
	replaced bool

	end          record.Offset
	largest      record.Timestamp
	lastProducer record.Offset // the last offset written by an idempotent producer, or -1
	torn         *store.Fault
	endsInFault  bool
	overflows    bool

	offsets      offsetCheck
	times        timeCheck
	transactions transactionCheck
	epochs       []epochRun
}

func (c *checker) scan(segment *store.Segment, sealed bool) *scan {
	c.readers <- struct{}{}
	defer func() { <-c.readers }()
	s := &scan{segment: segment, sealed: sealed, end: segment.Base, largest: record.NoTimestamp, lastProducer: -1}
	s.openIndexes()
	var unreported int64
	salvager := store.Salvager{Fault: s.takeFault, Batch: func(batch *record.Batch) (err error) {
		s.takeBatch(batch)
		unreported += batch.Size
		if unreported >= reportEvery {
			err, unreported = c.report(unreported), 0
		}
		return err
	}}
	if c.opts.Deep {
		salvager.Deep, _ = c.decoders.Get().(*record.Decoder)
		if salvager.Deep == nil {
			salvager.Deep = segment.Log.NewDecoder()
			salvager.Deep.SkipHeaders = true
		}
		defer c.decoders.Put(salvager.Deep)
	}
	if s.err = errors.Join(segment.Salvage(salvager), c.report(unreported)); s.err == nil {
		s.finish()
	}
	s.closeIndexes()
	s.replaced = segment.Replaced()
	return s
}

func (c *checker) report(bytes int64) error {
	if c.opts.Progress != nil {
		c.opts.Progress(bytes)
	}
	c.pace.Wait(c.ctx, bytes)
	return c.ctx.Err()
}

func (s *scan) takeBatch(batch *record.Batch) {
	s.totals.Batches++
	if batch.BaseOffset > s.end && batch.Count >= 0 { // a legacy wrapper's header hides its first offset
		s.normal.Gaps++
		s.transactions.forget()
	}
	if batch.Count == 0 {
		s.normal.EmptyBatches++
	}
	if batch.LastOffset-s.segment.Base > math.MaxInt32 && !s.overflows {
		s.overflows = true
		s.add(
			newFinding(s.segment.Log, batch.Position, OffsetOverflow,
				"offset %d is too far above the segment's base for its indexes", batch.LastOffset),
			batch.BaseOffset,
			batch.LastOffset+1,
		)
	}
	s.largest = max(s.largest, batch.MaxTimestamp)
	s.offsets.take(batch, s.end)
	s.times.take(batch, s.end, s.largest)
	if batch.ProducerID != record.NoProducer {
		s.lastProducer = batch.LastOffset
	}
	s.transactions.take(batch)
	s.noteEpoch(batch)
	s.end, s.endsInFault = batch.LastOffset+1, false
}

func (s *scan) takeFault(fault *store.Fault) {
	if fault.Torn {
		s.torn = fault
		s.normal.TornTails++
		return
	}
	s.findings = append(s.findings, faultFinding(fault))
	if fault.Patch == nil {
		s.skipEntries(fault)
	}
}

// skipEntries skips the index entries for lost batches: the fault explains them.
func (s *scan) skipEntries(fault *store.Fault) {
	next := record.Offset(math.MaxInt64)
	s.end, s.endsInFault = fault.First, true
	if int64(fault.End) < s.segment.Log.Size() {
		s.end, next = fault.Next, fault.Next
	}
	s.offsets.skip(next)
	s.times.skip(next)
	s.transactions.skip(next)
}

func (s *scan) add(f Finding, first, next record.Offset) {
	f.Segment, f.Offsets = s.segment, change.Span(first, next)
	s.findings = append(s.findings, f)
}

func (s *scan) finish() {
	s.totals.Segments, s.totals.Bytes = 1, s.segment.Log.Size()
	if next := s.segment.Next(); next != nil && s.end < next.Base && !s.endsInFault {
		if s.indexesReachFurther(next.Base) {
			s.findings = append(s.findings, s.missing(next.Base, "its indexes"))
			s.endsInFault = true
			return
		}
		s.normal.Gaps++
		s.transactions.forget()
	}
	if !s.overflows { // no index of such a segment can be right
		s.finishIndexes()
	}
	s.checkTailOutsideLogDir()
}

// checkTailOutsideLogDir reports a half-written batch in a file outside any log dir. There only a
// preallocated index shows that a broker was writing, and that the copy was not cut short.
func (s *scan) checkTailOutsideLogDir() {
	if s.torn == nil || s.segment.Log.Partition().Dir != nil || s.normal.PreallocatedIndexes > 0 {
		return
	}
	f := faultFinding(s.torn)
	f.Detail += "; that is normal only in the newest segment of a killed or running node"
	s.findings, s.torn, s.normal.TornTails = append(s.findings, f), nil, 0
}

// indexesReachFurther distinguishes a file that lost its last batches from one that compaction shortened.
func (s *scan) indexesReachFurther(limit record.Offset) bool {
	offset, time := s.offsets.entry, s.times.entry
	return s.offsets.valid && offset.Offset >= s.end && offset.Offset < limit && int64(offset.Position) >= s.segment.Log.Size() ||
		s.times.valid && time.Offset >= s.end && time.Offset < limit && time.Timestamp > s.largest
}

func (s *scan) missing(next record.Offset, evidence string) Finding {
	size := record.Position(s.segment.Log.Size())
	return faultFinding(&store.Fault{
		Segment: s.segment, Kind: store.MissingRecords, Position: size, End: size, First: s.end, Next: next,
		Detail: fmt.Sprintf("the file ends before offset %d, but by %s there was more", s.end, evidence),
	})
}
