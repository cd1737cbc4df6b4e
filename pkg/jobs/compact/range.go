package compact

import (
	"fmt"
	"math"
	"slices"

	"kdir/pkg/base/units"
	"kdir/pkg/core/removal"
	"kdir/store"
	"kdir/store/record"
)

// findRange works out the cleanable offsets and whether they are due, by the
// rules of Kafka's LogCleanerManager.
func (part *Partition) findRange(options Options) error {
	part.Due, part.Trigger, part.Rolls, part.Blockers = false, "", false, nil
	segments, now := part.log.Segments[len(part.Retention):], record.TimestampOf(options.Now)
	end, err := part.log.EndOffset()
	if err != nil || len(segments) == 0 {
		part.FirstDirtyOffset, part.CleanableEnd = end, end
		return err
	}
	if part.FirstDirtyOffset, err = firstDirtyOffset(part.log, segments[0].Base, end); err != nil {
		return err
	}
	closed := segments[:len(segments)-1]
	if options.Roll && part.log.Active().Size > 0 {
		closed = segments
	}
	limits, err := part.limits(closed, end, now)
	if err != nil {
		return err
	}
	part.applyLimits(segments, limits, end)
	cleanable := below(segments, part.CleanableEnd)
	part.CleanBytes, part.DirtyBytes, part.DirtyRatio = sizeOf(below(cleanable, part.FirstDirtyOffset)), 0, 0
	part.UncleanableBytes = sizeOf(segments[len(cleanable):])
	if part.FirstDirtyOffset < part.CleanableEnd {
		part.DirtyBytes = sizeOf(from(cleanable, part.FirstDirtyOffset))
	}
	if part.DirtyBytes > 0 {
		part.DirtyRatio = float64(part.DirtyBytes) / float64(part.CleanBytes+part.DirtyBytes)
	}
	part.Rolls = len(cleanable) == len(segments)
	return part.decide(closed, now, options.Force)
}

func firstDirtyOffset(log *store.Log, firstBase, end record.Offset) (record.Offset, error) {
	start, err := log.StartOffset()
	if err != nil {
		return 0, err
	}
	start = max(start, firstBase)
	checkpoint, listed, err := log.Checkpoint(store.CleanerOffsets)
	if !listed || checkpoint < start || checkpoint > end {
		return start, err
	}
	return checkpoint, err
}

// limits returns what each rule says is the first offset not to clean.
func (part *Partition) limits(closed []*store.Segment, end record.Offset, now record.Timestamp) ([]Blocker, error) {
	var limits []Blocker
	if active := part.log.Active(); !slices.Contains(closed, active) {
		limits = append(limits,
			Blocker{Kind: ActiveSegment, Offset: &active.Base, Detail: "the active segment is not cleaned until it rolls"})
	}
	watermark, err := part.log.HighWatermark()
	if err != nil {
		return nil, err
	}
	if watermark < end {
		limits = append(limits, watermarkBlocker(watermark))
	}
	if part.keptFrom < end {
		limits = append(limits, part.unreadBlocker())
	}
	producers, err := part.log.Producers()
	if err != nil {
		return nil, err
	}
	for _, p := range producers {
		if p.InTransaction() {
			limits = append(limits, transactionBlocker(p))
		}
	}
	young, err := part.firstYoung(part.dirty(closed, end), now)
	return append(limits, young...), err
}

func watermarkBlocker(watermark record.Offset) Blocker {
	return Blocker{Kind: HighWatermark, Offset: &watermark,
		Detail: fmt.Sprintf("offsets from the high watermark %d on are not known to be replicated", watermark)}
}

func (part *Partition) unreadBlocker() Blocker {
	return Blocker{Kind: KeptUnread, Offset: &part.keptFrom, Detail: fmt.Sprintf(
		"--keep-unread keeps the records from offset %d on, unread by %s", part.keptFrom, removal.ListUnread(part.unread),
	)}
}

func transactionBlocker(p store.Producer) Blocker {
	return Blocker{Kind: OpenTransaction, Offset: &p.TransactionStart, ProducerID: &p.ID,
		Detail: fmt.Sprintf("producer %d (epoch %d) has had a transaction open since offset %d, and last wrote at %s",
			p.ID, p.Epoch, p.TransactionStart, units.FormatTimestamp(int64(p.Timestamp)))}
}

// dirty returns those of the closed segments that the cleaner has not finished with.
func (part *Partition) dirty(closed []*store.Segment, end record.Offset) []*store.Segment {
	if len(closed) > 0 && closed[len(closed)-1].Next() != nil {
		end = closed[len(closed)-1].Next().Base
	}
	if part.FirstDirtyOffset >= end {
		return nil
	}
	return from(closed, part.FirstDirtyOffset)
}

