package live

import (
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"kdir/store/coordinator"
)

// TransactionStages returns, by producer, the transactions that the coordinators show. It is quicker than
// Transactions, and does not check that the list is complete. An error means that asking again may show more.
func (c *Client) TransactionStages(ctx context.Context) (map[int64]coordinator.Transaction, error) {
	known, err := c.listTransactions(ctx, nil)
	byProducer := make(map[int64]coordinator.Transaction, len(known))
	for _, t := range known {
		byProducer[t.ProducerID] = t
	}
	// Before Kafka 3.0 there is no such request, which the client library reports only in the text of its error.
	if refused, is := errors.AsType[*kerr.Error](err); is && !refused.Retriable ||
		err != nil && strings.Contains(err.Error(), "too old") {
		err = nil
	}
	return byProducer, err
}
