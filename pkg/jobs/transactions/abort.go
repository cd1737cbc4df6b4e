package transactions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/pkg/core/live"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// This file ends a hanging transaction through a running cluster.
//
// It refuses one that a coordinator still knows: a marker from outside would abort
// it on one partition while its producer may commit it on the others.

// Abort is the transaction to abort.
type Abort struct {
	Transaction view.Transaction `json:"transaction"`
	Aborted     bool             `json:"aborted"`

	view *view.View
}

// PlanAbort finds the transaction that starts at an offset, in a view of only its partition.
func PlanAbort(ctx context.Context, v *view.View, tp store.TopicPartition, start record.Offset) (*Abort, error) {
	producers, err := v.Producers(ctx)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(producers.Open,
		func(t view.Transaction) bool { return t.TopicPartition == tp && t.FirstOffset == start })
	if at < 0 {
		return nil, cmp.Or(producers.Gaps.Err(), notOpen(tp, start, producers.Open))
	}
	switch t := producers.Open[at]; t.Status {
	case view.TransactionHanging:
		return &Abort{Transaction: t, view: v}, nil
	case view.TransactionUnknown:
		return nil, fmt.Errorf("cannot tell whether the transaction hangs, so it is left alone: %w", t.Reason)
	default:
		if t.TimeoutMillis == nil {
			return nil, fmt.Errorf(
				"the transaction may still end, so it is left alone: its last write is stamped %s, and transaction.max.timeout.ms is %s. Try again once that has passed",
				units.FormatTimestamp(int64(t.Producer.Timestamp)),
				units.FormatDuration(t.MaxTimeout),
			)
		}
		return nil, fmt.Errorf(
			"the transaction does not hang: its coordinator knows it as %q, in the state %s, and ends it within its timeout of %s. To end it now, restart its producer",
			*t.TransactionalID,
			*t.State,
			units.FormatMillis(*t.TimeoutMillis),
		)
	}
}

func notOpen(tp store.TopicPartition, start record.Offset, open []view.Transaction) error {
	if len(open) == 0 {
		return fmt.Errorf("%s has no open transaction", tp)
	}
	var starts []string
	for _, t := range open {
		starts = append(starts, ui.Int(t.FirstOffset))
	}
	return fmt.Errorf("no open transaction of %s starts at offset %d; the first offsets of those that are open: %s", tp,
		start, ui.List(starts, 10))
}

// Loss implements change.Plan. No record is removed, and consumers that read uncommitted ones still get them.
func (p *Abort) Loss() change.Loss {
	return change.Risky(
		fmt.Sprintf(
			"read_committed consumers will never get the records that producer %d has written to %s from offset %d on, even if it committed others with them.",
			p.Transaction.ProducerID,
			p.Transaction.TopicPartition,
			p.Transaction.FirstOffset,
		),
	)
}

// Verdict implements change.Plan.
func (p *Abort) Verdict() error { return nil }

// Apply implements change.Plan.
func (p *Abort) Apply(ctx context.Context, _ change.Env) (change.Report, error) {
	if err := p.abort(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// abort asks again first, since a prompt may have stood open for long.
func (p *Abort) abort(ctx context.Context) error {
	fresh := view.New(p.view.Source)
	again, err := PlanAbort(ctx, fresh, p.Transaction.TopicPartition, p.Transaction.FirstOffset)
	if err != nil {
		return err
	}
	t := again.Transaction
	topics, _ := fresh.LiveTopics(ctx) // PlanAbort has had them
	topics = live.Keep(topics, func(tp store.TopicPartition) bool { return tp == t.TopicPartition })
	if t.ProducerID != p.Transaction.ProducerID {
		return errors.New("the topic was replaced after the plan was made")
	}
	if err := fresh.Client.AbortTransaction(ctx, t.TopicPartition, topics[0].Partitions[0].Leader, t.Producer); err != nil {
		return fmt.Errorf("abort the transaction on %s: %w", t.TopicPartition, err)
	}
	p.Aborted = true
	return nil
}

// Changes implements change.Report.
func (p *Abort) Changes() []change.Change {
	t := p.Transaction
	return []change.Change{{
		Action: "abort_transaction", Topic: t.Topic, Partition: &t.Partition,
		Detail: fmt.Sprintf("producer %d, epoch %d, from offset %d", t.ProducerID, t.ProducerEpoch, t.FirstOffset),
	}}
}

// Print implements ui.Result.
func (p *Abort) Print(page *ui.Page) {
	t := p.Transaction
	evidence := "none knows this producer"
	if t.TransactionalID != nil {
		evidence = fmt.Sprintf("has %q in the state %s, with no transaction on this partition", *t.TransactionalID, *t.State)
	}
	page.Fields(
		"Producer", fmt.Sprintf("%d, epoch %d", t.ProducerID, t.ProducerEpoch),
		"Last write", units.FormatTimestamp(int64(t.Producer.Timestamp)),
		"Holds back", ui.Count(t.HeldBack, "offset"),
		"Coordinator", evidence,
	)
	page.Line("%s the transaction at offset %d of %s, on every replica.", page.Tense("Aborted", "Would abort"), t.FirstOffset,
		t.TopicPartition)
}
