package analyze

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
)

// heaviest keeps the entries with the most bytes. When it is full, it drops the lighter half.
type heaviest[Label any] struct {
	entries map[uint64]*entry[Label]
	// floor is the most that anything can weigh which is not among the entries.
	floor int64
}

type entry[Label any] struct {
	label Label
	Weight
	missed int64 // the floor when it came in
}

const maxEntries = 100_000

func newHeaviest[Label any]() *heaviest[Label] {
	return &heaviest[Label]{entries: map[uint64]*entry[Label]{}}
}

func (h *heaviest[Label]) add(id uint64, records, bytes int64, label func() Label) {
	e := h.entries[id]
	if e == nil {
		if len(h.entries) == maxEntries {
			h.thin()
		}
		e = &entry[Label]{label: label(), Weight: Weight{Estimated: h.floor > 0}, missed: h.floor}
		h.entries[id] = e
	}
	e.Records, e.Bytes = e.Records+records, e.Bytes+bytes
}

func (h *heaviest[Label]) thin() {
	weights := make([]int64, 0, len(h.entries))
	for _, e := range h.entries {
		weights = append(weights, e.Bytes+e.missed)
	}
	slices.Sort(weights)
	h.floor = max(weights[len(weights)/2], 1)
	maps.DeleteFunc(h.entries, func(_ uint64, e *entry[Label]) bool { return e.Bytes+e.missed <= h.floor })
}

func (h *heaviest[Label]) top(count int) (top []*entry[Label]) {
	ids := slices.SortedFunc(maps.Keys(h.entries), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(h.entries[b].Bytes, h.entries[a].Bytes), cmp.Compare(a, b))
	})
	for _, id := range ids[:min(count, len(ids))] {
		top = append(top, h.entries[id])
	}
	return top
}

// latestSample keeps the size of the last record of one key in 2^shift, chosen by its hash.
type latestSample struct {
	sizes map[uint64]float64
	shift int
}

func newLatestSample() *latestSample { return &latestSample{sizes: map[uint64]float64{}} }

func (s *latestSample) put(hash uint64, size float64) {
	if bits.LeadingZeros64(hash) < s.shift {
		return
	}
	if s.sizes[hash] = size; len(s.sizes) > maxEntries {
		s.shift++
		maps.DeleteFunc(s.sizes, func(hash uint64, _ float64) bool { return bits.LeadingZeros64(hash) < s.shift })
	}
}

func (s *latestSample) total() int64 {
	var total float64
	for _, size := range s.sizes {
		total += size
	}
	return int64(math.Round(math.Ldexp(total, s.shift)))
}

// Spread describes many sizes. Its percentiles are rounded up, by at most a sixteenth.
type Spread struct {
	Mean int64 `json:"mean"`
	P50  int64 `json:"p50"`
	P99  int64 `json:"p99"`
	Max  int64 `json:"max"`
}

// histogram has a bucket for each value of the first five bits of a number, at each length.
type histogram struct {
	buckets             [64][32]int64
	count, sum, largest int64
}

func (h *histogram) add(n int64) {
	dropped := max(bits.Len64(uint64(n))-5, 0)
	h.buckets[dropped][n>>dropped]++
	h.count, h.sum, h.largest = h.count+1, h.sum+n, max(h.largest, n)
}

func (h *histogram) percentile(share float64) int64 {
	left := int64(math.Ceil(share * float64(h.count)))
	for dropped := range h.buckets {
		for head, count := range &h.buckets[dropped] {
			if left -= count; left <= 0 {
				return min(int64(head+1)<<dropped-1, h.largest)
			}
		}
	}
	return h.largest
}

func (h *histogram) spread() Spread {
	return Spread{h.sum / max(h.count, 1), h.percentile(0.5), h.percentile(0.99), h.largest}
}
