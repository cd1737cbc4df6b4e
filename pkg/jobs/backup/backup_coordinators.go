package backup

import (
	"cmp"
	"context"

	"kdir/store"
	"kdir/store/coordinator"
	"kdir/store/record"
)

// transactionLogs follows __transaction_state on a node that has all of it.
type transactionLogs struct {
	node *store.Node
	logs []*transactionLog
}

type transactionLog struct {
	dir  *store.Partition
	next record.Offset
	byID map[string]coordinator.Transaction
}

// read takes in what was appended since the last call. It leaves out the producers of a log that cannot be read.
func (l *transactionLogs) read(ctx context.Context) map[int64]coordinator.Transaction {
	if l.logs == nil {
		for _, p := range l.node.Partitions() {
			if p.Topic == store.TransactionsTopic {
				l.logs = append(l.logs, &transactionLog{dir: p, byID: map[string]coordinator.Transaction{}})
			}
		}
	}
	byProducer := map[int64]coordinator.Transaction{}
	for i, err := range store.Each(l.logs, func(log *transactionLog) error { return log.catchUp(ctx) }) {
		for _, t := range l.logs[i].byID {
			if err == nil {
				byProducer[t.ProducerID] = t
			}
		}
	}
	return byProducer
}

func (l *transactionLog) catchUp(ctx context.Context) error {
	log, err := l.dir.Log()
	if err != nil {
		return err
	}
	decoder := log.NewDecoder()
	for batch, err := range log.Batches(l.next, store.Checked) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		records, err := batch.Records(decoder)
		if err != nil {
			return err
		}
		for _, r := range records {
			if r.Value == nil || batch.Control {
				delete(l.byID, string(r.Key))
			} else if l.byID[string(r.Key)], err = coordinator.ParseTransaction(r.Value); err != nil {
				return err
			}
		}
		l.next = batch.LastOffset + 1
	}
	return nil
}
