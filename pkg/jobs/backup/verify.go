package backup

import (
	"context"
	"fmt"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store/repository"
)

// Verified is what the checksums of a repository say.
type Verified struct {
	Path      string             `json:"path"`
	Files     int                `json:"files"`
	SizeBytes int64              `json:"size_bytes"`
	Damaged   []DamagedFile      `json:"damaged_files"`
	Snapshots []VerifiedSnapshot `json:"snapshots"`
}

// DamagedFile is a file that is missing, or not as it was written.
type DamagedFile struct {
	File    string `json:"file"`
	Problem string `json:"problem"`
}

// VerifiedSnapshot says whether a snapshot can be restored.
type VerifiedSnapshot struct {
	ID    string `json:"id"`
	Whole bool   `json:"whole"`
	// Lost are the partitions that the snapshot cannot restore in full. It is empty if the snapshot's own file is damaged.
	Lost []string `json:"damaged_partitions"`
}

// Verify reads every file of a repository.
func Verify(ctx context.Context, r *repository.Repository, meter *ui.Meter) (*Verified, error) {
	var progress *ui.Progress
	verdict, err := r.Verify(ctx, func(totalBytes int64) func(int64) {
		progress = meter.Start("Verifying", totalBytes)
		return progress.Add
	})
	progress.Done()
	if err != nil {
		return nil, err
	}
	if len(verdict.Snapshots) == 0 {
		return nil, fmt.Errorf("%s has no snapshot, so nothing can be restored from it", r)
	}
	v := &Verified{Path: r.String(), Files: verdict.Files, SizeBytes: verdict.Bytes}
	for _, damage := range verdict.Damaged {
		v.Damaged = append(v.Damaged, DamagedFile{damage.File, damage.Problem})
	}
	for _, s := range verdict.Snapshots {
		v.Snapshots = append(v.Snapshots, VerifiedSnapshot{s.ID, !s.Unreadable && len(s.Lost) == 0, s.Lost})
	}
	return v, nil
}

// Verdict is a failure.Found if a file is damaged.
func (v *Verified) Verdict() error {
	if len(v.Damaged) == 0 {
		return nil
	}
	return failure.Found("%s has %s", v.Path, ui.Count(len(v.Damaged), "damaged file"))
}

// Print implements ui.Result.
func (v *Verified) Print(page *ui.Page) {
	summary := fmt.Sprintf("%s, in %s of %s", ui.Count(len(v.Snapshots), "snapshot"), ui.Count(v.Files, "file"),
		units.FormatSize(v.SizeBytes))
	if len(v.Damaged) == 0 {
		page.Line("Verified %s: %s. Every checksum holds.", v.Path, summary)
		return
	}
	ui.FirstRows(page, v.Damaged, ui.NewTable(ui.Left("FILE"), ui.Left("PROBLEM")),
		func(f DamagedFile) []string { return []string{f.File, f.Problem} })
	page.Break()
	var hit []VerifiedSnapshot
	newestWhole := ""
	for _, s := range slices.Backward(v.Snapshots) {
		if !s.Whole {
			hit = append(hit, s)
		} else if newestWhole == "" {
			newestWhole = s.ID
		}
	}
	if len(hit) > 0 {
		ui.FirstRows(page, hit, ui.NewTable(ui.Left("SNAPSHOT"), ui.Left("CANNOT RESTORE")), func(s VerifiedSnapshot) []string {
			if len(s.Lost) == 0 {
				return []string{s.ID, "anything"}
			}
			return []string{s.ID, ui.List(s.Lost, maxNamed)}
		})
		page.Break()
	}
	switch {
	case len(hit) == 0:
		page.Line("Every snapshot is still whole.")
	case newestWhole == "":
		page.Styled(ui.Bad, "No snapshot is whole.")
	default:
		page.Line("The newest whole snapshot is %s.", newestWhole)
	}
	page.Line(
		"Put the files back from another copy. Or move them away, and run the backup with --recheck, which copies their records again if the logs still have them.",
	)
}
