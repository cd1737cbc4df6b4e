package ui

import (
	"bufio"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/units"
)

// Page is what a Result prints itself on. It escapes all text, fits it to the
// terminal, and puts one blank line around tables and before headings.
type Page struct {
	Suggester
	// Planned is true if the changes shown have not been made.
	Planned bool

	w      *bufio.Writer
	screen screen
	last   block
	rows   int      // of all tables so far
	noted  []string // what was said of columns that are left out
}

// block is the kind of thing printed last, which decides on a blank line.
type block int

const (
	nothing block = iota
	heading
	sentence
	closed // a table or a Break
)

// Tense returns done for changes that were made, and planned otherwise.
func (p *Page) Tense(done, planned string) string {
	if p.Planned {
		return planned
	}
	return done
}

// Heading starts a section.
func (p *Page) Heading(format string, args ...any) {
	p.Break()
	p.Styled(Strong, format, args...)
	p.last = heading
}

// Line prints a sentence. Leading spaces indent all the lines that it wraps to.
func (p *Page) Line(format string, args ...any) {
	p.Styled(Plain, format, args...)
}

// Styled is Line in a colour.
func (p *Page) Styled(style Style, format string, args ...any) {
	p.startSentence()
	whole := Escape(fmt.Sprintf(format, args...))
	text := strings.TrimLeft(whole, " ")
	indent := whole[:len(whole)-len(text)]
	for _, line := range wrap(text, p.screen.width-len(indent)) {
		p.writeLine(indent + p.screen.paint(style, line))
	}
}

// Verbatim prints a line that is never wrapped, such as a command to paste.
func (p *Page) Verbatim(line string) {
	p.startSentence()
	p.writeLine(Escape(line))
}

// Suggest prints, indented, a kdir command to paste. See Suggester.Command.
func (p *Page) Suggest(words ...string) {
	p.Verbatim("  " + p.Command(words...))
}

// Fields prints labels and their values, given in turn, as two aligned columns.
func (p *Page) Fields(labelsAndValues ...string) {
	table := NewTable(Left(""), Left(""))
	for i := 0; i+1 < len(labelsAndValues); i += 2 {
		table.Row(labelsAndValues[i], labelsAndValues[i+1])
	}
	p.Table(table)
}

// Table prints a table, or nothing if it has no rows.
func (p *Page) Table(table *Table) {
	if len(table.rows) == 0 {
		return
	}
	if p.last > heading {
		p.writeLine("")
	}
	unknown := table.hideUnknown()
	table.printed = p.rows
	dropped := table.write(p.w, p.screen)
	p.last, p.rows = sentence, table.printed
	p.noteColumns("Unknown, so not shown", unknown)
	p.noteColumns("Shown when wider or piped", dropped)
	p.last = closed
}

// FirstRows prints a table of the first few items, so that what follows stays on the screen.
func FirstRows[T any](page *Page, items []T, table *Table, cells func(T) []string) {
	const most = 20
	for _, item := range items[:min(len(items), most)] {
		table.Row(cells(item)...)
	}
	if page.Table(table); len(items) > most {
		page.Line("And %s more, which -o json lists.", units.FormatCount(len(items)-most))
	}
}

func (p *Page) noteColumns(why string, titles []string) {
	if note := why + ": " + strings.Join(titles, ", "); len(titles) > 0 && !slices.Contains(p.noted, note) {
		p.noted = append(p.noted, note)
		p.Styled(Faint, "%s", note)
	}
}

// Break ends a paragraph: a blank line comes before whatever follows.
func (p *Page) Break() {
	if p.last != nothing {
		p.last = closed
	}
}

func (p *Page) startSentence() {
	if p.last == closed {
		p.writeLine("")
	}
	p.last = sentence
}

// writeLine leaves errors to the final Flush.
func (p *Page) writeLine(line string) {
	_, _ = p.w.WriteString(line)
	_ = p.w.WriteByte('\n')
}
