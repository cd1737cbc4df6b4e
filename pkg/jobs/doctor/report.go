package doctor

import (
	"fmt"
	"slices"
	"strings"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
)

// Report is the result of `doctor`.
type Report struct {
	// Healthy is set if nothing is critical, a warning, or unknown.
	Healthy  bool       `json:"healthy"`
	Findings []*Finding `json:"findings"` // the first to deal with comes first
	// Seen says what was looked at, in sentences.
	Seen []string `json:"seen"`
	// Checked lists what the verdict covers.
	Checked  []string  `json:"checked"`
	Releases []Release `json:"releases"`
	// MetadataVersion is a name such as 3.9-IV0. It is nil under ZooKeeper, and if it is unknown.
	MetadataVersion *string `json:"metadata_version"`
	// Unknown is what should have been visible and was not. NotChecked needs another directory, a cluster or a scan.
	Unknown    []string `json:"unknown"`
	NotChecked []string `json:"not_checked"`
}

// Release is a minor release of Kafka, and the brokers that run it.
type Release struct {
	Name    string  `json:"name"`
	Brokers []int32 `json:"brokers"`
}

func (r *Report) problems() int {
	if i := slices.IndexFunc(r.Findings, func(f *Finding) bool { return f.Severity == info }); i >= 0 {
		return i
	}
	return len(r.Findings)
}

// Verdict is a failure.Found if there is a problem, and else an error if the answer is partial.
func (r *Report) Verdict() error {
	switch {
	case r.problems() > 0:
		summary := "found " + ui.Count(r.problems(), "problem")
		return failure.Found("%w", ui.Recap{Summary: summary, Reason: r.Findings[0].Message})
	case len(r.Unknown) > 0:
		return fmt.Errorf("%w", ui.Recap{Summary: "the check is partial", Reason: r.Unknown[0]})
	}
	return nil
}

// Print implements ui.Result.
func (r *Report) Print(page *ui.Page) {
	if r.Healthy {
		page.Styled(ui.Good, "No problem found in what was checked.")
	}
	for _, f := range r.Findings {
		page.Break()
		f.print(page)
	}
	if len(r.Findings) > 0 {
		page.Break()
	}
	for _, seen := range r.Seen {
		page.Line("%s", seen)
	}
	if len(r.Checked) > 0 {
		page.Styled(ui.Faint, "Checked: %s.", strings.Join(r.Checked, "; "))
	}
	// Beside a problem, most of what is unknown follows from it.
	shown := r.Unknown[:min(len(r.Unknown), 5)]
	if r.problems() > 0 {
		shown = r.Unknown[:min(len(r.Unknown), 1)]
	}
	for i, unknown := range shown {
		if more := len(r.Unknown) - len(shown); more > 0 && i == len(shown)-1 {
			unknown += fmt.Sprintf(" (and %d more, which -o json lists)", more)
		}
		page.Styled(ui.Caution, "Unknown: %s", unknown)
	}
	for _, gap := range r.NotChecked {
		page.Styled(ui.Faint, "Not checked: %s", gap)
	}
}

var styles = map[Severity]ui.Style{critical: ui.Bad, warning: ui.Caution}

func (f *Finding) print(page *ui.Page) {
	page.Styled(styles[f.Severity], "%s %s: %s", strings.ToUpper(string(f.Severity)), f.Kind, f.text())
	f.printEffects(page)
	if f.Advice != "" {
		page.Line("  %s", f.Advice)
	}
	if f.Fix != "" {
		page.Verbatim("    " + f.Fix)
	}
}

func (f *Finding) printEffects(page *ui.Page) {
	for _, effect := range f.Effects {
		page.Line("  - %s", effect.text())
		effect.printEffects(page)
	}
}

// text names the partitions, unless the message does.
func (f *Finding) text() string {
	var names []string
	for _, tp := range f.Partitions {
		names = append(names, tp.String())
	}
	if strings.Contains(f.Message, ui.List(names, 3)) {
		return f.Message
	}
	return fmt.Sprintf("%s (%s: %s).", strings.TrimSuffix(f.Message, "."), ui.Count(len(names), "partition"), ui.List(names, 3))
}
