// Package spill sorts more entries than fit in memory. Full buffers go, sorted
// and compressed, to one nameless file in $TMPDIR, and are merged from there.
package spill

import (
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
)

// DefaultBytes is the usual size of a Sorter's memory.
const DefaultBytes = 64 << 20

// Entry is a key and what is known about it.
type Entry struct {
	Key, Value []byte
}

// Sorter orders entries by key. Those with equal keys keep the order in which they were added.
type Sorter struct {
	// One buffer fills while the other is sorted and written.
	filling, leaving *buffer
	writing          errgroup.Group
	spilled          bool
	// shared is what every key begins with, and so decides no comparison.
	shared []byte

	file    *File
	runEnds []int64
}

// New returns a Sorter that buffers about limit bytes.
func New(limit int) *Sorter {
	return &Sorter{filling: newBuffer(limit / 2), leaving: newBuffer(limit / 2)}
}

// Add copies an entry. An error may be that of an earlier one.
func (s *Sorter) Add(key, value []byte) error {
	if !s.filling.hasRoom(len(key) + len(value)) {
		if err := s.spill(); err != nil {
			return err
		}
	}
	if s.shared == nil {
		s.shared = append([]byte{}, key...)
	}
	for len(key) < len(s.shared) || string(key[:len(s.shared)]) != string(s.shared) {
		s.shared = s.shared[:len(s.shared)-1]
	}
	s.filling.add(key, value)
	return nil
}

// Sorted yields every entry in order, once. Each is valid until the next.
func (s *Sorter) Sorted() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if !s.spilled {
			s.filling.sort(len(s.shared))
			for _, it := range s.filling.items {
				if !yield(entryOf(s.filling.encoded(it)), nil) {
					return
				}
			}
			return
		}
		err := s.spill()
		if err == nil {
			err = s.writing.Wait()
		}
		if err != nil {
			yield(Entry{}, err)
			return
		}
		s.filling, s.leaving = nil, nil
		if err := s.merge(yield); err != nil {
			yield(Entry{}, fmt.Errorf("read back a temporary file: %w", err))
		}
	}
}

// Close frees the temporary file.
func (s *Sorter) Close() {
	_ = s.writing.Wait() // its content is no longer wanted
	s.file.Close()
}

func (s *Sorter) spill() error {
	if err := s.writing.Wait(); err != nil {
		return err
	}
	full, shared := s.filling, len(s.shared)
	s.filling, s.leaving, s.spilled = s.leaving, full, true
	s.writing.Go(func() error {
		defer full.reset()
		full.sort(shared)
		return s.writeRun(full)
	})
	return nil
}
