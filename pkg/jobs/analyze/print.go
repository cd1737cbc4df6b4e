package analyze

import (
	"cmp"
	"encoding/hex"
	"slices"

	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/record"
)

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	var empty []string
	for _, t := range r.Topics {
		if t.Records == 0 {
			empty = append(empty, t.Name)
		} else {
			t.print(page)
		}
	}
	if len(empty) > 0 {
		page.Break()
		page.Line("No records: %s.", ui.List(empty, 8))
	}
	if len(empty) < len(r.Topics) {
		page.Line("~ marks an estimate from a sample, and > a count that is too low.")
	}
}

func share(part, whole int64) string {
	return units.FormatPercent(float64(part) / float64(max(whole, 1)))
}

func (t *Topic) print(page *ui.Page) {
	page.Heading("%s: %s in %s, %s unpacked", t.Name, ui.Count(t.Records, "record"), units.FormatSize(t.SizeBytes),
		units.FormatSize(t.UnpackedBytes))
	page.Line("%s are tombstones, %s have no key, and %s were aborted.", share(t.Tombstones, t.Records),
		share(t.Keyless, t.Records), share(t.Aborted, t.Records))
	if len(t.Partitions) > 1 {
		t.printPartitions(page)
	}
	keys := ui.NewTable(
		ui.Left("KEY"),
		ui.Right("PARTITION").Drop(1),
		ui.Right("RECORDS"),
		ui.Right("UNPACKED"),
		ui.Right("SHARE"),
	)
	for _, k := range t.TopKeys {
		name := "0x" + hex.EncodeToString(k.Base64)
		if k.Key != nil {
			name = cmp.Or(*k.Key, "(empty)")
		}
		keys.Row(append([]string{name, ui.Int(k.Partition)}, k.cells(t.UnpackedBytes)...)...)
	}
	page.Table(keys)

	producers := ui.NewTable(ui.Left("PRODUCER ID"), ui.Right("RECORDS"), ui.Right("SIZE"), ui.Right("SHARE"))
	for _, p := range t.TopProducers {
		name := ui.Int(p.ID)
		if p.ID == record.NoProducer {
			name = "none"
		}
		producers.Row(append([]string{name}, p.cells(t.SizeBytes)...)...)
	}
	page.Table(producers)

	sizes := ui.NewTable(ui.Left("EACH"), ui.Right("MEAN"), ui.Right("P50"), ui.Right("P99"), ui.Right("MAX"))
	sizes.Row(t.RecordSizes.cells("record, unpacked", units.FormatSize)...)
	sizes.Row(t.BatchSizes.cells("batch, as stored", units.FormatSize)...)
	sizes.Row(t.BatchRecords.cells("batch, in records", units.FormatCount)...)
	page.Table(sizes)
	t.printSavings(page)
}

func (t *Topic) printPartitions(page *ui.Page) {
	const maxRows = 10
	largest := slices.SortedStableFunc(slices.Values(t.Partitions),
		func(a, b Partition) int { return cmp.Compare(b.SizeBytes, a.SizeBytes) })
	page.Line("The largest of %s is %g times the mean.", ui.Count(len(largest), "partition"), t.Skew)
	table := ui.NewTable(ui.Right("PARTITION"), ui.Right("RECORDS"), ui.Right("SIZE"), ui.Left("").Drop(1))
	for _, p := range largest[:min(len(largest), maxRows)] {
		table.Row(ui.Int(p.Partition), units.FormatCount(p.Records), units.FormatSize(p.SizeBytes),
			ui.Bar(p.SizeBytes, largest[0].SizeBytes))
	}
	page.Table(table)
}

func (t *Topic) printSavings(page *ui.Page) {
	table := ui.NewTable(ui.Left("IF IT WERE"), ui.Right("SIZE"), ui.Right("SAVES"))
	estimates := t.Codecs
	if t.Keyless == 0 { // a compacted topic takes no record without a key
		estimates = append(slices.Clip(estimates), t.Compacted)
	}
	for _, e := range estimates {
		size := units.FormatSize(e.SizeBytes)
		if e.Estimated {
			size = "~" + size
		}
		table.Row(e.Name, size, share(t.SizeBytes-e.SizeBytes, t.SizeBytes))
	}
	page.Table(table)
}

func (w Weight) cells(whole int64) []string {
	var mark string
	if w.Estimated {
		mark = ">"
	}
	return []string{mark + units.FormatCount(w.Records), mark + units.FormatSize(w.Bytes), mark + share(w.Bytes, whole)}
}

func (s Spread) cells(name string, format func(int64) string) []string {
	return []string{name, format(s.Mean), format(s.P50), format(s.P99), format(s.Max)}
}
