package retention

import (
	"errors"
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/freespace"
)

// Verdict implements change.Plan: the partitions skipped, and the volumes that stay short.
func (p *Plan) Verdict() error {
	var errs []error
	for _, v := range p.Volumes {
		if v.fellShort {
			errs = append(errs, fmt.Errorf("%s is still %s short of the target of %s free; run this again",
				v.name(), units.FormatSize(v.TargetBytes-v.FreeAfter), units.FormatSize(v.TargetBytes)))
		} else if !v.Met {
			errs = append(
				errs,
				fmt.Errorf(
					"the target of %s free cannot be met on %s, which can reach only %s; so no segment is deleted past policy there",
					units.FormatSize(v.TargetBytes),
					v.name(),
					units.FormatSize(max(v.Reachable, v.FreeAfter)),
				),
			)
		}
	}
	if len(p.Volumes) > 0 {
		errs = append(errs, p.Peers.err())
	}
	return errors.Join(append(errs, p.Skipped.Err())...)
}

func (v *Volume) printOn(page *ui.Page, later bool) {
	name, target := v.name(), units.FormatSize(v.TargetBytes)
	free := func(bytes int64) string {
		return units.FormatSize(bytes) + " (" + freespace.Share(bytes, v.TotalBytes) + ")"
	}
	if v.FreeBefore >= v.TargetBytes && v.Met {
		page.Line("%s has %s free, which meets the target of %s.", name, free(v.FreeBefore), target)
		v.printBacklog(page)
		return
	}
	style, has := ui.Plain, "now has"
	if later {
		has = "will have"
	}
	if !v.Met {
		style = ui.Bad
		page.Break()
	}
	page.Styled(style, "%s had %s free and %s %s; the target is %s.", name, free(v.FreeBefore), page.Tense(has, "would have"),
		free(v.FreeAfter), target)
	v.printBacklog(page)
	advice.PrintSteps(page, "  ", v.Steps)
	if v.fellShort {
		page.Styled(ui.Caution,
			"  That is less than planned: the volume frees space late, keeps some for root, or is being written to.")
	}
	if v.Reachable > max(v.FreeAfter, v.reserved) && !v.Met {
		page.Line("  Going past policy would reach only %s. To settle for that, pass --until-free %dB.", free(v.Reachable),
			v.Reachable-v.reserved)
	}
	for _, obstacle := range v.Obstacles {
		page.Line("  %s", obstacle)
	}
}
