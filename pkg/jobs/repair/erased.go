package repair

import (
	"fmt"

	"kdir/pkg/core/change"
	"kdir/pkg/core/rewrite"
	"kdir/store"
	"kdir/store/record"
)

// This file keeps the records that were erased from this copy from coming back out of another.

// offerOf is a source's offer, without the erased records.
func (p *planner) offerOf(from source) (store.Refill, record.Offset, error) {
	refill, start, err := from.offer(p.log)
	if err == nil {
		refill.Erased, err = p.log.Erased()
	}
	if len(refill.Erased) > 0 {
		refill.Thinner = rewrite.NewWorker(p.log.NewDecoder())
	}
	return refill, start, err
}

func (p *planner) warnOfErased(from source, refill *store.Refill) {
	if refill.DonorHasErased {
		p.warn("Records that were erased here are left out, but %s still has them. Run kdir records erase there too.", from)
	}
}

// checkErasedStayAway refuses a truncation after which the broker would fetch erased records again.
func (p *planner) checkErasedStayAway(first, next record.Offset) error {
	erased, err := p.log.Erased()
	if p.copies.sole || err == nil && !erased.ReachInAnyEpoch(first, next) {
		return nil
	}
	const otherwise = "refill with --from-replica DIR, or cut out only the damage with --allow-hole"
	offsets := change.Span(first, next)
	switch {
	case err != nil:
		return err
	case p.peers == nil && p.opts.Truncate:
		p.warn(
			"Records within offsets %s were erased here. Erase them on the leader before this node starts, or they come back.",
			offsets,
		)
		return nil
	case p.peers == nil:
		return fmt.Errorf("records within offsets %s were erased here, and after a truncation the leader sends them again "+
			"if it has them. Pass --bootstrap-server, %s", offsets, otherwise)
	}
	for _, id := range p.peers.nextLeaders() {
		refill, _, err := p.offerOf(brokerSource{p.peers, id})
		if err != nil {
			return fmt.Errorf("it is unknown whether broker %d has the records that were erased here: %w", id, err)
		}
		refill.First, refill.Next = first, next
		for _, err := range refill.Batches() {
			if err != nil || refill.DonorHasErased { // the broker cannot fetch past damage either
				break
			}
		}
		if refill.DonorHasErased {
			return fmt.Errorf("after a truncation broker %d would send records again that were erased here, within offsets %s. "+
				"Erase them there first, %s", id, offsets, otherwise)
		}
	}
	return nil
}
