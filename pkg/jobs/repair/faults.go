package repair

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/core/change"
	"kdir/store"
	"kdir/store/record"
)

// planFaults goes through the damage to the log files, oldest first, until a truncation drops the rest.
func (p *planner) planFaults() error {
	var faults []*store.Fault
	for _, f := range p.result.Findings {
		if f.Fault != nil {
			faults = append(faults, f.Fault)
		}
	}
	slices.SortStableFunc(faults, func(a, b *store.Fault) int {
		return cmp.Or(cmp.Compare(a.Segment.Base, b.Segment.Base), cmp.Compare(a.Position, b.Position))
	})
	for _, fault := range faults {
		if err := p.planFault(fault); err != nil || p.truncated {
			return err
		}
	}
	return nil
}

func (p *planner) planFault(fault *store.Fault) error {
	if fault.Patch != nil {
		p.work.Patches = append(p.work.Patches, fault)
		kind := MendHeader
		if fault.Marker {
			kind = RebuildMarker
		}
		p.add(p.action(kind, fault, fault.Detail))
		return nil
	}
	if fault.Kind == store.Overlap || fault.Kind == store.BadLeaderEpoch {
		if p.opts.Truncate {
			return p.truncate(fault)
		}
		return fmt.Errorf(
			"%s: %s. Its batches are sound, so kdir does not choose which to drop: move the file that does not belong away, "+
				"or pass --truncate if another replica has the rest",
			fault.Segment.Log.Path(),
			fault.Detail,
		)
	}
	// Even below the log start, a cut at the end of the log hands its offsets out again.
	loses := fault.Next > max(fault.First, p.start) || fault.OpenEnded || atEnd(fault) && fault.Next > fault.First
	if loses && len(p.sources()) > 0 {
		err := p.refill(fault)
		if err == nil {
			return nil
		}
		if !p.opts.AllowHole && !p.opts.Truncate && p.peers == nil {
			return fmt.Errorf("%w. Name another replica, or leave --from-replica out", err)
		}
		p.warn("Not refilled: %s.", failure.Text(err))
		if lossErr := p.planLoss(fault); lossErr != nil {
			return errors.Join(lossErr, err)
		}
		return nil
	}
	if !loses {
		p.cutUnread(fault)
		return nil
	}
	return p.planLoss(fault)
}

// planLoss chooses between a hole and a truncation.
func (p *planner) planLoss(fault *store.Fault) error {
	what := "offsets " + change.Span(fault.First, max(fault.Next, fault.First+1)).String() + " are damaged"
	if fault.Next <= fault.First+1 {
		what = fmt.Sprintf("offset %d is damaged", fault.First)
	}
	switch {
	case p.Topic == store.MetadataTopic:
		return fmt.Errorf("%s, and a metadata log must lose nothing: pass --from-replica with another node's metadata dir", what)
	case p.opts.Truncate:
		return p.truncate(fault)
	case p.copies.sole || p.opts.AllowHole:
		p.cut(fault, CutDamage, fault.Detail)
		p.addGap(fault).lost = true
	case p.copies.unknown != nil && !atEnd(fault):
		return fmt.Errorf(
			"%s, and kdir cannot tell whether other replicas exist (%w). Pass --allow-hole if this is the only copy, "+
				"--truncate if a leader can refill it, or --from-replica DIR",
			what,
			p.copies.unknown,
		)
	case p.peers == nil && p.copies.unknown == nil && len(p.copies.inSync) == 0:
		return fmt.Errorf(
			"%s, and by this node's metadata no other replica is in sync, so this one would lead and the others would drop what it cuts. "+
				"Pass --bootstrap-server or --from-replica DIR, or --allow-hole if this is the last copy, or --truncate if another leads by now",
			what,
		)
	default:
		return p.truncate(fault)
	}
	return nil
}

func atEnd(fault *store.Fault) bool {
	return fault.Segment.Next() == nil && int64(fault.End) == fault.Segment.Log.Size()
}

func (p *planner) action(kind ActionKind, fault *store.Fault, detail string) Action {
	return Action{
		Action: kind, File: fault.Segment.Log.Path(), Position: fault.Position, Bytes: int64(fault.End - fault.Position),
		Offsets: change.Span(fault.First, fault.Next), Detail: detail,
	}
}

// cut plans the removal of a fault's bytes, and returns the cut for the caller to refill.
func (p *planner) cut(fault *store.Fault, kind ActionKind, detail string) *store.Cut {
	cut := store.Cut{
		Base:     fault.Segment.Base,
		Position: fault.Position,
		End:      fault.End,
		Blank:    fault.Torn && fault.Kind == store.ZeroedBytes,
	}
	action := p.action(kind, fault, detail)
	if !cut.Blank && action.Bytes > 0 {
		action.SavedTo = fault.Segment.SavedPath(p.opts.BackupDir, fault.Position)
	}
	p.add(action)
	p.work.Cuts = append(p.work.Cuts, cut)
	return &p.work.Cuts[len(p.work.Cuts)-1]
}

