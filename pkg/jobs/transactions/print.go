package transactions

import (
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// Print implements ui.Result.
func (l *Listing) Print(page *ui.Page) {
	switch {
	case len(l.Transactions) > 0:
	case !l.gaps.Whole():
		page.Line("No open transactions in the partitions that could be read.")
		return
	default:
		page.Line("No open transactions.")
		return
	}
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Left("STATUS"),
		ui.Right("AGE"),
		ui.Right("PRODUCER"),
		ui.Right("EPOCH").Drop(1),
		ui.Left("TRANSACTIONAL ID").Drop(3),
		ui.Right("FIRST OFFSET"),
		ui.Right("HOLDS BACK"),
		ui.Right("BYTES").Drop(2),
	)
	for _, t := range l.Transactions {
		id, size, style := "-", ui.Text(units.FormatSize(t.HeldBytes)), ui.Plain
		if t.TransactionalID != nil {
			id = *t.TransactionalID
		}
		if t.Live {
			size = ui.Unknown
		}
		if t.Status == view.TransactionHanging {
			style = ui.Bad
		}
		known := ui.Texts(t.String(), string(t.Status), units.FormatMillis(t.AgeMillis), ui.Int(t.ProducerID),
			ui.Int(t.ProducerEpoch), id, ui.Int(t.FirstOffset), units.FormatCount(t.HeldBack))
		table.Cells(style, append(known, size)...)
	}
	page.Table(table)
	page.Line("read_committed consumers and compaction both stop at a transaction's first offset.")

	l.explain(page, view.TransactionHanging, "Hanging: no coordinator knows of it, so it will never end. Abort it:")
	if at := slices.IndexFunc(l.Transactions, func(t view.Transaction) bool { return t.Reason != nil }); at >= 0 {
		l.explain(page, view.TransactionUnknown,
			"Unknown: "+failure.Text(l.Transactions[at].Reason)+". This aborts it only if it hangs:")
	}
	l.explain(page, view.TransactionOverdue,
		"Overdue: a running coordinator ends it by itself, once all its partitions take writes.")
	l.explain(page, view.TransactionOpen, "Open: its producer may still commit, and the coordinator aborts it after its timeout.")
}

// explain prints the advice for one status, with the commands that abort those which may hang.
func (l *Listing) explain(page *ui.Page, status view.TransactionStatus, advice string) {
	if !slices.ContainsFunc(l.Transactions, func(t view.Transaction) bool { return t.Status == status }) {
		return
	}
	page.Break()
	page.Line("%s", advice)
	for _, t := range l.Transactions {
		if t.Status != status || status == view.TransactionOpen || status == view.TransactionOverdue {
			continue
		}
		suggester := page.Suggester
		if !t.Live {
			suggester.NodeFlags = []string{"--bootstrap-server", "HOST:PORT"}
		}
		page.Verbatim("  " + suggester.Command(append([]string{"transactions", "abort"}, t.AbortFlags()...)...))
	}
}
