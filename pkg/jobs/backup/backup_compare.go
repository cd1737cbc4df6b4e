package backup

import (
	"cmp"
	"context"

	"kdir/store/record"
	"kdir/store/repository"
)

// comparison compares a log, from its first readable offset up to end, with the extents of an earlier copy.
type comparison struct {
	extents    []comparedExtent
	start, end record.Offset
	// othersAfter is set if the log has batches after the last extent.
	othersAfter bool
}

type comparedExtent struct {
	repository.Extent
	// heldBytes and heldDigest are of the log's batches that end within the extent.
	heldBytes  int64
	heldDigest uint32
	// heldOffsets are those that the batches span, and thinned is set if one has fewer records than that.
	heldOffsets record.Offset
	thinned     bool
	// othersBefore is set if the log has batches between this extent and the one before.
	othersBefore bool
}

func (e comparedExtent) matches() bool { return e.heldBytes == e.Bytes && e.heldDigest == e.Digest }

// firstDifference returns an offset below which the log and the extents are the same.
func (c comparison) firstDifference() record.Offset {
	same := c.start
	for _, e := range c.extents {
		if e.End <= c.start {
			continue
		}
		if !e.matches() || e.othersBefore {
			break
		}
		same = e.End
	}
	return same
}

// compare reads the headers of the log's batches that end below an offset. With observe it also tallies them.
func (c *logCopy) compare(ctx context.Context, old []repository.Extent, end record.Offset, observe bool) (comparison, error) {
	start := max(c.out.Start, c.log.local)
	result, at := comparison{start: start, end: start}, 0
	for _, e := range old {
		result.extents = append(result.extents, comparedExtent{Extent: e})
	}
	for batch, err := range c.log.batches(ctx, start, end, true) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return result, err
		}
		if batch.LastOffset >= end {
			break
		}
		if result.end = batch.LastOffset + 1; observe {
			if err := c.observe(batch.Batch); err != nil {
				return result, err
			}
		}
		for at < len(old) && old[at].End <= batch.LastOffset {
			at++
		}
		switch {
		case at == len(old):
			result.othersAfter = true
		case batch.LastOffset < old[at].First:
			result.extents[at].othersBefore = true
		default:
			e := &result.extents[at]
			e.heldBytes, e.heldDigest = e.heldBytes+batch.Size, repository.Digest(e.heldDigest, batch.Batch, e.Encrypted)
			span := batch.LastOffset + 1 - batch.BaseOffset
			e.heldOffsets, e.thinned = e.heldOffsets+span, e.thinned || batch.Count >= 0 && record.Offset(batch.Count) < span
		}
	}
	return result, nil
}

// rebuild returns extents for the compared range: the earlier ones that still match, and new ones between them.
// With trust, an extent that begins too early to be compared counts as a match.
func (c *logCopy) rebuild(ctx context.Context, compared comparison, trust bool) (entries []repository.Extent, _ error) {
	next, pending := compared.start, false
	copyUpTo := func(end record.Offset) error {
		if !pending {
			return nil
		}
		for batch, err := range c.log.batches(ctx, next, end, c.options.DryRun) {
			if err == nil {
				err = c.store(ctx, batch)
			}
			if err != nil {
				return err
			}
		}
		written, err := c.packer.Take()
		entries, pending = append(entries, written...), false
		return err
	}
	for _, e := range compared.extents {
		pending = pending || e.othersBefore
		same := e.matches() ||
			trust && e.First < compared.start && e.End > c.out.Start && !c.log.compacted && !c.hasNewErasures(e.First, e.End)
		if !same || !c.writer.Holds(e.Extent) || c.earlier.Resume.Key != c.writer.Key() {
			pending = pending || e.heldBytes > 0
			continue
		}
		if err := copyUpTo(e.First); err != nil {
			return nil, err
		}
		entries, next = append(entries, e.Extent), max(next, e.End)
	}
	pending = pending || compared.othersAfter
	err := copyUpTo(compared.end)
	return entries, err
}