func (p *planner) refill(fault *store.Fault) error {
	var reasons []error
	for _, from := range p.sources() {
		refill, err := p.refillFrom(from, fault)
		if err != nil {
			reasons = append(reasons,
				fmt.Errorf("%s cannot refill %s: %w", from, change.Span(fault.First, fault.Next).Named(), err))
			continue
		}
		p.cut(fault, Refill, "from "+refill.Source()).Refill = refill
		p.addGap(fault).refill = refill
		p.warnOfErased(from, refill)
		if atEnd(fault) {
			p.work.End = fault.Next
		}
		return nil
	}
	return oneLine(reasons)
}

// cutUnread removes damage that covers no offset which a consumer could read.
func (p *planner) cutUnread(fault *store.Fault) {
	p.cut(fault, CutDamage, fault.Detail)
	p.addGap(fault)
	if fault.Kind != store.ZeroedBytes && fault.Next == fault.First {
		p.risk = cmp.Or(p.risk, "Bytes are cut that may have been records, though no offset is missing without them.")
	}
}

// addGap notes the latest cut for planMarkers.
func (p *planner) addGap(fault *store.Fault) *gap {
	g := &gap{
		Fault: fault, cut: len(p.work.Cuts) - 1, next: fault.Next,
		markers: map[record.Offset]*possibleEnd{}, beyondIndex: fault.Kind == store.MissingRecords,
	}
	p.gaps = append(p.gaps, g)
	return g
}

// reportLoss says what a hole costs, once its markers are known.
func (p *planner) reportLoss(g *gap) {
	if !g.lost {
		return
	}
	fault := g.Fault
	if g.certain == fault.Next-fault.First && !fault.OpenEnded {
		p.risk = cmp.Or(p.risk, "Only transaction markers are lost, and they are rebuilt.")
		return
	}
	p.lose(fault.First, fault.Next)
	p.risk = "The damaged bytes are saved, and all else is kept."
	if fault.End == fault.Position {
		p.risk = "Their bytes are gone already, and all else is kept."
	}
	offsets := change.Span(fault.First, max(fault.Next, fault.First+1)).String()
	if p.result.Transactional {
		p.warn(
			"Offsets %s may have held records of a transaction. Its other records keep their outcome, so consumers may get only a part of it.",
			offsets,
		)
	}
	if cleanup := p.nodeView.Policy.Guess(p.Topic, "cleanup.policy"); cleanup.Has("compact") || cleanup.Assumed {
		p.warn(
			"Offsets %s may have held a tombstone or a key's newest value. If the topic is compacted, an older value then stands.",
			offsets,
		)
	}
	switch {
	case atEnd(fault):
		p.warnOfEnd(fault)
		p.work.Unclean = !p.copies.sole
	case !p.copies.sole:
		p.warn("No follower fetches a hole again, so this copy will differ from any other that has these offsets.")
	}
	p.MarkedUnclean = p.work.Unclean
}

func (p *planner) warnOfEnd(fault *store.Fault) {
	if fault.OpenEnded {
		p.warn("Nothing tells how many records followed offset %d.", max(fault.Next, fault.First)-1)
	}
	if fault.OpenEnded || p.work.End < fault.Next {
		p.warn(
			"New records take the offsets from %d on again, so a group that had read past it would miss some; see kdir groups describe.",
			p.work.End,
		)
	}
}

// truncate drops the log from the fault on, for the leader to refill.
func (p *planner) truncate(fault *store.Fault) error {
	rest := *fault
	rest.End, rest.Next = record.Position(fault.Segment.Log.Size()), max(fault.Next, p.result.End)
	if next := fault.Segment.Next(); next != nil {
		rest.Next = next.Base
	}
	p.cut(&rest, Truncate, fault.Detail)
	for s := fault.Segment.Next(); s != nil; s = s.Next() {
		action := Action{
			Action:  DropSegment,
			File:    s.Log.Path(),
			Bytes:   s.Log.Size(),
			Offsets: change.Span(s.Base, p.result.End),
			Detail:  "it follows the damage",
		}
		if s.Next() != nil {
			action.Offsets = change.Span(s.Base, s.Next().Base)
		}
		if action.Bytes > 0 {
			action.SavedTo = s.SavedPath(p.opts.BackupDir, 0)
		}
		p.add(action)
		p.work.Drop = append(p.work.Drop, s.Base)
	}
	p.work.End, p.work.Unclean, p.MarkedUnclean, p.truncated = fault.First, true, true, true
	return p.settleTruncation(fault.First, max(fault.Next, p.result.End))
}
