// Package segments shows segment files: listed for a node, or opened one by one.
package segments

import (
	"errors"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/advice"
	"kdir/pkg/core/filter"
	"kdir/pkg/core/view"
	"kdir/store"
	"kdir/store/record"
)

// Listing is the result of segments list.
type Listing struct {
	Segments []Segment            `json:"segments"`
	Tiers    []view.PartitionTier `json:"tiers,omitempty"`
}

// Segment is one row of a Listing.
type Segment struct {
	store.TopicPartition
	Path       string        `json:"path"`
	BaseOffset record.Offset `json:"base_offset"`
	// EndOffset is the next segment's base offset, or the log end; null if damage hides it.
	EndOffset        *record.Offset   `json:"end_offset"`
	SizeBytes        int64            `json:"size_bytes"`
	DiskBytes        int64            `json:"disk_bytes"`        // with its indexes
	LargestTimestamp record.Timestamp `json:"largest_timestamp"` // -1 for none
	Modified         record.Timestamp `json:"modified"`
	Active           bool             `json:"active"`
	MissingIndexes   []store.FileKind `json:"missing_indexes"`
	Error            string           `json:"error,omitempty"`
}

// List describes the partitions' segments. Along with an error, it returns all that it could read.
func List(partitions []*store.Partition) (*Listing, error) {
	segments, errs := store.TryEach(partitions, func(p *store.Partition) ([]Segment, error) {
		return store.Reread(func() ([]Segment, error) { return listPartition(p) })
	})
	return &Listing{Segments: slices.Concat(segments...)}, failure.Join(errs...)
}

func listPartition(p *store.Partition) ([]Segment, error) {
	log, err := p.Log()
	if p.Vanished(err) && !store.IsOutdated(err) {
		return nil, nil // the broker has deleted the partition
	}
	if err != nil {
		return nil, err
	}
	var segments []Segment
	var errs []error
	for _, s := range log.Segments {
		row, err := describe(p, s)
		if err != nil {
			row.Error, errs = failure.Text(err), append(errs, err)
		}
		segments = append(segments, row)
	}
	return segments, errors.Join(errs...)
}

func describe(p *store.Partition, s *store.Segment) (Segment, error) {
	largest, err := s.LargestTimestamp()
	row := Segment{
		TopicPartition: p.TopicPartition, Path: s.Log.Path(), BaseOffset: s.Base, Active: s.Next() == nil,
		SizeBytes: s.Size, DiskBytes: store.DiskBytes(s.Files()),
		LargestTimestamp: largest, Modified: record.TimestampOf(s.Log.ModTime()),
	}
	if s.OffsetIndex == nil {
		row.MissingIndexes = append(row.MissingIndexes, store.OffsetIndex)
	}
	if s.TimeIndex == nil {
		row.MissingIndexes = append(row.MissingIndexes, store.TimeIndex)
	}
	if !row.Active {
		row.EndOffset = &s.Next().Base
		return row, err
	}
	end, endErr := s.EndOffset()
	if endErr != nil {
		return row, endErr
	}
	row.EndOffset = &end
	return row, err
}

// Print implements ui.Result.
func (l *Listing) Print(page *ui.Page) {
	table := ui.NewTable(ui.Left("PARTITION"), ui.Right("BASE"), ui.Right("END"), ui.Right("SIZE"),
		ui.Right("NEWEST RECORD"), ui.Right("MODIFIED").Drop(1), ui.Left("NOTE"))
	var total int64
	for _, s := range l.Segments {
		end, style := "?", ui.Plain
		if s.EndOffset != nil {
			end = ui.Int(*s.EndOffset)
		}
		if s.Error != "" {
			style = ui.Bad
		}
		table.StyledRow(style, s.String(), ui.Int(s.BaseOffset), end, units.FormatSize(s.SizeBytes),
			units.FormatTimestamp(int64(s.LargestTimestamp)), units.FormatTimestamp(int64(s.Modified)), s.note())
		total += s.SizeBytes
	}
	page.Table(table)
	advice.PrintTiers(page, l.Tiers)
	page.Line("%s, %s.", ui.Count(len(l.Segments), "segment"), units.FormatSize(total))
}

func (s Segment) note() string {
	var notes []string
	for _, kind := range s.MissingIndexes {
		notes = append(notes, "no "+string(kind))
	}
	if s.Active {
		notes = slices.Insert(notes, 0, "active")
	}
	if s.Error != "" {
		notes = append(notes, "unreadable")
	}
	return strings.Join(notes, ", ")
}

// AddTiers says of each tiered partition what is in remote storage.
func (l *Listing) AddTiers(v *view.View, partitions []*store.Partition) {
	for _, p := range partitions {
		if !errors.Is(v.Policy.CheckTopic(p.Topic), store.ErrTiered) {
			continue
		}
		if log, err := p.Log(); err == nil && log.Tiered() { // List reports the others
			l.Tiers = append(l.Tiers, view.PartitionTier{TopicPartition: p.TopicPartition, Tier: v.TierOf(log)})
		}
	}
}

// Select returns the logs that the View's filter selects. The metadata log is among them only if the filter has its exact name.
func Select(v *view.View) ([]*store.Partition, error) {
	var logs []*store.Partition
	for _, dir := range v.Node().Dirs {
		if log := dir.MetadataLog(); log != nil && v.Filter.NamesLiterally(store.MetadataTopic) {
			logs = append(logs, log)
		}
	}
	return filter.Apply(v.Filter, append(logs, v.Node().Partitions()...))
}
