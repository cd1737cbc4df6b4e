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

func parseText(text string) (*Snapshot, error) {
	var content bytes.Buffer
	zipped := gzip.NewWriter(&content)
	_, _ = zipped.Write([]byte(text))
	_ = zipped.Close()
	return parseSnapshot(content.Bytes(), true)
}

func TestALaterVersionIsRefusedAndALaterFieldIsNot(t *testing.T) {
	if _, err := parseText(sampleSnapshot); err != nil {
		t.Error(err)
	}
	if _, err := parseText(
		strings.Replace(sampleSnapshot, ":2", ":3", 1),
	); err == nil ||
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
