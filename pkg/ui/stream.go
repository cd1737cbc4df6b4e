package ui

import (
	"bufio"
	"errors"
)

// streamRows is how many rows of a TableStream share their column widths.
const streamRows = 1000

// TableStream prints a table that is too long to hold. The titles come once,
// and columns widen as wider cells arrive.
type TableStream struct {
	table  *Table
	w      *bufio.Writer
	screen screen
}

// StreamTable starts a table on standard output. With no rows it prints nothing.
func (u *UI) StreamTable(columns ...Column) *TableStream {
	return &TableStream{table: NewTable(columns...), w: bufio.NewWriterSize(u.Out, 64<<10), screen: u.out}
}

// Row adds a row as Table.StyledRow does, and fails once the output has.
func (s *TableStream) Row(style Style, cells ...string) error {
	if s.table.StyledRow(style, cells...); len(s.table.rows) < streamRows {
		return nil
	}
	return s.Flush()
}

// Flush prints the rows that are waiting.
func (s *TableStream) Flush() error {
	if len(s.table.rows) == 0 {
		return nil
	}
	s.table.write(s.w, s.screen)
	s.table.rows = s.table.rows[:0]
	for i := range s.table.columns {
		s.table.columns[i].title = ""
	}
	return s.w.Flush()
}

// maxProblems is how many of a scan's problems are spelt out.
const maxProblems = 20

// Problems gathers the failures of a scan that goes on past them. It keeps the
// first few, since a ruined file can have millions.
type Problems struct {
	first []error
	more  int
}

// Add notes err, unless it is nil.
func (p *Problems) Add(err error) {
	switch {
	case err == nil:
	case len(p.first) < maxProblems:
		p.first = append(p.first, err)
	default:
		p.more++
	}
}

// Err returns the problems as one error, or nil if there were none.
func (p *Problems) Err() error {
	if p.more > 0 {
		return errors.Join(errors.Join(p.first...), errors.New("and "+Count(p.more, "more problem")))
	}
	return errors.Join(p.first...)
}
