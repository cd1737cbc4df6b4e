package logdirs

import (
	"cmp"
	"path/filepath"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/freespace"
	"kdir/pkg/core/view"
	"kdir/store"
)

// maxLeftoverRows keeps a node that has just dropped thousands of partitions readable.
const maxLeftoverRows = 20

// Print shows the dirs, the rows asked for, and the leftovers.
func (d *Description) Print(page *ui.Page) {
	all := view.Sum(d.snapshot.Partitions)
	d.printDirs(page, all)
	switch d.options.By {
	case ByTopic:
		d.printTopics(page, all)
	case ByPartition:
		d.printPartitions(page, all)
	case ByDir:
	}
	advice.PrintTiers(page, view.TiersOf(d.snapshot.Partitions))
	page.Line("%s in %s: %s of log%s.", ui.Count(all.Partitions, "partition"), ui.Count(len(d.Topics), "topic"),
		size(all.SizeBytes), d.diskSummary(all))
	if d.ClusterID != "" {
		page.Line("The cluster id is %s.", d.ClusterID)
	}
	d.printForeign(page)
	d.printLeftovers(page)
}

func (d *Description) printForeign(page *ui.Page) {
	const maxNamed = 5
	for _, dir := range d.Dirs {
		var names []string
		var bytes int64
		for _, file := range slices.SortedFunc(slices.Values(dir.Foreign), func(a, b store.ForeignFile) int { return cmp.Compare(b.DiskBytes, a.DiskBytes) }) {
			names, bytes = append(names, file.Name), bytes+file.DiskBytes
		}
		if bytes > 0 {
			page.Styled(ui.Caution, "%s in %s is not Kafka's: %s.", units.FormatSize(bytes), dir.Path, ui.List(names, maxNamed))
		}
	}
}

func (d *Description) diskSummary(all view.Total) (text string) {
	if all.DiskBytes.Known {
		text = ", " + units.FormatSize(all.DiskBytes.Value) + " on disk"
	}
	var metadata int64
	for _, dir := range d.Dirs {
		metadata += dir.MetadataBytes.Value
	}
	if metadata > 0 {
		text += ". Metadata takes " + units.FormatSize(metadata)
	}
	return text
}

// brokerColumn is blank, and so left out, unless there are several brokers.
func (d *Description) brokerColumn() (ui.Column, func(view.Fact[int32]) ui.Cell) {
	if !slices.ContainsFunc(d.Dirs, func(dir Dir) bool { return dir.Broker != d.Dirs[0].Broker }) {
		return ui.Right(""), func(view.Fact[int32]) ui.Cell { return ui.Text("") }
	}
	return ui.Right("BROKER"), func(broker view.Fact[int32]) ui.Cell { return broker.Cell(ui.Int) }
}

func (d *Description) printDirs(page *ui.Page, all view.Total) {
	brokerColumn, broker := d.brokerColumn()
	table := ui.NewTable(
		brokerColumn,
		ui.Left("DIR"),
		ui.Left("STATE"),
		ui.Right("PARTITIONS").Drop(3),
		ui.Right("SIZE"),
		ui.Left("SHARE").Drop(4),
		ui.Right("ON DISK").Drop(6),
		ui.Right("SEGMENTS").Drop(2),
		ui.Right("OLDEST").Drop(1),
		ui.Right("NEWEST").Drop(1),
		ui.Right("VOLUME").Drop(5),
		ui.Right("FREE"),
	)
	for _, dir := range d.Dirs {
		free := dir.FreeBytes.Cell(func(free int64) string {
			return units.FormatSize(free) + " (" + freespace.Share(free, dir.TotalBytes.Value) + ")"
		})
		table.Cells(dir.FreeSpace.Style(), broker(dir.Broker), ui.Text(dir.Path), ui.Text(string(dir.State)),
			ui.Text(units.FormatCount(dir.Partitions)), size(dir.SizeBytes), share(dir.SizeBytes, all), size(dir.DiskBytes),
			count(dir.Segments), d.age(dir.Oldest), d.age(dir.Newest), size(dir.TotalBytes), free)
	}
	page.Table(table)
}