func (part *Partition) firstYoung(dirty []*store.Segment, now record.Timestamp) ([]Blocker, error) {
	lag := part.settings.minLag.Int()
	if lag <= 0 {
		return nil, nil
	}
	for _, s := range dirty {
		newest, err := s.LargestTimestamp()
		if err == nil {
			err = s.CheckTimeIndex()
		}
		if err != nil {
			return nil, err
		}
		if newest < 0 {
			newest = record.TimestampOf(s.Log.ModTime())
		}
		if int64(now-newest) < lag {
			return []Blocker{{Kind: MinLag, Offset: &s.Base,
				Detail: fmt.Sprintf("min.compaction.lag.ms is %s (%s), so the segment at offset %d must wait until %s",
					units.FormatMillis(lag), part.settings.minLag.Origin, s.Base,
					units.FormatTimestamp(int64(after(newest, lag))))}}, nil
		}
	}
	return nil, nil
}

// applyLimits ends the range at the lowest limit, rounded down to a segment,
// and lists those that hold bytes back, the tightest first.
func (part *Partition) applyLimits(segments []*store.Segment, limits []Blocker, end record.Offset) {
	slices.SortStableFunc(limits, func(a, b Blocker) int { return int(*a.Offset - *b.Offset) })
	part.CleanableEnd = end
	for _, limit := range limits {
		held := from(segments, *limit.Offset)
		part.CleanableEnd = min(part.CleanableEnd, held[0].Base)
		limit.Bytes = sizeOf(held)
		if limit.Bytes > 0 {
			part.Blockers = append(part.Blockers, limit)
		}
	}
}

func (part *Partition) decide(closed []*store.Segment, now record.Timestamp, force bool) error {
	overdue, err := part.pastMaxLag(closed, now)
	switch {
	case err != nil:
		return err
	case part.DirtyRatio > part.MinDirtyRatio:
		part.Trigger = ByRatio
	case overdue:
		part.Trigger = ByMaxLag
	case force && part.CleanBytes+part.DirtyBytes > 0: // even a clean log may have tombstones to drop
		part.Trigger = ByForce
	case part.DirtyBytes > 0:
		part.Blockers = slices.Insert(part.Blockers, 0, Blocker{Kind: LowRatio, Bytes: part.DirtyBytes,
			Detail: fmt.Sprintf("%s is dirty, and min.cleanable.dirty.ratio (%s) asks for more than %s",
				units.FormatPercent(part.DirtyRatio), part.settings.minRatio.Origin, units.FormatPercent(part.MinDirtyRatio))})
	}
	part.Due = part.Trigger != ""
	part.Rolls = part.Rolls && part.Due
	return nil
}

func (part *Partition) pastMaxLag(closed []*store.Segment, now record.Timestamp) (bool, error) {
	if part.DirtyBytes == 0 || part.settings.maxLag == math.MaxInt64 {
		return false, nil
	}
	for _, s := range from(closed, part.FirstDirtyOffset) {
		first, err := s.FirstBatch()
		if err != nil {
			return false, err
		}
		if first != nil && first.MaxTimestamp > 0 && int64(now-first.MaxTimestamp) > part.settings.maxLag {
			return true, nil
		}
	}
	return false, nil
}

// after adds milliseconds to a time. Settings use the largest number for "never".
func after(t record.Timestamp, millis int64) record.Timestamp {
	return t + record.Timestamp(min(millis, math.MaxInt64-int64(max(t, 0))))
}

// below returns the segments that start below an offset.
func below(segments []*store.Segment, offset record.Offset) []*store.Segment {
	n, _ := slices.BinarySearchFunc(segments, offset,
		func(s *store.Segment, offset record.Offset) int { return int(s.Base - offset) })
	return segments[:n]
}

// from returns the segments from the one that holds an offset on.
func from(segments []*store.Segment, offset record.Offset) []*store.Segment {
	return segments[max(0, len(below(segments, offset+1))-1):]
}

func sizeOf(segments []*store.Segment) (bytes int64) {
	for _, s := range segments {
		bytes += s.Size
	}
	return bytes
}

// groupSegments joins neighbours while their sizes before cleaning fit one segment.
func groupSegments(segments []*store.Segment, end record.Offset, s settings) (groups [][]*store.Segment) {
	fileSize := func(f *store.File) int64 {
		if f == nil {
			return 0
		}
		return f.Size()
	}
	var first int
	var logBytes, offsetBytes, timeBytes int64
	for i, segment := range segments {
		next := end
		if i+1 < len(segments) {
			next = segments[i+1].Base
		}
		size, offsets, times := segment.Size, fileSize(segment.OffsetIndex), fileSize(segment.TimeIndex)
		fits := logBytes+size <= s.segmentBytes && offsetBytes+offsets <= s.indexBytes && timeBytes+times <= s.indexBytes &&
			(size == 0 || next-1-segments[first].Base <= math.MaxInt32)
		if i > first && !fits {
			groups, first = append(groups, segments[first:i]), i
			logBytes, offsetBytes, timeBytes = 0, 0, 0
		}
		logBytes, offsetBytes, timeBytes = logBytes+size, offsetBytes+offsets, timeBytes+times
	}
	return append(groups, segments[first:])
}
