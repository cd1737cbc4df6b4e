package doctor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
	"kdir/store"
)

const (
	// maxAbortDelay is six of the rounds in which a coordinator aborts what has timed out.
	maxAbortDelay = time.Minute
	// floodIDs on one partition are more than any real number of clients.
	floodIDs = 10_000
)

// checkProducers expects an overdue transaction to end only if coordinators are running.
func (e *exam) checkProducers(producers *view.Producers, running bool) {
	e.checked("transactions and producer ids")
	for _, t := range producers.Open {
		f := Finding{Kind: kindHangingTransaction, Subject: t.String(), Partitions: only(t.TopicPartition)}
		holds := fmt.Sprintf("It has held back read_committed consumers and compaction from offset %d for %s.", t.FirstOffset,
			units.FormatRoughly(t.AgeMillis))
		switch {
		case t.Status == view.TransactionHanging:
			f.Severity, f.Message = critical, fmt.Sprintf("A transaction of producer %d hangs on %s. %s", t.ProducerID, t, holds)
			f.Advice = "No coordinator knows of it, so it will never end by itself. Abort it:"
			f.Fix = e.throughCluster(append([]string{"transactions", "abort"}, t.AbortFlags()...)...)
		case running && t.Status == view.TransactionOverdue && t.AgeMillis > *t.TimeoutMillis+maxAbortDelay.Milliseconds():
			f.Severity = warning
			f.Message = fmt.Sprintf("The transaction %q on %s is past its timeout. %s", *t.TransactionalID, t, holds)
			f.Advice = "Its coordinator should have ended it. It cannot while one of the transaction's partitions refuses writes."
			f.Fix = e.throughCluster("transactions", "list")
		default:
			continue
		}
		e.hanging[t.TopicPartition] = e.add(f)
	}
	for _, tp := range slices.SortedFunc(maps.Keys(producers.IDs), store.TopicPartition.Compare) {
		if ids := producers.IDs[tp]; ids >= floodIDs {
			e.add(Finding{
				Kind:       kindProducerIDFlood,
				Severity:   warning,
				Subject:    tp.Topic,
				Partitions: only(tp),
				Message:    fmt.Sprintf("%s remembers %s, and each takes the broker's memory.", tp, ui.Count(ids, "producer id")),
				Advice:     "A client makes a new producer for every few records: have it keep one. Until then, let idle ids expire sooner than after a day:",
				Fix: e.throughCluster("configs", "alter", "--entity-type", "brokers", "--entity-default",
					"--add-config", "producer.id.expiration.ms=3600000"),
			})
		}
	}
}
