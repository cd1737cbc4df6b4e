package payload

import (
	"slices"
	"testing"

	"kdir/pkg/base/ui"
	"kdir/store/record"
)

func TestANarrowTerminalKeepsTheHeadersOfFullRecords(t *testing.T) {
	for _, full := range []bool{false, true} {
		if kept := slices.Contains(Cells{Full: full}.Columns(), ui.Left("HEADERS")); kept != full {
			t.Errorf("full: %v, but the column always stays: %v", full, kept)
		}
	}
}

func TestTimestampsHaveMilliseconds(t *testing.T) {
	for _, at := range []record.Timestamp{0, 7, 1798178000120, 253402300800999, 1<<63 - 1} {
		if got, want := FormatTimestamp(at), at.Time().Format("2006-01-02T15:04:05.000Z"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
