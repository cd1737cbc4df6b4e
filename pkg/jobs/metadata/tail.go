package metadata

import (
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/core/change"
)

// applyTail adds to the best copy what is legible after damage, in whichever survivor reaches furthest.
func (p *Plan) applyTail() {
	var from *Survivor
	for _, s := range p.survivors {
		switch {
		case s.Tail == nil:
		case s.Copy != p.best && s.Tail.End.Compare(p.best.End) <= 0:
		case s.Copy != nil && s.Copy.knowsNoTopicOf(p.best) && len(s.Copy.state.Topics) > 0: // its controllers were formatted again
		case from == nil || s.Tail.End.Compare(from.Tail.End) > 0:
			from = s
		}
	}
	if from == nil {
		return
	}
	var values [][]byte
	for _, r := range from.Tail.Records {
		if r.Offset >= p.best.End.Offset && r.Epoch >= p.best.End.Epoch {
			values = append(values, r.Value)
		}
	}
	for _, gap := range from.Tail.Gaps {
		if gap.Last >= p.best.End.Offset {
			p.Unreadable = append(p.Unreadable, change.Offsets{First: max(gap.First, p.best.End.Offset), Last: gap.Last})
		}
	}
	if len(values) > 0 {
		p.state.ApplyPastGap(values)
		p.best.amended = true
		p.warn("The metadata in %s is damaged. The recovery takes %s from after the damage, up to offset %d.", from.source,
			ui.Count(len(values), "legible record"), from.Tail.End.Offset-1)
	}
}

// gapRisk describes the metadata records that are unreadable in every survivor.
func (p *Plan) gapRisk() string {
	ranges := make([]string, len(p.Unreadable))
	for i := range p.Unreadable {
		ranges[i] = p.Unreadable[i].String()
	}
	return fmt.Sprintf(
		"No survivor has a legible copy of the metadata at offsets %s, so any change that they made to configs, ACLs or users is lost. "+
			"If one raised a retention, the brokers delete by the old one. Add another node's copy with --from, or check the configs before the brokers start.",
		ui.List(ranges, namesShown),
	)
}
