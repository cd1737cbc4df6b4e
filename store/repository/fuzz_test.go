package repository

import (
	"bytes"
	"compress/gzip"
	"path/filepath"
	"strings"
	"testing"
)

const sampleSnapshot = `{"version":2,"id":"000001-abcdefgh","later_field":1}
{"topics":[{"name":"t","partitions":[{"partition":0,"log_end_offset":1,"index":{"file":"index/000001-abcdefgh.1.pages","length":9,"level":1,"end_offset":1}}]}]}`

func parseText(text string) (*Snapshot, error) { return parseSnapshot(zipText(text), true) }

func zipText(text string) []byte {
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	_, _ = zipped.Write([]byte(text))
	_ = zipped.Close()
	return content.Bytes()
}

func TestALaterVersionIsRefusedAndALaterFieldIsNot(t *testing.T) {
	if _, err := parseText(sampleSnapshot); err != nil {
		t.Error(err)
	}
	if _, err := parseText(strings.Replace(sampleSnapshot, ":2", ":3", 1)); err == nil ||
		!strings.Contains(err.Error(), "version 3") {
		t.Errorf("version 3 gives %v", err)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add(sampleSnapshot)
	f.Add(strings.Replace(sampleSnapshot, "index/", "../", 1))
	f.Add(strings.Replace(sampleSnapshot, `"t"`, `"../t"`, 1))
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parseText(text)
		if err != nil {
			return
		}
		s.complete()
		for _, topic := range s.Topics {
			for _, p := range topic.Partitions {
				if strings.Contains(topic.Name, "/") || p.Index != nil && !filepath.IsLocal(p.Index.File) {
					t.Errorf("%q or %+v leaves the repository", topic.Name, p.Index)
				}
			}
		}
	})
}

func FuzzErased(f *testing.F) {
	f.Add(
		`{"version":2,"partitions":[{"topic":"t","ranges":[{"first_offset":4,"end_offset":6},{"first_offset":1,"end_offset":5}]}]}`,
	)
	f.Fuzz(func(t *testing.T, text string) {
		logs, _ := parseErased(zipText(text))
		list := erasedList{}
		list.add(logs)
		for _, log := range logs {
			for _, r := range log.Ranges {
				if !list[log.LogID].Reach(r.Epoch, r.First, r.First+1) || !list[log.LogID].ReachInAnyEpoch(r.End-1, r.End) {
					t.Errorf("%v lacks %v", list[log.LogID], r)
				}
			}
		}
	})
}