func (d *Description) printTopics(page *ui.Page, all view.Total) {
	table := ui.NewTable(
		ui.Left("TOPIC"),
		ui.Right("PARTITIONS").Drop(3),
		ui.Right("SIZE"),
		ui.Left("SHARE").Drop(5),
		ui.Right("ON DISK").Drop(4),
		ui.Right("SEGMENTS").Drop(2),
		ui.Right("OFFSETS").Drop(1),
		ui.Right("OLDEST").Drop(6),
		ui.Right("NEWEST").Drop(2),
	)
	shown := top(d.Topics, d.options.Top)
	for _, t := range shown {
		table.Cells(ui.Plain, ui.Text(t.Name), ui.Text(units.FormatCount(t.Partitions)), size(t.SizeBytes),
			share(t.SizeBytes, all), size(t.DiskBytes), count(t.Segments), count(t.Offsets), d.age(t.Oldest), d.age(t.Newest))
	}
	page.Table(table)
	printOmitted(page, len(d.Topics)-len(shown), "topic")
}

func (d *Description) printPartitions(page *ui.Page, all view.Total) {
	brokerColumn, broker := d.brokerColumn()
	dirColumn := ui.Left("")
	if len(d.Dirs) > 1 {
		dirColumn = ui.Left("DIR").Drop(4)
	}
	table := ui.NewTable(
		ui.Left("PARTITION"),
		brokerColumn,
		ui.Right("SIZE"),
		ui.Left("SHARE").Drop(5),
		ui.Right("ON DISK").Drop(3),
		ui.Right("SEGMENTS").Drop(2),
		ui.Right("START").Drop(6),
		ui.Right("END").Drop(6),
		ui.Right("OLDEST").Drop(7),
		ui.Right("NEWEST").Drop(1),
		dirColumn,
	)
	shown := top(d.Partitions, d.options.Top)
	for i := range shown {
		p, dir := &shown[i], ""
		if len(d.Dirs) > 1 {
			dir = p.Dir
		}
		table.Cells(ui.Plain, ui.Text(p.String()), broker(p.Broker), size(p.SizeBytes), share(p.SizeBytes, all),
			size(p.DiskBytes), count(p.Segments), p.StartOffset.Cell(ui.Int), p.EndOffset.Cell(ui.Int), d.age(p.Oldest),
			d.age(p.Newest), ui.Text(dir))
	}
	page.Table(table)
	printOmitted(page, len(d.Partitions)-len(shown), "partition")
}

var leftoverFates = map[view.LeftoverKind]string{
	view.DeletedPartition: "deleted; goes once the broker runs",
	view.DeletedFiles:     "marked files; go once the broker runs",
	view.StrayPartition:   "stray; stays until you remove it",
	view.FutureCopy:       "the copy of an unfinished move",
}

func (d *Description) printLeftovers(page *ui.Page) {
	var leftovers []view.Leftover
	var bytes int64
	for _, dir := range d.Dirs {
		leftovers, bytes = append(leftovers, dir.Leftovers...), bytes+dir.LeftoverBytes.Value
	}
	if len(leftovers) == 0 {
		return
	}
	slices.SortStableFunc(leftovers, func(a, b view.Leftover) int { return cmp.Compare(b.DiskBytes, a.DiskBytes) })
	page.Heading("Leftovers hold %s", units.FormatSize(bytes))
	table := ui.NewTable(
		ui.Left("PARTITION"),
		ui.Right("ON DISK"),
		ui.Right("FILES").Drop(2),
		ui.Left("WHAT"),
		ui.Left("DIRECTORY").Drop(1),
	)
	shown := top(leftovers, maxLeftoverRows)
	for _, l := range shown {
		path := l.Path
		if len(d.Dirs) == 1 {
			path = filepath.Base(path)
		}
		table.Row(l.String(), units.FormatSize(l.DiskBytes), units.FormatCount(l.Files), leftoverFates[l.Kind], path)
	}
	page.Table(table)
	printOmitted(page, len(leftovers)-len(shown), "leftover")
}

func top[Row any](rows []Row, limit int) []Row {
	if limit > 0 && len(rows) > limit {
		return rows[:limit]
	}
	return rows
}

func printOmitted(page *ui.Page, omitted int, noun string) {
	if omitted > 0 {
		page.Line("%s not shown; -o json lists all.", ui.Count(omitted, noun))
	}
}

func (d *Description) age(timestamp view.Fact[int64]) ui.Cell {
	age := d.snapshot.Time.UnixMilli() - timestamp.Value
	switch {
	case !timestamp.Known:
		return ui.Text("-")
	case age <= -1000:
		return ui.Text("in " + units.FormatAge(-age))
	}
	return ui.Text(units.FormatAge(max(age, 0)) + " ago")
}

func size(bytes view.Fact[int64]) ui.Cell { return bytes.Cell(units.FormatSize) }

func count(n view.Fact[int64]) ui.Cell { return n.Cell(units.FormatCount) }

func share(bytes view.Fact[int64], all view.Total) ui.Cell {
	return ui.Text(ui.Bar(bytes.Value, all.SizeBytes.Value))
}
