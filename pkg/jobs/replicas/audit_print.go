package replicas

import (
	"cmp"
	"fmt"

	"kdir/pkg/base/ui"
)

// Print implements ui.Result.
func (d *Durability) Print(page *ui.Page) {
	if len(d.Topics) == 0 {
		page.Line("No topics to audit.")
		return
	}
	page.Line("Broker failures that each topic survives without losing a message (SAFE) and without refusing writes (UP):")
	topics := ui.NewTable(ui.Left("TOPIC"), ui.Right("REPLICAS"), ui.Right("IN SYNC").Drop(1), ui.Right("MIN ISR"),
		ui.Right("SAFE acks=0,1"), ui.Right("SAFE acks=all"), ui.Left("UP acks=0,1"), ui.Left("UP acks=all"))
	for _, t := range d.Topics {
		topics.Row(t.Name, ui.Int(t.ReplicationFactor), ui.Int(t.InSync), ui.Int(t.MinInsyncReplicas),
			ui.Int(t.Acks1.WithoutLoss), ui.Int(t.AcksAll.WithoutLoss), t.Acks1.uptime(), t.AcksAll.uptime())
	}
	page.Table(topics)

	if len(d.Brokers) > 1 {
		brokers := ui.NewTable(ui.Right("BROKER"), ui.Right("REPLICAS"), ui.Right("LEADS"), ui.Right("PREFERRED"))
		for _, b := range d.Brokers {
			brokers.Row(ui.Int(b.ID), ui.Int(b.Replicas), ui.Int(b.Leads), ui.Int(b.Preferred))
		}
		page.Table(brokers)
	}

	findings := ui.NewTable(ui.Left("TOPIC"), ui.Left("FLAG"), ui.Left("WHY IT MATTERS"))
	for _, f := range d.Findings {
		findings.StyledRow(ui.Caution, cmp.Or(f.Topic, "(cluster)"), string(f.Flag), f.Detail)
	}
	page.Table(findings)
	if len(d.Findings) == 0 {
		page.Styled(ui.Good, "Nothing to flag.")
	}
}

func (s Survival) uptime() string {
	switch {
	case s.WithoutRefusalNow < 0:
		return fmt.Sprintf("%d (refusing now)", s.WithoutRefusal)
	case s.WithoutRefusalNow < s.WithoutRefusal:
		return fmt.Sprintf("%d (now %d)", s.WithoutRefusal, s.WithoutRefusalNow)
	}
	return ui.Int(s.WithoutRefusal)
}
