package compact

import (
	"context"
	"slices"

	"kdir/pkg/core/live"
	"kdir/pkg/core/rewrite"
	"kdir/store/record"
)

// servedScan works out what a cleaner would leave of a leader's log. It knows records by their
// offsets, since that broker's own cleaner may change the batches between two readings.
//
// It does not see the bare headers that stay for a producer's sake, nor which markers are still needed.
type servedScan struct {
	*explainedLog
	*engine
	worker *rewrite.Worker
	// survivors are the offsets of the records that stay.
	survivors []record.Offset
	hottest   hotKeys
	result    Result
}

func (l *explainedLog) scan(ctx context.Context, e *engine) (*Result, error) {
	if l.part.CleanableEnd <= l.Start {
		return nil, nil
	}
	s := &servedScan{explainedLog: l, engine: e, worker: rewrite.NewWorker(record.NewDecoder(l.limits))}
	if err := s.mark(ctx); err != nil {
		return nil, err
	}
	if err := s.measure(ctx); err != nil {
		return nil, err
	}
	return new(s.result), nil
}

func servedLocation(offset record.Offset) location { return location(offset+1) << 1 }

func servedOffset(at location) record.Offset { return record.Offset(at>>1) - 1 }

// each visits the cleanable batches. It decodes those of committed data.
func (s *servedScan) each(ctx context.Context, visit func(live.Consumed, []record.Record) error) error {
	for batch, err := range s.Batches(ctx, s.part.CleanableEnd, s.part.CleanableEnd) {
		var records []record.Record
		if err == nil && !batch.Control && !batch.Aborted {
			records, err = s.worker.Decoder.Records(batch.Batch)
		}
		if err == nil {
			err = visit(batch, records)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *servedScan) pastHorizon(b *record.Batch) bool {
	return b.HasDeleteHorizon && b.BaseTimestamp <= record.TimestampOf(s.Now)
}

func (s *servedScan) mark(ctx context.Context) error {
	keys := newKeyMap(s.Memory, s.topKeys > 0, nil)
	defer keys.close()
	var seen sightings
	for more := true; more; more = keys.nextRound() {
		s.result.Rounds++
		err := s.each(ctx, func(batch live.Consumed, records []record.Record) error {
			for i := range records {
				r, at := &records[i], servedLocation(records[i].Offset)
				if r.Value == nil && s.pastHorizon(batch.Batch) {
					at |= expiredBit
				}
				if r.Key != nil {
					seen.add(keys.hash(r.Key), at)
				}
			}
			if keys.putAll(&seen); s.result.Rounds == 1 {
				s.progress(batch.Size)
			}
			return nil
		})
		if err != nil {
			return err
		}
		keys.each(func(at location, count uint32) {
			s.result.DirtyKeys++
			if at&expiredBit == 0 {
				s.survivors = append(s.survivors, servedOffset(at))
			}
			if count > 1 {
				s.hottest.offer(at, count, s.topKeys)
			}
		})
	}
	slices.Sort(s.survivors)
	return nil
}

// measure rebuilds each batch from its survivors, and names the hottest keys as it passes them.
func (s *servedScan) measure(ctx context.Context) error {
	r, ranks, named := &s.result, map[record.Offset]int{}, make([]HotKey, len(s.hottest))
	for rank, hot := range s.hottest {
		ranks[servedOffset(hot.at)] = rank
	}
	err := s.each(ctx, func(batch live.Consumed, records []record.Record) error {
		s.progress(batch.Size)
		r.BytesBefore += batch.Size
		switch {
		case batch.Control && !s.pastHorizon(batch.Batch):
			r.BytesAfter += batch.Size
		case batch.Aborted && !batch.Control:
			r.RecordsBefore, r.AbortedRecords = r.RecordsBefore+int64(batch.Count), r.AbortedRecords+int64(batch.Count)
		}
		kept := 0
		for i := range records {
			if records[i].Key == nil {
				r.KeylessRecords++
			} else if s.survives(records[i].Offset) {
				kept++
			}
			if rank, isHot := ranks[records[i].Offset]; isHot {
				named[rank] = describeKey(s.Topic, slices.Clone(records[i].Key))
				named[rank].Records = int64(s.hottest[rank].count)
			}
		}
		r.RecordsBefore, r.RecordsAfter = r.RecordsBefore+int64(len(records)), r.RecordsAfter+int64(kept)
		if kept == 0 {
			return nil
		}
		s.worker.Out = s.worker.Out[:0]
		err := s.worker.Keep(batch.Batch, records, func(i int) bool { return s.survives(records[i].Offset) })
		r.BytesAfter += int64(len(s.worker.Out))
		return err
	})
	if s.topKeys > 0 {
		r.TopKeys = slices.DeleteFunc(named, func(key HotKey) bool { return key.Records == 0 }) // cleaned meanwhile
	}
	return err
}

func (s *servedScan) survives(offset record.Offset) bool {
	_, found := slices.BinarySearch(s.survivors, offset)
	return found
}
