package payload

import (
	"slices"
	"testing"

	"kdir/pkg/base/ui"
)

func TestANarrowTerminalKeepsTheHeadersOfFullRecords(t *testing.T) {
	for _, full := range []bool{false, true} {
		if kept := slices.Contains(Cells{Full: full}.Columns(), ui.Left("HEADERS")); kept != full {
			t.Errorf("full: %v, but the column always stays: %v", full, kept)
		}
	}
}
