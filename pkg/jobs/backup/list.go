package backup

import (
	"context"
	"fmt"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/record"
	"kdir/store/repository"
)

// Listing is a repository's snapshots, oldest first.
type Listing struct {
	Path      string           `json:"path"`
	Snapshots []ListedSnapshot `json:"snapshots"`
}

// ListedSnapshot is one snapshot of a Listing.
type ListedSnapshot struct {
	ID string `json:"id"`
	// Time is Timestamp in RFC 3339.
	Time      string           `json:"time"`
	Timestamp record.Timestamp `json:"timestamp"`
	Version   int              `json:"version"`
	Source    string           `json:"source"`
	Topics    []string         `json:"topics"`
	SizeBytes int64            `json:"size_bytes"`
	NewBytes  int64            `json:"new_bytes"`
	// Recipients are the keys to which it is encrypted.
	Recipients []string `json:"recipients"`
	Shortfalls []string `json:"shortfalls"`
	// Damage is set if the snapshot's file cannot be read. The other fields are then empty.
	Damage string `json:"damage,omitempty"`
}

func listedSnapshot(l repository.Listed) ListedSnapshot {
	if l.Err != nil {
		return ListedSnapshot{ID: l.ID, Damage: l.Err.Error()}
	}
	return ListedSnapshot{
		ID:         l.ID,
		Time:       l.Time.Time().Format("2006-01-02T15:04:05.000Z07:00"),
		Timestamp:  l.Time,
		Version:    l.Version,
		Source:     l.Source,
		Topics:     l.Names,
		SizeBytes:  l.Bytes,
		NewBytes:   l.NewBytes,
		Recipients: l.Recipients,
		Shortfalls: l.Shortfalls,
	}
}

// List reads the snapshots' summaries. Along with the listing, it returns the errors of those that are damaged.
func List(ctx context.Context, r *repository.Repository) (*Listing, error) {
	listed, err := r.List(ctx)
	if err != nil {
		return nil, err
	}
	listing, damage := &Listing{Path: r.String()}, failure.List{}
	for _, l := range listed {
		if listing.Snapshots = append(listing.Snapshots, listedSnapshot(l)); l.Err != nil {
			damage.Add(l.Err)
		}
	}
	return listing, damage.Err()
}

func snapshotTable(last string) *ui.Table {
	return ui.NewTable(ui.Left("SNAPSHOT"), ui.Left("TIME"), ui.Right("TOPICS"), ui.Right("SIZE"), ui.Right("NEW"), ui.Left(last))
}

func (s ListedSnapshot) cells(last string) []string {
	if s.Damage != "" {
		return []string{s.ID, "?", "?", "?", "?", last}
	}
	return []string{
		s.ID,
		units.FormatTimestamp(int64(s.Timestamp)),
		ui.Int(len(s.Topics)),
		units.FormatSize(s.SizeBytes),
		units.FormatSize(s.NewBytes),
		last,
	}
}

// Print implements ui.Result.
func (l *Listing) Print(page *ui.Page) {
	if len(l.Snapshots) == 0 {
		page.Line("No run into %s has finished.", l.Path)
		return
	}
	table := snapshotTable("")
	for _, s := range l.Snapshots {
		switch {
		case s.Damage != "":
			table.StyledRow(ui.Bad, s.cells("damaged")...)
		case len(s.Shortfalls) > 0:
			table.StyledRow(ui.Caution, s.cells("fell short")...)
		case len(s.Recipients) > 0:
			table.Row(s.cells("encrypted")...)
		default:
			table.Row(s.cells("")...)
		}
	}
	page.Table(table)
	var notes []string
	for _, shortfall := range l.Snapshots[len(l.Snapshots)-1].Shortfalls {
		notes = append(notes, fmt.Sprintf("The last run: %s", shortfall))
	}
	printNotes(page, notes)
}
