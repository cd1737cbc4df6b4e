package advice

import (
	"cmp"
	"slices"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/pkg/base/units"
	"kdir/pkg/core/view"
)

// PrintTiers shows those that lag the most.
func PrintTiers(page *ui.Page, tiers []view.PartitionTier) {
	slices.SortStableFunc(tiers, func(a, b view.PartitionTier) int { return cmp.Compare(b.LagBytes.Value, a.LagBytes.Value) })
	table := ui.NewTable(
		ui.Left("TIERED"),
		ui.Right("LOCAL START"),
		ui.Right("UPLOADED TO").Drop(1),
		ui.Right("REMOTE"),
		ui.Right("NOT UPLOADED"),
	)
	var unknown error
	ui.FirstRows(page, tiers, table, func(t view.PartitionTier) []string {
		unknown = cmp.Or(unknown, t.RemoteBytes.Reason)
		return []string{
			t.String(),
			t.LocalStart.Text(ui.Int),
			t.UploadedEnd.Text(ui.Int),
			t.RemoteBytes.Text(units.FormatSize),
			t.LagBytes.Text(units.FormatSize),
		}
	})
	if unknown != nil {
		page.Styled(ui.Caution, "What is uploaded is unknown: %s.", failure.Text(unknown))
	}
}
