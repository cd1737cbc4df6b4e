package ui

import (
	"slices"
)

// fit returns each column's width within limit, 0 for one that is left out.
func (t *Table) fit(limit int) []int {
	widths := slices.Clone(t.widths)
	if limit <= 0 || totalWidth(widths) <= limit {
		return widths
	}
	wholeWords, splitWords := t.narrowest()
	halfScreen := make([]int, len(widths))
	for i := range widths {
		wholeWords[i] = min(wholeWords[i], max(limit/2, splitWords[i]))
		if halfScreen[i] = max(limit/2, wholeWords[i]); t.columns[i].right {
			halfScreen[i] = widths[i]
		}
	}
	for totalWidth(widths) > limit {
		// One long cell must not cost every droppable column.
		if !squeeze(widths, halfScreen) && !t.dropOne(widths) && !squeeze(widths, wholeWords) && !squeeze(widths, splitWords) {
			break
		}
	}
	return widths
}

// narrowest returns how far each column can be squeezed, without and with splitting words.
func (t *Table) narrowest() (wholeWords, splitWords []int) {
	for i, column := range t.columns {
		whole, split := max(1, longestWord(column.title)), minWrapWidth
		for _, r := range t.rows {
			if column.right {
				whole = max(whole, textWidth(r.cells[i]))
			} else {
				whole = max(whole, longestWord(r.cells[i]))
			}
		}
		if column.right || whole < split {
			split = whole
		}
		if !column.right {
			whole = max(whole, minWrapWidth)
		}
		wholeWords, splitWords = append(wholeWords, whole), append(splitWords, split)
	}
	return wholeWords, splitWords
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

func totalWidth(widths []int) int {
	total := -columnGap
	for _, width := range widths {
		if width > 0 {
			total += width + columnGap
		}
	}
	return total
}
