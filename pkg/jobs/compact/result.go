package compact

import (
	"kdir/store/record"
)

// Result is what cleaning a log did, or would do. It counts only the cleanable range.
type Result struct {
	BytesBefore   int64 `json:"bytes_before"`
	BytesAfter    int64 `json:"bytes_after"`
	RecordsBefore int64 `json:"records_before"` // without markers
	RecordsAfter  int64 `json:"records_after"`
	// Of the records that go, these were not replaced by a later one.
	AbortedRecords int64 `json:"aborted_records"`
	KeylessRecords int64 `json:"keyless_records"`
	DirtyKeys      int64 `json:"dirty_keys"`
	// Rounds is how often the keys were read: above 1, they did not fit in memory.
	Rounds   int       `json:"rounds"`
	Segments []Segment `json:"segments"`
	TopKeys  []HotKey  `json:"top_keys,omitzero"`
	// Partial is set if the run stopped part-way. The figures are then those of the finished segments.
	Partial bool `json:"partial,omitempty"`
	// Seconds is the time that a real run took, and MarkSeconds its first phase.
	Seconds     float64 `json:"seconds,omitempty"`
	MarkSeconds float64 `json:"mark_seconds,omitempty"`

	growth    growth
	noScratch error // why the keys could not spill
}

// Segment is a segment of the cleaned log.
type Segment struct {
	BaseOffset  record.Offset `json:"base_offset"`
	LastOffset  record.Offset `json:"last_offset"` // the one before the next segment's base
	Replaces    int           `json:"replaces"`    // old segments; 0 if it stays as it was
	BytesBefore int64         `json:"bytes_before"`
	BytesAfter  int64         `json:"bytes_after"`
}

// sumUp returns the result for groups that have been rewritten.
func (c *cleaning) sumUp(groups []*group) *Result {
	result := c.result
	for _, g := range groups {
		result.Segments = append(result.Segments, g.result)
		result.BytesBefore += g.result.BytesBefore
		result.BytesAfter += g.result.BytesAfter
		for _, s := range g.segments {
			for _, ch := range c.chunksOf[s] {
				result.RecordsBefore += int64(ch.records + ch.aborted)
				result.RecordsAfter += int64(ch.kept)
				result.AbortedRecords += int64(ch.aborted)
				result.KeylessRecords += int64(ch.keyless)
			}
		}
	}
	return &result
}

func (part *Partition) freed() (bytes int64) {
	for _, s := range part.Retention {
		bytes += s.SizeBytes
	}
	if part.Result != nil {
		bytes += part.Result.BytesBefore - part.Result.BytesAfter
	}
	return bytes
}

// growth says why batches came out larger than they went in.
type growth struct{ horizons, recompression bool }

func (g growth) and(other growth) growth {
	return growth{g.horizons || other.horizons, g.recompression || other.recompression}
}
