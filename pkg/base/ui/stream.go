package ui

import (
	"bufio"

	"github.com/olekukonko/tablewriter/tw"
)

// A TableStream holds this many rows, or fewer once they fill streamBytes when padded.
const streamRows, streamBytes = 1000, 1 << 20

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
	if s.table.StyledRow(
		style,
		cells...); len(s.table.rows) < streamRows &&
		len(s.table.rows)*totalWidth(s.table.widths) < streamBytes {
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
	s.table.rows = nil
	if last := len(s.table.columns) - 1; s.table.columns[last].align == tw.AlignLeft && !s.screen.isTerminal() {
		s.table.widths[last] = 1 // nothing lines up after it, so one long value need not pad all that follow
	}
	for i := range s.table.columns {
		s.table.columns[i].title = ""
	}
	return s.w.Flush()
}
