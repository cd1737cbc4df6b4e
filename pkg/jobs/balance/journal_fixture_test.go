package balance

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
	for _, text := range texts {
		if again := journal.Text(notes[text]); again != text {
			t.Errorf("%s was read as %s", text, again)
		}
	}
}
