package verify

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/store"
)

// Report sums up a check.
type Report struct {
	Partitions int `json:"partitions"`
	Totals
	Deep     bool      `json:"deep"`
	Findings []Finding `json:"findings"`
	Normal   Normal    `json:"normal"`
	// Unread says what could not be checked.
	Unread []string `json:"unread"`

	err error
}

// NewReport gives each finding its command. Without suggest, that names the finding's own log dir.
func NewReport(results []*Result, deep bool, suggest *ui.Suggester) *Report {
	report := &Report{Deep: deep, Findings: []Finding{}, Unread: []string{}}
	partitions := map[string]bool{}
	for _, r := range results {
		partitions[r.Partition.Path] = true
		report.add(r.Totals)
		report.Normal.add(r.normal)
		for _, f := range r.Findings {
			f.Command = r.command(f, suggest)
			report.Findings = append(report.Findings, f)
		}
		if r.Err != nil {
			report.Unread, report.err = append(report.Unread, failure.Text(r.Err)), errors.Join(report.err, r.Err)
		}
	}
	report.Partitions = len(partitions)
	return report
}

func (r *Result) command(f Finding, suggest *ui.Suggester) string {
	p := r.Partition
	if p.Dir == nil || f.Kind == MissingLog || r.File != nil && (r.File.Stage != store.InUse || r.File.Base < 0) {
		return ""
	}
	if suggest == nil {
		suggest = &ui.Suggester{NodeFlags: []string{"--log-dir", p.Dir.Path}}
	}
	if f.Kind == BadMetadataSnapshot {
		return suggest.Command("log-dirs", "repair")
	}
	words := []string{"segments", "repair", "--topic", p.Topic, "--partition", ui.Int(p.Partition)}
	if f.Kind == Kind(store.BadRecords) {
		words = append(words, "--deep")
	}
	return suggest.Command(words...)
}

// Verdict is a failure.Found if there is damage, or else what could not be read.
func (r *Report) Verdict() error {
	if len(r.Findings) == 0 {
		return r.err
	}
	return failure.Found("%s", ui.Count(len(r.Findings), "finding"))
}

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	for rest := r.Findings; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(f Finding) bool { return f.dir() != rest[0].dir() })
		if n < 0 {
			n = len(rest)
		}
		printFindings(page, rest[:n])
		rest = rest[n:]
	}
	page.Break()
	checked := "Checked"
	if r.Deep {
		checked = "Checked and decoded"
	}
	read := fmt.Sprintf("%s %s in %s of %s (%s)", checked, ui.Count(r.Batches, "batch"), ui.Count(r.Segments, "segment"),
		ui.Count(r.Partitions, "partition"), units.FormatSize(r.Bytes))
	switch {
	case len(r.Findings) > 0:
		page.Styled(ui.Bad, "%s: %s.", read, ui.Count(len(r.Findings), "finding"))
	case len(r.Unread) > 0:
		page.Styled(ui.Caution, "%s: no damage in what could be read.", read)
	default:
		page.Styled(ui.Good, "%s: no damage.", read)
	}
	for _, reason := range r.Unread {
		page.Styled(ui.Caution, "Not checked: %s", reason)
	}
	r.Normal.explain(page)
}

// dir returns the partition's directory, which is the File of a finding about no one file.
func (f Finding) dir() string {
	if filepath.Base(f.File) == f.String() {
		return f.File
	}
	return filepath.Dir(f.File)
}

func printFindings(page *ui.Page, findings []Finding) {
	page.Heading("%s", findings[0].dir())
	table := ui.NewTable(ui.Left("FILE"), ui.Right("POSITION").Drop(1), ui.Right("OFFSETS"), ui.Left("KIND"), ui.Left("FINDING"))
	command := ""
	for _, f := range findings {
		table.Row(filepath.Base(f.File), ui.Int(f.Position), f.Offsets.String(), string(f.Kind), f.Detail)
		if len(f.Command) > len(command) { // the longer one has --deep, and does the other's work too
			command = f.Command
		}
	}
	page.Table(table)
	switch {
	case findings[0].Kind == MissingLog:
		page.Line(
			"Put its .log files back before the broker starts, or refill it from another replica: kdir segments repair with --bootstrap-server or --from-replica.",
		)
	case command == "":
		page.Line("Only the segments of a partition in its log dir can be repaired.")
	default:
		page.Line("To fix it, with the broker stopped:")
		page.Verbatim("  " + command)
	}
}

func (n Normal) explain(page *ui.Page) {
	if n == (Normal{}) {
		return
	}
	page.Heading("Also seen, and normal")
	for _, line := range []struct {
		count     int64
		noun, why string
	}{
		{n.Gaps, "offset gap", "compaction leaves them, and so does a repair that loses records"},
		{n.EmptyBatches, "empty batch", "compaction and erasing keep the header"},
		{n.PreallocatedIndexes, "preallocated index", "the broker trims the zeros when it rolls or recovers"},
		{n.TornTails, "half-written last batch", "the broker is writing it, or cuts it when it starts"},
		{n.ChangedSegments, "skipped segment", "the running broker deleted or compacted it meanwhile"},
	} {
		if line.count > 0 {
			page.Line("  %s: %s.", ui.Count(line.count, line.noun), line.why)
		}
	}
}
