package ui

import (
	"bufio"
	"bytes"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter/tw"
)

// A TableStream holds this many rows, or fewer once they fill streamBytes when padded.
const streamRows, streamBytes = 1000, 1 << 20

// maxPaddedWidth is the most that a cell widens its column to, off a terminal. Every later row is padded to that.
const maxPaddedWidth = 1000

// TableStream prints a table that is too long to hold. The titles come once,
// and columns widen as wider cells arrive.
type TableStream struct {
	table  *Table
	w      *bufio.Writer
	screen screen

	// Off a terminal nothing wraps and nothing has a colour, so rows wait here as bytes, not in the table.
	text  []byte
	cells []heldCell
	rows  int
	line  []byte
}

// heldCell lies in its stream's text, and ends before a tab or a newline.
type heldCell struct{ end, width int }

// StreamTable starts a table on standard output. With no rows it prints nothing.
func (u *UI) StreamTable(columns ...Column) *TableStream {
	return &TableStream{table: NewTable(columns...), w: bufio.NewWriterSize(u.Out, 64<<10), screen: u.out}
}

// Row adds a row as Table.StyledRow does, and fails once the output has.
func (s *TableStream) Row(style Style, cells ...string) error {
	s.line = s.line[:0]
	for _, cell := range cells {
		s.line = append(append(s.line, Escape(cell)...), '\t')
	}
	return s.Lines(style, append(bytes.TrimSuffix(s.line, []byte{'\t'}), '\n'))
}

// Lines is Row for each line of text. The cells must be escaped already, and have tabs between them.
func (s *TableStream) Lines(style Style, text []byte) error {
	for line := range bytes.Lines(text) {
		if s.rows++; s.screen.isTerminal() {
			s.table.StyledRow(style, strings.Split(string(line[:len(line)-1]), "\t")...)
		} else {
			s.hold(line)
		}
		if s.rows >= streamRows || max(len(s.text), s.rows*totalWidth(s.table.widths)) >= streamBytes {
			if err := s.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *TableStream) hold(line []byte) {
	start, widths := len(s.text), s.table.widths
	s.text = append(s.text, line...)
	for i := range widths {
		cell := s.text[min(start, len(s.text)-1) : len(s.text)-1]
		width := len(cell) // which is enough for the last text, as nothing lines up after it
		if i < len(widths)-1 || s.table.columns[i].align == tw.AlignRight {
			cell, width = firstCell(cell)
		}
		width = min(width, maxPaddedWidth)
		start += len(cell) + 1
		s.cells, widths[i] = append(s.cells, heldCell{min(start, len(s.text)) - 1, width}), max(widths[i], width)
	}
}

// firstCell returns what comes before the first tab, and its width.
func firstCell(line []byte) (cell []byte, width int) {
	end := printableASCIIPrefix(line)
	if end == len(line) || line[end] == '\t' {
		return line[:end], end
	}
	cell, _, _ = bytes.Cut(line, []byte{'\t'})
	return cell, end + escapedWidth(cell[end:])
}

// Flush prints the rows that are waiting.
func (s *TableStream) Flush() error {
	if s.rows == 0 {
		return nil
	}
	if s.screen.isTerminal() || slices.ContainsFunc(s.table.columns, func(c Column) bool { return c.title != "" }) {
		s.table.write(s.w, s.screen)
	}
	s.pad()
	s.table.rows, s.text, s.cells, s.rows = nil, s.text[:0], s.cells[:0], 0
	if last := len(s.table.columns) - 1; s.table.columns[last].align == tw.AlignLeft && !s.screen.isTerminal() {
		s.table.widths[last] = 1 // one long value need not shorten every run of rows that follows
	}
	for i := range s.table.columns {
		s.table.columns[i].title = ""
	}
	return s.w.Flush()
}

// pad prints the held rows as the table would.
func (s *TableStream) pad() {
	start, columns := 0, s.table.columns
	for cells := s.cells; len(cells) > 0; cells = cells[len(columns):] {
		line := s.w.AvailableBuffer()
		for i, cell := range cells[:len(columns)] {
			text, room := s.text[min(start, cell.end):cell.end], s.table.widths[i]-cell.width
			switch start = cell.end + 1; {
			case s.table.widths[i] == 0:
			case columns[i].align == tw.AlignRight:
				line = append(append(appendBlanks(line, room), text...), gap...)
			case i < len(columns)-1:
				line = appendBlanks(append(line, text...), room+columnGap)
			default:
				line = append(line, text...)
			}
		}
		_, _ = s.w.Write(append(bytes.TrimRight(line, " "), '\n')) // Flush reports a failure
	}
}

func appendBlanks(line []byte, count int) []byte {
	const blanks = "                                "
	for ; count > len(blanks); count -= len(blanks) {
		line = append(line, blanks...)
	}
	return append(line, blanks[:count]...)
}
