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
	// longTableRows is where tablewriter's time for each row begins to show.
	longTableRows = 20
	// minWrapWidth is the narrowest that a column of text is squeezed to.
	minWrapWidth = 12
)

// Column describes one column of a Table.
type Column struct {
	title     string
	align     tw.Align
	dropOrder int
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

// Table is rows under titles. A terminal that is too narrow loses the droppable
// columns, then wraps text, and splits words last. A file or pipe always gets one whole line per row.
type Table struct {
	columns []Column
	widths  []int
	rows    []row
	// hasUnknown and hasText say what each column's cells hold.
	hasUnknown, hasText []bool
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
func (t *Table) StyledRow(style Style, cells ...string) { t.Cells(style, Texts(cells...)...) }

// Cells is StyledRow for a row in which some values may be Unknown.
func (t *Table) Cells(style Style, cells ...Cell) {
	escaped := make([]string, len(t.columns))
	for i, cell := range cells {
		escaped[i] = Escape(cell.String())
		t.hasUnknown[i], t.hasText[i] = t.hasUnknown[i] || !cell.known, t.hasText[i] || cell.text != ""
		t.widths[i] = max(t.widths[i], textWidth(escaped[i]))
	}
	t.rows = append(t.rows, row{escaped, style})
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
	if len(rows) > longTableRows && s.width <= 0 {
		t.pad(w, s, rows, widths)
	} else {
		t.draw(w, s, rows, widths)
	}
	return dropped
}

// pad prints what draw does, many times faster, for rows that need no wrapping.
func (t *Table) pad(w *bufio.Writer, s screen, rows []row, widths []int) {
	var line []byte
	for _, r := range rows {
		line = line[:0]
		for i, cell := range r.cells {
			switch {
			case widths[i] == 0:
			case t.columns[i].align == tw.AlignRight:
				line = append(append(appendSpaces(line, widths[i]-textWidth(cell)), cell...), gap...)
			case i < len(r.cells)-1:
				line = appendSpaces(append(line, cell...), widths[i]-textWidth(cell)+columnGap)
			default:
				line = append(line, cell...)
			}
		}
		_, _ = w.WriteString(s.paint(r.style, string(bytes.TrimRight(line, " ")))) // the final Flush reports a failure
		_ = w.WriteByte('\n')
	}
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
