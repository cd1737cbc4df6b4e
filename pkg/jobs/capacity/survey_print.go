package capacity

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/freespace"
)

// Print shows each topic, the totals, what has no bound, and each volume's future.
func (s *Survey) Print(page *ui.Page) {
	s.printTopics(page)
	tiered := newRemoteTable()
	for i := range s.Topics {
		s.Topics[i].Remote.addTo(tiered, s.Topics[i].Name, s.Topics[i].Need)
	}
	page.Table(tiered)
	s.printTotals(page)
	s.Shares.printOn(page)
	s.printCautions(page)
	if s.Future != nil {
		s.Future.printOn(page)
		return
	}
	for i := range s.Volumes {
		s.Volumes[i].printOn(page, s.Node == nil)
	}
	if node := s.Node; node != nil {
		page.Heading("Open files and memory maps")
		page.Line("Segments take %s open files and up to %s maps now, and about %s and %s at their limits.",
			node.OpenFiles.Text(units.FormatCount), node.MemoryMaps.Text(units.FormatCount),
			units.FormatCount(node.PeakOpenFiles), units.FormatCount(node.PeakMemoryMaps))
		if node.PeakMemoryMaps > usualMapLimit {
			page.Styled(ui.Caution, "Check vm.max_map_count: many systems allow only %s maps.", units.FormatCount(usualMapLimit))
		}
	}
}

// apart reports whether the node's figures differ from the cluster's.
func (s *Survey) apart() bool { return s.Node != nil && s.Node.Need != s.Need }

func (s *Survey) printTopics(page *ui.Page) {
	nodeColumn := ui.Right("")
	if s.apart() {
		nodeColumn = ui.Right("PEAK HERE").Drop(4)
	}
	sizeBound, timeBound := ui.Right("SIZE BOUND").Drop(1), ui.Right("TIME BOUND").Drop(1)
	// A bound that decides for every topic explains the result, so a narrow terminal keeps it.
	switch {
	case !slices.ContainsFunc(s.Topics, func(t TopicPlan) bool { return !isSmaller(t.TimeBound, t.SizeBound) }):
		timeBound = timeBound.Drop(6)
	case !slices.ContainsFunc(s.Topics, func(t TopicPlan) bool { return !isSmaller(t.SizeBound, t.TimeBound) }):
		sizeBound = sizeBound.Drop(6)
	}
	table := ui.NewTable(
		ui.Left("TOPIC"),
		ui.Right("REPLICAS").Drop(2),
		ui.Right("SIZE").Drop(5),
		ui.Right("A DAY"),
		ui.Left("LIMITS").Drop(3),
		sizeBound,
		timeBound,
		ui.Right("REQUIRED"),
		ui.Right("PEAK"),
		nodeColumn,
	)
	largestFirst := make([]*TopicPlan, len(s.Topics))
	for i := range s.Topics {
		largestFirst[i] = &s.Topics[i]
	}
	slices.SortStableFunc(largestFirst, func(a, b *TopicPlan) int {
		return cmp.Compare(max(b.Required.Value, b.SizeBytes), max(a.Required.Value, a.SizeBytes))
	})
	for _, t := range largestFirst {
		style, open, here := ui.Plain, "?", ""
		if t.Unbounded != "" && t.Unbounded != Unmeasured {
			style, open = ui.Caution, "unbounded"
		}
		if s.apart() {
			here = sizeOr(t.Node.Peak, "-")
		}
		table.StyledRow(style, t.Name, fmt.Sprintf("%d × %d", t.Partitions, t.ReplicationFactor),
			units.FormatSize(t.SizeBytes), size(t.DailyIngest), t.limits(), sizeOr(t.SizeBound, "-"),
			sizeOr(t.TimeBound, "-"), sizeOr(t.Required, open), sizeOr(t.Peak, "-"), here)
	}
	page.Table(table)
}

func isSmaller(bound, other Amount) bool {
	return bound.Known && (!other.Known || bound.Value <= other.Value)
}

func (t *TopicPlan) limits() string {
	var limits []string
	if t.policy.RetentionMs >= 0 {
		limits = append(limits, units.FormatMillis(t.policy.RetentionMs))
	}
	if t.policy.RetentionBytes >= 0 {
		limits = append(limits, units.FormatSize(t.policy.RetentionBytes))
	}
	switch {
	case t.Unbounded == CompactOnly:
		return "compact"
	case t.Unbounded == Blocked:
		return "blocked"
	case limits == nil:
		return "none"
	}
	return strings.Join(limits, ", ")
}

