package ui

import (
	"slices"

	"github.com/olekukonko/tablewriter/tw"
)

// fit returns each column's width within limit, 0 for one that is left out.
func (t *Table) fit(limit int) []int {
	widths := slices.Clone(t.widths)
	if limit <= 0 || totalWidth(widths) <= limit {
		return widths
	}
	// How far each column is squeezed, in three stages.
	halfScreen, wholeWords, splitWords := slices.Clone(widths), slices.Clone(widths), slices.Clone(widths)
	nameWidth := 0
	for i, column := range t.columns {
		word := max(1, longestWord(column.title))
		for _, r := range t.rows {
			word = max(word, longestWord(r.cells[i]))
			if column.align == tw.AlignRight {
				word = max(word, textWidth(r.cells[i]))
			}
		}
		if i == 0 {
			nameWidth = word
		}
		wholeWords[i], splitWords[i] = word, word
		if column.align != tw.AlignRight {
			halfScreen[i], splitWords[i] = max(limit/2, minWrapWidth), min(word, minWrapWidth)
			wholeWords[i] = min(max(word, minWrapWidth), halfScreen[i])
		}
		if column.dropsLast {
			wholeWords[i] = splitWords[i] // it matters least, so its words are split first
		}
	}
	// The first column holds names that people copy, so its words are split last.
	wholeNames := slices.Clone(splitWords)
	for _, floors := range [][]int{halfScreen, wholeWords, wholeNames} {
		floors[0] = max(floors[0], min(nameWidth, limit*3/4))
	}
	for totalWidth(widths) > limit {
		// One long cell must not cost every droppable column.
		if !squeeze(widths, halfScreen) && !t.dropOne(widths) && !squeeze(widths, wholeWords) &&
			!squeeze(widths, wholeNames) && !t.dropLast(widths) && !squeeze(widths, splitWords) {
			break
		}
	}
	return widths
}

// squeeze takes one from the widest column that is above its floor, if there is one.
func squeeze(widths, floors []int) bool {
	widest := -1
	for i, width := range widths {
		if width > floors[i] && (widest < 0 || width >= widths[widest]) {
			widest = i
		}
	}
	if widest >= 0 {
		widths[widest]--
	}
	return widest >= 0
}

func (t *Table) dropOne(widths []int) bool {
	first := -1
	for i, column := range t.columns {
		if column.dropOrder > 0 && widths[i] > 0 && (first < 0 || column.dropOrder <= t.columns[first].dropOrder) {
			first = i
		}
	}
	if first >= 0 {
		widths[first] = 0
	}
	return first >= 0
}

// dropLast leaves out a DropLast column, and lets the remaining columns share the room anew.
func (t *Table) dropLast(widths []int) bool {
	at := slices.IndexFunc(t.columns, func(column Column) bool { return column.dropsLast })
	if at < 0 || widths[at] == 0 {
		return false
	}
	widths[at] = 0
	for i, width := range widths {
		if width > 0 {
			widths[i] = t.widths[i]
		}
	}
	return true
}

func totalWidth(widths []int) int {
	total := -columnGap
	for _, width := range widths {
		if width > 0 {
			total += width + columnGap
		}
	}
	return total
}
