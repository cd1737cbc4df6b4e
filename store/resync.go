package store

import (
	"errors"
	"io"

	"kdir/store/internal/index"
	"kdir/store/record"
)

const (
	resyncWindow = 1 << 20
	lengthEnd    = 12 // a batch begins with its offset and its length, which is never zero
	magicAt      = 16
	// Bytes made to look like many long batches would otherwise take quadratic time.
	maxFalseBatches = 64
)

// nextIntactBatch searches the file byte by byte, from a position on, for a
// batch with a good CRC that could follow the offset last in this segment.
func (s *Segment) nextIntactBatch(from record.Position, last record.Offset) (at record.Position, found bool, err error) {
	reader, err := s.Log.open()
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = reader.Close() }()
	size := record.Position(s.Log.Size())
	window := make([]byte, min(resyncWindow+record.HeaderSize, max(size-from, 0)))
	falseBatches := 0
	for start := from; start < size; start += resyncWindow {
		n, err := reader.ReadAt(window, int64(start))
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, false, err
		}
		for i := 0; i < min(n-magicAt, resyncWindow); i++ {
			at = start + record.Position(i)
			if !s.couldBeBatch(window[i:n], size-at, last) {
				continue
			}
			if s.intactAt(at) {
				return at, true, nil
			}
			if falseBatches++; falseBatches > maxFalseBatches {
				return 0, false, damaged(s.Log.Path(), from, record.BadRecords, "over %d damaged batches follow", maxFalseBatches)
			}
		}
	}
	return 0, false, nil
}

func (s *Segment) couldBeBatch(b []byte, room record.Position, last record.Offset) bool {
	if b[magicAt] > 2 || [4]byte(b[lengthEnd-4:]) == [4]byte{} {
		return false
	}
	header, err := record.ParseHeader(b)
	return err == nil && header.Size <= int64(room) && header.BaseOffset > last && index.Fits(s.Base, header.LastOffset)
}

func (s *Segment) intactAt(at record.Position) bool {
	for _, err := range s.Log.Batches(at, Checked) {
		return err == nil
	}
	return false
}
