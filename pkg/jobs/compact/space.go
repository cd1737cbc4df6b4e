package compact

import (
	"context"
	"fmt"

	"kdir/pkg/base/units"
	"kdir/pkg/core/rewrite"
)

// ensureSpace rehearses the rewrite only if the old sizes leave room for doubt.
func (c *cleaning) ensureSpace(ctx context.Context, part *Partition, groups []*group) error {
	for _, g := range groups {
		g.result.BytesAfter = g.result.BytesBefore + g.result.BytesBefore/2 // horizons can make batches grow
	}
	if c.checkSpace(part, groups, 0) == nil {
		return nil
	}
	if err := c.rewrite(ctx, groups, openNowhere, func(int64) {}); err != nil {
		return err
	}
	return c.checkSpace(part, groups, 0)
}

// checkSpace follows the free space through the groups, each of which must fit
// beside what it replaces. coming is what will have been freed by then.
func (e *engine) checkSpace(part *Partition, groups []*group, coming int64) error {
	space, err := part.log.Dir.Space()
	if err != nil {
		return err
	}
	var used, peak int64
	for _, g := range groups {
		if size := g.result.BytesAfter; g.changes {
			peak = max(peak, used+rewrite.DiskBytes(size, part.settings.log))
			used += size
			if !e.guard.DelayUnlink {
				used -= g.result.BytesBefore
			}
		}
	}
	if peak > space.Free+coming {
		return fmt.Errorf(
			"compacting needs %s of spare disk for one new segment, and %s has %s; free some with kdir retention run, or compact another partition first",
			units.FormatSize(peak),
			part.log.Dir.Path,
			units.FormatSize(space.Free+coming),
		)
	}
	return nil
}
