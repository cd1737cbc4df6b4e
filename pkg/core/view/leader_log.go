package view

import (
	"iter"

	"kdir/store"
	"kdir/store/record"
)

// leaderLog is what the protocol tells of a leader's log.
type leaderLog struct {
	start, end record.Offset
	bytes      int64
	compacted  bool
	batches    func(from, to record.Offset) iter.Seq2[*record.Batch, error]
}

// bytesAfter returns how much of the leader's log lies past the end of a follower's.
// No request tells that, so it is the leader's size less what the follower holds of it.
// Where compaction or a later start spoils that sum, the follower's bytes for each offset fill in.
// Such a guess is checked against the leader's batches if it is above worthChecking.
func (l leaderLog) bytesAfter(log *store.Log, worthChecking int64) (int64, error) {
	start, err := log.LocalStartOffset()
	if err != nil {
		return 0, err
	}
	end, err := log.EndOffset()
	if err != nil || end >= l.end {
		return 0, err
	}
	if end <= l.start {
		return l.bytes, nil
	}
	var held float64
	oldest := float64(l.bytes) / float64(l.end-l.start) // bytes for each offset
	newest := oldest
	for _, s := range log.Segments {
		next := end
		if s.Next() != nil {
			next = s.Next().Base
		}
		if next <= max(s.Base, l.start) || s.Size == 0 {
			continue
		}
		newest = float64(s.Size) / float64(next-s.Base)
		if held == 0 {
			oldest = newest
		}
		held += newest * float64(next-max(s.Base, l.start))
	}
	if len(log.Segments) > 0 {
		start = log.Segments[0].Base
	}
	missing := float64(l.bytes) - held - oldest*float64(max(start-l.start, 0))
	if l.compacted || start > l.start || missing <= 0 {
		missing = max(missing, newest*float64(l.end-end))
		if missing > float64(worthChecking) {
			if sampled, err := l.sampleFrom(end); err == nil { // kdir may lack the right to read
				missing = sampled
			}
		}
	}
	return min(int64(missing+0.5), l.bytes), nil
}

// sampleFrom estimates the bytes from an offset to the end, by the first batches of each of some equal ranges.
func (l leaderLog) sampleFrom(first record.Offset) (total float64, err error) {
	const ranges, bytesOfEach = 16, 2 << 20
	var perOffset float64
	for i := range record.Offset(ranges) {
		from, to := first+(l.end-first)*i/ranges, first+(l.end-first)*(i+1)/ranges
		reached, bytes := from, 0.0
		for batch, err := range l.batches(from, to) {
			if err != nil {
				return 0, err
			}
			reached = min(batch.LastOffset+1, to)
			bytes += float64(batch.Size) * float64(
				reached-max(batch.BaseOffset, from),
			) / float64(batch.LastOffset+1-batch.BaseOffset)
			if bytes >= bytesOfEach {
				break
			}
		}
		switch {
		case l.compacted && bytes < bytesOfEach: // the rest of the range is a gap
			total += bytes
			continue
		case reached > from: // otherwise the range is above the high watermark, and like the one before
			perOffset = bytes / float64(reached-from)
		}
		total += perOffset * float64(to-from)
	}
	return total, nil
}
