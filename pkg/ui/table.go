package ui

import (
	"bufio"
	"bytes"
	"slices"
)

const (
	columnGap = 2
	// minWrapWidth is the narrowest that a column of text is squeezed to.
	minWrapWidth = 12
)

// Column describes one column of a Table.
type Column struct {
	title     string
	right     bool
	dropOrder int
}

// Left returns a column of text. On a narrow terminal it wraps.
func Left(title string) Column { return Column{title: title} }

// Right returns a column of numbers. Only its title wraps.
func Right(title string) Column { return Column{title: title, right: true} }

// Drop lets a narrow terminal leave the column out. Order 1 goes first, then 2, and so on.
func (c Column) Drop(order int) Column {
	c.dropOrder = order
	return c
}

// Table is rows under titles. A terminal that is too narrow loses the droppable
// columns, then wraps text, and splits words last. A file or pipe always gets one whole line per row.
//
// The layout is done here because tablewriter needs over 200 ms for 10,000
// rows, which is longer than reading that many partitions takes.
type Table struct {
	columns []Column
	widths  []int
	rows    []row
}

type row struct {
	cells []string
	style Style
}

// NewTable returns an empty table. If no column has a title, there is no title row.
func NewTable(columns ...Column) *Table {
	t := &Table{columns: columns, widths: make([]int, len(columns))}
	for i, column := range columns {
		t.widths[i] = textWidth(column.title)
	}
	return t
}

// Row adds a row. Cells are escaped, and missing ones are blank.
func (t *Table) Row(cells ...string) {
	t.StyledRow(Plain, cells...)
}

// StyledRow is Row in a colour.
func (t *Table) StyledRow(style Style, cells ...string) {
	escaped := make([]string, len(t.columns))
	for i, cell := range cells {
		escaped[i] = Escape(cell)
		t.widths[i] = max(t.widths[i], textWidth(escaped[i]))
	}
	t.rows = append(t.rows, row{escaped, style})
}

// write returns the titles of the columns that it left out.
func (t *Table) write(w *bufio.Writer, s screen) (dropped []string) {
	l := layout{columns: t.columns, widths: t.fit(s.width), screen: s, w: w}
	titles := make([]string, len(t.columns))
	for i, column := range t.columns {
		if titles[i] = column.title; l.widths[i] == 0 && column.title != "" {
			dropped = append(dropped, column.title)
		}
	}
	if slices.Max(titles) != "" {
		l.writeRow(row{titles, Strong})
	}
	for _, r := range t.rows {
		l.writeRow(r)
	}
	return dropped
}

type layout struct {
	columns []Column
	widths  []int
	screen  screen
	w       *bufio.Writer
	line    []byte
}

// writeRow writes one line, and then further ones for the cells that did not fit.
func (l *layout) writeRow(r row) {
	var overflow []string
	l.line = l.line[:0]
	for i, cell := range r.cells {
		if l.widths[i] == 0 {
			continue
		}
		width := textWidth(cell)
		if width > l.widths[i] {
			if overflow == nil {
				overflow = make([]string, len(r.cells))
			}
			cell, overflow[i] = cutLine(cell, l.widths[i])
			width = textWidth(cell)
		}
		padding := l.widths[i] - width
		if l.columns[i].right {
			l.line, padding = appendSpaces(l.line, padding), 0
		}
		l.line = appendSpaces(append(l.line, cell...), padding+columnGap)
	}
	// The page's final Flush reports a failed write.
	_, _ = l.w.WriteString(l.screen.paint(r.style, string(bytes.TrimRight(l.line, " "))))
	_ = l.w.WriteByte('\n')
	if overflow != nil && slices.Max(overflow) != "" {
		l.writeRow(row{overflow, r.style})
	}
}

func appendSpaces(line []byte, count int) []byte {
	for range count {
		line = append(line, ' ')
	}
	return line
}
