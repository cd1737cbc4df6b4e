package spill

import (
	"bytes"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A run is blocks of whole entries, each block as its length and its Snappy form. In a block, an entry
// is XORed with the one before. Neighbours differ in few bytes, so most of a block is zeros.
const blockBytes = 32 << 10 // the merge holds one for each run

func (s *Sorter) writeRun(b *buffer) (err error) {
	if s.file == nil {
		if s.file, err = NewFile(os.TempDir(), Required); err != nil {
			return err
		}
	}
	var block, packed, out, previous []byte
	for i, it := range b.items {
		entry := b.encoded(it)
		block = append(block, entry...)
		subtle.XORBytes(block[len(block)-len(entry):], entry, previous)
		if previous = entry; len(block) < blockBytes && i < len(b.items)-1 {
			continue
		}
		packed = s2.EncodeSnappy(packed[:cap(packed)], block)
		out = append(binary.LittleEndian.AppendUint32(out[:0], uint32(len(packed))), packed...)
		if _, err := s.file.Write(out); err != nil {
			return err
		}
		block, previous = block[:0], nil
	}
	s.runEnds = append(s.runEnds, s.file.Size())
	return nil
}

// run reads one run back.
type run struct {
	number               int
	in                   io.Reader
	packed               *[]byte // shared by all runs
	block, rest, current []byte
}

// next moves to the next entry, or returns io.EOF.
func (r *run) next() error {
	if len(r.rest) == 0 {
		if err := r.readBlock(); err != nil {
			return err
		}
	}
	size := binary.LittleEndian.Uint32(r.rest[4:])
	if r.current != nil {
		size ^= binary.LittleEndian.Uint32(r.current[4:])
	}
	entry := r.rest[:size]
	subtle.XORBytes(entry, entry, r.current)
	r.current, r.rest = entry, r.rest[size:]
	return nil
}

func (r *run) readBlock() (err error) {
	var size uint32
	if err := binary.Read(r.in, binary.LittleEndian, &size); err != nil {
		return err
	}
	*r.packed = slices.Grow((*r.packed)[:0], int(size))[:size]
	if _, err := io.ReadFull(r.in, *r.packed); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	r.block, err = s2.Decode(r.block[:cap(r.block)], *r.packed)
	r.rest, r.current = r.block, nil
	return err
}

// head is a run, with the prefix of its current key at hand.
type head struct {
	prefix uint64
	*run
}

func (a head) before(b head) bool {
	return a.prefix < b.prefix || a.prefix == b.prefix && a.winsTie(b.run)
}

func (r *run) winsTie(other *run) bool {
	order := bytes.Compare(entryOf(r.current).Key, entryOf(other.current).Key)
	return order < 0 || order == 0 && r.number < other.number
}

// sink restores a heap whose head at i may be too great.
func sink(heap []head, i int) {
	moving := heap[i]
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].before(heap[child]) {
			child++
		}
		if moving.before(heap[child]) {
			break
		}
		heap[i] = heap[child]
	}
	heap[i] = moving
}

func (s *Sorter) merge(yield func(Entry, error) bool) error {
	headOf := func(r *run) head { return head{prefixOf(entryOf(r.current).Key[len(s.shared):]), r} }
	var heap []head
	var start int64
	packed := new([]byte)
	for number, end := range s.runEnds {
		r := &run{number: number, in: io.NewSectionReader(s.file, start, end-start), packed: packed}
		if err := r.next(); err != nil { // no run is empty
			return err
		}
		heap, start = append(heap, headOf(r)), end
	}
	for i := range slices.Backward(heap) {
		sink(heap, i)
	}
	for yield(entryOf(heap[0].current), nil) {
		switch err := heap[0].next(); {
		case err == nil:
			heap[0] = headOf(heap[0].run)
		case !errors.Is(err, io.EOF):
			return err
		case len(heap) == 1:
			return nil
		default:
			heap[0], heap = heap[len(heap)-1], heap[:len(heap)-1]
		}
		sink(heap, 0)
	}
	return nil
}
