package record

import (
	"errors"
	"hash/crc32"
	"io"
	"sync"
)

const (
	// bufferSize is small enough to stay in a core's cache between the read
	// and the decoding.
	bufferSize = 256 << 10
	// firstRead is small, as many scans want only a batch or two. Each read
	// after it is twice the last.
	firstRead = 8 << 10
	// skipSize is the batch size from which one read per header is cheaper
	// than reading through.
	skipSize = 4 << 10
	// trustedSize is the most that a length alone can make a scan allocate.
	trustedSize = 16 << 20
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// ScanOptions adjusts a Scanner.
type ScanOptions struct {
	Limits Limits
	// HeadersOnly leaves Raw nil, except in control batches, and skips over
	// large batches without reading them.
	HeadersOnly bool
}

// Scanner walks the batches in a range of a file. It leaves CRCs to the caller,
// with one exception: a batch of over 16 MiB must pass before it is loaded, so
// that a damaged length cannot cause a huge allocation.
type Scanner struct {
	source   io.ReaderAt
	opts     ScanOptions
	position Position
	end      Position
	batch    Batch
	err      error

	pooled    *[bufferSize]byte
	buffer    []byte
	window    []byte // what has been read from position on; part of buffer
	readAhead int64
}

// NewScanner scans r from the batch that starts at from, up to end.
func NewScanner(r io.ReaderAt, from, end Position, opts ScanOptions) *Scanner {
	opts.Limits = opts.Limits.orDefaults()
	return &Scanner{source: r, opts: opts, position: from, end: end, readAhead: firstRead}
}

// Next moves to the next batch, and reports whether there is one.
func (s *Scanner) Next() bool {
	if s.err != nil || s.position >= s.end {
		return false
	}
	if s.err = s.read(); s.err != nil {
		return false
	}
	s.window = s.window[min(s.batch.Size, int64(len(s.window))):]
	s.position = s.batch.End()
	return true
}

// Batch returns the current batch, which is valid until Next or Close.
func (s *Scanner) Batch() *Batch { return &s.batch }

// Err is nil at a clean end, a *CorruptError for bad bytes, and otherwise the
// reader's own error.
func (s *Scanner) Err() error { return s.err }

// Close ends the scan and gives back its buffer.
func (s *Scanner) Close() {
	if s.pooled != nil {
		buffers.Put(s.pooled)
	}
	s.pooled, s.buffer, s.window, s.batch.Raw = nil, nil, nil, nil
	s.end = s.position
}

func (s *Scanner) read() error {
	b, left := &s.batch, int64(s.end-s.position)
	if err := s.fill(min(HeaderSize, left)); err != nil {
		return err
	}
	if err := b.parseHeader(s.window, s.position); err != nil {
		return err
	}
	if b.Size > left {
		return b.truncatedTo(left)
	}
	if s.opts.HeadersOnly && !b.Control {
		if b.Size >= skipSize {
			s.readAhead = HeaderSize
		} else {
			s.readAhead = max(s.readAhead, firstRead)
		}
		return nil
	}
	return s.readBody()
}

func (s *Scanner) readBody() error {
	b := &s.batch
	if limit := s.opts.Limits.BatchBytes; b.Size > limit {
		return corrupt(b.Position, OverLimit, "it claims %d bytes and the limit is %d", b.Size, limit)
	}
	if b.Size > max(trustedSize, int64(len(s.buffer))) {
		if err := s.checkUnloaded(); err != nil {
			return err
		}
	}
	if err := s.fill(b.Size); err != nil {
		return err
	}
	if int64(len(s.window)) < b.Size {
		return b.truncatedTo(int64(len(s.window)))
	}
	b.Raw = s.window[:b.Size:b.Size]
	return nil
}

// checkUnloaded checks the current batch's CRC a buffer at a time.
func (s *Scanner) checkUnloaded() error {
	b := &s.batch
	from, table := b.crcSpan()
	sum := crc32.New(table)
	s.window = nil
	n, err := io.CopyBuffer(sum, io.NewSectionReader(s.source, int64(b.Position)+from, b.Size-from), s.buffer)
	if err != nil {
		return err
	}
	if from+n < b.Size {
		return b.truncatedTo(from + n)
	}
	return b.compareCRC(sum.Sum32())
}

// fill grows the window to need bytes, or to the end of a file that has shrunk.
func (s *Scanner) fill(need int64) error {
	if int64(len(s.window)) >= need {
		return nil
	}
	if s.buffer == nil {
		s.pooled, _ = buffers.Get().(*[bufferSize]byte)
		s.buffer = s.pooled[:]
	}
	if need > int64(len(s.buffer)) {
		s.buffer = make([]byte, need+need/4)
	}
	have := copy(s.buffer, s.window)
	want := min(max(need, s.readAhead), int64(s.end-s.position))
	s.readAhead = min(2*s.readAhead, bufferSize)
	n, err := s.source.ReadAt(s.buffer[have:want], int64(s.position)+int64(have))
	s.window = s.buffer[:have+n]
	if errors.Is(err, io.EOF) || int64(len(s.window)) >= need {
		return nil
	}
	return err
}

// Peek parses the header after the current batch, without moving on. ok is
// false at the end, and where the bytes are no header.
func (s *Scanner) Peek() (next Batch, ok bool) {
	p := s.window
	if len(p) < HeaderSize {
		p = make([]byte, min(HeaderSize, max(s.end-s.position, 0)))
		n, _ := s.source.ReadAt(p, int64(s.position)) // Next reports a failed read
		p = p[:n]
	}
	return next, next.parseHeader(p, s.position) == nil
}
