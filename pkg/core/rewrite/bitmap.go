package rewrite

import "math/bits"

// Bitmap has a bit for each record of a chunk. It is nil until one is set, so unmarked stretches of a log cost no memory.
type Bitmap []uint64

// Set sets bit i. size is how many bits to expect.
func (b *Bitmap) Set(i, size int) {
	if words := max(i, size)/64 + 1; i/64 >= len(*b) {
		*b = append(*b, make([]uint64, words-len(*b))...)
	}
	(*b)[i/64] |= 1 << (i % 64)
}

// Has reports whether bit i is set.
func (b Bitmap) Has(i int) bool { return i/64 < len(b) && b[i/64]>>(i%64)&1 != 0 }

// Count returns how many of the n bits from first on are set.
func (b Bitmap) Count(first, n int) (count int) {
	for end := min(first+n, 64*len(b)); first < end; {
		width := min(64-first%64, end-first)
		count += bits.OnesCount64(b[first/64] >> (first % 64) << (64 - width))
		first += width
	}
	return count
}
