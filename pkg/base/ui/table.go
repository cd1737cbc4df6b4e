package ui

import (
	"bufio"
	"bytes"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

const (
	gap       = "  "
	columnGap = len(gap)
	// drawnRows is how many rows of an output tablewriter draws, before its time for each row and each table begins to show.
	drawnRows = 20
	// minWrapWidth is the narrowest that a column of text is squeezed to.
	minWrapWidth = 12
)

// Column describes one column of a Table.
type Column struct {
	title     string
	align     tw.Align
	dropOrder int
	dropsLast bool
}

// Left returns a column of text. On a narrow terminal it wraps.
func Left(title string) Column { return Column{title: title, align: tw.AlignLeft} }

// Right returns a column of numbers. Only its title wraps.
func Right(title string) Column { return Column{title: title, align: tw.AlignRight} }

// Drop lets a narrow terminal leave the column out. Order 1 goes first, then 2, and so on.
func (c Column) Drop(order int) Column {
	c.dropOrder = order
	return c
}

// DropLast lets a terminal leave the column out only if it would otherwise split the names in the first column.
func (c Column) DropLast() Column {
	c.dropsLast = true
	return c
}

// Table is rows under titles. A terminal that is too narrow loses the droppable
// columns, then wraps text, and splits words last. A file or pipe always gets one whole line per row.
type Table struct {
	columns []Column
	widths  []int
	rows    []row
	// hasUnknown and hasText say what each column's cells hold.
	hasUnknown, hasText []bool
	// printed counts the rows that the output has so far, those of earlier tables too.
	printed int
}

type row struct {
	cells []string
	style Style
}

// NewTable returns an empty table. If no column has a title, there is no title row.
func NewTable(columns ...Column) *Table {
	t := &Table{
		columns:    columns,
		widths:     make([]int, len(columns)),
		hasUnknown: make([]bool, len(columns)),
		hasText:    make([]bool, len(columns)),
	}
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
	r := t.newRow(style)
	for i, text := range cells {
		r.cells[i] = t.measure(i, Text(text))
	}
}

// Cells is StyledRow for a row in which some values may be Unknown.
func (t *Table) Cells(style Style, cells ...Cell) {
	r := t.newRow(style)
	for i, cell := range cells {
		r.cells[i] = t.measure(i, cell)
	}
}

func (t *Table) newRow(style Style) row {
	r := row{make([]string, len(t.columns)), style}
	t.rows = append(t.rows, r)
	return r
}

// measure makes room for a cell in its column, and returns its escaped text.
func (t *Table) measure(column int, cell Cell) string {
	text := Escape(cell.String())
	t.hasUnknown[column], t.hasText[column] = t.hasUnknown[column] || !cell.known, t.hasText[column] || cell.text != ""
	t.widths[column] = max(t.widths[column], textWidth(text))
	return text
}

// hideUnknown takes out the titled columns that hold nothing but Unknown, and returns their titles.
// The first stays, as it says what each row is.
func (t *Table) hideUnknown() (titles []string) {
	for i, column := range t.columns {
		if i > 0 && column.title != "" && t.hasUnknown[i] && !t.hasText[i] {
			t.widths[i], titles = 0, append(titles, column.title)
		}
	}
	return titles
}

// write returns the titles of the columns that the screen has no room for.
func (t *Table) write(w *bufio.Writer, s screen) (dropped []string) {
	widths, titles := t.fit(s.width), row{style: Strong}
	for i, column := range t.columns {
		titles.cells = append(titles.cells, column.title)
		if widths[i] == 0 && t.widths[i] > 0 && column.title != "" {
			dropped = append(dropped, column.title)
		}
	}
	rows := t.rows
	if slices.Max(titles.cells) != "" {
		rows = append([]row{titles}, rows...)
	}
	if t.printed += len(rows); t.printed > drawnRows {
		t.pad(w, s, rows, widths)
	} else {
		t.draw(w, s, rows, widths)
	}
	return dropped
}

// pad prints what draw does, many times faster.
func (t *Table) pad(w *bufio.Writer, s screen, rows []row, widths []int) {
	wraps := false
	for i, width := range widths {
		wraps = wraps || 0 < width && width < t.widths[i]
	}
	var line []byte
	printLine := func(style Style, cells []string) {
		line = t.appendPadded(line[:0], cells, widths)
		if s.colour && style != Plain {
			line = append(line[:0], s.paint(style, string(line))...)
		}
		line = append(line, '\n')
		_, _ = w.Write(line) // the final Flush reports a failure
	}
	for _, r := range rows {
		if !wraps {
			printLine(r.style, r.cells)
			continue
		}
		for _, cells := range r.lines(widths) {
			printLine(r.style, cells)
		}
	}
}

func (t *Table) appendPadded(line []byte, cells []string, widths []int) []byte {
	for i, cell := range cells {
		switch {
		case widths[i] == 0:
		case t.columns[i].align == tw.AlignRight:
			line = append(append(appendSpaces(line, widths[i]-textWidth(cell)), cell...), gap...)
		case i < len(cells)-1:
			line = appendSpaces(append(line, cell...), widths[i]-textWidth(cell)+columnGap)
		default:
			line = append(line, cell...)
		}
	}
	return bytes.TrimRight(line, " ")
}

// lines returns the row's cells for each line that it wraps to.
func (r row) lines(widths []int) [][]string {
	lines := [][]string{make([]string, len(r.cells))}
	for i, cell := range r.cells {
		if widths[i] == 0 {
			continue
		}
		for n, piece := range wrap(cell, widths[i]) {
			if n == len(lines) {
				lines = append(lines, make([]string, len(r.cells)))
			}
			lines[n][i] = piece
		}
	}
	return lines
}

// appendSpaces stands in for tw.PadLeft and tw.PadRight, which run a regular expression over every cell.
func appendSpaces(line []byte, count int) []byte {
	for range count {
		line = append(line, ' ')
	}
	return line
}

func (t *Table) draw(w *bufio.Writer, s screen, rows []row, widths []int) {
	padded, aligned := tw.NewMapper[int, int](), tw.Alignment{}
	for i, column := range t.columns {
		if widths[i] > 0 {
			padded[len(aligned)], aligned = widths[i]+columnGap, append(aligned, column.align)
		}
	}
	var drawn strings.Builder
	table := tablewriter.NewTable(
		&drawn,
		tablewriter.WithColumnWidths(padded),
		tablewriter.WithAlignment(aligned),
		tablewriter.WithRenderer(
			renderer.NewBlueprint(
				tw.Rendition{Borders: tw.BorderNone, Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone}},
			),
		),
		tablewriter.WithPadding(tw.Padding{Right: gap, Overwrite: true}),
		// Its own wrapping would merge the spaces in a record, and cut long words short.
		tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithTrimSpace(tw.Off),
	)
	var styles []Style // of each line
	for _, r := range rows {
		cells, height := r.wrapped(widths)
		styles = append(styles, slices.Repeat([]Style{r.style}, height)...)
		_ = table.Append(cells) // strings and a buffer cannot fail
	}
	_ = table.Render()
	for i, line := range strings.Split(strings.TrimSuffix(drawn.String(), "\n"), "\n") {
		_, _ = w.WriteString(s.paint(styles[i], strings.TrimRight(line, " ")) + "\n") // the final Flush reports a failure
	}
}

func (r row) wrapped(widths []int) (cells []string, height int) {
	for i, cell := range r.cells {
		if widths[i] > 0 {
			lines := wrap(cell, widths[i])
			cells, height = append(cells, strings.Join(lines, "\n")), max(height, len(lines))
		}
	}
	return cells, max(height, 1)
}
