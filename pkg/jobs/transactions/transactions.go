// Package transactions lists the transactions that are open, and tells those
// that their coordinator will end from those that nothing ever will.
package transactions

import (
	"kdir/pkg/core/view"
)

// Listing is the result of `transactions list`.
type Listing struct {
	Transactions []view.Transaction `json:"transactions"`

	gaps view.Gaps
}

// Of lists what a View found.
func Of(producers *view.Producers) *Listing {
	return &Listing{Transactions: producers.Open, gaps: producers.Gaps}
}

// Err returns what should have been readable and was not.
func (l *Listing) Err() error { return l.gaps.Failures().Join() }
