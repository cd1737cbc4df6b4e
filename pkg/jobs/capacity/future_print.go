package capacity

import (
	"fmt"
	"strings"
	"time"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
)

func (f *Future) printOn(page *ui.Page) {
	last := f.Steps[len(f.Steps)-1]
	page.Heading("The next %s on %s, with ingest up %v%% a month", formatDays(last.Days), ui.Count(f.Brokers, "broker"),
		f.MonthlyGrowthPercent)
	f.printAnswer(page, last)

	steps := ui.NewTable(
		ui.Left("BY"),
		ui.Right("LOGS"),
		ui.Right("FULLEST DISK"),
		ui.Right("WITH ONE LOST"),
		ui.Right("BROKERS NEEDED"),
		ui.Right("OR DISKS").Drop(1),
	)
	for _, s := range f.Steps {
		steps.Row(f.date(s.Days), units.FormatSize(s.LogBytes), units.FormatPercent(s.Fullest),
			units.FormatPercent(s.FullestOneLost), s.BrokersNeeded.Text(ui.Int), fmt.Sprintf("× %g", s.DiskFactor))
	}
	page.Table(steps)

	disks := ui.NewTable(
		ui.Left("BROKER"),
		ui.Left("DISK"),
		ui.Right("SIZE").Drop(2),
		ui.Right("NOW"),
		ui.Right("BALANCED"),
		ui.Right("AT THE END"),
		ui.Left("").Drop(1),
		ui.Left("FULL ON"),
	)
	for _, d := range f.Disks {
		name, full := ui.Int(d.Broker), "-"
		if d.Added {
			name += " (new)"
		}
		if d.DaysUntilFull.Known {
			full = f.date(d.DaysUntilFull.Value)
		}
		disks.Row(name, strings.Join(d.Dirs, ", "), units.FormatSize(d.TotalBytes), units.FormatSize(d.UsedBytes),
			units.FormatSize(d.BalancedBytes), units.FormatSize(d.HorizonBytes),
			"|"+ui.Bar(min(d.HorizonBytes, d.TotalBytes), d.TotalBytes)+"|", full)
	}
	page.Table(disks)
	page.Line("To balance today's data moves %s. Compacted topics, and those whose ingest is unknown, count at today's size.",
		units.FormatSize(f.MovedBytes))
}

func (f *Future) printAnswer(page *ui.Page, last Step) {
	if !f.DaysUntilShort.Known && len(f.Unmeasured) > 0 {
		page.Styled(
			ui.Caution,
			"Whether that is enough is unknown, as is the ingest of %s. Without that growth no disk passes %s, even with one broker lost.",
			ui.Count(len(f.Unmeasured), "topic"),
			units.FormatPercent(maxFill),
		)
		return
	}
	if !f.DaysUntilShort.Known {
		page.Line("That is enough: no disk passes %s, even with one broker lost.", units.FormatPercent(maxFill))
		return
	}
	sizes := make([]string, len(f.ModelDisks))
	for i, bytes := range f.ModelDisks {
		sizes[i] = units.FormatSize(bytes)
	}
	cure := fmt.Sprintf("disks %g times as large; more brokers do not help, as a partition cannot be split", last.DiskFactor)
	if last.BrokersNeeded.Known {
		cure = fmt.Sprintf("%s, the new ones with disks of %s, or else disks %g times as large",
			ui.Count(last.BrokersNeeded.Value, "broker"), strings.Join(sizes, " + "), last.DiskFactor)
	}
	page.Styled(ui.Caution, "From %s a disk passes %s if a broker is lost. By %s you need %s.",
		f.date(f.DaysUntilShort.Value), units.FormatPercent(maxFill), f.date(last.Days), cure)
}

func (f *Future) date(days float64) string {
	return f.start.Add(time.Duration(days * float64(24*time.Hour))).UTC().Format(time.DateOnly)
}
