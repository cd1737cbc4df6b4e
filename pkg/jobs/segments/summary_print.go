package segments

import (
	"path/filepath"
	"strings"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/payload"
)

// Print implements ui.Result.
func (s *Summary) Print(page *ui.Page) {
	if len(s.Files) == 1 && s.Files[0].Contents != nil {
		s.Files[0].printContents(page)
		return
	}
	for rest := s.Files; len(rest) > 0; {
		dir, n := filepath.Dir(rest[0].Path), 1
		for n < len(rest) && filepath.Dir(rest[n].Path) == dir {
			n++
		}
		page.Heading("%s", dir)
		page.Table(overview(rest[:n]))
		for _, f := range rest[:n] {
			f.printEntries(page)
		}
		rest = rest[n:]
	}
}

func overview(files []File) *ui.Table {
	table := ui.NewTable(
		ui.Left("FILE"),
		ui.Right("SIZE"),
		ui.Left("HOLDS"),
		ui.Right("OFFSETS"),
		ui.Right("NEWEST RECORD").Drop(2),
		ui.Left("CODECS").Drop(1),
	)
	for _, f := range files {
		cells := []string{filepath.Base(f.Path), units.FormatSize(f.SizeBytes), f.holds()}
		if c := f.Contents; c != nil && c.Batches > 0 {
			cells = append(cells, c.offsets(), units.FormatTimestamp(int64(c.MaxTimestamp)), strings.Join(c.Codecs, ","))
		}
		style := ui.Plain
		if f.Error != "" {
			style, cells[2] = ui.Bad, cells[2]+", not all readable"
		}
		table.StyledRow(style, cells...)
	}
	return table
}

func (f File) holds() string {
	switch f.Kind {
	case "producer_snapshot":
		return ui.Count(*f.EntryCount, "producer")
	case "transaction_index":
		return ui.Count(*f.EntryCount, "aborted transaction")
	case "offset_index", "time_index":
		return ui.Count(*f.EntryCount, "entry")
	}
	return ui.Count(f.Records, "record") + " in " + ui.Count(f.Batches, "batch")
}

func (c *Contents) offsets() string { return ui.Int(c.FirstOffset) + "-" + ui.Int(c.LastOffset) }

func (f File) printContents(page *ui.Page) {
	fields := []string{"File", f.Path, "Size", units.FormatSize(f.SizeBytes), "Holds", f.holds()}
	if c := f.Contents; c.Batches > 0 {
		formats := make([]string, len(c.Magics))
		for i, magic := range c.Magics {
			formats[i] = "v" + ui.Int(magic)
		}
		fields = append(fields,
			"Offsets", c.offsets(),
			"Oldest record", payload.FormatTimestamp(c.MinTimestamp),
			"Newest record", payload.FormatTimestamp(c.MaxTimestamp),
			"Tombstones", units.FormatCount(c.Tombstones),
			"Control records", units.FormatCount(c.ControlRecords),
			"Keys and values", units.FormatSize(c.KeyBytes)+" and "+units.FormatSize(c.ValueBytes)+", uncompressed",
			"Largest batch", units.FormatSize(c.LargestBatchBytes),
			"Codecs", strings.Join(c.Codecs, ", "),
			"Formats", strings.Join(formats, ", "))
	}
	page.Fields(fields...)
}

func (f File) printEntries(page *ui.Page) {
	var table *ui.Table
	switch {
	case len(f.OffsetEntries) > 0:
		table = ui.NewTable(ui.Right("OFFSET"), ui.Right("POSITION"))
		for _, e := range f.OffsetEntries {
			table.Row(ui.Int(e.Offset), ui.Int(e.Position))
		}
	case len(f.TimeEntries) > 0:
		table = ui.NewTable(ui.Right("TIMESTAMP"), ui.Right("TIME"), ui.Right("OFFSET"))
		for _, e := range f.TimeEntries {
			table.Row(ui.Int(e.Timestamp), payload.FormatTimestamp(e.Timestamp), ui.Int(e.Offset))
		}
	case len(f.Aborts) > 0:
		table = ui.NewTable(ui.Right("PRODUCER"), ui.Right("FIRST OFFSET"), ui.Right("ABORTED AT"), ui.Right("LAST STABLE"))
		for _, a := range f.Aborts {
			table.Row(ui.Int(a.ProducerID), ui.Int(a.First), ui.Int(a.Marker), ui.Int(a.LastStable))
		}
	case len(f.Producers) > 0:
		table = ui.NewTable(
			ui.Right("PRODUCER"),
			ui.Right("EPOCH"),
			ui.Right("SEQUENCE"),
			ui.Right("LAST OFFSET"),
			ui.Right("LAST WRITE"),
			ui.Right("OPEN SINCE OFFSET"),
		)
		for _, p := range f.Producers {
			table.Row(ui.Int(p.ID), ui.Int(p.Epoch), orDash(p.LastSequence), orDash(p.LastOffset),
				payload.FormatTimestamp(p.Timestamp), orDash(p.TransactionStart))
		}
	default:
		return
	}
	page.Heading("%s", filepath.Base(f.Path))
	page.Table(table)
}

func orDash[N ~int16 | ~int32 | ~int64](n N) string {
	if n < 0 {
		return "-"
	}
	return ui.Int(n)
}
