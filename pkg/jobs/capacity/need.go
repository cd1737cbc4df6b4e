// Package capacity works out how much disk Kafka needs: from figures that are
// given, or from a node's own configs and segments.
//
// Retention limits are floors. The broker removes a segment only if the limit
// still holds without it, only when it next checks, and frees the space only
// after a delay. Required is the textbook figure; Peak adds those three.
package capacity

import (
	"math/big"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// Unlimited is Kafka's value for a retention limit that is off.
const Unlimited = -1

const (
	dayMs = 24 * 60 * 60 * 1000
	// indexEntryBytes is one entry in each of the offset and time indexes.
	indexEntryBytes = 8 + 12
)

// Amount is a number of bytes or milliseconds. It is null in JSON where unbounded or unknown.
type Amount = view.Fact[int64]

// Need is the disk that some replicas take.
type Need struct {
	SizeBound Amount `json:"size_bound_bytes"`
	TimeBound Amount `json:"time_bound_bytes"`
	// Required is the smaller bound plus overhead.
	Required Amount `json:"required_bytes"`
	// Peak is Required plus the three that follow.
	Peak          Amount `json:"peak_bytes"`
	ExtraSegments int64  `json:"extra_segment_bytes"`
	Arrivals      Amount `json:"arrival_bytes"`
	Indexes       int64  `json:"index_bytes"`
}

// bound returns the smaller bound.
func (n Need) bound() Amount {
	if !n.SizeBound.Known || n.TimeBound.Known && n.TimeBound.Value < n.SizeBound.Value {
		return n.TimeBound
	}
	return n.SizeBound
}

// load is some replicas under one policy.
type load struct {
	policy
	replicas int64
	daily    Amount // bytes a day, over all the replicas
	overhead int64  // in millionths
}

const million = 1_000_000

// need returns the disk that the load takes. A bound that overflows bounds
// nothing; anything else that does is an error.
func (l load) need() (Need, error) {
	var n Need
	var m exact
	if l.RetentionBytes >= 0 {
		n.SizeBound = scale(l.replicas, l.RetentionBytes, 1)
	}
	timed := l.RetentionMs >= 0 && l.daily.Known
	if timed {
		n.TimeBound = scale(l.daily.Value, l.RetentionMs, dayMs)
	}
	bound := n.bound()
	if !bound.Known && (timed || l.RetentionBytes >= 0) {
		return Need{}, errTooLarge()
	}
	n.ExtraSegments = m.scale(l.replicas, l.SegmentBytes, 1)
	if l.daily.Known {
		n.Arrivals = view.Known(m.scale(l.daily.Value, m.sum(l.CheckIntervalMs, l.DeleteDelayMs), dayMs))
	}
	// Each active segment's two indexes are made at full size.
	logBytes := m.sum(bound.Value, n.ExtraSegments, n.Arrivals.Value)
	n.Indexes = m.sum(m.scale(logBytes, indexEntryBytes, l.indexSpacing()), m.scale(l.replicas, 2*l.IndexBytes, 1))
	if bound.Known {
		n.Required = view.Known(m.scale(bound.Value, million+l.overhead, million))
		n.Peak = view.Known(m.sum(n.Required.Value, n.ExtraSegments, n.Arrivals.Value, n.Indexes))
	}
	return n, m.err()
}

// scale returns a × b ÷ divisor, rounded up, or nothing if that overflows.
func scale(a, b, divisor int64) Amount {
	product := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
	product.Add(product, big.NewInt(divisor-1)).Quo(product, big.NewInt(divisor))
	if !product.IsInt64() {
		return Amount{}
	}
	return view.Known(product.Int64())
}

// scaleDown returns a × b ÷ divisor, rounded down, or nothing if that overflows.
func scaleDown(a, b, divisor int64) Amount {
	product := new(big.Int).Mul(big.NewInt(a), big.NewInt(b))
	if !product.Quo(product, big.NewInt(divisor)).IsInt64() {
		return Amount{}
	}
	return view.Known(product.Int64())
}

// exact does arithmetic on amounts that are not negative, and remembers an overflow for one final check.
type exact struct{ overflowed bool }

func (m *exact) scale(a, b, divisor int64) int64 {
	result := scale(a, b, divisor)
	m.overflowed = m.overflowed || !result.Known
	return result.Value
}

func (m *exact) sum(terms ...int64) (total int64) {
	for _, term := range terms {
		total += term
		if total < 0 {
			m.overflowed, total = true, 0
		}
	}
	return total
}

func (m *exact) err() error {
	if m.overflowed {
		return errTooLarge()
	}
	return nil
}

func errTooLarge() error {
	return failure.Invalid(
		"the result is too large: it passes %s, the most that kdir counts; check the units, and write -1 for no limit",
		units.FormatSize(1<<63-1),
	)
}
