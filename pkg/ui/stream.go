package ui

import "bufio"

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
