package repair

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kdir/pkg/core/change"
	"kdir/pkg/core/verify"
	"kdir/store"
	"kdir/store/record"
)

// planMarkers puts a marker into a gap for each transaction that ended there.
// Without one, the transaction would hang, or take the outcome of its producer's next.
func (p *planner) planMarkers() error {
	needed := slices.ContainsFunc(p.gaps, func(g *gap) bool { return g.refill == nil && g.MayHoldMarker() })
	if !p.result.Transactional || !needed && !p.truncatesLastCopy() {
		return nil
	}
	h, err := readHistory(p.log, p.start, p.work.End, p.gaps)
	if err != nil {
		return err
	}
	if p.truncatesLastCopy() {
		if err := p.checkNoneLeftOpen(h); err != nil {
			return err
		}
	}
	if err := p.decide(h); err != nil {
		return err
	}
	for _, g := range p.gaps {
		if err := p.writeMarkers(g); err != nil {
			return err
		}
	}
	p.staleIndexes = slices.Compact(h.stale)
	return nil
}

// truncatesLastCopy reports whether the log is cut with no sign of a leader that would bring its markers back.
func (p *planner) truncatesLastCopy() bool {
	return p.truncated && (p.copies.sole || p.copies.unknown != nil && !p.opts.Truncate)
}

func (p *planner) checkNoneLeftOpen(h *history) error {
	var open []string
	for _, producer := range slices.Sorted(maps.Keys(h.open)) {
		if t := h.open[producer]; t.first >= 0 && p.opts.Outcomes.of(p.nameOf(t.first)) != stillOpen {
			open = append(open, p.describeRecords(producer, t.first, t.last))
		}
	}
	if len(open) == 0 {
		return nil
	}
	advice := "Pass --allow-hole if this is the only copy, or --truncate if a leader can refill it"
	if p.copies.sole {
		advice = "This is the only copy: leave --truncate out, or accept that with --outcome open"
	}
	return fmt.Errorf(
		"a cut at offset %d leaves transactions open, to hang or to take the outcome of their producer's next one: %s. %s",
		p.work.End,
		strings.Join(open, ", "),
		advice,
	)
}

func (p *planner) nameOf(first record.Offset) transactionName {
	return transactionName{p.String(), first}
}

func (p *planner) describeRecords(producer int64, first, last record.Offset) string {
	return fmt.Sprintf("%s (producer %d, offsets %s)", p.nameOf(first), producer, change.Span(first, last+1))
}

// decide gives each possibleEnd an outcome and, where that takes a marker, an offset for it.
func (p *planner) decide(h *history) error {
	slices.SortStableFunc(h.interrupted,
		func(a, b *transaction) int { return cmp.Compare(a.possibleEnds[0].last, b.possibleEnds[0].last) })
	var possibleEnds []*possibleEnd
	for _, t := range h.interrupted {
		possibleEnds = append(possibleEnds, t.possibleEnds...)
	}
	placeProven(possibleEnds)
	var questions []*possibleEnd
	for _, t := range h.interrupted {
		t.joinContinued()
		following := t.ending
		for _, d := range slices.Backward(t.possibleEnds) {
			if !p.settle(d, h.provenOutcome(d, following), following) {
				questions = append(questions, d)
			}
			following = d.outcome
		}
	}
	if len(questions) > 0 {
		return p.ask(questions)
	}
	for _, d := range possibleEnds {
		if d.ended && !d.placed && !d.place() && d.readable(p.start) {
			return fmt.Errorf("the damage has no offset left for the marker of %s; pass --from-replica DIR",
				p.describeRecords(d.of.producer, d.first, d.last))
		}
	}
	return nil
}

// placeProven gives offsets to the markers that are known to be lost, and rules out the gaps that they fill.
func placeProven(possibleEnds []*possibleEnd) {
	for _, d := range possibleEnds {
		entry, listed := d.listedAbort()
		if i := slices.IndexFunc(d.gaps, func(g *gap) bool { return g.holds(entry.Marker) }); listed && i >= 0 && !d.continued {
			d.ended, d.outcome, d.gaps = true, aborted, d.gaps[i:i+1]
			if g := d.gaps[0]; g.markers[entry.Marker] == nil {
				g.markers[entry.Marker], d.placed = d, true
			}
		}
	}
	ended := slices.DeleteFunc(slices.Clone(possibleEnds), func(d *possibleEnd) bool { return !d.ended })
	// Those with the least choice go first.
	slices.SortStableFunc(ended, func(a, b *possibleEnd) int {
		return cmp.Compare(a.gaps[len(a.gaps)-1].First, b.gaps[len(b.gaps)-1].First)
	})
	for _, d := range ended {
		if len(d.gaps) == 1 {
			d.gaps[0].certain++
		}
		if !d.placed {
			d.place()
		}
	}
	for _, d := range possibleEnds {
		if !d.ended {
			d.gaps = slices.DeleteFunc(d.gaps, func(g *gap) bool { return g.certain >= g.next-g.First })
		}
		d.continued = !d.ended && (d.continued || len(d.gaps) == 0)
	}
}

