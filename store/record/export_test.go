package record

// Position is the end of the last good batch.
func (s *Scanner) Position() Position { return s.position }
