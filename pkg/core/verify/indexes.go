package verify

import (
	"errors"
	"path/filepath"
	"strings"

	"kdir/store"
	"kdir/store/record"
)

// offsetCheck checks that an entry points at the start of a batch, from which a
// scan meets the entry's offset before the next entry's position.
type offsetCheck struct {
	cursor[store.OffsetEntry]
	placed bool // the entry's position has been seen, and its offset is awaited
}

func (c *offsetCheck) take(batch *record.Batch, previousEnd record.Offset) {
	e := c.entry
	if !c.valid || !c.placed && e.Position > batch.Position && e.Offset > batch.LastOffset {
		return
	}
	c.placed = c.placed || e.Position == batch.Position
	switch {
	case !c.placed || e.Offset < previousEnd:
		c.reject(c.read, e.Offset, "an entry puts offset %d at position %d, where no batch leads to it", e.Offset, e.Position)
	case e.Offset > batch.LastOffset:
	case batch.Magic == 2 && e.Offset != batch.LastOffset && e.Offset != batch.BaseOffset:
		c.reject(c.read, e.Offset, "an entry names offset %d, at which no batch ends", e.Offset)
	default:
		c.placed = false
		c.advance()
	}
}

func (c *offsetCheck) skip(next record.Offset) {
	for c.valid && c.entry.Offset < next {
		c.placed = false
		c.advance()
	}
}

// timeCheck checks that an entry names a batch with its timestamp, and that no earlier batch is newer.
type timeCheck struct {
	cursor[store.TimeEntry]
	newest record.Timestamp // of the entries passed
}

func (c *timeCheck) take(batch *record.Batch, previousEnd record.Offset, largest record.Timestamp) {
	for c.valid && c.entry.Offset <= batch.LastOffset {
		if e := c.entry; e.Offset < previousEnd || e.Timestamp != batch.MaxTimestamp || e.Timestamp != largest ||
			e.Timestamp <= c.newest {
			c.reject(c.read, e.Offset, "an entry has the timestamp %d for offset %d, where the log's newest is %d",
				e.Timestamp, e.Offset, largest)
			return
		}
		c.newest = c.entry.Timestamp
		c.advance()
	}
}

func (c *timeCheck) skip(next record.Offset) {
	for c.valid && c.entry.Offset < next {
		c.newest = c.entry.Timestamp
		c.advance()
	}
}

func (s *scan) openIndexes() {
	s.offsets.open(s.segment.OffsetIndex, BadOffsetIndex, store.OffsetEntrySize, (*store.File).OffsetEntries)
	s.times.open(s.segment.TimeIndex, BadTimeIndex, store.TimeEntrySize, (*store.File).TimeEntries)
	s.transactions.open(s.segment.TransactionIndex, BadTransactionIndex, store.AbortSize, (*store.File).Aborts)
	s.times.newest = record.NoTimestamp
	in := s.segment.Log.Partition()
	s.transactions.base, s.transactions.startMayLag = s.segment.Base, in.Dir == nil || in.State() == store.Running
	s.transactions.start, _, _ = in.Checkpoint(store.LogStarts) // log-dirs check reports a bad one
}

func (s *scan) closeIndexes() {
	s.err = errors.Join(s.err, s.offsets.close(), s.times.close(), s.transactions.close())
}

// finishIndexes checks what is left of the indexes at the end of the log file.
// Where the broker will rebuild them, they may be padded, behind the log or ahead of it.
func (s *scan) finishIndexes() {
	offsets, times, aborts := &s.offsets, &s.times, &s.transactions
	if e := offsets.entry; offsets.valid && (s.sealed || offsets.placed) {
		offsets.reject(offsets.read, e.Offset, "an entry names offset %d at position %d, past the last batch", e.Offset,
			e.Position)
	}
	if s.sealed {
		s.requireComplete()
	} else {
		for _, padded := range []bool{offsets.padded(), times.padded()} {
			if padded {
				s.normal.PreallocatedIndexes++
			}
		}
	}
	for _, wrong := range []*Finding{offsets.wrong, times.wrong, aborts.wrong} {
		if wrong != nil {
			wrong.Segment = s.segment
			s.findings = append(s.findings, *wrong)
		}
	}
	if s.sealed && aborts.unlisted != nil && aborts.wrong == nil {
		s.addUnlistedAbort(*aborts.unlisted)
	}
	// A copy of a log file may well have come without its indexes.
	if log := s.segment.Log; log.Partition().Dir != nil && log.Kind == store.LogFile && log.Stage == store.InUse &&
		log.Size() > 0 {
		if offsets.file == nil {
			s.addAbout(store.OffsetIndex, MissingIndex, s.segment.Base, s.end,
				"it is missing, so the broker would read the segment through and cut it at any damage")
		}
		if times.file == nil && s.largest > record.NoTimestamp {
			s.addAbout(store.TimeIndex, MissingIndex, s.segment.Base, s.end,
				"it is missing, so retention would go by the file's time and not the records'")
		}
	}
}

func (s *scan) requireComplete() {
	offsets, times, aborts := &s.offsets, &s.times, &s.transactions
	if offsets.padded() {
		offsets.reject(offsets.read+1, s.end-1, "it ends in zeros, which the broker would take for entries")
	}
	switch e := times.entry; {
	case times.valid:
		times.reject(times.read, e.Offset, "an entry names offset %d, past the last batch", e.Offset)
	case times.padded():
		times.reject(times.read+1, s.end-1, "it ends in zeros, so retention would take the segment to be from 1970")
	case times.file != nil && times.newest < s.largest:
		times.reject(times.read+1, s.end-1, "it lacks the segment's newest timestamp, %d, by which retention goes", s.largest)
	}
	if e := aborts.entry; aborts.valid {
		aborts.reject(aborts.read, e.Marker, "an entry names an abort at offset %d, past the last batch", e.Marker)
	}
}

// addAbout adds a finding about one of the segment's indexes, which need not exist.
func (s *scan) addAbout(index store.FileKind, kind Kind, first, next record.Offset, format string, args ...any) {
	f := newFinding(s.segment.Log, 0, kind, format, args...)
	base, _, _ := strings.Cut(s.segment.Log.Name(), ".")
	f.File = filepath.Join(filepath.Dir(f.File), base+string(index))
	s.add(f, first, next)
}