// listedAbort returns the index entry that covers the records before the gaps.
func (d *possibleEnd) listedAbort() (store.Abort, bool) {
	for _, entry := range d.of.aborts {
		if entry.First <= d.last && d.last < entry.Marker {
			return entry, true
		}
	}
	return store.Abort{}, false
}

// place takes the highest free offset of a gap, so that a log which ends in one does not hand its offsets out again.
func (d *possibleEnd) place() bool {
	for _, g := range d.gaps {
		for offset := min(g.next, d.limit) - 1; offset >= g.First; offset-- {
			if g.markers[offset] == nil {
				g.markers[offset], d.placed = d, true
				return true
			}
		}
	}
	return false
}

// joinContinued adds the records before a possibleEnd that was ruled out to those of the next possibleEnd.
func (t *transaction) joinContinued() {
	for i, d := range t.possibleEnds[1:] {
		if earlier := t.possibleEnds[i]; earlier.continued && earlier.first >= 0 {
			d.first = earlier.first
		}
	}
}

func (d *possibleEnd) readable(start record.Offset) bool { return d.first >= 0 && d.last >= start }

// provenOutcome returns the outcome of the records before the gaps, given that of the producer's records after them.
func (h *history) provenOutcome(d *possibleEnd, following outcome) outcome {
	entry, listed := d.listedAbort()
	switch {
	case d.outcome != unknown:
		return d.outcome
	case d.continued:
		return following
	case listed && !d.ended && entry.Marker >= d.until:
		return aborted
	case listed: // and contradicted
		return unknown
	case slices.ContainsFunc(d.gaps, func(g *gap) bool { return g.beyondIndex || h.unreliable[g.Segment] }):
		return unknown
	case d.ended, following == committed:
		return committed // an abort in the gaps would be listed
	}
	return unknown
}

// settle uses the user's answer if no outcome is proven. It returns false if there is no answer either.
func (p *planner) settle(d *possibleEnd, proven, following outcome) bool {
	d.outcome = proven
	if proven != unknown || d.continued {
		return true
	}
	if !d.readable(p.start) {
		if d.ended {
			d.outcome = aborted // no record depends on it, but the transaction must not hang
		}
		return true
	}
	answer := p.opts.Outcomes.of(p.nameOf(d.first))
	if answer == unknown || answer == stillOpen && d.ended {
		return false
	}
	p.warn("The disk does not show how %s ended. You chose: %s.", p.describeRecords(d.of.producer, d.first, d.last), answer)
	d.outcome = answer
	if answer == stillOpen {
		d.outcome = following
	}
	d.ended = d.ended || d.outcome != following
	return true
}

func (p *planner) ask(questions []*possibleEnd) error {
	slices.SortFunc(questions, func(a, b *possibleEnd) int { return cmp.Compare(a.first, b.first) })
	var names []string
	for _, d := range questions {
		choices := "commit, abort or open"
		if d.ended {
			choices = "commit or abort"
		}
		damage := change.Span(d.gaps[0].First, d.gaps[len(d.gaps)-1].next)
		names = append(names,
			fmt.Sprintf("%s, marker within %s: %s", p.describeRecords(d.of.producer, d.first, d.last), damage, choices))
	}
	return fmt.Errorf(
		"the damage hides whether transactions were committed or aborted: %s. Pass --from-replica DIR, or choose for each, as in --outcome %s=abort",
		strings.Join(names, "; "),
		p.nameOf(questions[0].first),
	)
}

func (p *planner) writeMarkers(g *gap) error {
	cut := &p.work.Cuts[g.cut]
	epochs, err := p.log.LeaderEpochs()
	if err != nil ||
		slices.ContainsFunc(p.result.Findings, func(f verify.Finding) bool { return f.Kind == verify.BadEpochCheckpoint }) {
		epochs = p.result.Epochs // which replace them
	}
	for _, offset := range slices.Sorted(maps.Keys(g.markers)) {
		d := g.markers[offset]
		epoch, _ := verify.EpochAt(epochs, offset)
		header := record.Template(offset, max(epoch, g.before.LeaderEpoch))
		header.ProducerID, header.ProducerEpoch, header.Transactional, header.Control = d.of.producer, d.epoch, true, true
		builder := record.NewBuilder()
		builder.Reset(header)
		builder.Add(
			record.MarkerRecord(offset, markerTime(g),
				record.Marker{Commit: d.outcome == committed, CoordinatorEpoch: d.of.coordinatorEpoch}),
		)
		marker, err := builder.Finish()
		if err != nil {
			return err
		}
		cut.Markers = cmp.Or(cut.Markers, &store.Markers{})
		cut.Markers.Batches, p.work.End = append(cut.Markers.Batches, marker), max(p.work.End, offset+1)
		action := p.action(RebuildMarker, g.Fault, fmt.Sprintf("%s for producer %d", d.outcome, d.of.producer))
		action.Offsets, action.Bytes = change.Span(offset, offset+1), marker.Size
		p.add(action)
	}
	return nil
}

// markerTime stands in for the lost timestamp. The present time would put off the segment's retention.
func markerTime(g *gap) record.Timestamp {
	if at := g.before.WrittenAt(); at > 0 {
		return at
	}
	return record.TimestampOf(g.Segment.Log.ModTime())
}
