package view

import (
	"cmp"
	"encoding/json"

	"kdir/pkg/base/ui"
)

// Fact is a value that may be unknown, as the zero Fact is. In JSON that is null, and in a table ui.Unknown.
type Fact[T any] struct {
	Value T
	Known bool
	// Reason says what kept kdir from knowing the value. It is nil if nobody asked for the value.
	Reason error
}

// Known returns a fact that is known.
func Known[T any](value T) Fact[T] { return Fact[T]{Value: value, Known: true} }

// Unknown returns a fact that is unknown for a reason.
func Unknown[T any](why error) Fact[T] { return Fact[T]{Reason: why} }

// FactOf returns the result of a call as a fact.
func FactOf[T any](value T, err error) Fact[T] {
	if err != nil {
		return Unknown[T](err)
	}
	return Known(value)
}

// Cell is the value in a table.
func (f Fact[T]) Cell(format func(T) string) ui.Cell {
	if !f.Known {
		return ui.Unknown
	}
	return ui.Text(format(f.Value))
}

// Text is the value in a sentence, or "?" if it is unknown.
func (f Fact[T]) Text(format func(T) string) string { return f.Cell(format).String() }

// MarshalJSON writes the value, or null.
func (f Fact[T]) MarshalJSON() ([]byte, error) {
	if !f.Known {
		return []byte("null"), nil
	}
	return json.Marshal(f.Value)
}

// Add returns a sum, which is unknown if either part is.
func Add(a, b Fact[int64]) Fact[int64] {
	return Fact[int64]{a.Value + b.Value, a.Known && b.Known, cmp.Or(a.Reason, b.Reason)}
}
