package ui

// Cell is a table's text or, as Unknown, the lack of one. A text that happens to be "?" stays a text.
type Cell struct {
	text  string
	known bool
}

// Unknown is the cell of a value that could not be seen. A column of nothing else is left out.
var Unknown = Cell{}

// Text returns a cell that is known.
func Text(text string) Cell { return Cell{text, true} }

// Texts is Text for several.
func Texts(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i] = Text(text)
	}
	return cells
}

// String returns the text, or "?" for Unknown.
func (c Cell) String() string {
	if !c.known {
		return "?"
	}
	return c.text
}
