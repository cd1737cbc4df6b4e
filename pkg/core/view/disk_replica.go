package view

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"
	"time"

	"kdir/pkg/core/policy"
	"kdir/store"
	"kdir/store/record"
)

const (
	// ingestWindow is how far back ingest is measured: a week evens out the days.
	ingestWindow = 7 * 24 * time.Hour
	// beforeKafka is the start of 2011. An earlier timestamp is not a time of writing.
	beforeKafka record.Timestamp = 1_293_840_000_000
)

// reading is one partition's facts, and the first thing that went wrong with them.
type reading struct {
	Replica
	debris Leftover
	err    error
}

func (r *reading) read(log *store.Log, detail Detail) {
	if detail >= Offsets {
		start, err := log.StartOffset()
		r.StartOffset = r.fact(int64(start), err)
		end, err := log.EndOffset()
		r.EndOffset = r.fact(int64(end), err)
	}
	r.SizeBytes, r.DiskBytes, r.Segments = Known(log.Size()), Known(log.DiskBytes()), Known(int64(len(log.Segments)))
	r.debris = Leftover{
		Kind:           DeletedFiles,
		TopicPartition: log.TopicPartition,
		Path:           log.Path,
		Files:          len(log.Debris),
		DiskBytes:      store.DiskBytes(log.Debris),
	}
	if detail >= Times && r.StartOffset.Known && !r.IsEmpty() {
		r.Oldest = r.timestamp(oldestTimestamp(log, record.Offset(r.StartOffset.Value)))
		r.Newest = r.timestamp(newestTimestamp(log))
	}
}

func (r *reading) fact(value int64, err error) Fact[int64] {
	r.err = cmp.Or(r.err, err)
	return FactOf(value, err)
}

func (r *reading) timestamp(t record.Timestamp, err error) Fact[int64] {
	if t < 0 && err == nil {
		return Fact[int64]{}
	}
	return r.fact(int64(t), err)
}

func oldestTimestamp(log *store.Log, start record.Offset) (record.Timestamp, error) {
	for batch, err := range log.Batches(start, store.HeadersOnly) {
		switch {
		case err != nil:
			return 0, err
		case batch.Control || batch.Count == 0:
		case batch.LogAppendTime || batch.Magic == 0:
			return batch.MaxTimestamp, nil
		case batch.Magic == 2 && batch.BaseOffset >= start && !batch.HasDeleteHorizon:
			return batch.BaseTimestamp, nil
		default:
			return decodeOldestTimestamp(log, start)
		}
	}
	return record.NoTimestamp, nil
}

// decodeOldestTimestamp is for a first batch whose header does not tell.
func decodeOldestTimestamp(log *store.Log, start record.Offset) (record.Timestamp, error) {
	decoder := log.NewDecoder()
	for batch, err := range log.Batches(start, store.Checked) {
		if err != nil {
			return 0, err
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return 0, err
		}
		for _, r := range records {
			if r.Offset >= start && !batch.Control {
				return r.Timestamp, nil
			}
		}
	}
	return record.NoTimestamp, nil
}

func newestTimestamp(log *store.Log) (record.Timestamp, error) {
	for _, segment := range slices.Backward(log.Segments) {
		if segment.Size == 0 {
			continue
		}
		if largest, err := segment.LargestTimestamp(); err != nil || largest != record.ErasedTimestamp {
			return largest, err
		}
	}
	return record.NoTimestamp, nil
}

func largestTimestamp(log *store.Log) (record.Timestamp, error) {
	largest := record.NoTimestamp
	for _, segment := range log.Segments {
		stamp, err := segment.LargestTimestamp()
		if err != nil {
			return 0, err
		}
		largest = max(largest, stamp)
	}
	return largest, nil
}

// StampBlocksRetention reports whether a timestamp is far enough ahead to matter: by more than clocks differ, and a tenth of the limit.
func StampBlocksRetention(stamp int64, now time.Time, retentionMillis int64) bool {
	return retentionMillis >= 0 && stamp-now.UnixMilli() > max(time.Hour.Milliseconds(), retentionMillis/10)
}

// recentWrites returns the bytes of the newest segments that cover the ingest
// window, and when the first of them was begun.
func recentWrites(log *store.Log, oldest Fact[int64], newest record.Timestamp) (Writes, error) {
	cutoff := newest - record.Timestamp(ingestWindow.Milliseconds())
	since, first := record.Timestamp(oldest.Value), 0
	if start, _ := log.StartOffset(); since < cutoff || start > log.Segments[0].Base {
		first = sort.Search(len(log.Segments)-1, func(i int) bool {
			batch, _ := log.Segments[i+1].FirstBatch() // a damaged one only widens the window
			return batch == nil || batch.WrittenAt() > cutoff
		})
		batch, err := log.Segments[first].FirstBatch()
		if err != nil {
			return Writes{}, err
		}
		if batch != nil {
			since = batch.WrittenAt()
		}
	}
	if since < beforeKafka || since > newest {
		return Writes{}, nil
	}
	writes := Writes{Since: int64(since)}
	for _, s := range log.Segments[first:] {
		writes.Bytes += s.Size
	}
	return writes, nil
}

// dirtyRatio is the share of the closed segments that the cleaner has yet to go through, up to the first that
// waits out the compaction lag. Unlike the cleaner's ratio, it counts what an open transaction or a timestamp
// far ahead holds back, since those do stall the cleaner.
func dirtyRatio(log *store.Log, now record.Timestamp, minLagMillis int64) (float64, error) {
	firstDirty, _, err := log.Checkpoint(store.CleanerOffsets)
	if err != nil {
		return 0, err
	}
	if end, err := log.EndOffset(); err != nil || firstDirty > end {
		firstDirty = 0 // as for the broker, which then starts over
	}
	var dirty, closed int64
	for _, s := range log.Segments {
		if s.Next() == nil {
			break
		}
		if s.Next().Base > firstDirty {
			if waits, err := withinLag(s, now, minLagMillis); err != nil {
				return 0, err
			} else if waits {
				break
			}
			dirty += s.Size
		}
		closed += s.Size
	}
	return float64(dirty) / float64(max(closed, 1)), nil
}

func withinLag(s *store.Segment, now record.Timestamp, lagMillis int64) (bool, error) {
	if lagMillis <= 0 {
		return false, nil
	}
	newest, _, err := policy.NewestIn(s)
	return int64(now-newest) < lagMillis && !StampBlocksRetention(int64(newest), now.Time(), lagMillis), err
}

// countRecords counts what a read_uncommitted consumer would get. It decodes
// only the batches whose header does not tell.
func countRecords(
	batches iter.Seq2[*record.Batch, error],
	decoder *record.Decoder,
	start record.Offset,
) (count int64, err error) {
	for batch, err := range batches {
		switch {
		case err != nil:
			return 0, err
		case batch.Control:
			continue
		case batch.Count >= 0 && batch.BaseOffset >= start:
			count += int64(batch.Count)
			continue
		}
		records, err := decoder.Records(batch)
		if err != nil {
			return 0, fmt.Errorf("the batch that ends at offset %d: %w", batch.LastOffset, err)
		}
		count += int64(len(records) - sort.Search(len(records), func(i int) bool { return records[i].Offset >= start }))
	}
	return count, nil
}
