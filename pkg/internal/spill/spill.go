// Package spill sorts more entries than fit in memory. Full buffers go, sorted
// and compressed, to one nameless file in $TMPDIR, and are merged from there.
package spill

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"os"
	"slices"
)

// DefaultBytes is the usual size of a Sorter's buffer.
const DefaultBytes = 48 << 20

// itemBytes is the size of an item.
const itemBytes = 24

// Entry is a key and what is known about it.
type Entry struct {
	Key, Value []byte
}

// Sorter orders entries by key. Those with equal keys keep the order in which they were added.
type Sorter struct {
	limit int
	arena []byte
	items []item

	file    *os.File
	runEnds []int64
}

// item places an entry in the arena. Its prefix decides most comparisons without a look there.
type item struct {
	prefix          uint64
	at, keyEnd, end uint32
}

// New returns a Sorter that buffers about limit bytes.
func New(limit int) *Sorter {
	// Pages that are never touched cost nothing, and growing would leave garbage.
	return &Sorter{limit: limit, arena: make([]byte, 0, limit), items: make([]item, 0, limit/itemBytes)}
}

// Add copies an entry.
func (s *Sorter) Add(key, value []byte) error {
	if len(s.items) > 0 && len(s.arena)+len(key)+len(value)+len(s.items)*itemBytes > s.limit {
		if err := s.spill(); err != nil {
			return err
		}
	}
	at := len(s.arena)
	s.arena = append(append(s.arena, key...), value...)
	s.items = append(s.items, item{prefixOf(key), uint32(at), uint32(at + len(key)), uint32(len(s.arena))})
	return nil
}

// Sorted yields every entry in order, once. Each is valid until the next.
func (s *Sorter) Sorted() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if s.file == nil {
			s.sort()
			for _, it := range s.items {
				if !yield(Entry{s.arena[it.at:it.keyEnd], s.arena[it.keyEnd:it.end]}, nil) {
					return
				}
			}
			return
		}
		if err := s.spill(); err != nil {
			yield(Entry{}, err)
			return
		}
		s.arena, s.items = nil, nil
		if err := s.merge(yield); err != nil {
			yield(Entry{}, fmt.Errorf("read back a temporary file: %w", err))
		}
	}
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	if s.file != nil {
		_ = s.file.Close() // its content is no longer wanted
	}
}

func (s *Sorter) sort() {
	slices.SortFunc(s.items, func(a, b item) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return cmp.Or(bytes.Compare(s.arena[a.at:a.keyEnd], s.arena[b.at:b.keyEnd]), cmp.Compare(a.at, b.at), cmp.Compare(a.end, b.end))
	})
}

func (s *Sorter) spill() error {
	s.sort()
	if err := s.writeRun(); err != nil {
		return fmt.Errorf("write a temporary file: %w; set TMPDIR to a directory with free space", err)
	}
	s.arena, s.items = s.arena[:0], s.items[:0]
	return nil
}

func prefixOf(key []byte) uint64 {
	if len(key) >= 8 {
		return binary.BigEndian.Uint64(key)
	}
	var padded [8]byte
	copy(padded[:], key)
	return binary.BigEndian.Uint64(padded[:])
}
