package produce

import (
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/change"
	"kdir/store/record"
)

// Report is what an append added, or would add.
type Report struct {
	Topic      string     `json:"topic"`
	Records    int64      `json:"records"`
	Bytes      int64      `json:"bytes"` // of batches, after compression
	Codec      string     `json:"codec"`
	Partitions []Appended `json:"partitions"`
	// Aborted counts the lines that were left out, since their transactions were aborted.
	Aborted int64 `json:"aborted_left_out"`
	// Resumed counts the records that an interrupted run had appended already.
	Resumed int64 `json:"already_appended"`
	// Notes are the warnings that were printed on standard error.
	Notes []string `json:"notes"`

	largestBatch int64 // before compression
}

// Appended is one partition's share. What a cluster does not tell is null.
type Appended struct {
	Partition   int32          `json:"partition"`
	Records     int64          `json:"records"`
	Bytes       int64          `json:"bytes"`
	FirstOffset *record.Offset `json:"first_offset"`
	LastOffset  *record.Offset `json:"last_offset"`
	NewSegments *int           `json:"new_segments"`
}

// setPartitions keeps those that got records, from a list that has every partition in order.
func (r *Report) setPartitions(all []Appended) {
	r.Partitions, r.Records, r.Bytes = []Appended{}, 0, 0
	for number, p := range all {
		p.Partition = int32(number)
		if p.Records > 0 {
			r.Partitions, r.Records, r.Bytes = append(r.Partitions, p), r.Records+p.Records, r.Bytes+p.Bytes
		}
	}
}

// Changes implements change.Report.
func (r *Report) Changes() []change.Change {
	var changes []change.Change
	for _, p := range r.Partitions {
		c := change.Change{
			Action:    "append_records",
			Topic:     r.Topic,
			Partition: &p.Partition,
			Bytes:     p.Bytes,
			Detail:    ui.Count(p.Records, "record"),
		}
		if p.FirstOffset != nil {
			c.Offsets = &change.Offsets{First: *p.FirstOffset, Last: *p.LastOffset}
		}
		changes = append(changes, c)
	}
	return changes
}

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	table := ui.NewTable(
		ui.Right("PARTITION"),
		ui.Right("RECORDS"),
		ui.Right("OFFSETS"),
		ui.Right("SIZE"),
		ui.Right("NEW SEGMENTS").Drop(1),
	)
	for _, p := range r.Partitions {
		offsets, segments := "-", "-"
		if p.FirstOffset != nil {
			offsets = ui.Int(*p.FirstOffset) + "-" + ui.Int(*p.LastOffset)
		}
		if p.NewSegments != nil {
			segments = units.FormatCount(*p.NewSegments)
		}
		table.Row(ui.Int(p.Partition), units.FormatCount(p.Records), offsets, units.FormatSize(p.Bytes), segments)
	}
	page.Table(table)
	if r.Records == 0 {
		page.Line("No records for %s.", r.Topic)
	} else {
		size := units.FormatSize(r.Bytes)
		if r.Codec != record.None.String() {
			size += " as " + r.Codec
		}
		page.Line("%s %s (%s) to %s.", page.Tense("Appended", "Would append"), ui.Count(r.Records, "record"), size, r.Topic)
	}
}
