package verify

import (
	"errors"
	"iter"

	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// cursor walks an index in step with the log. Valid indexes vary with the broker's
// version and restarts, so each entry is checked against the log, and never against a rebuilt index. The first wrong entry ends the walk: the file is rebuilt whole.
type cursor[E any] struct {
	file  *store.File // nil if absent
	kind  Kind
	width int64

	entry E
	valid bool  // entry holds an entry
	read  int64 // entries read so far, including the current one
	wrong *Finding
	err   error

	page []E // read ahead
	next func() ([]E, error, bool)
	stop func()
}

func (c *cursor[E]) open(file *store.File, kind Kind, width int64, entries func(*store.File) iter.Seq2[E, error]) {
	c.file, c.kind, c.width = file, kind, width
	if file != nil && file.Size() > 0 {
		c.next, c.stop = iter.Pull2(inPages(entries(file)))
		c.advance()
	}
}

func (c *cursor[E]) advance() {
	var err error
	if len(c.page) == 0 {
		c.page, err, _ = c.next()
	}
	c.valid = len(c.page) > 0
	if c.valid {
		c.entry, c.page = c.page[0], c.page[1:]
		c.read++
		return
	}
	if damage, ok := errors.AsType[*store.DamageError](err); ok {
		c.wrong = new(newFinding(c.file, damage.Position, c.kind, "%s", damage.Detail))
	} else {
		c.err = err
	}
}

// inPages spares the cursor a switch of goroutines for each entry. An error comes without a page.
func inPages[E any](entries iter.Seq2[E, error]) iter.Seq2[[]E, error] {
	return func(yield func([]E, error) bool) {
		page := make([]E, 0, 256)
		var failure error
		for entry, err := range entries {
			failure = err
			if err != nil {
				break
			}
			page = append(page, entry)
			if len(page) == cap(page) {
				if !yield(page, nil) {
					return
				}
				page = page[:0]
			}
		}
		if (len(page) == 0 || yield(page, nil)) && failure != nil {
			yield(nil, failure)
		}
	}
}

// reject records that an entry is wrong about an offset. Entries are numbered from 1.
func (c *cursor[E]) reject(number int64, offset record.Offset, format string, args ...any) {
	c.valid = false
	if c.wrong == nil {
		c.wrong = new(newFinding(c.file, record.Position((number-1)*c.width), c.kind, format, args...))
		c.wrong.Offsets = change.Span(offset, offset+1)
	}
}

func (c *cursor[E]) close() error {
	if c.stop != nil {
		c.stop()
	}
	c.page, c.next, c.stop = nil, nil, nil
	return c.err
}

// padded reports whether zeros follow the entries of an index that was read to its end.
func (c *cursor[E]) padded() bool {
	return c.file != nil && c.wrong == nil && c.file.Size() > c.read*c.width
}
