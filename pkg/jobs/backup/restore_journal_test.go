package backup

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"kdir/store/storetest"
)

// A later version must finish a restore that this one began, so testdata/journal1.json is never written anew.
func TestJournalVersion1IsReadWhole(t *testing.T) {
	t.Parallel()
	content := storetest.OK(os.ReadFile("testdata/journal1.json"))
	j := storetest.OK(parseJournal(content, "t"))
	if again := storetest.OK(json.Marshal(j)); !bytes.Equal(again, bytes.TrimSpace(content)) {
		t.Errorf("it reads as %s", again)
	}
	if first, last := j.firstConfigs(), j.lastConfigs(); first["cleanup.policy"] != "delete" ||
		*last["cleanup.policy"] != "compact" ||
		last["min.insync.replicas"] != nil {
		t.Errorf("the topic begins with %v, and ends with %v", first, last)
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(storetest.OK(os.ReadFile("testdata/journal1.json")))
	f.Fuzz(func(t *testing.T, content []byte) {
		j, err := parseJournal(content, "t")
		if err != nil {
			return
		}
		j.firstConfigs()
		for _, p := range j.Partitions {
			if len(j.Replicas[p.Number]) == 0 {
				t.Errorf("partition %d has no replica", p.Number)
			}
		}
	})
}
