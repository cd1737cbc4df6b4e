package cleaner

import (
	"os"
	"strings"
	"testing"

	"kdir/pkg/core/journal"
	"kdir/store/storetest"
)

// A note is removed by its text, so writing it again must give the same text.
func TestAJournalOfVersion1IsReadWhole(t *testing.T) {
	texts := strings.Split(strings.TrimSpace(string(storetest.OK(os.ReadFile("testdata/journal1.txt")))), "\n")
	notes := storetest.OK(journal.Parse[note](texts))
	for i, text := range texts {
		if again := journal.Text(notes[text]); again != text || notes[text].IsRun() != (i == 0) {
			t.Errorf("%s was read as %s", text, again)
		}
	}
	if _, err := journal.Parse[note]([]string{`kdir-compact/2 {"run":"later"}`}); err == nil {
		t.Error("a note of a later version is taken")
	}
}

func TestOfTwoClaimsAtOnceOneHolds(t *testing.T) {
	early, late := note{Run: "20270101T031500.000Z-Z"}, note{Run: "20270101T031500.001Z-A"}
	both := journal.Journal[note]{journal.Text(early): early, journal.Text(late): late}
	if (&keeper{own: early}).holds(both) || !(&keeper{own: late}).holds(both) {
		t.Error("the later run is not the one that holds the journal")
	}
}
