package facts

import "encoding/json"

// Fact is a value that may be unknown, as the zero Fact is. In JSON that is null.
type Fact[T any] struct {
	Value T
	Known bool
}

// Known returns a fact that is known.
func Known[T any](value T) Fact[T] { return Fact[T]{value, true} }

// Text prints the value, or "?" if it is unknown.
func (f Fact[T]) Text(format func(T) string) string {
	if !f.Known {
		return "?"
	}
	return format(f.Value)
}

// MarshalJSON writes the value, or null.
func (f Fact[T]) MarshalJSON() ([]byte, error) {
	if !f.Known {
		return []byte("null"), nil
	}
	return json.Marshal(f.Value)
}

// Add returns a sum, which is unknown if either part is.
func Add(a, b Fact[int64]) Fact[int64] {
	return Fact[int64]{a.Value + b.Value, a.Known && b.Known}
}
