package replicas

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
)

// Verdict is a failure.Found if something would fail, and else an error if the answer is partial.
func (c *StopCheck) Verdict() error {
	switch {
	case c.Quorum.fails():
		return failure.Found("%w", ui.Recap{Summary: "the quorum would fail", Reason: c.Quorum.String()})
	case len(c.Failing) > 0:
		first := c.Failing[0]
		return failure.Found(
			"%w",
			ui.Recap{
				Summary: ui.Count(len(c.Failing), "partition") + " would fail",
				Reason:  fmt.Sprintf("%s would be %s", first.TopicPartition, first.state()),
			},
		)
	case len(c.Unknown) > 0:
		return fmt.Errorf("%w", ui.Recap{Summary: "the check is partial", Reason: c.Unknown[0]})
	}
	return nil
}

func (f Failing) state() string {
	if len(f.ISRAfter) == 0 {
		return "offline"
	}
	return "under its minimum"
}

func (q *QuorumLeft) String() string {
	if q.Voters == 0 {
		return "no controller is active, so a broker that stops would not come back"
	}
	return fmt.Sprintf("%d of %s would be left, and the quorum needs %d", q.Left, ui.Count(q.Voters, "controller"), q.Needed)
}

// Print implements ui.Result.
func (c *StopCheck) Print(page *ui.Page) {
	nodes := ui.Plural(len(c.Without), "node") + " " + ui.List(ui.Ints(c.Without), 12)
	switch {
	case len(c.Without) == 0:
	case c.Safe:
		page.Styled(ui.Good, "Yes: %s may stop now.", nodes)
	case c.Quorum.fails() || len(c.Failing) > 0:
		page.Styled(ui.Bad, "No: do not stop %s now.", nodes)
	default:
		page.Styled(ui.Caution, "It is unknown whether %s may stop now.", nodes)
	}
	ids := func(brokers []int32) string { return strings.Join(ui.Ints(brokers), ",") }
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Left("REPLICAS"),
		ui.Left("IN SYNC"),
		ui.Right("LEFT"),
		ui.Right("MINIMUM"),
		ui.Left("WOULD BE"),
	)
	ui.FirstRows(page, c.Failing, table, func(f Failing) []string {
		return []string{f.String(), ids(f.Replicas), ids(f.ISR), ui.Int(len(f.ISRAfter)), ui.Int(f.MinISR), f.state()}
	})
	page.Line("Of %s checked, %s would be offline or under min.insync.replicas.", ui.Count(c.Checked, "partition"),
		ui.Int(len(c.Failing)))
	if c.Quorum != nil {
		page.Line("Quorum: %s.", c.Quorum)
	}
	if slices.ContainsFunc(c.Failing, func(f Failing) bool { return len(f.ISR) < len(f.Replicas) }) {
		page.Line("Some replicas are out of sync. To see why:")
		page.Suggest("doctor")
	}
	if at := slices.IndexFunc(c.Failing, func(f Failing) bool { return len(f.Replicas) == f.MinISR }); at >= 0 {
		page.Line("%s has no replica to spare, so waiting does not help. To add one:", c.Failing[at].Topic)
		page.Suggest("replicas", "balance", "--topic", c.Failing[at].Topic,
			"--replication-factor", ui.Int(c.Failing[at].MinISR+1), "--dry-run")
	}
	for _, unknown := range c.Unknown[:min(len(c.Unknown), 5)] {
		page.Styled(ui.Caution, "Unknown: %s", unknown)
	}
	if c.zooKeeper {
		page.Styled(ui.Faint, "Not checked: ZooKeeper's own quorum.")
	}
}
