package spill

import (
	"bufio"
	"bytes"
	"container/heap"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"
)

// A run is an S2 stream of entries: the lengths of the key and of the whole
// entry as uint32s, then its bytes XORed with those of the entry before.
// Neighbours differ in few bytes, so most of a run is zeros.
const (
	lengthsBytes = 8
	blockBytes   = 32 << 10 // the merge holds a few for each run
)

func (s *Sorter) writeRun() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "kdir-sort-"); err != nil {
			return err
		}
		// Without a name the file cannot outlive the process.
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	out := s2.NewWriter(s.file, s2.WriterBlockSize(blockBytes), s2.WriterConcurrency(1))
	var previous, encoded []byte
	for _, it := range s.items {
		entry := s.arena[it.at:it.end]
		encoded = binary.LittleEndian.AppendUint32(encoded[:0], it.keyEnd-it.at)
		encoded = append(binary.LittleEndian.AppendUint32(encoded, it.end-it.at), entry...)
		subtle.XORBytes(encoded[lengthsBytes:], entry, previous)
		if _, err := out.Write(encoded); err != nil {
			return err
		}
		previous = entry
	}
	if err := out.Close(); err != nil {
		return err
	}
	end, err := s.file.Seek(0, io.SeekCurrent)
	s.runEnds = append(s.runEnds, end)
	return err
}

// run reads one run back.
type run struct {
	Entry
	prefix         uint64
	number         int
	in             *bufio.Reader
	current, spare []byte
	lengths        [lengthsBytes]byte
}

// next moves to the next entry, or returns io.EOF.
func (r *run) next() error {
	if _, err := io.ReadFull(r.in, r.lengths[:]); err != nil {
		return err
	}
	keyEnd, end := binary.LittleEndian.Uint32(r.lengths[:]), binary.LittleEndian.Uint32(r.lengths[4:])
	entry := slices.Grow(r.spare[:0], int(end))[:end]
	if _, err := io.ReadFull(r.in, entry); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	subtle.XORBytes(entry, entry, r.current)
	r.current, r.spare = entry, r.current
	r.Entry, r.prefix = Entry{entry[:keyEnd], entry[keyEnd:]}, prefixOf(entry[:keyEnd])
	return nil
}

// runHeap keeps the run with the least entry first.
type runHeap []*run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runHeap) Push(x any)   { *h = append(*h, x.(*run)) }

func (h *runHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func (h runHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.prefix != b.prefix {
		return a.prefix < b.prefix
	}
	order := bytes.Compare(a.Key, b.Key)
	return order < 0 || order == 0 && a.number < b.number
}

func (s *Sorter) merge(yield func(Entry, error) bool) error {
	var runs runHeap
	var start int64
	for number, end := range s.runEnds {
		stream := s2.NewReader(io.NewSectionReader(s.file, start, end-start), s2.ReaderMaxBlockSize(blockBytes))
		r := &run{number: number, in: bufio.NewReader(stream)}
		if err := r.next(); err != nil { // no run is empty
			return err
		}
		heap.Push(&runs, r)
		start = end
	}
	for len(runs) > 0 && yield(runs[0].Entry, nil) {
		switch err := runs[0].next(); {
		case err == nil:
			heap.Fix(&runs, 0)
		case errors.Is(err, io.EOF):
			heap.Pop(&runs)
		default:
			return err
		}
	}
	return nil
}
