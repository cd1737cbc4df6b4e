package spill

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	// An encoded entry is the lengths of its key and of its whole self as uint32s, its key and its value.
	lengthsBytes = 8
	// itemBytes is the size of an item, and of its place in the sort's second array.
	itemBytes = 2 * 16
)

func entryOf(encoded []byte) Entry {
	keyEnd := lengthsBytes + binary.LittleEndian.Uint32(encoded)
	return Entry{encoded[lengthsBytes:keyEnd], encoded[keyEnd:]}
}

// buffer is the entries of one run.
type buffer struct {
	limit        int
	arena        []byte
	items, spare []item
}

// item places an entry in the arena. Its prefix decides most comparisons without a look there.
type item struct {
	prefix  uint64
	at, end uint32
}

func newBuffer(limit int) *buffer {
	// Pages that are never touched cost nothing, and growing would leave garbage.
	return &buffer{
		limit: limit,
		arena: make([]byte, 0, limit),
		items: make([]item, 0, limit/itemBytes),
		spare: make([]item, 0, limit/itemBytes),
	}
}

func (b *buffer) hasRoom(size int) bool {
	return len(b.items) == 0 || len(b.arena)+lengthsBytes+size+len(b.items)*itemBytes <= b.limit
}

func (b *buffer) add(key, value []byte) {
	at := len(b.arena)
	arena := binary.LittleEndian.AppendUint64(b.arena, uint64(len(key))|uint64(lengthsBytes+len(key)+len(value))<<32)
	b.arena = append(append(arena, key...), value...)
	b.items = append(b.items, item{at: uint32(at), end: uint32(len(b.arena))})
}

func (b *buffer) reset() { b.arena, b.items = b.arena[:0], b.items[:0] }

func (b *buffer) encoded(it item) []byte { return b.arena[it.at:it.end] }

// sort orders the items, whose keys all begin with the same shared bytes.
func (b *buffer) sort(shared int) {
	var previous, varying uint64
	rising := true
	for i := range b.items {
		prefix := prefixOf(entryOf(b.encoded(b.items[i])).Key[shared:])
		b.items[i].prefix = prefix
		varying |= prefix ^ b.items[0].prefix
		rising, previous = rising && prefix >= previous, prefix
	}
	for shift := 0; shift < 64 && !rising; shift += 8 {
		if byte(varying>>shift) != 0 {
			b.sortByByte(shift)
		}
	}
	for rest := b.items; len(rest) > 0; {
		tied := 1
		for tied < len(rest) && rest[tied].prefix == rest[0].prefix {
			tied++
		}
		if tied > 1 {
			slices.SortFunc(rest[:tied], b.compare)
		}
		rest = rest[tied:]
	}
}

func (b *buffer) compare(x, y item) int {
	if order := bytes.Compare(entryOf(b.encoded(x)).Key, entryOf(b.encoded(y)).Key); order != 0 {
		return order
	}
	return int(x.at) - int(y.at)
}

// sortByByte is one pass of a radix sort.
func (b *buffer) sortByByte(shift int) {
	var places [256]int
	for _, it := range b.items {
		places[byte(it.prefix>>shift)]++
	}
	next := 0
	for digit, count := range places {
		places[digit], next = next, next+count
	}
	sorted := slices.Grow(b.spare[:0], len(b.items))[:len(b.items)]
	for _, it := range b.items {
		place := &places[byte(it.prefix>>shift)]
		sorted[*place] = it
		*place++
	}
	b.items, b.spare = sorted, b.items
}

func prefixOf(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}
