package capacity

import (
	"fmt"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
)

// Print shows the arithmetic.
func (c *Calculation) Print(page *ui.Page) {
	q := c.question
	switch {
	case c.Required.Known:
		c.printArithmetic(page)
		c.Shares.printOn(page)
		if replicas := q.Partitions * q.ReplicationFactor; q.Brokers > 0 && replicas%q.Brokers != 0 {
			page.Line("%s cannot be spread evenly: the fullest broker holds %d, which is %s at the peak.",
				ui.Count(replicas, "replica"), replicas/q.Brokers+1,
				size(scale(c.Peak.Value, replicas/q.Brokers+1, replicas)))
		}
	case c.Fit == nil:
		page.Styled(
			ui.Caution,
			"Unbounded: with no size limit and no time limit, the log only grows. Set one with --retention or --retention-bytes.",
		)
	}
	tiered := newRemoteTable()
	c.Remote.addTo(tiered, "the topic", c.Need)
	page.Table(tiered)
	if c.Fit != nil {
		c.printFit(page)
	}
}

func (c *Calculation) printArithmetic(page *ui.Page) {
	q := c.question
	replicas := ui.Count(q.Partitions*q.ReplicationFactor, "replica")
	factor := ui.Count(q.ReplicationFactor, "replica")
	sizeSum, timeSum, arrivalSum := "no --retention-bytes", "no --retention", "unknown without --daily-ingest"
	if q.RetentionBytes >= 0 {
		sizeSum = fmt.Sprintf("%s × %s × %s", ui.Count(q.Partitions, "partition"), units.FormatSize(q.RetentionBytes), factor)
	}
	if q.DailyIngest.Known {
		arrivalSum = fmt.Sprintf("ingest during a %s check and a %s delete delay", units.FormatMillis(q.CheckIntervalMs),
			units.FormatMillis(q.DeleteDelayMs))
	}
	if q.RetentionMs >= 0 && q.DailyIngest.Known {
		timeSum = fmt.Sprintf("%s a day × %s × %s", size(q.DailyIngest), units.FormatMillis(q.RetentionMs), factor)
	} else if q.RetentionMs >= 0 {
		timeSum = arrivalSum
	}
	table := ui.NewTable(ui.Left(""), ui.Right(""), ui.Left(""))
	table.Row("Size bound", sizeOr(c.SizeBound, "none"), sizeSum)
	table.Row("Time bound", sizeOr(c.TimeBound, "none"), timeSum)
	table.StyledRow(ui.Strong, "Required", size(c.Required),
		fmt.Sprintf("the smaller bound, %s, + %v%% overhead", size(c.bound()), q.OverheadPercent))
	table.Row("+ segments", units.FormatSize(c.ExtraSegments),
		fmt.Sprintf("%s × %s, since the limits are floors", replicas, units.FormatSize(q.SegmentBytes)))
	table.Row("+ arrivals", size(c.Arrivals), arrivalSum)
	table.Row(
		"+ indexes",
		units.FormatSize(c.Indexes),
		fmt.Sprintf("%s of the log + %s × %s", units.FormatPercent(indexEntryBytes/float64(q.indexSpacing())), replicas,
			units.FormatSize(2*q.IndexBytes)),
	)
	table.StyledRow(ui.Strong, "Peak", size(c.Peak), "the disk to provide")
	page.Table(table)
}

func (s *Shares) printOn(page *ui.Page) {
	if s == nil || !s.Required.Known {
		return
	}
	table := ui.NewTable(ui.Left("EACH BROKER"), ui.Right("REQUIRED"), ui.Right("PEAK"))
	table.Row("of "+units.FormatCount(s.Count), size(s.Required), size(s.Peak))
	if s.Count > 1 {
		table.Row("with one lost", size(s.RequiredOneLost), size(s.PeakOneLost))
	}
	page.Table(table)
}

func (c *Calculation) printFit(page *ui.Page) {
	f, q := c.Fit, c.question
	if q.Brokers > 1 {
		page.Heading("What fits in %s × %s = %s", ui.Count(q.Brokers, "broker"), size(q.DiskBytes),
			units.FormatSize(f.TotalBytes))
	} else {
		page.Heading("What fits in %s", units.FormatSize(f.TotalBytes))
	}
	table := ui.NewTable(ui.Left("LIMIT"), ui.Right("WITH OVERHEAD"), ui.Right("AT THE PEAK"), ui.Left("SO SET AT MOST"))
	row := func(key string, plain, safe Amount, format func(int64) string) {
		if safe.Known {
			table.Row(key, plain.Text(format), format(safe.Value), key+"="+ui.Int(safe.Value))
		} else {
			table.Row(key, plain.Text(format), "none")
		}
	}
	if f.RetentionMs.Known {
		row("retention.ms", f.RetentionMs, f.SafeRetentionMs, units.FormatMillis)
	}
	row("retention.bytes", f.RetentionBytes, f.SafeRetentionBytes, units.FormatSize)
	page.Table(table)
	switch {
	case !f.SafeRetentionBytes.Known:
		page.Styled(
			ui.Bad,
			"No retention is safe: with nothing retained, the active segments and their indexes still reach %s. Lower --segment-bytes or --partitions.",
			units.FormatSize(f.fixedBytes),
		)
	case c.Peak.Known && c.Peak.Value > f.TotalBytes:
		page.Styled(ui.Bad, "The plan's peak is %s more than that.", units.FormatSize(c.Peak.Value-f.TotalBytes))
	case c.Peak.Known:
		page.Line("The plan's peak leaves %s spare.", units.FormatSize(f.TotalBytes-c.Peak.Value))
	}
	if !q.DailyIngest.Known {
		page.Line("Add --daily-ingest to have it as a time.")
	} else if !f.RetentionMs.Known {
		page.Line("At this ingest any time limit fits.")
	}
}

func size(bytes Amount) string { return bytes.Text(units.FormatSize) }

func sizeOr(bytes Amount, otherwise string) string {
	if !bytes.Known {
		return otherwise
	}
	return units.FormatSize(bytes.Value)
}
