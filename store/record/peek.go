package record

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
