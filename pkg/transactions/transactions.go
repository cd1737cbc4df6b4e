// Package transactions lists the transactions that are open, and tells those
// that their coordinator will end from those that nothing ever will.
package transactions

import (
	"kdir/internal/view"
)

// Listing is the result of `transactions list`.
type Listing struct {
	Transactions []view.Transaction `json:"transactions"`

	unseen   error // why a status is unknown
	failures error
}

// Of lists what a View found.
func Of(producers *view.Producers) *Listing {
	return &Listing{Transactions: producers.Open, unseen: producers.Unseen, failures: producers.Failures}
}

// Err returns the logs that could not be read.
func (l *Listing) Err() error { return l.failures }