func (s *Survey) printTotals(page *ui.Page) {
	if len(s.Topics) == 0 {
		page.Line("There are no topics.")
		return
	}
	table := ui.NewTable(
		ui.Left("TOTAL"),
		ui.Right("REQUIRED"),
		ui.Right("+ SEGMENTS").Drop(3),
		ui.Right("+ ARRIVALS").Drop(1),
		ui.Right("+ INDEXES").Drop(2),
		ui.Right("PEAK"),
	)
	row := func(name string, n Need) {
		if n.Required.Known {
			table.Row(name, size(n.Required), units.FormatSize(n.ExtraSegments), size(n.Arrivals),
				units.FormatSize(n.Indexes), size(n.Peak))
		}
	}
	switch {
	case s.apart():
		row("this node", s.Node.Need)
		row("cluster", s.Need)
	case s.Node != nil:
		row("node and cluster", s.Need)
	default:
		row("cluster", s.Need)
	}
	page.Table(table)
	if s.Required.Known {
		page.Line(
			"Required is the smaller bound + %v%%. The peak adds, for each replica, a full segment, the ingest of one check interval and delete delay, and the indexes.",
			s.whatIf.OverheadPercent,
		)
	}
	if s.Required.Known && len(s.OpenEnded) > 0 {
		page.Line("The totals count %s without a bound at today's size.", ui.Count(len(s.OpenEnded), "topic"))
	}
}

func (s *Survey) printCautions(page *ui.Page) {
	page.Break()
	caution := func(format string, applies func(*TopicPlan) bool) {
		const maxNamed = 8
		var names []string
		for i := range s.Topics {
			if applies(&s.Topics[i]) {
				names = append(names, s.Topics[i].Name)
			}
		}
		if len(names) > 0 {
			page.Styled(ui.Caution, format, ui.List(names, maxNamed))
		}
	}
	caution("Retention by time is blocked by a record that is stamped in the future, which kdir retention explain finds: %s.",
		func(t *TopicPlan) bool { return t.Blocked == FutureTimestamp })
	caution("Retention is blocked, as uploads to remote storage are behind: %s.",
		func(t *TopicPlan) bool { return t.Blocked == UploadBehind })
	caution("Unbounded, with infinite retention: %s.", func(t *TopicPlan) bool { return t.Unbounded == KeptForever })
	caution("Unbounded, with compaction only, so the number of keys decides: %s.",
		func(t *TopicPlan) bool { return t.Unbounded == CompactOnly })
	caution("retention.bytes does nothing without delete in cleanup.policy: %s.",
		func(t *TopicPlan) bool { return t.IgnoredLimit })
	caution("Too little history here to measure ingest, which takes an hour of records (or --daily-ingest): %s.",
		func(t *TopicPlan) bool { return !t.DailyIngest.Known })
	switch keys := strings.Join(s.Assumed, ", "); {
	case keys == "":
	case s.hidden:
		page.Styled(ui.Caution,
			"Some configs are not on this disk, so this assumes %s. Give them in kdir.toml or with --config.", keys)
	default:
		page.Styled(ui.Caution, "This assumes Kafka's defaults for %s. Pass --server-properties to be sure.", keys)
	}
}

func (f *Forecast) printOn(page *ui.Page, nameBroker bool) {
	name := strings.Join(f.Dirs, ", ")
	if nameBroker {
		name = "Broker " + f.Broker.Text(ui.Int) + ", " + name
	}
	page.Heading("%s: %s free of %s", name, units.FormatSize(f.FreeBytes), units.FormatSize(f.TotalBytes))
	days := 28.0
	switch {
	case f.FreeBytes == 0:
		page.Styled(ui.Bad, "It is full.")
		return
	case !f.DailyGrowth.Known && f.unmeasured != "":
		page.Styled(
			ui.Caution,
			"There is no forecast: the retention of %s is blocked, and its ingest could not be measured. Pass --daily-ingest.",
			f.unmeasured,
		)
		return
	case !f.DailyGrowth.Known:
		page.Line("No ingest could be measured, so there is no forecast.")
		return
	case f.DaysUntilFull.Known:
		days = f.DaysUntilFull.Value
		page.Styled(ui.Caution, "Full in %s. It grows by %s a day now.", formatDays(days), size(f.DailyGrowth))
	case f.blocked != "":
		page.Styled(ui.Caution,
			"It lasts over 100 years at this ingest, although the retention of %s is blocked. It grows by %s a day now.",
			f.blocked, size(f.DailyGrowth))
	default:
		page.Line("It does not fill at this ingest. It grows by %s a day now.", size(f.DailyGrowth))
	}
	const steps = 4
	chart := ui.NewTable(ui.Left(""), ui.Left(""), ui.Right(""))
	var shares []string
	for step := range steps + 1 {
		after, label := days*float64(step)/steps, "now"
		if step > 0 {
			label = "in " + formatDays(after)
		}
		free := int64(max(0, float64(f.FreeBytes)-f.gainAfter(after)))
		if step == steps && f.DaysUntilFull.Known {
			free = 0
		}
		shares = append(shares, freespace.Share(f.TotalBytes-free, f.TotalBytes))
		chart.Row(label, "|"+ui.Bar(f.TotalBytes-free, f.TotalBytes)+"|", shares[step]+" used")
	}
	if len(slices.Compact(shares)) == 1 {
		page.Line("It stays %s used for the next %s.", shares[0], formatDays(days))
		return
	}
	page.Table(chart)
}

func formatDays(days float64) string {
	if days < 2 {
		return units.FormatAge(int64(days * dayMs))
	}
	return ui.Count(int64(days), "day")
}
